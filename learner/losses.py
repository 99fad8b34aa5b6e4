"""The losses, as pure functions. Each is a sum over its inputs divided by counts over the whole minibatch, so the
losses of micro-batches add up to the minibatch's, and so do their gradients and metrics.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ..conf.schema import AlgoConfig, GrpoConfig, PpoConfig

Metrics = dict[str, Tensor]

_MAX_LOG_RATIO = 20.0  # exp() of more would make an unclipped negative advantage overflow the gradient


class Choices(NamedTuple):
    """Each is [choices]."""

    log_prob: Tensor
    sampler_log_prob: Tensor
    entropy: Tensor
    advantage: Tensor
    weight: Tensor


def _log_ratio(log_prob: Tensor, other: Tensor) -> Tensor:
    """Always finite. One that had to be made so carries no gradient."""
    return (log_prob - other).nan_to_num(0).clamp(-_MAX_LOG_RATIO, _MAX_LOG_RATIO)


def policy_loss(choices: Choices, choice_count: int, config: AlgoConfig) -> tuple[Tensor, Metrics]:
    """The clipped objective per choice, with an entropy bonus. The ratio to the sampler corrects for staleness."""
    log_ratio = _log_ratio(choices.log_prob, choices.sampler_log_prob)
    ratio = log_ratio.exp()
    clipped = ratio.clamp(1 - config.clip, 1 + config.clip)
    objective = torch.minimum(ratio * choices.advantage, clipped * choices.advantage)
    loss = -(choices.weight * (objective + config.entropy * choices.entropy)).sum() / choice_count
    return loss, {
        "policy_loss": -objective.sum() / choice_count,
        "entropy": choices.entropy.sum() / choice_count,
        "kl": (ratio - 1 - log_ratio).sum() / choice_count,
        "clip_fraction": (clipped != ratio).sum() / choice_count,
    }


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


def grpo_loss(
    choices: Choices,
    base_log_prob: Tensor | None,  # [choices]
    choice_count: int,
    config: GrpoConfig,
) -> tuple[Tensor, Metrics]:
    loss, metrics = policy_loss(choices, choice_count, config)
    if base_log_prob is None:
        return loss, metrics
    log_ratio = _log_ratio(base_log_prob, choices.log_prob)
    base_kl = (choices.weight * (log_ratio.exp() - 1 - log_ratio)).sum() / choice_count
    return loss + config.kl * base_kl, {**metrics, "base_kl": base_kl}
