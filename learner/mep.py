"""Maximum-entropy population training (Zhao et al., 2023): the bonus, the disagreement and their measures."""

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
from ..rollout.samples import Samples, micro_batches, shuffle_by_view
from .data_parallel import DataParallel

Gradient = dict[str, Tensor]  # by parameter


def mep_bonus(order_log_prob: Array, turn_of_row: Array, alpha: float) -> Array:
    """[turns] -alpha * log m(a|s), averaged over each turn's orders and centred over the batch.

    `order_log_prob` is [members, rows]: how likely each member finds each order, given the turn's earlier ones.
    Without the average a power would be paid for having many units, and without the centring for living long.
    """
    log_mean = np.logaddexp.reduce(order_log_prob, axis=0) - math.log(len(order_log_prob))
    bonus: Array = -alpha * np.bincount(turn_of_row, log_mean) / np.bincount(turn_of_row)
    centred: Array = bonus - bonus.mean()
    return centred


def _some_turns(samples: Samples, share: float, rng: np.random.Generator) -> Array:
    """The indices of a random share of the turns, at least one. Turns on one board are drawn together."""
    return np.sort(shuffle_by_view(samples, rng)[: math.ceil(share * len(samples))])


@torch.no_grad()
def bonus_for(
    config: Config, policy: Policy, member: str, population: Sequence[str], samples: Samples, parallel: DataParallel
) -> Array:
    """[turns] the MEP bonus. The sampler has given the acting member's log-probabilities, so it takes no pass.

    A turn that the others do not score gets the member's own surprise. What they add to the scored turns is scaled up
    to make that good on average.
    """
    turn, others = samples.turn, [other for other in population if other != member]
    log_probs = np.tile(samples.log_prob, (len(population), 1))  # [members, choices]
    # A lone member's bonus depends only on each turn's sum, so any of the turn's rows will do.
    row_of_choice = np.repeat(np.cumsum(turn["rows"]) - turn["rows"], turn["choices"])
    rng = np.random.default_rng([config.run.seed, turn["version"].max(), *member.encode()])
    scored, index = [], _some_turns(samples, config.population.scored, rng)
    share = parallel.share(index if others else index[:0])
    for micro in micro_batches(policy, samples, share, config.algo.micro_batch):
        scores = [micro.score(policy, other) for other in others]
        scored.append((micro.among, scores[0].choice_row, [one.log_prob.cpu().numpy() for one in scores]))
    for among, choice_row, theirs in itertools.chain(*parallel.gather(scored)):
        log_probs[1:, samples.choices_of(among)] = theirs
        row_of_choice[samples.choices_of(among)] = samples.rows_of(among)[choice_row]
    # With free answers or press, tokens stand in for orders, or the bonus would pay for length.
    if not len(samples.written):
        log_probs = np.array([np.bincount(row_of_choice, one, minlength=len(samples.row)) for one in log_probs])
    turn_of = np.repeat(np.arange(len(turn)), turn["choices" if len(samples.written) else "rows"])
    own, whole = (mep_bonus(some, turn_of, config.population.alpha) for some in (log_probs[:1], log_probs))
    bonus: Array = own + (whole - own) * len(samples) / len(index)
    return bonus


def disagreement_gradients(
    config: Config, policy: Policy, samples: Samples, rng: np.random.Generator, parallel: DataParallel
) -> dict[str, Gradient]:
    """For each member, this learner's part of the gradient of -weight * KL(member || mean policy), per choice.

    It is exact over all that each choice allows, so a few turns tell more than a reward on many would. Moving the mean
    adds nothing to the gradient of the members' summed KL, so the mean is held fixed and one graph is kept at a time.
    """
    members, index = config.population.members, _some_turns(samples, config.population.scored, rng)
    weight = config.population.disagreement_weight / max(int(samples.turn["choices"][index].sum()), 1)
    gradients: dict[str, Gradient] = {member: {} for member in members}
    for micro in micro_batches(policy, samples, parallel.share(index), config.algo.micro_batch):
        last = micro.score(policy, members[-1]).option_log_prob
        with torch.no_grad():
            everyone = torch.stack([last, *(micro.score(policy, one).option_log_prob for one in members[:-1])])
            log_mean = everyone.logsumexp(dim=0) - math.log(len(members))
        for member in reversed(members):
            own = last if member == members[-1] else micro.score(policy, member).option_log_prob
            if not own.requires_grad:  # every order was forced
                break
            parameters, total = policy.parameters(member), gradients[member]
            loss = -weight * (own.exp() * (own - log_mean)).sum()
            parts = torch.autograd.grad(loss, list(parameters.values()), allow_unused=True)
            total |= {
                name: total.get(name, 0) + one for name, one in zip(parameters, parts, strict=True) if one is not None
            }
    return gradients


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
