"""Random numbers as a pure function of a seed and a counter (SplitMix64), so no generator has state to save."""

import numpy as np

from .board import Array, Ints
from .compiled import inlined

_STEP = np.uint64(0x9E3779B97F4A7C15)
_MIX_1, _MIX_2 = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_ONE = np.uint64(1)


@inlined
def fold_in(seed: Ints, counter: Ints) -> Ints:
    """A new 64-bit seed for each counter."""
    bits = seed + (np.uint64(counter) + _ONE) * _STEP
    bits = (bits ^ (bits >> np.uint64(30))) * _MIX_1
    bits = (bits ^ (bits >> np.uint64(27))) * _MIX_2
    return bits ^ (bits >> np.uint64(31))


@inlined
def uniform(seed: Ints, counter: Ints) -> Ints:
    """A number in [0, 1)."""
    return np.int64(fold_in(seed, counter) >> np.uint64(11)) * 2.0**-53


@inlined
def below(seed: Ints, counter: int, limit: int) -> int:
    """An integer in [0, limit)."""
    return int(uniform(seed, counter) * limit)


@inlined
def shuffle(seed: Ints, values: Array, count: int) -> None:
    """Put the first `count` values in random order."""
    for last in range(count - 1, 0, -1):
        other = below(seed, last, last + 1)
        values[last], values[other] = values[other], values[last]


def game_seeds(count: int, *stream: int) -> Array:
    """Seeds for `count` games. Different streams never share a game, and a longer list extends a shorter one."""
    return np.random.SeedSequence([len(stream), *stream]).generate_state(count, np.uint64)
