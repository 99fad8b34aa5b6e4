"""What one seat may know of a game. Every answer about a game is made here."""

from collections.abc import Iterator
from dataclasses import replace
from http import HTTPStatus
from typing import Any

import numpy as np
from pydantic import BaseModel

from ..envs.board import Record, is_movement
from ..envs.positions import board_state, state_board
from ..envs.press.messages import Message, seen_by
from ..envs.press.repertoire import repertoire
from ..envs.saved.games import SavedGame, SavedPhase
from ..envs.saved.recorder import Recorder
from ..envs.saved.reviews import reviews
from ..envs.submission import submit
from ..reports.pages.frames import Frame, frame
from .errors import RefusalError
from .game import Game
from .legal import legal_orders


class Summary(BaseModel, use_attribute_docstrings=True):
    """What anyone who has a game's id may know."""

    id: str
    map: str
    fog: bool
    press_rounds: int
    max_year: int
    seeded: bool
    """Its creator chose the seed, and so could foresee the agents' orders."""
    seats: dict[str, str]
    """By power: an agent's name, or `human`."""
    open_seats: list[str]
    phase: str
    finished: bool
    """After a solo, after `max_year`, or when no human is left."""
    winner: str | None


class View(Summary):
    """A game from one seat."""

    power: str
    position: Frame
    """With the press of this phase's earlier rounds, and your own of this round."""
    previous: list[Frame]
    """The phases from the last movement on. Under fog they have only your own orders."""
    living: list[str]
    round: int | None
    """The round of press under way, from 0, or null when it is time to order."""
    waiting_for: list[str]
    """The humans who have yet to speak or order. Under fog it does not tell who else retreats or builds."""
    legal_orders: dict[str, list[str]]
    """By province."""
    quota: int
    """In winter, the builds allowed (above 0) or the disbands owed (below 0)."""
    orders: list[str] | None
    """Those that you have handed in."""


def summary(game: Game) -> Summary:
    return Summary(
        **game.model_dump(include={"id", "map", "fog", "press_rounds", "max_year", "seeded", "seats", "winner"}),
        open_seats=[power for power in game.humans if power not in game.tokens],
        phase=game.phase,
        finished=game.is_over,
    )


def view(game: Game, power: str) -> View:
    turn = game.turn(power)
    unsent = [Message(power, one.recipient, one.text, one.truth, game.round) for one in game.drafts.get(power, ())]
    now = SavedPhase(game.phase, game.position, {}, (*game.parley.messages, *unsent))
    since = max((number for number, phase in enumerate(game.history) if phase.name.endswith("M")), default=0)
    *previous, position = _frames(game, power, [*game.history[since:], now])
    is_public = not game.fog or is_movement(game.boards["phase"][0])
    return View(
        **dict(summary(game)),
        power=power,
        position=position,
        previous=previous,
        living=game.living,
        round=game.round if game.is_talking else None,
        waiting_for=[other for other in game.waiting_for if is_public or other == power],
        legal_orders={} if game.is_over else legal_orders(turn),
        quota=int(turn.quota.sum()),
        orders=game.orders.get(power),
    )


def sentences(game: Game, power: str) -> dict[str, list[str]]:
    """By recipient, the structured press that the seat could send in this round."""
    if not game.is_talking or not len(turn := game.turn(power)):
        return {}
    found = repertoire(turn.map, turn.views[0], turn.power[0], turn.briefings[0])
    return {recipient: list(map(str, own)) for recipient, own in found.items()}


def saved_game(game: Game, power: str) -> dict[str, Any]:
    """In the `diplomacy` package's format. A lone human gets the agents' private press too, once the game is over."""
    if game.fog and not game.is_over:
        raise RefusalError(HTTPStatus.CONFLICT, "Under fog, the record of a game is given out when it is over.")
    engine, game_map = game.engine, game.engine.map
    recorder = Recorder(game_map, engine.reset([0])[0], game.id)
    for phase in game.history:
        boards = state_board(game_map, phase.state)
        orders, _ = submit(game_map, boards[0], phase.orders)
        heard = phase.messages if game.is_over and game.humans == [power] else seen_by(phase.messages, power)
        recorder.add(orders, engine.step(boards, orders[None])[0], boards[0], heard)
    saved = recorder.saved_game()
    for entry, phase in zip(saved["phases"], game.history, strict=False):
        entry["probabilities"] = {name: own for name, own in phase.probabilities.items() if own}
    return {"seat": power, "seats": game.seats, **saved}


def _frames(game: Game, power: str, phases: list[SavedPhase]) -> Iterator[Frame]:
    game_map = game.engine.map
    heard = [replace(phase, messages=seen_by(phase.messages, power), probabilities={}) for phase in phases]
    for phase, review in reviews(SavedGame(game_map, heard)):
        if not game.fog or game.is_over:
            yield frame(phase, review)
            continue
        seen = _seen(game, phase, power)
        hidden = np.flatnonzero(seen["hidden"]).tolist()
        fogged = frame(replace(phase, state=board_state(game_map, seen)), review, hidden)
        own = [order for order in fogged.orders if order.power == power]
        yield fogged.model_copy(update={"hidden": [game_map.locations[place] for place in hidden], "orders": own})


def _seen(game: Game, phase: SavedPhase, power: str) -> Record:
    engine = game.engine
    return engine.views(state_board(engine.map, phase.state), np.array([0]), np.array([engine.map.power_index(power)]))[
        0
    ][0]
