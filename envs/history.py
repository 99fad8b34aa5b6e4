"""A game's past, for agents that read a `diplomacy.Game`. It is kept only in games where such an agent plays."""

import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from diplomacy import Game
from diplomacy.utils.game_phase_data import GamePhaseData

from .board import Array, Record, copy_memory, empty_boards, is_movement
from .engine.batch import Engine
from .errors import InputError
from .maps import GameMap
from .positions import COMPLETED, order_givers, state_board
from .saved.games import SavedGame, SavedPhase
from .saved.recorder import Recorder
from .submission import submit


class PlayedPhase(NamedTuple):
    board: Array  # an array of the one board that it began with
    orders: Array  # [provinces]
    results: Array  # [provinces]


@dataclass(frozen=True, eq=False)
class History:
    """The phases that one game has played. It is never changed in place, so forks share it."""

    game: str = field(default_factory=lambda: uuid.uuid4().hex)  # it tells nothing of the game's seed
    phases: tuple[PlayedPhase, ...] = ()
    fog: bool = False  # whether it is what one power saw under fog, so that the others' orders are missing

    def after(self, board: Record, orders: Array, results: Array) -> "History":
        boards = np.array([board])
        boards["seed"] = 0
        return replace(self, phases=(*self.phases, PlayedPhase(boards, orders.copy(), results.copy())))

    def seen_by(self, engine: Engine, power: int) -> "History":
        """Under fog a power remembers what it saw of each board, and only its own orders."""
        if not engine.fog:
            return self
        phases = []
        for boards, orders, results in self.phases:
            views, _ = engine.views(boards, np.zeros(1, np.int64), np.array([power]))
            is_own = order_givers(boards[0])[: len(orders)] == power
            phases.append(PlayedPhase(views, orders * is_own, results * is_own))
        return replace(self, phases=tuple(phases), fog=True)


def package_game(game_map: GameMap, view: Record, history: History) -> Game:
    """A new `diplomacy.Game` at this board, with the earlier phases' states, orders and results."""
    boards = [*(phase.board[0] for phase in history.phases), view]
    recorder = Recorder(game_map, boards[0], history.game)
    for phase, following in zip(history.phases, boards[1:], strict=True):
        recorder.add(phase.orders, phase.results, following)
    game = Game(history.game, map_name=game_map.name, rules=["NO_PRESS", "POWER_CHOICE"])
    game.set_phase_data([GamePhaseData.from_dict(phase) for phase in recorder.saved_game()["phases"]])
    return game


def recall(game_map: GameMap, boards: Array, phases: Iterable[tuple[Mapping[str, Any], Mapping[str, Any]]]) -> History:
    """Let an array of one board remember its game's earlier phases, each a state and its orders, and return them."""
    history, engine = History(), Engine(game_map.name)
    for state, texts in phases:
        try:
            played = state_board(game_map, state)
        except InputError:  # a position that cannot be has nothing to tell
            continue
        copy_memory(boards, played)
        before, (orders, _) = played.copy(), submit(game_map, played[0], {p: own or () for p, own in texts.items()})
        history = history.after(before[0], orders, engine.step(played, orders[None])[0])
        copy_memory(played, boards)
    return history


def positions(game: SavedGame) -> Iterator[tuple[SavedPhase, Array]]:
    """Each phase, and an array of its one board, which remembers the movement phases before it."""
    for phase, boards, _ in replayed(game):
        yield phase, boards


def replayed(game: SavedGame) -> Iterator[tuple[SavedPhase, Array, Array]]:
    """As `positions`, with the phase's [provinces] legal orders."""
    engine, played = Engine(game.map.name), empty_boards(1)
    for phase in (phase for phase in game.phases if phase.name != COMPLETED):
        try:
            boards = state_board(game.map, phase.state)
        except InputError as error:
            raise InputError(f"The position of {phase.name} cannot be: {error}") from None
        copy_memory(played, boards)
        played, (orders, _) = boards.copy(), submit(game.map, boards[0], phase.orders)
        if is_movement(played["phase"][0]):
            engine.step(played, orders[None])
        yield phase, boards, orders
