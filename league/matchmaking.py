"""How often to meet each opponent."""

from collections.abc import Mapping

import numpy as np
from scipy.stats import rankdata


def shares(weights: Mapping[str, float]) -> dict[str, float]:
    """The weights above 0, scaled to add up to 1."""
    total = sum(weights.values())
    return {name: float(weight / total) for name, weight in weights.items() if weight > 0}


def by_rating(ratings: Mapping[str, float], spread: float) -> dict[str, float]:
    """Ten times as often for each `spread` points."""
    best = max(ratings.values(), default=0)
    return shares({name: 10 ** ((rating - best) / spread) for name, rating in ratings.items()})


def by_rank(returns: Mapping[str, float], beta: float) -> dict[str, float]:
    """Weigh opponents by rank ** beta, where the one that leaves the lowest return has the highest rank."""
    ranks = rankdata(-np.array(list(returns.values())))
    return shares(dict(zip(returns, ranks**beta, strict=True)))


def reservoir_slot(offered: int, size: int, seed: int) -> int | None:
    """Where the next item goes, after `offered` others, so that all have the same chance to be among `size` kept."""
    slot = offered if offered < size else int(np.random.default_rng([seed, offered]).integers(offered + 1))
    return slot if slot < size else None
