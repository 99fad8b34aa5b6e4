"""Tactical puzzles: one phase from a set position, judged by what stands on the board afterwards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..envs.board import NOBODY, Array, is_fleet
from ..envs.bots import BOTS
from ..envs.engine.batch import Engine
from ..envs.maps import load_map
from ..envs.positions import board_state, state_board
from ..envs.submission import submit
from ..envs.turns import Player
from .matches import evaluation_seeds
from .results import Unseen, mean_interval, share_interval

MAP = "standard"
_RANDOM_ATTEMPTS = 2000


@dataclass(frozen=True)
class Puzzle:
    """A position on the standard map. The first power in `units` is to play, and lists are separated by commas."""

    name: str
    task: str
    units: Mapping[str, str]
    solution: str
    captured: Mapping[str, str] = field(default_factory=dict)  # centres owned besides each power's homes
    replies: Sequence[Mapping[str, str]] = ({},)  # opposing orders; the same answer must beat each set
    occupy: str = ""  # where the power must then stand: `BEL` by any unit, `A BEL` by an army
    deny: str = ""  # where no rival may then stand
    phase: str = "F1905M"
    retreats: Mapping[str, str] = field(default_factory=dict)  # where each dislodged unit may go

    @property
    def power(self) -> str:
        return next(iter(self.units))

    def position(self) -> Array:
        """An array of one board."""
        game_map = load_map(MAP)
        homes = board_state(game_map, game_map.opening[0])["centers"]
        state = {
            "name": self.phase,
            "units": {power: items(units) for power, units in self.units.items()},
            "centers": {power: homes[power] + items(self.captured.get(power, "")) for power in self.units},
            "retreats": {self.power: {unit: items(ends) for unit, ends in self.retreats.items()}},
        }
        return state_board(game_map, state)

    def is_solved_by(self, engine: Engine, orders: Array) -> Array:
        """Whether each of the power's [attempts, provinces] orders meets the goal against every reply."""
        position, me = self.position(), engine.map.power_index(self.power)
        solved = np.ones(len(orders), bool)
        for reply in self.replies:
            opposing, _ = submit(engine.map, position[0], {power: items(texts) for power, texts in reply.items()})
            boards = np.repeat(position, len(orders))
            engine.step(boards, orders | opposing)
            for goal in items(self.occupy):
                province = engine.map.index[goal[-3:]]
                solved &= boards["owner"][:, province] == me
                if " " in goal:
                    solved &= is_fleet(boards["piece"][:, province]) == goal.startswith("F ")
            for goal in items(self.deny):
                solved &= np.isin(boards["owner"][:, engine.map.index[goal]], (me, NOBODY))
        return solved

    def passes(self, engine: Engine, player: Player, attempts: int, seed: int) -> Array:
        """[attempts] whether the player solves it. It never sees the opposing orders."""
        boards, orders = np.repeat(self.position(), attempts), engine.blank_orders(attempts)
        boards["seed"] = evaluation_seeds(attempts, seed)
        engine.ask(player, boards, orders, np.tile(np.array(engine.map.powers) == self.power, (attempts, 1)))
        return self.is_solved_by(engine, orders)


def items(text: str) -> list[str]:
    return text.split(", ") if text else []


def set_puzzles(
    puzzles: Sequence[Puzzle], player: Player, attempts: int, seed: int, fog: bool = False
) -> dict[str, Any]:
    """The player's pass rates beside random play's, ready for JSON. The overall rate is that of these very puzzles."""
    engine, overall = Engine(MAP, fog=fog), dict[str, Any]()
    results: dict[str, dict[str, Any]] = {puzzle.name: {"task": puzzle.task} for puzzle in puzzles}
    for prefix, solver, tries in (("", player, attempts), ("random_", BOTS["random"], _RANDOM_ATTEMPTS)):
        passes = np.array([puzzle.passes(engine, solver, tries, seed) for puzzle in puzzles])
        for result, count in zip(results.values(), passes.sum(axis=1).tolist(), strict=True):
            result |= {f"{prefix}pass_rate": count / tries, f"{prefix}interval": share_interval(count, tries)}
        # One attempt has the same seed at every puzzle, so its results are not independent, and count as one value.
        unseen = Unseen(jump=1 / len(puzzles), weight=2 / len(puzzles))
        interval = mean_interval(passes.mean(axis=0), np.zeros(tries), unseen)
        overall |= {f"{prefix}pass_rate": float(passes.mean()), f"{prefix}interval": interval}
    return {"attempts": attempts, **overall, "puzzles": results}
