"""PPO (Schulman et al., 2017): advantages by GAE, the clipped objective, and the losses of the critic's heads."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..conf.schema import PpoConfig
from ..envs.board import Array
from ..policies.base import Outputs, Policy, Scores
from ..policies.net.policy import own_forecast
from ..policies.search.payoffs import looked_ahead
from ..rollout.samples import MicroBatch, Samples
from .losses import (
    Choices,
    Metrics,
    Rewards,
    Targets,
    choices_of,
    estimated_kl,
    policy_loss,
    reference_of,
    users_advantages,
)

_FORECAST_LAMBDA = 0.9  # per turn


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


def targets(algo: PpoConfig, samples: Samples, bonus: Array) -> tuple[Targets, dict[str, float]]:
    """GAE, standardised over the batch. The value's target is the lambda-return."""
    turn, is_played = samples.turn, samples.turn["rows"] > 0
    index, value, reward = np.flatnonzero(is_played), turn["value"], turn["reward"] + bonus
    raw = gae(reward, value, samples.starts, is_played, algo.gamma, algo.gae_lambda)[index]
    played, returns = samples.take(index), value[index] + raw
    if algo.advantages:
        columns = reward, turn["sequence"], value, samples.next_value
        advantage = users_advantages(algo.advantages, Rewards.of(*(column[index] for column in columns)))
    else:
        advantage = (raw - raw.mean()) / max(raw.std(), 1e-6)
    heads = {"value": returns, "lookahead": returns, "forecast": forecast_targets(samples)[index]}
    metrics = {"explained_variance": float(1 - raw.var() / (returns.var() + 1e-12))}
    return Targets(played, np.repeat(advantage, played.turn["rows"]), heads), metrics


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
        scores.value.new_tensor, (minibatch.heads["value"][micro.among], micro.samples.turn["weight"].copy())
    )
    counts = minibatch.choice_count, len(minibatch.samples)
    choices = choices_of(micro, scores, minibatch)
    total, metrics = ppo_loss(choices, scores.value, value_target, weight, *counts, algo)
    if algo.kl:
        with torch.no_grad():
            reference = micro.score(policy, reference_of(member))
        metrics["base_kl"] = (choices.weight * reference_kl(scores, reference)).sum() / counts[0]
        total = total + algo.kl * metrics["base_kl"]
    if scores.outputs and scores.outputs.lookahead:
        metrics |= head_losses(scores.outputs, micro, minibatch)
        total = total + algo.value_weight * metrics["lookahead_loss"] + algo.forecast_weight * metrics["forecast_loss"]
    return total, metrics


def reference_kl(scores: Scores, reference: Scores) -> Tensor:
    """[choices] KL(policy || reference): over all their options, or else estimated from those that were chosen."""
    if scores.option_choice is None:
        return estimated_kl(scores.log_prob, reference.log_prob)
    terms = scores.option_log_prob.exp() * (scores.option_log_prob - reference.option_log_prob)
    return torch.zeros_like(scores.log_prob).index_add(0, scores.option_choice, terms)


def forecast_targets(samples: Samples) -> Array:
    """[turns] undiscounted lambda-returns of the final score; NaN for a sampler without the head."""
    turn, is_last = samples.turn, np.roll(samples.starts, -1)
    targets = np.where(turn["rows"] > 0, turn["score"], turn["forecast"])
    if not np.isnan(forecast := turn["forecast"]).all():
        for at in np.flatnonzero(~is_last)[::-1].tolist():
            targets[at] = (1 - _FORECAST_LAMBDA) * forecast[at + 1] + _FORECAST_LAMBDA * targets[at + 1]
    return targets


def head_losses(outputs: Outputs, micro: MicroBatch, minibatch: Targets) -> Metrics:
    """The lookahead's squared error, and the cross-entropy of each turn's own share of the forecast."""
    turn, forecast, count = micro.samples.turn, own_forecast(outputs, micro.turns), len(minibatch.samples)
    assert outputs.lookahead
    weight = forecast.new_tensor(turn["weight"].copy())
    score, followed = (forecast.new_tensor(minibatch.heads[name][micro.among]) for name in ("forecast", "lookahead"))
    error = looked_ahead(outputs.lookahead, micro.turns, turn["marks"]) - followed
    surprise = functional.binary_cross_entropy(forecast.clamp(1e-6, 1 - 1e-6), score.clamp(0, 1), reduction="none")
    return {
        "lookahead_loss": 0.5 * (weight * error**2).sum() / count,
        "forecast_loss": (weight * surprise).sum() / count,
    }
