"""Distillation: its rollouts and its loss. A run's first `distil.updates` updates use it in place of `algo`.

The member learns a teacher's whole distribution at each of its choices. It plays some of the games itself, so that it
is also taught in the positions that its own mistakes lead to.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from ..conf.schema import Config, Distillation
from ..envs.board import Array
from ..envs.engine.batch import Engine
from ..envs.rewards import level_weights, potential_with_press
from ..envs.rng import uniform
from ..envs.turns import Player
from ..policies.agents import shared_player
from ..policies.base import Policy, Sampler
from ..policies.teachers import order_probs
from ..rollout.demonstrations import Demonstrator
from ..rollout.game_batch import GameBatch, GameResult, opponents, wait_for_turns
from ..rollout.samples import Samples
from ..rollout.trainee import Trainee
from .data_parallel import DataParallel
from .losses import Metrics
from .micro_batches import MicroBatch
from .targets import Targets

_PLAYER_DRAW = 1 << 27  # a counter for the game's seed that no turn uses


def play_lessons(
    config: Config,
    engine: Engine,
    batch: GameBatch,
    sampler: Sampler,
    players: Mapping[str, Player],
    opponent_probs: Mapping[str, float],
    version: int,
) -> tuple[Samples, list[GameResult]]:
    """Take one turn from each game. The member plays its seat in some games, and the teacher in the rest."""
    results = wait_for_turns(config, engine, batch, players, opponent_probs)
    opponent, seats = np.array(batch.opponent), batch.own_seat(len(engine.map.powers))
    is_own = uniform(batch.boards["seed"], np.full(len(seats), _PLAYER_DRAW)) < config.distil.own_games
    teacher, parts = Demonstrator(shared_player(config.distil.teacher, config.distil.temperature)), []
    for player, games in ((sampler, np.flatnonzero(is_own)), (teacher, np.flatnonzero(~is_own))):
        if len(games):
            phase = batch.phase(engine, games)
            before = potential_with_press(config.reward, engine, phase.boards, phase.parleys)
            trainee = Trainee(config, phase, player, seats[games])
            trainee.decide(opponents(players, opponent[games], ~seats[games]))
            batch.advance(games, phase, phase.adjudicate())
            parts.append(trainee.samples(games, version))
            after = potential_with_press(config.reward, engine, phase.boards, phase.parleys)
            parts[-1].turn["levels"] += (after - before)[seats[games]]
    samples = Samples.join(parts)
    samples.turn["reward"] = samples.turn["levels"] @ level_weights(config.reward)
    return samples, results + batch.finish(engine, config.reward)


def targets(
    config: Config, policy: Policy, member: str, samples: Samples, bonus: Array, parallel: DataParallel
) -> tuple[Targets, dict[str, float]]:
    """The teacher is asked in the loss, so there are no advantages and no values."""
    return Targets(samples, np.zeros(len(samples.row), np.float32), np.zeros(len(samples), np.float32)), {}


def loss(
    algo: Distillation, policy: Policy, member: str, micro: MicroBatch, minibatch: Targets
) -> tuple[Tensor, Metrics]:
    """KL(teacher || member), summed over each order's choices and averaged over orders."""
    scores, orders, count = micro.score(policy, member), micro.samples.orders, len(minibatch.samples.row)
    probs = order_probs(shared_player(algo.teacher, algo.temperature), micro.turns, orders)
    target = scores.option_log_prob.new_tensor(policy.option_probs(micro.turns, orders, probs))
    kl = (torch.xlogy(target, target) - target * scores.option_log_prob).sum() / count
    return kl, {"teacher_kl": kl, "entropy": scores.entropy.sum() / count}
