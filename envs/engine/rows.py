"""Which provinces each power gives an order in, and where those orders go in the array that the engine steps with."""

import numpy as np

from ..board import MAX_LOCATIONS, MAX_POWERS, PHASES_PER_YEAR, WINTER, Array, Record, is_movement
from ..compiled import inlined, kernel
from ..rng import one_way
from .rules import can_build_in, list_occupied, surplus_centres, unsigned


@inlined
def _group_by_power(tables: Record, board: Record, occupied: Array, counts: Array, provinces: Array) -> None:
    """List the provinces of each power's units, or of its dislodged units."""
    owners = board.owner if is_movement(board.phase) or board.phase == WINTER else board.dislodged_owner
    for group in range(MAX_POWERS):
        counts[group] = 0
    for slot in range(list_occupied(tables, owners, occupied)):
        province = occupied[slot]
        group = unsigned(owners[province])
        provinces[group, counts[group]] = province
        counts[group] += 1


@kernel
def list_rows(tables: Record, views: Array, view: Array, power: Array) -> tuple[Array, Array, Array]:
    """The `quota`, `first_row` and `province` of `Turns`."""
    quota, first_row = np.zeros(len(view), np.int64), np.zeros(len(view) + 1, np.int64)
    places = np.empty(len(view) * tables.provinces + 1, np.uint8)
    counts, groups = np.empty(MAX_POWERS, np.uint8), np.empty((MAX_POWERS, MAX_LOCATIONS), np.uint8)
    occupied, end = np.empty(MAX_LOCATIONS, np.uint8), 0
    for turn in range(len(view)):
        board, me = views[view[turn]], power[turn]
        if turn == 0 or view[turn] != view[turn - 1]:
            _group_by_power(tables, board, occupied, counts, groups)
        surplus = surplus_centres(tables, board, me) if board.phase == WINTER and not board.done else 0
        if surplus > 0:
            for province in range(tables.provinces):
                places[unsigned(end)] = province
                end += can_build_in(tables, board, me, province)
        elif surplus < 0 or (board.phase != WINTER and not board.done):
            for slot in range(counts[me]):
                places[unsigned(end)] = groups[unsigned(me), slot]
                end += 1
        quota[turn], first_row[turn + 1] = min(surplus, end - first_row[turn]), end
    return quota, first_row, places[:end].astype(np.int64)


@kernel
def list_turns(tables: Record, boards: Array, seats: Array) -> tuple[Array, Array, Array, Array, Array]:
    """The game and power of each of [games, powers] `seats` that has an order to give, and then their rows."""
    game, power, count = np.empty(seats.size, np.int64), np.empty(seats.size, np.int64), 0
    for board in range(len(boards)):
        for seat in range(tables.powers):
            game[unsigned(count)], power[unsigned(count)] = board, seat
            count += seats[board, seat]
    quota, first_row, province = list_rows(tables, boards, game[:count], power[:count])
    count = 0
    for turn in range(len(quota)):
        kept, acts = unsigned(count), first_row[turn + 1] > first_row[turn]
        game[kept], power[kept], quota[kept], first_row[kept] = game[turn], power[turn], quota[turn], first_row[turn]
        count += acts
    first_row[count] = len(province)
    return game[:count], power[:count], quota[:count], first_row[: count + 1], province


@kernel
def turn_seeds(views: Array, view: Array, power: Array) -> Array:
    seeds = np.empty(len(view), np.uint64)
    for turn in range(len(view)):
        board = views[view[turn]]
        seeds[turn] = one_way(board.seed, (board.year * PHASES_PER_YEAR + board.phase) * MAX_POWERS + power[turn])
    return seeds


@kernel
def place_orders(chosen: Array, game: Array, first_row: Array, province: Array, orders: Array) -> None:
    """Copy each row's order to its game and province."""
    for turn in range(len(game)):
        for row in range(unsigned(first_row[turn]), unsigned(first_row[turn + 1])):
            orders[unsigned(game[turn]), unsigned(province[row])] = chosen[row]
