"""Intervals over seeds. A seed is the unit, because the games and updates of one run are not independent."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from ...envs.board import Array
from ...league.results import CONFIDENCE, Interval


class Sample(NamedTuple):
    """A figure of each seed of one setting."""

    values: Sequence[float]
    noise: float = 0  # the variance of one value that is due to its games alone

    @property
    def mean(self) -> float:
        return float(np.mean(self.values))

    @property
    def variance(self) -> float:
        """Seeds that happen to agree are no surer than their games allow."""
        return max(float(np.var(self.values, ddof=1)), self.noise)

    @property
    def interval(self) -> Interval | None:
        """Student's interval for the mean. A bootstrap's is too narrow with a handful of seeds."""
        if (seeds := len(self.values)) < 2 or not self.variance:
            return None
        reach = float(stats.t.ppf((1 + CONFIDENCE) / 2, seeds - 1)) * math.sqrt(self.variance / seeds)
        return self.mean - reach, self.mean + reach


class Lead(NamedTuple):
    size: float
    low: float
    high: float
    p: float

    @property
    def is_clear(self) -> bool:
        return self.low > 0


def lead_of(first: Sample, second: Sample, comparisons: int = 1) -> Lead | None:
    """Welch's test and interval, with Bonferroni's correction. None if the seeds give no measure of their spread."""
    if min(len(first.values), len(second.values)) < 2 or not first.variance + second.variance:
        return None
    parts = [(one.variance / len(one.values), len(one.values) - 1) for one in (first, second)]
    error = math.sqrt(sum(part for part, _ in parts))
    spread = stats.t(error**4 / sum(part**2 / freedom for part, freedom in parts))
    size, reach = first.mean - second.mean, error * float(spread.isf((1 - CONFIDENCE) / 2 / comparisons))
    return Lead(size, size - reach, size + reach, min(1.0, 2 * comparisons * float(spread.sf(abs(size) / error))))


def seeds_needed(first: Sample, second: Sample) -> float:
    """About how many seeds of each would show a lead of the present size four times in five."""
    z = stats.norm.ppf((1 + CONFIDENCE) / 2) + stats.norm.ppf(0.8)
    return float(z**2 * (first.variance + second.variance) / (first.mean - second.mean) ** 2 + 1)


def student_band(curves: Array) -> tuple[Array, Array, Array]:
    """The mean of [seeds, points] curves, and the ends of Student's interval for it. NaN marks a missing seed."""
    known = np.ma.masked_invalid(curves)
    seeds, mean = known.count(axis=0), known.mean(axis=0).filled(np.nan)
    error = np.sqrt(known.var(axis=0, ddof=1) / seeds).filled(np.nan)
    reach = stats.t.ppf((1 + CONFIDENCE) / 2, seeds - 1) * error
    return mean, mean - reach, mean + reach
