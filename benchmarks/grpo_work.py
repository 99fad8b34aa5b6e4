"""The work that both sides of `detente bench grpo` do, and the clock that times it."""

import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from ..conf.policies import LmConfig
from ..envs.bots import BOTS
from ..envs.engine.batch import Engine
from ..envs.rng import fold_in, game_seeds
from ..envs.turns import Turns

GROUP_SIZE, YEAR, LEARNING_RATE = 8, 1905, 1e-5


@dataclass(frozen=True)
class Work:
    policy: LmConfig
    groups: int  # in each step
    steps: int  # timed ones

    def turns(self, step: int) -> Turns:
        """Each group is one power's spring turn in a game of its own, which DumbBots have played so far."""
        engine = Engine(max_year=YEAR)
        boards = engine.reset(game_seeds(self.groups, step))
        while (due := np.flatnonzero(boards["year"] < YEAR)).size:
            now, orders = boards.take(due), engine.blank_orders(len(due))
            engine.ask(BOTS["dumbbot_plus"], now, orders)
            engine.step(now, orders)
            boards[due] = now
        game, everyone = engine.turns(boards)
        rng = np.random.default_rng(step)
        power = [rng.choice(everyone.power[game == group]) for group in range(self.groups)]
        group = np.repeat(np.arange(self.groups), GROUP_SIZE)
        turns = engine.turns_of_views(boards, group, np.array(power)[group])
        turns.seed[:] = fold_in(turns.seed, np.arange(len(turns)))
        return turns


class Step(NamedTuple):
    sampling_seconds: float
    update_seconds: float
    completion_tokens: int
    trained_tokens: int = 0  # that our learner computed, a shared prefix counting once


def clock() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()
