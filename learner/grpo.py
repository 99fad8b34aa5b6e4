"""GRPO (Shao et al., 2024): an advantage is a reward relative to the others of its group, and there is no critic."""

import numpy as np
import torch
from torch import Tensor

from ..conf.schema import GrpoConfig
from ..envs.board import MAX_LOCATIONS, Array
from ..envs.maps import load_map
from ..policies.base import Policy
from ..rollout.samples import MicroBatch, Samples
from .losses import (
    Choices,
    Metrics,
    Rewards,
    Targets,
    choices_of,
    policy_loss,
    reference_of,
    safe_log_ratio,
    users_advantages,
)

NO_ADVANTAGE = 1e-6  # more than rounding leaves of tied rewards


def group_normalize(reward: Array, group: Array, least_deviation: float = 1e-6) -> Array:
    """Each reward less the mean of its group, in that group's standard deviations."""
    _, label, count = np.unique(group, return_inverse=True, return_counts=True)
    centred = reward - (np.bincount(label, reward) / count)[label]
    deviation = np.sqrt(np.bincount(label, centred**2) / count)
    advantage: Array = (centred / np.maximum(deviation[label], least_deviation)).astype(np.float32)
    return advantage


def _advantages(samples: Samples, bonus: Array, baseline: str, estimator: str | None = None) -> Array:
    """[rows] from each order's credit where it has one, and otherwise from its turn's reward."""
    turn, centre = samples.turn, 1 / load_map(samples.map_name).tables["centres_to_win"]  # the reward for one centre

    def estimate(reward: Array, group: Array) -> Array:
        if estimator:
            return users_advantages(estimator, Rewards.of(reward, group))
        # Where rewards tie, dividing by their deviation would blow the MEP bonus up to full size, whatever alpha is.
        return group_normalize(reward, group, least_deviation=centre / 4)

    turn_of_row = np.repeat(np.arange(len(turn)), turn["rows"])
    group = turn["sequence" if baseline == "group" else "power"]
    advantage: Array = estimate(turn["reward"] + bonus, group)[turn_of_row]
    credited = ~np.isnan(samples.row["credit"])
    if credited.any():
        # An order is compared with the same unit's orders in the rest of the group, or with all of the power's orders.
        unit = samples.turns().province if baseline == "group" else 0
        credit = samples.row["credit"] + bonus[turn_of_row]
        advantage[credited] = estimate(credit[credited], (group[turn_of_row] * MAX_LOCATIONS + unit)[credited])
    return advantage


def targets(algo: GrpoConfig, samples: Samples, bonus: Array) -> tuple[Targets, dict[str, float]]:
    """Group-relative advantages. If the loss has no other term, turns whose advantage is 0 are not scored."""
    first_row = np.cumsum(samples.turn["rows"]) - samples.turn["rows"]
    without_bonus = _advantages(samples, np.zeros(len(samples)), "group" if algo.groups == "forks" else "power")
    has_signal = np.logical_or.reduceat(abs(without_bonus) >= NO_ADVANTAGE, first_row[samples.starts])
    advantage, skipped = _advantages(samples, bonus, algo.baseline, algo.advantages), None
    if not (algo.entropy or algo.kl or algo.loss):
        skipped = np.logical_and.reduceat(abs(advantage) < NO_ADVANTAGE, first_row)
    return Targets(samples, advantage, skipped=skipped), {"flat_groups": float(1 - has_signal.mean())}


def grpo_loss(
    choices: Choices,
    reference_log_prob: Tensor | None,  # [choices]
    choice_count: int,
    config: GrpoConfig,
) -> tuple[Tensor, Metrics]:
    loss, metrics = policy_loss(choices, choice_count, config)
    if reference_log_prob is None:
        return loss, metrics
    log_ratio = safe_log_ratio(reference_log_prob, choices.log_prob)
    base_kl = (choices.weight * (log_ratio.exp() - 1 - log_ratio)).sum() / choice_count
    return loss + config.kl * base_kl, {**metrics, "base_kl": base_kl}


def loss(
    algo: GrpoConfig, policy: Policy, member: str, micro: MicroBatch, minibatch: Targets
) -> tuple[Tensor, Metrics]:
    choices = choices_of(micro, micro.score(policy, member), minibatch)
    with torch.no_grad():
        reference = micro.score(policy, reference_of(member)).log_prob if algo.kl else None
    return grpo_loss(choices, reference, minibatch.choice_count, algo)
