"""Random numbers as a pure function of a seed and a counter (SplitMix64), so no generator has state to save."""

from enum import IntEnum

import numpy as np

from .board import Array, Ints
from .compiled import inlined

_STEP = np.uint64(0x9E3779B97F4A7C15)
_MIX_1, _MIX_2 = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_ONE = np.uint64(1)
_SIP = tuple(np.frombuffer(b"somepseudorandomlygeneratedbytes", ">u8").astype(np.uint64))  # SipHash's constants
_FOUR_BYTES = np.uint64(4 << 56)


class Games(IntEnum):
    """The streams of games' seeds. They never overlap, so no evaluation game is ever trained on."""

    TRAINING = 0
    EVALUATION = 1
    DEMONSTRATIONS = 2


class Draw(IntEnum):
    """The first counter of each use of a seed, so that no two uses share a number. Turns count up from 0."""

    # Of a game's seed
    REWARD_JITTER = 1 << 20
    OPPONENT = 1 << 21
    SCATTER = OPPONENT + 1
    ERRATIC = OPPONENT + 2  # and then one for each power, and one for a mixed table
    NEGOTIATORS_TARGET = 1 << 22
    LESSONS_PLAYER = 1 << 27
    ORDER_CREDIT = 1 << 28
    # Of a turn's seed
    DUMBBOT = 1 << 20
    SPEECH = 1 << 23
    SEARCH_ITERATION = 1 << 24
    SEARCH_RIVALS = 1 << 25
    SEARCH_LEAVES = 1 << 26


@inlined
def fold_in(seed: Ints, counter: Ints) -> Ints:
    """A new 64-bit seed for each counter."""
    bits = seed + (np.uint64(counter) + _ONE) * _STEP
    bits = (bits ^ (bits >> np.uint64(30))) * _MIX_1
    bits = (bits ^ (bits >> np.uint64(27))) * _MIX_2
    return bits ^ (bits >> np.uint64(31))


@inlined
def _rotate(bits: Ints, by: int) -> Ints:
    return (bits << np.uint64(by)) | (bits >> np.uint64(64 - by))


@inlined
def _sip_round(a: Ints, b: Ints, c: Ints, d: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    a, c = a + b, c + d
    b, d = _rotate(b, 13) ^ a, _rotate(d, 16) ^ c
    c, a = c + b, _rotate(a, 32) + d
    return a, _rotate(b, 17) ^ c, _rotate(c, 32), _rotate(d, 21) ^ a


@inlined
def one_way(seed: Ints, counter: Ints) -> Ints:
    """A seed that is safe to hand to a player: unlike `fold_in`, it cannot be turned back into the seed it came from.

    It is SipHash-1-3 of the counter's four bytes, with the seed as both halves of the key.
    """
    block = np.uint64(counter) | _FOUR_BYTES
    a, b, c, d = _sip_round(seed ^ _SIP[0], seed ^ _SIP[1], seed ^ _SIP[2], seed ^ _SIP[3] ^ block)
    a, c = a ^ block, c ^ np.uint64(0xFF)
    for _ in range(3):
        a, b, c, d = _sip_round(a, b, c, d)
    return a ^ b ^ c ^ d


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
