"""PPO: its rollouts, its advantages and its loss. Each seat that the member plays gives one trajectory."""

import itertools
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from ..conf.schema import Config, PpoConfig
from ..envs.board import NOBODY, PHASES_PER_YEAR, Array, count_by_power
from ..envs.engine.batch import Engine
from ..envs.press.phase import Phase, is_alive
from ..envs.rewards import LEVELS, VALIDITY, level_weights, potential_with_press
from ..envs.scores import sum_of_squares
from ..envs.turns import Player, without_rows
from ..policies.base import Decisions, Policy, Sampler
from ..rollout.game_batch import GameBatch, GameResult, opponents
from ..rollout.samples import Samples
from ..rollout.trainee import Trainee
from .data_parallel import DataParallel
from .heads import forecast_targets, head_losses
from .losses import Choices, Metrics, choices_of, policy_loss
from .micro_batches import MicroBatch, micro_batches
from .targets import Targets


def play_trajectories(
    config: Config,
    engine: Engine,
    batch: GameBatch,
    sampler: Sampler,
    players: Mapping[str, Player],
    opponent_probs: Mapping[str, float],
    version: int,
) -> tuple[Samples, list[GameResult]]:
    """Advance the batch by `rollout.years`. Games move in step, a year at a time, which keeps batches full."""
    games, powers = len(batch.boards), len(engine.map.powers)
    parts = [Samples.empty(engine.map.name)]  # while they are collected, a turn's levels hold its power's potential
    endings: dict[int, Array] = {}  # the last potential in each trajectory that ended with its game or its power
    scores: dict[int, float] = {}  # and its final score
    results: list[GameResult] = []
    # Agents are also asked about positions that come with no history, so a fragment's first phase has none.
    batch.boards["last_owner"] = NOBODY

    def trajectory(game: Array, power: Array) -> Array:
        number: Array = (batch.started[game] * games + game) * powers + power
        return number

    for _ in range(config.rollout.years):
        batch.auto_reset(engine, opponent_probs, config.run.save_games, config.rollout.scatter)
        boards, opponent = batch.boards, np.array(batch.opponent)
        seats = batch.trained_seats(powers, config.rollout.erratic)
        for season in range(PHASES_PER_YEAR):
            due = np.flatnonzero((boards["phase"] == season) & ~boards["done"])
            phase = batch.phase(engine, due)
            before = potential_with_press(config.reward, engine, phase.boards, phase.parleys)
            trainee = Trainee(config, phase, sampler, seats[due])
            trainee.decide(opponents(players, opponent[due], ~seats[due]))
            batch.advance(due, phase, phase.adjudicate(), trainee.chances())
            if len(game := trainee.game):
                parts.append(trainee.samples(trajectory(due[game], trainee.turns.power), version))
                parts[-1].turn["levels"] += before[game, trainee.turns.power]
        results += batch.finish(engine, config.reward)
        potentials = potential_with_press(config.reward, engine, boards, batch.parleys)
        going_on = seats & is_alive(boards, powers) & ~boards["done"][:, None]
        ended = np.nonzero(seats & ~going_on)
        endings.update(zip(trajectory(*ended).tolist(), potentials[ended], strict=True))
        final = sum_of_squares(count_by_power(boards["centre"], powers), boards["winner"])
        scores.update(zip(trajectory(*ended).tolist(), final[ended], strict=True))

    game, power = np.nonzero(going_on)
    if len(game):
        turns = without_rows(engine.turns_of_views(*engine.views(boards, game, power), power))
        turns = Phase(engine, boards, batch.parleys).brief(game, turns, round_number=0)
        nothing = np.zeros(0, np.int64)
        valueless = Decisions(nothing, nothing, nothing.astype(np.float32), np.full(len(game), np.nan))
        decisions = sampler.sample(turns) if config.policy.sampler_has_values else valueless
        parts.append(Samples.record(turns, decisions, trajectory(game, power), version))
        parts[-1].turn["levels"] = potentials[game, power]
    return _settle_rewards(config, Samples.join(parts), endings, scores), results


