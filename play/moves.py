"""How a client's orders, messages and positions are read, and what a request does to a game.

`start`, `order` and `speak` return the new game, played on until a human is needed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from http import HTTPStatus
from typing import Any, NamedTuple

from pydantic import BaseModel

from ..envs.board import make_piece
from ..envs.engine.batch import Engine
from ..envs.errors import InputError, unknown
from ..envs.maps import load_map
from ..envs.order_errors import check_orders
from ..envs.positions import board_state
from ..envs.press.commitments import understand
from ..envs.press.messages import GLOBAL, PUBLIC_NAMES, Draft, Speech, seen_by
from ..envs.saved.games import SavedPhase, read_state
from ..envs.submission import submit
from .game import Game, checked_orders
from .requests import HUMAN, Evaluation, Letter, NewGame, Orders, Position, RefusalError, Round
from .roster import Roster, answering

MAX_PRESS_CHARACTERS = 200_000  # that one seat may send in a game
_PER_MESSAGE = 20  # characters that each counts besides its text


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
    by_model: list[bool]
    """For each message, whether the recipient's reader read it."""


class LetterReading(NamedTuple):
    """A message, and how it is read after those before it."""

    draft: Draft  # it confirms only sentences that are among `sentences`
    sentences: list[str]
    unconfirmed: list[str]
    by_model: bool


def read_letters(game: Game, power: str, letters: Sequence[Letter], roster: Roster) -> Iterator[LetterReading]:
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
        read = []
        if letter.use_reader and (reader := roster.reader(game.seats.get(name))):
            # What the writer has confirmed is not read again, since a model may answer otherwise the next time.
            heard = [*said, draft.sent(power, game.round)]
            with answering(game.seats[name]):
                read = letter.confirmed or reader.sentences(turn.map, turn.views[0], heard, game.parley.alliances)
        sentences = meaning(replace(draft, confirmed=tuple(read) or None))
        draft = replace(draft, confirmed=tuple(one for one in sentences if one in letter.confirmed))
        binding = meaning(draft)
        yield LetterReading(draft, sentences, [one for one in sentences if one not in binding], bool(read))
        said.append(draft.sent(power, game.round))


def reading(game: Game, power: str, request: Evaluation, roster: Roster) -> Reading:
    """How the game would read these orders and messages. It depends only on what the seat can see."""
    turn, letters = game.turn(power), list(read_letters(game, power, request.messages, roster))
    return Reading(
        orders=[OrderReading(**one._asdict()) for one in check_orders(turn, request.orders)],
        messages=[one.sentences for one in letters],
        unconfirmed=[one.unconfirmed for one in letters],
        by_model=[one.by_model for one in letters],
    )


def position_state(request: Position) -> dict[str, Any]:
    """The position as a state dictionary. Raises InputError for a retreat that its unit could never make."""
    game_map = load_map(request.map)
    state = read_state(game_map, request.phase, request.units, request.centers, request.retreats)
    for unit, ends in (entry for own in state["retreats"].values() for entry in own.items()):
        for end in ends:
            if end not in game_map.index:
                raise InputError(f"{end!r}, a retreat of {unit}, is not a place on the {game_map.name} map.")
            piece = make_piece(game_map.index[unit[2:]], unit[0] == "F")
            if not game_map.tables["can_move"][piece, game_map.index[end]]:
                raise InputError(
                    f"{unit} cannot retreat to {end}: it is no place or coast that the unit could move to."
                )
    return state


def start(request: NewGame, game_id: str, seed: int, roster: Roster) -> Game:
    engine = Engine(request.map)
    powers = engine.map.powers
    chosen = {powers[engine.map.power_index(power)]: player for power, player in request.seats.items()}
    creator = powers[engine.map.power_index(request.power)]
    if chosen.setdefault(creator, HUMAN) != HUMAN:
        raise InputError(f"{creator} is your seat, so `seats` cannot give it to an agent.")
    for name in {request.opponent, *chosen.values()} - {HUMAN}:
        roster.checked(name)
    default = next(one.name for one in roster.agents if one.talks or not request.press_rounds)
    return Game(
        id=game_id,
        **request.model_dump(include={"map", "fog", "press_rounds", "max_year"}),
        seed=seed if request.seed is None else request.seed,
        seeded=request.seed is not None,
        creator=creator,
        seats={power: chosen.get(power) or request.opponent or default for power in powers},
        tokens={},
        position=board_state(engine.map, engine.reset([0])[0]),
    )


