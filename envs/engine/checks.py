"""What the engine checks before it calls a kernel. Kernels do not check bounds, so bad input would corrupt memory."""

import functools
from typing import Any

import numpy as np

from ..board import BOARD, MAX_LOCATIONS, NOBODY, WINTER, Array, Record, is_retreats, location_of
from ..compiled import inlined, kernel
from ..errors import InputError
from ..maps import GameMap
from ..turns import Turns

_MOST_PIECES = 3  # that can stand in one province: an army, and a fleet on either coast
# By province, in a form that the compiler compares many at a time.
_LIMITS = np.dtype(
    [
        ("owners", np.uint8, MAX_LOCATIONS),  # how many powers may have a unit here
        ("holders", np.uint8, MAX_LOCATIONS),  # how many may own it as a centre
        ("pieces", np.int16, (_MOST_PIECES, MAX_LOCATIONS)),
    ],
    align=True,
)


def check_boards(game_map: GameMap, boards: Array) -> None:
    if not isinstance(boards, np.ndarray) or boards.dtype != BOARD or boards.ndim != 1:
        raise InputError(
            "The engine takes a one-dimensional array of boards from reset. For one game, use boards[[i]]."
        )
    if (number := _first_misfit(_limits(game_map), boards)) != NOBODY:
        raise InputError(
            f"Board {number} is not a position on the {game_map.name} map. Is it another map's, or edited?"
        )


def check_order_array(game_map: GameMap, orders: Array, games: int | None = None) -> None:
    """Check that the array is of shape [games, provinces], and that its type can hold any order."""
    shape: tuple[int, ...] = orders.shape if isinstance(orders, np.ndarray) else ()
    if shape[1:] != (game_map.provinces,) or games not in (None, shape[0]):
        wanted = f"({'games' if games is None else games}, {game_map.provinces})"
        raise InputError(f"On the {game_map.name} map orders are an array of shape {wanted}, not {shape}.")
    _check_order_type(orders)


def check_rows(game_map: GameMap, turns: Turns, count: int) -> None:
    """Check that there are so many turns, and that their rows are provinces of this map."""
    if not (
        turns.map is game_map
        and len(turns) == len(turns.first_row) - 1 == count
        and _all_below(turns.first_row, len(turns.province) + 1)
        and _all_below(turns.province, game_map.provinces)
    ):
        raise InputError(f"The games and the turns must be those that `turns` returned on the {game_map.name} map.")


def check_writable(array: Array, name: str) -> None:
    if not array.flags.writeable:
        raise InputError(f"The {name} are read-only, and the engine writes to them. Give it a copy.")


def as_orders(values: Any) -> Array:
    """The same orders as contiguous 32-bit integers."""
    values = np.asarray(values)
    _check_order_type(values)
    if values.dtype == np.int32:
        return np.ascontiguousarray(values)
    with np.errstate(invalid="ignore"):
        orders = np.ascontiguousarray(values, np.int32)
    if (orders != values).any():
        raise InputError(f"An order is a 32-bit integer, and {values[orders != values][0]} is not one.")
    return orders


def as_indices(values: Any, limit: int, name: str) -> Array:
    """The same numbers as contiguous 64-bit integers, each from 0 to below `limit`."""
    indices = np.ascontiguousarray(values, np.int64)
    if indices.ndim != 1 or not _all_below(indices, limit):
        raise InputError(f"Each turn needs one {name}, numbered from 0 to {limit - 1}.")
    return indices


def _check_order_type(orders: Array) -> None:
    if orders.dtype not in (np.int32, np.uint32, np.int64, np.uint64, np.float64):
        raise InputError(f"An order needs 32 bits, which {orders.dtype} cannot hold. Use int32, as blank_orders does.")


@functools.cache
def _limits(game_map: GameMap) -> Record:
    tables, limits = game_map.tables, np.zeros(1, _LIMITS)[0]
    pieces = np.flatnonzero(tables["can_stand"])
    limits["owners"][: game_map.provinces] = len(game_map.powers)
    limits["holders"] = len(game_map.powers) * tables["is_centre"]
    for province in range(game_map.provinces):
        own = pieces[tables["province"][location_of(pieces)] == province]
        limits["pieces"][:, province] = np.pad(own, (0, _MOST_PIECES - len(own)), "edge")
    return limits


@inlined
def _is_nobody_or_below(power: int, limit: int) -> bool:
    return np.uint8(power + 1) <= limit  # type: ignore[return-value]


@inlined
def _fits(limits: Record, province: int, owner: int, piece: int) -> bool:
    pieces = limits.pieces
    stands = (piece == pieces[0, province]) | (piece == pieces[1, province]) | (piece == pieces[2, province])
    return _is_nobody_or_below(owner, limits.owners[province]) & (stands | (owner == NOBODY))


@kernel
def _first_misfit(limits: Record, boards: Array) -> int:
    for number in range(len(boards)):
        board = boards[number]
        fits = 0 <= board.phase <= WINTER
        for province in range(MAX_LOCATIONS):
            fits &= _fits(limits, province, board.owner[province], board.piece[province])
            fits &= _is_nobody_or_below(board.centre[province], limits.holders[province])
            fits &= _is_nobody_or_below(board.last_owner[province], limits.owners[province])
        if is_retreats(board.phase):
            for province in range(MAX_LOCATIONS):
                fits &= _fits(limits, province, board.dislodged_owner[province], board.dislodged_piece[province])
        else:
            for province in range(MAX_LOCATIONS):
                fits &= board.dislodged_owner[province] == NOBODY
        if not fits:
            return number
    return NOBODY


@kernel
def _all_below(indices: Array, limit: int) -> bool:
    fits = True
    for index in indices:
        fits &= (index >= 0) & (index < limit)
    return fits
