"""From a member's samples to what the losses need: rewards with the MEP bonus, advantages and value targets."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from conf.schema import Config
from envs.board import MAX_LOCATIONS, Array
from envs.maps import load_map
from learner.advantages import gae, relative
from learner.mep import mep_bonus
from learner.pieces import in_pieces
from policies.base import Policy
from rollout.samples import Samples


@dataclass(frozen=True)
class Targets:
    samples: Samples  # only turns that were played
    advantage: Array  # [rows]
    value: Array  # [turns]

    def take(self, index: Array) -> "Targets":
        return Targets(self.samples.take(index), self.advantage[self.samples.rows_of(index)], self.value[index])


@torch.no_grad()
def _order_log_probs(policy: Policy, member: str, population: Sequence[str], samples: Samples, size: int) -> Array:
    """[members, rows]. An order's log-probability is the sum over its choices.

    The sampler has given the acting member's, so that member needs a pass only if it is alone.
    """
    scored = [other for other in population if other != member] or [member]
    log_probs = np.zeros((len(population), len(samples.row)))
    for piece in in_pieces(policy, samples, np.arange(len(samples)), size):
        scores, rows = [piece.score(policy, one) for one in scored], samples.rows_of(piece.index)
        by_choice = [piece.samples.log_prob, *(one.log_prob.cpu().numpy() for one in scores)][: len(population)]
        log_probs[:, rows] = [np.bincount(scores[0].choice_row, one, minlength=len(rows)) for one in by_choice]
    return log_probs


@torch.no_grad()
def _values(policy: Policy, member: str, samples: Samples, size: int) -> Array:
    """The sampler's values, and the learner's where the sampler had none."""
    value = samples.turn["value"].copy()
    for kind in (samples.turn["rows"] > 0, samples.turn["rows"] == 0):
        for piece in in_pieces(policy, samples, np.flatnonzero(kind & np.isnan(value)), size):
            value[piece.index] = piece.score(policy, member).value.cpu().numpy()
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
        started = time.perf_counter()
        log_probs = _order_log_probs(policy, member, population, played, algo.micro_batch)
        reward[index] += mep_bonus(log_probs, turn_of_row, config.population.alpha)
        metrics["mep_seconds"] = time.perf_counter() - started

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
