"""From a member's samples to what the losses need: rewards with the MEP bonus, advantages and value targets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from conf.schema import Config
from envs.board import MAX_LOCATIONS, Array
from envs.maps import load_map
from learner.advantages import gae, relative
from learner.mep import mep_bonus
from policies.base import Policy, Scores
from rollout.samples import Samples


@dataclass(frozen=True)
class Targets:
    samples: Samples  # only turns that were played
    advantage: Array  # [rows]
    value: Array  # [turns]

    def take(self, index: Array) -> "Targets":
        return Targets(self.samples.take(index), self.advantage[self.samples.rows_of(index)], self.value[index])


def in_pieces(index: Array, size: int) -> Iterator[Array]:
    return (index[start : start + size] for start in range(0, len(index), size))


@torch.no_grad()
def _score_all(
    policy: Policy, members: Sequence[str], samples: Samples, index: Array, size: int
) -> Iterator[tuple[Samples, list[Scores]]]:
    for piece in map(samples.take, in_pieces(index, size)):
        turns = piece.turns()
        yield piece, [policy.score(member, turns, piece.orders) for member in members]


def _order_log_probs(policy: Policy, members: Sequence[str], samples: Samples, index: Array, size: int) -> Array:
    """[members, rows]. An order's log-probability is the sum over its choices."""
    return np.hstack(
        [
            [np.bincount(one.choice_row, one.log_prob.cpu().numpy(), minlength=len(piece.row)) for one in scores]
            for piece, scores in _score_all(policy, members, samples, index, size)
        ]
    )


def _values(policy: Policy, member: str, samples: Samples, size: int) -> Array:
    """The sampler's values, and the learner's where the sampler had none."""
    value = samples.turn["value"].copy()
    for kind in (samples.turn["rows"] > 0, samples.turn["rows"] == 0):
        index = np.flatnonzero(kind & np.isnan(value))
        if len(index):
            pieces = _score_all(policy, [member], samples, index, size)
            value[index] = torch.cat([scores[0].value for _, scores in pieces]).cpu().numpy()
    return value


def make_targets(
    config: Config, policy: Policy, member: str, population: Sequence[str], samples: Samples
) -> tuple[Targets, dict[str, float]]:
    algo, turn = config.algo, samples.turn
    is_played = turn["rows"] > 0
    index = np.flatnonzero(is_played)
    played = samples.take(index)
    turn_of_row = np.repeat(np.arange(len(played)), played.turn["rows"])
    reward = turn["reward"].copy()
    metrics = {"reward": float(np.average(reward[index], weights=played.turn["weight"]))}
    if config.population.alpha and member in population:
        log_probs = _order_log_probs(policy, population, samples, index, algo.micro_batch)
        reward[index] += mep_bonus(log_probs, turn_of_row, config.population.alpha)

    if algo.name == "ppo":
        value = _values(policy, member, samples, algo.micro_batch)
        advantage = gae(reward, value, samples.starts, is_played, algo.gamma, algo.gae_lambda)[index]
        value_target = value[index] + advantage
        metrics["explained_variance"] = float(1 - advantage.var() / (value_target.var() + 1e-12))
        return Targets(played, relative(advantage, np.zeros(len(index)))[turn_of_row], value_target), metrics

    peers = turn["sequence" if algo.baseline == "group" else "power"]
    centre = 1 / load_map(samples.map_name).tables["centres_to_win"]  # what one is worth
    # Where rewards tie, dividing by the deviation alone would blow the MEP bonus up to full size, whatever alpha is.
    least = centre / 4
    advantage = relative(reward, peers, least)[turn_of_row]
    credited = ~np.isnan(played.row["credit"])
    if credited.any():
        # An order's peers are the same unit's orders in the rest of the group, or all of the power's orders.
        unit = played.turns().province if algo.baseline == "group" else 0
        credit = centre * played.row["credit"] + (reward - turn["reward"])[turn_of_row]
        advantage[credited] = relative(credit[credited], (peers[turn_of_row] * MAX_LOCATIONS + unit)[credited], least)
    first = np.flatnonzero(samples.starts)
    is_flat = np.maximum.reduceat(turn["reward"], first) == np.minimum.reduceat(turn["reward"], first)
    metrics["flat_groups"] = float(is_flat.mean())
    return Targets(played, advantage, np.zeros(len(played), np.float32)), metrics
