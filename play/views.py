"""What one seat may know of a game. Every answer about a game is made here."""

from collections.abc import Iterator
from dataclasses import replace
from http import HTTPStatus
from typing import Any

import numpy as np
from pydantic import BaseModel

from ..envs.board import Record, is_movement
from ..envs.positions import state_board
from ..envs.press.messages import seen_by
from ..envs.press.repertoire import repertoire
from ..envs.saved.games import SavedGame, SavedPhase
from ..envs.saved.recorder import Recorder
from ..envs.submission import submit
from ..reports.pages.frames import frames
from ..reports.pages.records import Frame
from .game import Game, legal_orders
from .requests import RefusalError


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
    eliminated: dict[str, str]
    """By power: the phase in which it lost the last of its units and centres."""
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
    unsent = [one.sent(power, game.round) for one in game.drafts.get(power, ())]
    now = SavedPhase(game.phase, game.position, {}, (*game.parley.messages, *unsent))
    since = max((number for number, phase in enumerate(game.history) if phase.name.endswith("M")), default=0)
    talks = [phase for phase in game.history[:since] if game.press_rounds and phase.name.endswith("M")]  # for alliances
    *previous, position = _frames(game, power, [*talks, *game.history[since:], now], len(talks))
    is_public = not game.fog or is_movement(game.boards["phase"][0])
    return View(
        **dict(summary(game)),
        power=power,
        position=position,
        previous=previous,
        living=game.living,
        eliminated={
            other: phase.name
            for phase in game.history
            for other in game.seats
            if other not in game.living and (phase.state["units"][other] or phase.state["centers"][other])
        },
        round=game.round if game.is_talking else None,
        waiting_for=[other for other in game.waiting_for if is_public or other == power],
        legal_orders={} if game.is_over else legal_orders(turn),
        quota=int(turn.quota.sum()),
        orders=game.orders.get(power),
    )


def conversation(game: Game, power: str) -> list[Frame]:
    """Every past phase in which the seat had press or a deal, without its orders."""
    talks = [phase for phase in game.history if game.press_rounds and phase.name.endswith("M")]
    found = _frames(game, power, [*talks, SavedPhase(game.phase, game.position, {})])
    return [one.model_copy(update={"orders": []}) for one in found if one.is_played and (one.messages or one.deals)]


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
    return {"seat": power, "seats": game.seats, "fog": game.fog, **saved}


def _frames(game: Game, power: str, phases: list[SavedPhase], first: int = 0) -> Iterator[Frame]:
    engine, seat = game.engine, (np.array([0]), np.array([game.engine.map.power_index(power)]))
    heard = [replace(phase, messages=seen_by(phase.messages, power), probabilities={}) for phase in phases]
    is_fogged = game.fog and not game.is_over

    def seen(phase: SavedPhase) -> Record:
        return engine.views(state_board(engine.map, phase.state), *seat)[0][0]

    for frame in frames(SavedGame(engine.map, heard, game.fog), seen if is_fogged else None, first):
        frame.orders = [order for order in frame.orders if order.power == power or not is_fogged]
        yield frame
