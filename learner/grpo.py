"""GRPO (Shao et al., 2024): an advantage is a reward relative to the others of its group, and there is no critic.

`algo.variant` names Dr. GRPO (Liu et al., 2025), DAPO (Yu et al., 2025), GSPO (Zheng et al., 2025) or CISPO (MiniMax,
2025). Each changes the advantages, the ratio or the clipping.
"""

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
    estimated_kl,
    policy_loss,
    reference_of,
    safe_log_ratio,
    users_advantages,
)

NO_ADVANTAGE = 1e-6  # more than rounding leaves of tied rewards
_CLIP_HIGH = {"dapo": 0.28, "cispo": 4.0}  # the defaults, for the variants in which it is not `algo.clip`


def group_normalize(reward: Array, group: Array, least_deviation: float | None = 1e-6) -> Array:
    """Each reward less the mean of its group, in that group's standard deviations unless `least_deviation` is None."""
    _, label, count = np.unique(group, return_inverse=True, return_counts=True)
    centred = reward - (np.bincount(label, reward) / count)[label]
    if least_deviation is not None:
        centred /= np.maximum(np.sqrt(np.bincount(label, centred**2) / count), least_deviation)[label]
    advantage: Array = centred.astype(np.float32)
    return advantage


def _advantages(samples: Samples, bonus: Array, algo: GrpoConfig) -> Array:
    """[rows] from each order's credit where it has one, and otherwise from its turn's reward."""
    turn, centre = samples.turn, 1 / load_map(samples.map_name).tables["centres_to_win"]  # the reward for one centre

    def estimate(reward: Array, group: Array) -> Array:
        if algo.advantages:
            return users_advantages(algo.advantages, Rewards.of(reward, group))
        # Where rewards tie, dividing by their deviation would blow the MEP bonus up to full size, whatever alpha is.
        return group_normalize(reward, group, least_deviation=None if algo.variant == "dr_grpo" else centre / 4)

    turn_of_row = np.repeat(np.arange(len(turn)), turn["rows"])
    group = turn["sequence" if algo.baseline == "group" else "power"]
    advantage: Array = estimate(turn["reward"] + bonus, group)[turn_of_row]
    credited = ~np.isnan(samples.row["credit"])
    if credited.any():
        # An order is compared with the same unit's orders in the rest of the group, or with all of the power's orders.
        unit = samples.turns().province if algo.baseline == "group" else 0
        credit = samples.row["credit"] + bonus[turn_of_row]
        advantage[credited] = estimate(credit[credited], (group[turn_of_row] * MAX_LOCATIONS + unit)[credited])
    return advantage


def targets(algo: GrpoConfig, samples: Samples, bonus: Array) -> tuple[Targets, dict[str, float]]:
    """Group-relative advantages. If the loss has no other term, turns whose advantage is 0 are not scored."""
    first_row = np.cumsum(samples.turn["rows"]) - samples.turn["rows"]
    plain = GrpoConfig(baseline="group" if algo.groups == "forks" else "power")
    without_bonus = _advantages(samples, np.zeros(len(samples)), plain)
    has_signal = np.logical_or.reduceat(abs(without_bonus) >= NO_ADVANTAGE, first_row[samples.starts])
    advantage, skipped = _advantages(samples, bonus, algo), None
    if algo.variant == "dapo":  # it leaves out the groups that tie, whatever else the loss has
        skipped = ~has_signal[np.cumsum(samples.starts) - 1]
    elif not (algo.entropy or algo.kl or algo.loss):
        skipped = np.logical_and.reduceat(abs(advantage) < NO_ADVANTAGE, first_row)
    return Targets(samples, advantage, skipped=skipped), {"flat_groups": float(1 - has_signal.mean())}


def _as_variant(variant: str, choices: Choices, micro: MicroBatch, minibatch: Targets) -> Choices:
    """Choices whose clipped objective, averaged over the minibatch's choices, is the variant's own objective."""
    advantage, lengths = choices.advantage, micro.samples.turn["choices"]
    mean_length = minibatch.choice_count / len(minibatch.samples)
    if variant == "dr_grpo":  # a sum over each answer, which no length divides
        return choices._replace(advantage=advantage * mean_length)
    if variant == "dapo" and minibatch.skipped is not None:  # every term is a mean over the choices that are left
        left = minibatch.samples.turn["choices"][~minibatch.skipped].sum()
        return choices._replace(weight=choices.weight * minibatch.choice_count / max(int(left), 1))
    if variant == "gspo":  # in its form for tokens, where each keeps its own advantage and has its answer's ratio
        turn = torch.from_numpy(np.arange(len(lengths)).repeat(lengths)).to(advantage.device)
        log_prob, share = choices.log_prob.detach(), 1 / advantage.new_tensor(lengths.repeat(lengths))
        log_ratio = safe_log_ratio(log_prob, choices.sampler_log_prob)
        of_answer = advantage.new_zeros(len(lengths)).index_add(0, turn, share * log_ratio)
        return choices._replace(sampler_log_prob=log_prob - of_answer[turn], advantage=advantage * share * mean_length)
    return choices


def grpo_loss(
    choices: Choices,
    reference_log_prob: Tensor | None,  # [choices]
    choice_count: int,
    config: GrpoConfig,
) -> tuple[Tensor, Metrics]:
    clip_high = config.clip_high or _CLIP_HIGH.get(config.variant)
    loss, metrics = policy_loss(choices, choice_count, config, clip_high, is_cispo=config.variant == "cispo")
    if reference_log_prob is None:
        return loss, metrics
    base_kl = (choices.weight * estimated_kl(choices.log_prob, reference_log_prob)).sum() / choice_count
    return loss + config.kl * base_kl, {**metrics, "base_kl": base_kl}


def loss(
    algo: GrpoConfig, policy: Policy, member: str, micro: MicroBatch, minibatch: Targets
) -> tuple[Tensor, Metrics]:
    choices = _as_variant(algo.variant, choices_of(micro, micro.score(policy, member), minibatch), micro, minibatch)
    with torch.no_grad():
        reference = micro.score(policy, reference_of(member)).log_prob if algo.kl else None
    return grpo_loss(choices, reference, minibatch.choice_count, algo)
