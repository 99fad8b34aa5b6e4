"""From a member's samples to what the losses need: rewards with the MEP bonus, advantages and value targets."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ..conf.schema import Config
from ..envs.board import MAX_LOCATIONS, Array
from ..envs.maps import load_map
from ..policies.base import Policy
from ..rollout.samples import Samples
from .advantages import gae, group_normalize
from .data_parallel import ALONE, DataParallel
from .mep import mep_bonus
from .micro_batches import micro_batches

NO_ADVANTAGE = 1e-6  # more than rounding leaves of tied rewards


@dataclass(frozen=True)
class Targets:
    samples: Samples  # only turns that were played
    advantage: Array  # [rows]
    value: Array  # [turns]

    def take(self, index: Array) -> "Targets":
        return Targets(self.samples.take(index), self.advantage[self.samples.rows_of(index)], self.value[index])


@torch.no_grad()
def _bonus(
    config: Config, policy: Policy, member: str, population: Sequence[str], samples: Samples, peers: DataParallel
) -> Array:
    """[turns] the MEP bonus. The sampler has given the acting member's log-probabilities, so it takes no pass."""
    turn, others = samples.turn, [other for other in population if other != member]
    log_probs = np.tile(samples.log_prob, (len(population), 1))  # [members, choices]
    # A lone member's bonus depends only on each turn's sum, so any of the turn's rows will do.
    row_of_choice = np.repeat(np.cumsum(turn["rows"]) - turn["rows"], turn["choices"])
    scored, index = [], peers.share(np.arange(len(samples) if others else 0))
    for micro in micro_batches(policy, samples, index, config.algo.micro_batch):
        scores = [micro.score(policy, other) for other in others]
        scored.append((micro.among, scores[0].choice_row, [one.log_prob.cpu().numpy() for one in scores]))
    for among, choice_row, theirs in itertools.chain(*peers.gather(scored)):
        log_probs[1:, samples.choices_of(among)] = theirs
        row_of_choice[samples.choices_of(among)] = samples.rows_of(among)[choice_row]
    if len(
        samples.written
    ):  # with free answers or press, tokens stand in for orders, or the bonus would pay for length
        return mep_bonus(log_probs, np.repeat(np.arange(len(turn)), turn["choices"]), config.population.alpha)
    by_order = np.array([np.bincount(row_of_choice, one, minlength=len(samples.row)) for one in log_probs])
    return mep_bonus(by_order, np.repeat(np.arange(len(turn)), turn["rows"]), config.population.alpha)


@torch.no_grad()
def _values(policy: Policy, member: str, samples: Samples, size: int, peers: DataParallel) -> Array:
    """The sampler's values, and the learner's where the sampler had none."""
    value = samples.turn["value"].copy()
    for kind in (samples.turn["rows"] > 0, samples.turn["rows"] == 0):
        parts = micro_batches(policy, samples, peers.share(np.flatnonzero(kind & np.isnan(value))), size)
        valued = [(micro.among, micro.score(policy, member).value.cpu().numpy()) for micro in parts]
        for among, values in itertools.chain(*peers.gather(valued)):
            value[among] = values
    return value


def make_targets(
    config: Config,
    policy: Policy,
    member: str,
    population: Sequence[str],
    samples: Samples,
    peers: DataParallel = ALONE,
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
        reward[index] += _bonus(config, policy, member, population, played, peers)
        metrics["mep_seconds"] = time.perf_counter() - started

    if algo.name == "ppo":
        value = _values(policy, member, samples, algo.micro_batch, peers)
        advantage = gae(reward, value, samples.starts, is_played, algo.gamma, algo.gae_lambda)[index]
        value_target = value[index] + advantage
        metrics["explained_variance"] = float(1 - advantage.var() / (value_target.var() + 1e-12))
        return Targets(played, group_normalize(advantage, np.zeros(len(index)))[turn_of_row], value_target), metrics

    first_rows = (np.cumsum(turn["rows"]) - turn["rows"])[samples.starts]
    signal = abs(_relative(samples, np.zeros(len(samples)), "group")) >= NO_ADVANTAGE
    metrics["flat_groups"] = float(1 - np.logical_or.reduceat(signal, first_rows).mean())
    advantage = _relative(samples, reward - turn["reward"], algo.baseline)
    return Targets(samples, advantage, np.zeros(len(samples), np.float32)), metrics


def _relative(samples: Samples, bonus: Array, baseline: str) -> Array:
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
