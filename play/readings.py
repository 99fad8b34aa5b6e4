"""How the server reads what a client typed: orders, messages and positions."""

from typing import Any

from pydantic import BaseModel

from ..envs.board import make_piece
from ..envs.errors import InputError
from ..envs.maps import load_map
from ..envs.objections import check_orders
from ..envs.press.commitments import understand
from ..envs.press.messages import GLOBAL, Message, seen_by
from ..envs.saved.states import read_state
from .game import Game
from .requests import Position, Trial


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


def reading(game: Game, power: str, request: Trial) -> Reading:
    """It depends only on what the seat can see."""
    turn = game.turn(power)
    heard = seen_by(game.parley.messages, power)
    names = [one.recipient.upper() if one.recipient.upper() in game.seats else GLOBAL for one in request.messages]
    drafts = [
        Message(power, name, one.text, None, game.round) for name, one in zip(names, request.messages, strict=True)
    ]
    meanings = understand(turn.map, turn.views[0], [*heard, *drafts], game.parley.alliances)[len(heard) :]
    return Reading(
        orders=[OrderReading(**one._asdict()) for one in check_orders(turn, request.orders)],
        messages=[list(map(str, sentences)) for sentences in meanings],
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
