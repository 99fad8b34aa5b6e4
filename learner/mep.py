"""Maximum-entropy population training (Zhao et al., 2023): the bonus, and the measures of a population."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..conf.schema import Config
from ..envs.board import Array
from ..policies.base import Policy
from ..rollout.samples import Samples
from .data_parallel import DataParallel
from .micro_batches import micro_batches


def mep_bonus(order_log_prob: Array, turn_of_row: Array, alpha: float, disagreement: float = 0) -> Array:
    """[turns] -alpha * log m(a|s), averaged over each turn's orders and centred over the batch.

    `order_log_prob` is [members, rows]: how likely each member finds each order, given the turn's earlier ones.
    Without the average a power would be paid for having many units, and without the centring for living long.

    That bonus's expected value is alpha times the member's own entropy plus its KL from m. `disagreement` weighs the
    KL alone, as log p(a|s) - log m(a|s), for which the acting member must come first.
    """
    log_mean = np.logaddexp.reduce(order_log_prob, axis=0) - math.log(len(order_log_prob))
    by_row = disagreement * (order_log_prob[0] - log_mean) - alpha * log_mean
    bonus: Array = np.bincount(turn_of_row, by_row) / np.bincount(turn_of_row)
    centred: Array = bonus - bonus.mean()
    return centred


@torch.no_grad()
def bonus_for(
    config: Config, policy: Policy, member: str, population: Sequence[str], samples: Samples, parallel: DataParallel
) -> Array:
    """[turns] the MEP bonus. The sampler has given the acting member's log-probabilities, so it takes no pass."""
    turn, others = samples.turn, [other for other in population if other != member]
    log_probs = np.tile(samples.log_prob, (len(population), 1))  # [members, choices]
    # A lone member's bonus depends only on each turn's sum, so any of the turn's rows will do.
    row_of_choice = np.repeat(np.cumsum(turn["rows"]) - turn["rows"], turn["choices"])
    scored, index = [], parallel.share(np.arange(len(samples) if others else 0))
    for micro in micro_batches(policy, samples, index, config.algo.micro_batch):
        scores = [micro.score(policy, other) for other in others]
        scored.append((micro.among, scores[0].choice_row, [one.log_prob.cpu().numpy() for one in scores]))
    for among, choice_row, theirs in itertools.chain(*parallel.gather(scored)):
        log_probs[1:, samples.choices_of(among)] = theirs
        row_of_choice[samples.choices_of(among)] = samples.rows_of(among)[choice_row]
    weights = config.population.alpha, config.population.disagreement
    # With free answers or press, tokens stand in for orders, or the bonus would pay for length.
    if len(samples.written):
        return mep_bonus(log_probs, np.repeat(np.arange(len(turn)), turn["choices"]), *weights)
    by_order = np.array([np.bincount(row_of_choice, one, minlength=len(samples.row)) for one in log_probs])
    return mep_bonus(by_order, np.repeat(np.arange(len(turn)), turn["rows"]), *weights)


class PopulationMeasures(NamedTuple):
    """Means per choice, in nats."""

    entropy: float  # PE: of the mean policy
    diversity: float  # PD: the members' mean entropy plus their mean KL over all n * n ordered pairs
    kl: Array  # [members, members]: KL(row || column)

    @property
    def disagreement(self) -> float:
        """The members' mean KL from the mean policy, which is PE less their mean entropy."""
        return max(self.entropy - self.diversity + float(self.kl.mean()), 0)


def measure_population(option_log_prob: Tensor, choice_count: int) -> PopulationMeasures:
    """Measure a population from its [members, options] log-probabilities of all that the choices allowed."""
    log_probs = option_log_prob.double()
    log_mean = torch.logsumexp(log_probs, dim=0) - math.log(len(log_probs))
    cross_entropy = -(log_probs.exp() @ log_probs.T) / choice_count
    kl = cross_entropy - cross_entropy.diagonal()[:, None]
    entropy = -(log_mean.exp() * log_mean).sum() / choice_count
    return PopulationMeasures(entropy.item(), cross_entropy.mean().item(), kl.cpu().numpy())
