"""What the algorithms share: their targets, the clipped objective, and the calls to users' advantages and losses.

Every loss is a sum divided by a count over the whole minibatch, so the losses of micro-batches add up to the
minibatch's, and so do their gradients and metrics.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..conf.plugins import PluginError, blamed_on, load_plugin
from ..conf.schema import AlgoConfig
from ..envs.board import Array
from ..policies.base import Scores
from ..rollout.samples import MicroBatch, Samples

Metrics = dict[str, Tensor]

_MAX_LOG_RATIO = 20.0  # exp() of more would make an unclipped negative advantage overflow the gradient


@dataclass(frozen=True)
class Targets:
    """What an update trains toward."""

    samples: Samples  # only turns that were played
    advantage: Array  # [rows]
    heads: Mapping[str, Array] = field(default_factory=dict)  # [turns] for the value and any other head, by name
    skipped: Array | None = None  # [turns] those that have no gradient, if the algorithm can tell

    def take(self, index: Array) -> "Targets":
        heads = {name: target[index] for name, target in self.heads.items()}
        skipped = None if self.skipped is None else self.skipped[index]
        return Targets(self.samples.take(index), self.advantage[self.samples.rows_of(index)], heads, skipped)

    @property
    def choice_count(self) -> int:
        return max(len(self.samples.log_prob), 1)


class Rewards(NamedTuple):
    """What `algo.advantages` is given: arrays with one element for each turn, or for each order that has a credit."""

    reward: Array  # with the MEP bonus
    group: Array  # numbered from 0: GRPO's group, or PPO's trajectory, whose turns are adjacent and in order
    value: Array  # PPO's critic before the turn; 0 with GRPO
    next_value: Array  # and after it; 0 once the power's game is over

    @classmethod
    def of(cls, reward: Array, labels: Array, value: Array | int = 0, next_value: Array | int = 0) -> "Rewards":
        zeros = np.zeros(len(reward))
        return cls(zeros + reward, np.unique(labels, return_inverse=True)[1], zeros + value, zeros + next_value)


def users_advantages(name: str, rewards: Rewards) -> Array:
    with blamed_on(name):
        advantage = np.asarray(load_plugin(name)(rewards), np.float32)
    if advantage.shape != rewards.reward.shape or not np.isfinite(advantage).all():
        raise PluginError(
            f"{name} must give one finite advantage for each of {len(rewards.reward)} rewards, but gave "
            f"{advantage.shape}: {advantage!r:.80}"
        )
    return advantage


class Choices(NamedTuple):
    """What a loss is given: tensors with one element for each choice. Only `log_prob` and `entropy` have gradients."""

    log_prob: Tensor
    sampler_log_prob: Tensor
    entropy: Tensor
    advantage: Tensor
    weight: Tensor  # the importance weight from replay, by which the learner multiplies a user's loss


def reference_of(member: str) -> str:
    """The name under which the policy holds the frozen copy of a member that `algo.kl` keeps it near."""
    return f"{member}.reference"


def safe_log_ratio(log_prob: Tensor, other: Tensor) -> Tensor:
    """The difference, clamped so that it is finite. A clamped element carries no gradient."""
    return (log_prob - other).nan_to_num(0).clamp(-_MAX_LOG_RATIO, _MAX_LOG_RATIO)


def estimated_kl(log_prob: Tensor, reference_log_prob: Tensor) -> Tensor:
    """[choices] r - 1 - log r, whose mean over the policy's own choices is its KL from the reference."""
    log_ratio = safe_log_ratio(reference_log_prob, log_prob)
    return log_ratio.exp() - 1 - log_ratio


def policy_loss(
    choices: Choices, choice_count: int, config: AlgoConfig, clip_high: float | None = None, *, is_cispo: bool = False
) -> tuple[Tensor, Metrics]:
    """The clipped objective per choice, with an entropy bonus. The ratio to the sampler corrects for staleness.

    CISPO only caps the ratio as a weight, so a clipped choice keeps its gradient.
    """
    log_ratio = safe_log_ratio(choices.log_prob, choices.sampler_log_prob)
    ratio = log_ratio.exp()
    clipped = ratio.clamp(0 if is_cispo else 1 - config.clip, 1 + (clip_high or config.clip))
    if is_cispo:
        objective = clipped.detach() * choices.advantage * choices.log_prob
    else:
        objective = torch.minimum(ratio * choices.advantage, clipped * choices.advantage)
    loss = -(choices.weight * (objective + config.entropy * choices.entropy)).sum() / choice_count
    metrics = {
        "policy_loss": -(choices.weight * objective).sum() / choice_count,
        "entropy": choices.entropy.sum() / choice_count,
        "kl": (ratio - 1 - log_ratio).sum() / choice_count,
        "clip_fraction": (clipped != ratio).sum() / choice_count,
    }
    if not config.loss:
        return loss, metrics
    loss, own = _users_loss(config.loss, choices)
    return loss / choice_count, metrics | {name: total / choice_count for name, total in own.items()}


def _users_loss(name: str, choices: Choices) -> tuple[Tensor, Metrics]:
    """Sum a user's loss over choices. A mean of their own would depend on the micro-batch's size."""
    with blamed_on(name):
        loss, metrics = load_plugin(name)(choices)
        shapes = {tuple(one.shape) for one in (loss, *metrics.values())}
    if shapes != {tuple(choices.log_prob.shape)}:
        raise PluginError(f"{name} must give a loss and metrics with one element for each choice, not shapes {shapes}.")
    return (choices.weight * loss).sum(), {key: one.sum() for key, one in metrics.items()}


def choices_of(micro: MicroBatch, scores: Scores, minibatch: Targets) -> Choices:
    turn, like = micro.samples.turn, scores.log_prob
    advantage = minibatch.advantage[minibatch.samples.rows_of(micro.among)][scores.choice_row]
    weight = np.repeat(turn["weight"], turn["choices"])
    return Choices(
        like, like.new_tensor(micro.samples.log_prob), scores.entropy, *map(like.new_tensor, (advantage, weight))
    )