def order(game: Game, power: str, request: Orders, roster: Roster) -> Game:
    check_turn(game, power, request.phase)
    orders = checked_orders(game.turn(power), request.orders)
    return _play_on(game.changed(orders=game.orders | {power: orders}), roster)


def speak(game: Game, power: str, request: Round, roster: Roster) -> Game:
    check_turn(game, power, request.phase)
    if not game.is_talking or power in game.orders:
        raise _conflict("You can send no more press in this phase." if game.press_rounds else "This game has no press.")
    if request.round != game.round:
        raise _conflict(f"The round is {game.round}, not {request.round}.")
    earlier = [*(one for phase in game.history for one in phase.messages), *game.parley.messages]
    texts = [one.text for one in earlier if one.sender == power] + [letter.text for letter in request.messages]
    if request.messages and sum(len(text) + _PER_MESSAGE for text in texts) > MAX_PRESS_CHARACTERS:
        raise InputError(f"A seat may send {MAX_PRESS_CHARACTERS:,} characters of press in a game.")
    letters = [one if one.confirmed else one.model_copy(update={"use_reader": False}) for one in request.messages]
    drafts = tuple(one.draft for one in read_letters(game, power, letters, roster))
    for number, (letter, draft) in enumerate(zip(request.messages, drafts, strict=True)):
        if not set(letter.confirmed) <= set(draft.confirmed or ()):
            raise InputError(f"messages.{number}.confirmed: it may hold only sentences that `check` reads in the text.")
    return _play_on(game.changed(drafts=game.drafts | {power: drafts}), roster)


def check_turn(game: Game, power: str, phase: str) -> None:
    if game.is_over:
        raise _conflict("The game is over.")
    if phase.upper() != game.phase:
        raise _conflict(f"The phase is {game.phase}, not {phase!r}.")
    if not len(game.turn(power)):
        raise _conflict(f"{power} has nothing to order in {game.phase}.")


def _conflict(message: str) -> RefusalError:
    return RefusalError(HTTPStatus.CONFLICT, message)


def _play_on(game: Game, roster: Roster) -> Game:
    while not game.is_over and not game.waiting_for:
        game = _hold_round(game, roster) if game.is_talking else _adjudicate(game, roster)
    return game


def _agents(game: Game) -> dict[str, list[str]]:
    names = dict.fromkeys(name for name in game.seats.values() if name != HUMAN)
    return {name: [power for power, player in game.seats.items() if player == name] for name in names}


def _hold_round(game: Game, roster: Roster) -> Game:
    phase = game.open_phase()
    for name, powers in _agents(game).items():
        with roster.borrowed(name) as player:
            phase.talk([(player, game.mask(powers))], game.round)
    for power, drafts in game.drafts.items():
        phase.post(0, game.engine.map.power_index(power), Speech(drafts), game.round)
    return game.changed(parley=phase.parleys[0], round=game.round + 1, drafts={})


def _adjudicate(game: Game, roster: Roster) -> Game:
    game_map, phase, orders, probabilities = game.engine.map, game.open_phase(), dict(game.orders), {}
    for name, powers in _agents(game).items():
        turns = game.agents_turns(powers)
        for power, advice in zip(turns.power, roster.advise(name, turns), strict=True):
            orders[game_map.powers[power]], probabilities[game_map.powers[power]] = advice.orders, advice.probabilities
    phase.orders[0], _ = submit(game_map, phase.boards[0], orders)
    phase.adjudicate()
    played, board = SavedPhase(game.phase, game.position, orders, phase.messages(0), 0, probabilities), phase.boards[0]
    return game.changed(
        history=(*game.history, played),
        position=board_state(game_map, board),
        winner=game_map.powers[board["winner"]] if board["winner"] >= 0 else None,
        parley=phase.parleys[0],
        round=0,
        orders={},
    )
