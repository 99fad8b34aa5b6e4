"""A game's whole state as one NumPy record. A batch of games is an array of them, and a fork is a copy.

Provinces are numbered alphabetically. A *location* is a province or, numbered after them, one named coast. A *piece*
is a kind of unit in a location: `2 * location + 1` for a fleet and `2 * location` for an army.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .compiled import inlined

MAX_LOCATIONS = 144
MAX_POWERS = 10
NOBODY = -1
FLAG = np.uint8  # Numba cannot nest an array of booleans in a record

FIRST_YEAR = 1901  # `Board.year` counts as though every map began then
LAST_YEAR = 2000  # the rules call a draw after a hundred years
SPRING_MOVES, SPRING_RETREATS, FALL_MOVES, FALL_RETREATS, WINTER = range(5)
PHASES_PER_YEAR = 5
# The columns of `Board.conduct`. From ATTACKS on, there is one for each power that may be attacked.
ORDERS, MOVES, HELPS_OWN, HELPS_OTHERS, FAILED, REPEATS, ATTACKS = range(7)

BOARD = np.dtype(
    [
        ("seed", np.uint64),  # with the year, phase and power, it fixes every random choice; 0 in a view
        ("year", np.int16),
        ("phase", np.int8),
        ("done", np.bool_),
        ("winner", np.int8),  # the power that won outright, or NOBODY
        ("owner", np.int8, MAX_LOCATIONS),  # by province: whose unit stands here
        ("piece", np.int16, MAX_LOCATIONS),
        ("centre", np.int8, MAX_LOCATIONS),  # who owns the supply centre
        ("dislodged_owner", np.int8, MAX_LOCATIONS),
        ("dislodged_piece", np.int16, MAX_LOCATIONS),
        ("retreats", np.uint16, MAX_LOCATIONS),  # bit i: the dislodged piece may go to its i-th neighbour
        ("hidden", FLAG, MAX_LOCATIONS),  # under fog, in a power's view of the board
        ("last_owner", np.int8, MAX_LOCATIONS),  # by province: who gave an order from here in the last movement phase
        ("last_order", np.int32, MAX_LOCATIONS),
        ("conduct", np.uint16, (MAX_POWERS, ATTACKS + MAX_POWERS)),  # by power: fading counts of its movement orders
        ("team", np.uint16),  # a bit for each of two powers that share their reward, or 0
    ],
    align=True,
)

Array: TypeAlias = NDArray[Any]
Record: TypeAlias = Any  # one element of a record array, as a kernel sees it
Ints: TypeAlias = Any  # an integer or an array of them


def empty_boards(count: int) -> Array:
    """Boards in the first spring, with no unit and no owned centre."""
    boards = np.zeros(count, BOARD)
    boards["year"] = FIRST_YEAR
    for field in ("winner", "owner", "centre", "dislodged_owner", "last_owner"):
        boards[field] = NOBODY
    return boards


def copy_memory(source: Array, boards: Array) -> None:
    """Give boards what others remember of earlier phases."""
    for field in ("last_owner", "last_order", "conduct"):
        boards[field] = source[field]


def count_by_power(owners: Array, powers: int) -> Array:
    """[boards, powers] counts, from a field such as `boards["centre"]`."""
    return (owners[:, None, :] == np.arange(powers, dtype=np.int8)[:, None]).sum(axis=2)


@inlined
def make_piece(location: Ints, fleet: Ints) -> Ints:
    return 2 * location + fleet


@inlined
def location_of(piece: Ints) -> Ints:
    return piece >> 1


@inlined
def is_fleet(piece: Ints) -> Ints:
    return piece & 1


@inlined
def is_movement(phase: Ints) -> Ints:
    return (phase == SPRING_MOVES) | (phase == FALL_MOVES)


@inlined
def is_retreats(phase: Ints) -> Ints:
    return (phase == SPRING_RETREATS) | (phase == FALL_RETREATS)
