"""Small questions about one board, shared by the listing of orders and their adjudication."""

import numpy as np

from ..board import NOBODY, Array, Ints, Record, is_fleet, location_of
from ..compiled import inlined
from .wide import count_of


@inlined
def unsigned(index: int) -> Ints:
    """An index for a hot loop. Numba tests a signed one, each time, in case it counts from the end."""
    return np.uint32(index)


@inlined
def list_occupied(tables: Record, owners: Array, provinces: Array) -> int:
    """Fill `provinces` with those that hold a unit, and count them.

    Here and in other hot loops we write first and count after, because a branch would often be mispredicted.
    """
    count = 0
    for province in range(tables.provinces):
        provinces[unsigned(count)] = province
        count += owners[province] != NOBODY
    return count


@inlined
def province_of(tables: Record, piece: int) -> int:
    return tables.province[unsigned(location_of(piece))]


@inlined
def manned_seas(tables: Record, board: Record) -> int:
    """The set of seas that hold a fleet."""
    seas = 0
    for province in range(tables.provinces):
        seas |= tables.sea[province] * ((board.owner[province] != NOBODY) & is_fleet(board.piece[province]))
    return seas


@inlined
def usable_seas(tables: Record, start: int, end: int, available: int) -> int:
    """The seas on any route from `start` to `end` that keeps to `available`. 0 if there is no such route."""
    routes, usable = tables.outbound, 0
    for route in range(unsigned(routes.first[start, end]), unsigned(routes.first[start, end + 1])):
        if not routes.seas[route] & ~available:
            usable |= routes.seas[route]
    return usable


@inlined
def may_retreat(tables: Record, board: Record, province: int, step: int) -> bool:
    """Whether the unit dislodged from `province` may go to its `step`-th neighbour."""
    end = tables.province[tables.moves[board.dislodged_piece[province], step]]
    return board.retreats[province] >> step & 1 != 0 and board.owner[end] == NOBODY


@inlined
def surplus_centres(tables: Record, board: Record, power: int) -> int:
    """A power's centres less its units."""
    return count_of(board.centre, power) - count_of(board.owner, power)


@inlined
def can_build_in(tables: Record, board: Record, power: int, province: int) -> bool:
    is_site = tables.build_anywhere | (tables.home[province] == power)
    return is_site & (board.centre[province] == power) & (board.owner[province] == NOBODY)
