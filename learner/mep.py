"""Maximum-entropy population training (Zhao et al., 2023): the bonus, and the measures of a population."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..envs.board import Array


def mep_bonus(order_log_prob: Array, turn_of_row: Array, alpha: float) -> Array:
    """[turns] -alpha * log m(a|s), averaged over each turn's orders and centred over the batch.

    `order_log_prob` is [members, rows]: how likely each member finds each order, given the turn's earlier ones.
    Without the average a power would be paid for having many units, and without the centring for living long.
    """
    log_mean = np.logaddexp.reduce(order_log_prob, axis=0) - math.log(len(order_log_prob))
    bonus: Array = -alpha * np.bincount(turn_of_row, log_mean) / np.bincount(turn_of_row)
    centred: Array = bonus - bonus.mean()
    return centred


class PopulationMeasures(NamedTuple):
    """Means per choice, in nats."""

    entropy: float  # PE: of the mean policy
    diversity: float  # PD: the members' mean entropy plus their mean KL over all n * n ordered pairs
    kl: Array  # [members, members]: KL(row || column)


def measure_population(option_log_prob: Tensor, choice_count: int) -> PopulationMeasures:
    """`option_log_prob` is [members, options], over all that the choices allowed."""
    log_probs = option_log_prob.double()
    log_mean = torch.logsumexp(log_probs, dim=0) - math.log(len(log_probs))
    cross_entropy = -(log_probs.exp() @ log_probs.T) / choice_count
    kl = cross_entropy - cross_entropy.diagonal()[:, None]
    entropy = -(log_mean.exp() * log_mean).sum() / choice_count
    return PopulationMeasures(entropy.item(), cross_entropy.mean().item(), kl.cpu().numpy())
