"""Approximate equilibria of many one-turn games at once, from sampled payoffs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from ...envs.board import Array
from ...envs.rng import uniform

_FIRST_ITERATION = 1 << 24  # counters for a turn's seed that no candidate uses
_EXPLORATION = 0.3  # piKL's kappa at the first iteration, in standard deviations of the candidates' payoffs


class Solution(NamedTuple):
    """Both are [turns, candidates]."""

    mix: Array
    value: Array  # each candidate's mean payoff over the iterations


def pick(mix: Array, seeds: Array, counter: int = _FIRST_ITERATION) -> Array:
    """[turns] one candidate from each mix."""
    shares = mix.cumsum(axis=1)
    chance = uniform(seeds, np.full(len(seeds), counter)) * shares[:, -1]
    picks: Array = np.minimum((shares <= chance[:, None]).sum(axis=1), shares.argmax(axis=1))
    return picks


def anchored(prior: Array, value: Array, anchor: float, kappa: Array | float = 0) -> Array:
    """piKL's mix (Jacob et al., 2022): in proportion to exp((value + anchor * log prior) / (kappa + anchor))."""
    with np.errstate(divide="ignore"):
        mix: Array = softmax((value + anchor * np.log(prior)) / (kappa + anchor), axis=1)
    return mix


def solve(prior: Array, payoffs: Callable[[Array], Array], seeds: Array, iterations: int, anchor: float) -> Solution:
    """Regret matching, or piKL if `anchor` is above 0. Only candidates with a `prior` above 0 are played.

    `payoffs` takes each turn's pick, and gives what each candidate earns against the other turns' picks.
    """
    is_real, mix = prior > 0, prior.astype(float)
    total, regret, average = (np.zeros_like(mix) for _ in range(3))
    for done in range(1, iterations + 1):
        payoff = payoffs(pick(mix, seeds, _FIRST_ITERATION + done))
        total += payoff
        if anchor:
            spread = (total / done).std(axis=1, where=is_real, keepdims=True)
            mix = anchored(prior, total / done, anchor, _EXPLORATION * spread / done)
        else:
            # Later iterations count for more, as in linear CFR, so that the first wild picks are soon forgotten.
            regret += done * is_real * (payoff - (mix * payoff).sum(axis=1, keepdims=True))
            gains = regret.clip(0).sum(axis=1, keepdims=True)
            mix = np.divide(regret.clip(0), gains, out=mix, where=gains > 0)
            average += done * mix
    value = total / iterations
    return Solution(anchored(prior, value, anchor) if anchor else average / average.sum(axis=1, keepdims=True), value)
