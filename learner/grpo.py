"""GRPO: its rollouts, its advantages and its loss. A group is one power's turns from one position, each in a fork."""

import numpy as np
import torch
from torch import Tensor

from ..conf.schema import Config, GrpoConfig
from ..envs.board import MAX_LOCATIONS, Array
from ..envs.maps import load_map
from ..policies.base import Policy
from ..rollout.samples import MicroBatch, Samples
from .data_parallel import DataParallel
from .losses import Choices, Metrics, Targets, choices_of, policy_loss, safe_log_ratio

NO_ADVANTAGE = 1e-6  # more than rounding leaves of tied rewards


def group_normalize(reward: Array, peers: Array, least_deviation: float = 1e-6) -> Array:
    """Each reward less the mean of those with the same label in `peers`, in their standard deviations."""
    _, label, count = np.unique(peers, return_inverse=True, return_counts=True)
    centred = reward - (np.bincount(label, reward) / count)[label]
    deviation = np.sqrt(np.bincount(label, centred**2) / count)
    advantage: Array = (centred / np.maximum(deviation[label], least_deviation)).astype(np.float32)
    return advantage


def _advantages(samples: Samples, bonus: Array, baseline: str) -> Array:
    """[rows] GRPO's advantages, from each order's credit where it has one, and otherwise from its turn's reward."""
    turn = samples.turn
    turn_of_row = np.repeat(np.arange(len(turn)), turn["rows"])
    peers = turn["sequence" if baseline == "group" else "power"]
    centre = 1 / load_map(samples.map_name).tables["centres_to_win"]  # what one is worth
    # Where rewards tie, dividing by the deviation alone would blow the MEP bonus up to full size, whatever alpha is.
    least = centre / 4
    advantage: Array = group_normalize(turn["reward"] + bonus, peers, least)[turn_of_row]
    credited = ~np.isnan(samples.row["credit"])
    if credited.any():
        # An order's peers are the same unit's orders in the rest of the group, or all of the power's orders.
        unit = samples.turns().province if baseline == "group" else 0
        credit = centre * samples.row["credit"] + bonus[turn_of_row]
        advantage[credited] = group_normalize(
            credit[credited], (peers[turn_of_row] * MAX_LOCATIONS + unit)[credited], least
        )
    return advantage


def advantages(
    config: Config, policy: Policy, member: str, samples: Samples, bonus: Array, parallel: DataParallel
) -> tuple[Targets, dict[str, float]]:
    """Rewards relative to the baseline. There is no value to train."""
    assert isinstance(config.algo, GrpoConfig)
    rows = samples.turn["rows"]
    peers = "group" if config.algo.groups == "forks" else "power"
    signal = abs(_advantages(samples, np.zeros(len(samples)), peers)) >= NO_ADVANTAGE
    flat = 1 - np.logical_or.reduceat(signal, (np.cumsum(rows) - rows)[samples.starts]).mean()
    advantage = _advantages(samples, bonus, config.algo.baseline)
    return Targets(samples, advantage, np.zeros(len(samples), np.float32)), {"flat_groups": float(flat)}


def has_gradient(algo: GrpoConfig, minibatch: Targets) -> Array | None:
    """[turns] where the advantage is the loss's only term, a turn without one needs no pass. Otherwise None."""
    if algo.entropy or algo.kl or algo.loss:
        return None
    rows = minibatch.samples.turn["rows"]
    found: Array = np.logical_or.reduceat(~(abs(minibatch.advantage) < NO_ADVANTAGE), np.cumsum(rows) - rows)
    return found


def grpo_loss(
    choices: Choices,
    base_log_prob: Tensor | None,  # [choices]
    choice_count: int,
    config: GrpoConfig,
) -> tuple[Tensor, Metrics]:
    loss, metrics = policy_loss(choices, choice_count, config)
    if base_log_prob is None:
        return loss, metrics
    log_ratio = safe_log_ratio(base_log_prob, choices.log_prob)
    base_kl = (choices.weight * (log_ratio.exp() - 1 - log_ratio)).sum() / choice_count
    return loss + config.kl * base_kl, {**metrics, "base_kl": base_kl}


def loss(
    algo: GrpoConfig, policy: Policy, member: str, micro: MicroBatch, minibatch: Targets
) -> tuple[Tensor, Metrics]:
    choices = choices_of(micro, micro.score(policy, member), minibatch)
    with torch.no_grad():
        base = micro.score(policy, None).log_prob if algo.kl else None
    return grpo_loss(choices, base, minibatch.choice_count, algo)