def _settle_rewards(
    config: Config, samples: Samples, endings: Mapping[int, Array], scores: Mapping[int, float]
) -> Samples:
    """Sort turns into trajectories, and turn each potential into the change until the next."""
    samples = samples.take(np.argsort(samples.turn["sequence"], kind="stable"))
    before = samples.turn["levels"]
    after = np.roll(before, -1, axis=0)
    for last in np.flatnonzero(np.roll(samples.starts, -1)):
        after[last] = endings.get(samples.turn["sequence"][last], before[last])
        samples.turn["score"][last] = scores.get(samples.turn["sequence"][last], 0)
    samples.turn["levels"] = np.where(np.arange(len(LEVELS)) == VALIDITY, before, after - before)
    samples.turn["reward"] = samples.turn["levels"] @ level_weights(config.reward)
    return samples


def gae(reward: Array, value: Array, starts: Array, played: Array, gamma: float, gae_lambda: float) -> Array:
    """Generalised advantage estimates, one step per turn. All arrays are [turns], with trajectories end to end.

    A trajectory that broke off ends with a position that was not `played`, whose value stands for the rest of the game.
    """
    advantage = np.zeros(len(reward), np.float32)
    next_value = next_advantage = 0.0
    for turn in reversed(range(len(reward))):
        if played[turn]:
            delta = reward[turn] + gamma * next_value - value[turn]
            advantage[turn] = delta + gamma * gae_lambda * next_advantage
        next_value, next_advantage = (0.0, 0.0) if starts[turn] else (value[turn], advantage[turn])
    return advantage


@torch.no_grad()
def _values(policy: Policy, member: str, samples: Samples, size: int, parallel: DataParallel) -> Array:
    """The sampler's values, and the learner's where the sampler had none."""
    value = samples.turn["value"].copy()
    for kind in (samples.turn["rows"] > 0, samples.turn["rows"] == 0):
        parts = micro_batches(policy, samples, parallel.share(np.flatnonzero(kind & np.isnan(value))), size)
        valued = [(micro.among, micro.score(policy, member).value.cpu().numpy()) for micro in parts]
        for among, values in itertools.chain(*parallel.gather(valued)):
            value[among] = values
    return value


def advantages(
    config: Config, policy: Policy, member: str, samples: Samples, bonus: Array, parallel: DataParallel
) -> tuple[Targets, dict[str, float]]:
    """GAE, normalised over the batch. The value's target is the lambda-return."""
    algo, is_played = config.algo, samples.turn["rows"] > 0
    assert isinstance(algo, PpoConfig)
    index, value = np.flatnonzero(is_played), _values(policy, member, samples, algo.micro_batch, parallel)
    reward = samples.turn["reward"] + bonus
    advantage = gae(reward, value, samples.starts, is_played, algo.gamma, algo.gae_lambda)[index]
    played, value_target = samples.take(index), value[index] + advantage
    normalised = (advantage - advantage.mean()) / max(advantage.std(), 1e-6)
    metrics = {"explained_variance": float(1 - advantage.var() / (value_target.var() + 1e-12))}
    more = {"forecast": forecast_targets(samples)[index], "lookahead": value_target}
    return Targets(played, np.repeat(normalised, played.turn["rows"]), value_target, more), metrics


def ppo_loss(
    choices: Choices,
    value: Tensor,  # [turns]
    value_target: Tensor,  # [turns]
    turn_weight: Tensor,  # [turns]
    choice_count: int,
    turn_count: int,
    config: PpoConfig,
) -> tuple[Tensor, Metrics]:
    loss, metrics = policy_loss(choices, choice_count, config)
    value_loss = 0.5 * (turn_weight * (value - value_target) ** 2).sum() / turn_count
    return loss + config.value_weight * value_loss, {**metrics, "value_loss": value_loss}


def loss(algo: PpoConfig, policy: Policy, member: str, micro: MicroBatch, minibatch: Targets) -> tuple[Tensor, Metrics]:
    scores = micro.score(policy, member)
    value_target, weight = map(
        scores.value.new_tensor, (minibatch.value[micro.among], micro.samples.turn["weight"].copy())
    )
    counts = minibatch.choice_count, len(minibatch.samples)
    total, metrics = ppo_loss(choices_of(micro, scores, minibatch), scores.value, value_target, weight, *counts, algo)
    if scores.outputs and scores.outputs.lookahead:
        metrics |= head_losses(scores.outputs, micro, minibatch)
        total = total + algo.value_weight * metrics["lookahead_loss"] + algo.forecast_weight * metrics["forecast_loss"]
    return total, metrics
