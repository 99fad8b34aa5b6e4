import numba
import numpy as np
import pytest

from detente.envs.board import MAX_LOCATIONS
from detente.envs.engine.wide import BLOCK, WIDTH, copy_orders, count_of, lowest_bit, subsets

count = numba.njit(lambda owners, power: count_of(owners, power))


def test_copying_touches_only_its_own_places():
    source, target = np.arange(20, dtype=np.int32), np.full(20, -1, np.int32)
    numba.njit(lambda source, target: copy_orders(source, 3, target, 5, 64))(source, target)
    assert target.tolist() == [-1] * 5 + list(range(67, 67 + WIDTH)) + [-1] * (15 - WIDTH)


def test_counts_cover_a_whole_field_and_no_more():
    owners = np.random.default_rng(0).integers(-1, 3, 2 * MAX_LOCATIONS, np.int8)
    for start in range(MAX_LOCATIONS):
        field = owners[start : start + MAX_LOCATIONS]
        assert [count(field, power) for power in (-1, 0, 2, 3)] == [np.sum(field == power) for power in (-1, 0, 2, 3)]


def test_subsets_and_their_places():
    find, lowest = (
        numba.njit(lambda sets, start, whole: subsets(sets, start, whole)),
        numba.njit(lambda x: lowest_bit(x)),
    )
    sets = np.random.default_rng(0).integers(0, 16, 2 * BLOCK) << 40
    for start in range(BLOCK):
        whole = start % 16 << 40
        places = [place for place in range(BLOCK) if sets[start + place] | whole == whole]
        assert find(sets, start, whole) % 2**BLOCK == sum(1 << place for place in places)
    assert [lowest(np.int64(-1) << place) for place in range(BLOCK)] == list(range(BLOCK))


@pytest.mark.parametrize("owners", [np.zeros(MAX_LOCATIONS, np.int16), np.zeros(2 * MAX_LOCATIONS, np.int8)[::2]])
def test_an_array_of_another_layout_does_not_compile(owners):
    with pytest.raises(numba.TypingError):
        count(owners, 0)
