"""How the server reads what a client typed: orders, messages and positions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic import BaseModel

from ..envs.board import make_piece
from ..envs.errors import InputError, unknown
from ..envs.maps import load_map
from ..envs.order_errors import check_orders
from ..envs.press.commitments import understand
from ..envs.press.messages import GLOBAL, PUBLIC_NAMES, Draft, seen_by
from ..envs.saved.games import read_state
from .game import Game
from .requests import Evaluation, Letter, Position


class OrderReading(BaseModel, use_attribute_docstrings=True):
    """One order of those that were typed. With neither `order` nor `problem`, it waives a build or keeps a unit."""

    text: str
    order: str | None
    """In the package's spelling, if it is legal."""
    problem: str | None
    """Why it is not."""


class Reading(BaseModel, use_attribute_docstrings=True):
    """What the game would make of some orders and messages."""

    orders: list[OrderReading]
    messages: list[list[str]]
    """For each message, the structured sentences that it amounts to."""
    unconfirmed: list[list[str]]
    """For each message, those of them that were read from its English, and will not count until they are confirmed."""


class LetterReading(NamedTuple):
    """A message, and how it is read after those before it."""

    draft: Draft  # it confirms only sentences that are among `sentences`
    sentences: list[str]
    unconfirmed: list[str]


def read_letters(game: Game, power: str, letters: Sequence[Letter]) -> Iterator[LetterReading]:
    """Read a seat's messages for this round. Raises InputError for a recipient that is no other living power."""
    turn, said = game.turn(power), list(seen_by(game.parley.messages, power))
    others = [other for other in game.living if other != power]

    def meaning(draft: Draft) -> list[str]:
        messages = [*said, draft.sent(power, game.round)]
        return list(map(str, understand(turn.map, turn.views[0], messages, game.parley.alliances)[-1]))

    for letter in letters:
        if (name := letter.recipient.upper()) not in (*others, *PUBLIC_NAMES):
            raise unknown("recipient", name, [*others, GLOBAL])
        draft = Draft(name if name in others else GLOBAL, letter.text, letter.truth)
        sentences = meaning(draft)
        draft = replace(draft, confirmed=tuple(one for one in sentences if one in letter.confirmed))
        binding = meaning(draft)
        yield LetterReading(draft, sentences, [one for one in sentences if one not in binding])
        said.append(draft.sent(power, game.round))


def reading(game: Game, power: str, request: Evaluation) -> Reading:
    """It depends only on what the seat can see."""
    turn, letters = game.turn(power), list(read_letters(game, power, request.messages))
    return Reading(
        orders=[OrderReading(**one._asdict()) for one in check_orders(turn, request.orders)],
        messages=[one.sentences for one in letters],
        unconfirmed=[one.unconfirmed for one in letters],
    )


def position_state(request: Position) -> dict[str, Any]:
    """The position as a state dictionary. Raises InputError for a retreat that its unit could never make."""
    game_map = load_map(request.map)
    state = read_state(game_map, request.phase, request.units, request.centers, request.retreats)
    for unit, ends in (entry for own in state["retreats"].values() for entry in own.items()):
        for end in ends:
            if end not in game_map.index:
                raise InputError(f"{end!r}, a retreat of {unit}, is not a place on the {game_map.name} map.")
            if not game_map.tables["can_move"][
                make_piece(game_map.index[unit[2:]], unit[0] == "F"), game_map.index[end]
            ]:
                raise InputError(
                    f"{unit} cannot retreat to {end}: it is no place or coast that the unit could move to."
                )
    return state
