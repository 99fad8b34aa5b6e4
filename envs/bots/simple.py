"""The `random`, `first` and `greedy` bots. Each kernel fills in one order for every row of a batch of turns."""

import numpy as np

from ..board import MAX_LOCATIONS, Array, Record, is_fleet, location_of, make_piece
from ..compiled import inlined, kernel
from ..maps import FAR
from ..orders import (
    BUILD,
    DISBAND,
    HOLD,
    MOVE,
    MOVE_VIA,
    RETREAT,
    WAIVE,
    destination_of,
    kind_of,
    make_order,
    piece_of,
)
from ..rng import below, fold_in, shuffle, uniform
from ..turns import TurnArrays, quota_after, within_quota

_SHUFFLING = 1000  # a counter for `fold_in` that no row uses


@inlined
def shuffled_rows(turns: TurnArrays, turn: int, rows: Array) -> int:
    """Fill `rows` with the turn's rows in random order, and count them."""
    count = turns.first_row[turn + 1] - turns.first_row[turn]
    for slot in range(count):
        rows[slot] = turns.first_row[turn] + slot
    shuffle(fold_in(turns.seed[turn], _SHUFFLING), rows, count)
    return count


@inlined
def pass_in_winter(turns: TurnArrays, turn: int, row: int) -> int:
    """The order that keeps a unit or waives a site."""
    if turns.quota[turn] > 0:
        return make_order(WAIVE, make_piece(turns.province[row], 0), 0, 0)
    return make_order(HOLD, turns.views[turns.view_index[turn]].piece[turns.province[row]], 0, 0)


@inlined
def _any_option(turns: TurnArrays, turn: int, row: int) -> int:
    first = turns.first_option[row]
    return turns.options[first + below(turns.seed[turn], turns.province[row], turns.first_option[row + 1] - first)]


@kernel
def choose_random(tables: Record, turns: TurnArrays, orders: Array) -> None:
    rows = np.empty(MAX_LOCATIONS, np.int64)
    for turn in range(len(turns.power)):
        quota = turns.quota[turn]
        if quota == 0:
            for row in range(turns.first_row[turn], turns.first_row[turn + 1]):
                orders[row] = _any_option(turns, turn, row)
            continue
        for slot in range(shuffled_rows(turns, turn, rows)):
            row = rows[slot]
            orders[row] = pass_in_winter(turns, turn, row)
            if quota > 0:
                orders[row] = _any_option(turns, turn, row)
            elif quota < 0:
                orders[row] = make_order(DISBAND, piece_of(orders[row]), 0, 0)
            quota = quota_after(orders[row], quota)


@inlined
def _text_rank(tables: Record, order: int) -> int:
    """Ranks a row's options as their texts sort, as far as is needed to find the first."""
    kind, piece = kind_of(order), piece_of(order)
    if kind == MOVE or kind == MOVE_VIA:
        return 2 * tables.alphabetical[destination_of(order)] + (kind == MOVE_VIA)
    if kind == BUILD:
        return is_fleet(piece) * MAX_LOCATIONS + tables.alphabetical[location_of(piece)]
    return 2 * MAX_LOCATIONS + (0 if kind == DISBAND else kind)


@kernel
def choose_first(tables: Record, turns: TurnArrays, orders: Array) -> None:
    for turn in range(len(turns.power)):
        phase, quota, end = turns.views[turns.view_index[turn]].phase, turns.quota[turn], turns.first_row[turn + 1]
        for row in range(turns.first_row[turn], end):
            lowest = np.inf
            for option in range(turns.first_option[row], turns.first_option[row + 1]):
                order = turns.options[option]
                if within_quota(order, phase, quota, end - row) and _text_rank(tables, order) < lowest:
                    orders[row], lowest = order, _text_rank(tables, order)
            quota = quota_after(orders[row], quota)


@inlined
def distance_to_prize(tables: Record, board: Record, power: int, piece: int) -> int:
    """The moves that a piece needs to the nearest centre that its power does not own."""
    nearest = FAR
    for province in range(tables.provinces):
        is_prize = tables.is_centre[province] & (board.centre[province] != power)
        nearest = min(nearest, tables.distance[piece, province] if is_prize else FAR)
    return nearest


@inlined
def _greedy_cost(tables: Record, board: Record, power: int, order: int, claimed: Array) -> float:
    kind, piece = kind_of(order), piece_of(order)
    if kind == MOVE or kind == RETREAT:
        piece = make_piece(destination_of(order), is_fleet(piece))
    elif kind != HOLD and kind != BUILD:
        return 4.0 * FAR if kind == DISBAND or kind == WAIVE else np.inf
    distance = distance_to_prize(tables, board, power, piece)
    stays_to_capture = kind == HOLD and distance == 0  # no other centre is nearer than the one it stands in
    return distance - stays_to_capture + 2.0 * FAR * claimed[tables.province[location_of(piece)]]


@inlined
def _disband_the_farthest(tables: Record, turns: TurnArrays, turn: int, orders: Array) -> None:
    board = turns.views[turns.view_index[turn]]
    for row in range(turns.first_row[turn], turns.first_row[turn + 1]):
        orders[row] = pass_in_winter(turns, turn, row)
    for _ in range(-turns.quota[turn]):
        chosen, farthest = 0, -1
        for row in range(turns.first_row[turn], turns.first_row[turn + 1]):
            distance = distance_to_prize(tables, board, turns.power[turn], piece_of(orders[row]))
            if kind_of(orders[row]) == HOLD and distance > farthest:
                chosen, farthest = row, distance
        orders[chosen] = make_order(DISBAND, piece_of(orders[chosen]), 0, 0)


@kernel
def choose_greedy(tables: Record, turns: TurnArrays, orders: Array) -> None:
    """Each unit heads for the nearest centre that its power does not own, avoiding places a friend has claimed."""
    rows, claimed = np.empty(MAX_LOCATIONS, np.int64), np.empty(MAX_LOCATIONS, np.bool_)
    for turn in range(len(turns.power)):
        board, quota = turns.views[turns.view_index[turn]], turns.quota[turn]
        if quota < 0:
            _disband_the_farthest(tables, turns, turn, orders)
            continue
        claimed[:] = False
        for slot in range(shuffled_rows(turns, turn, rows)):
            row, lowest = rows[slot], np.inf
            for option in range(turns.first_option[row], turns.first_option[row + 1]):
                order = turns.options[option]
                cost = _greedy_cost(tables, board, turns.power[turn], order, claimed)
                cost += 0.5 * uniform(turns.seed[turn], order)  # breaks ties
                if cost < lowest and within_quota(order, board.phase, quota, 1):
                    orders[row], lowest = order, cost
            quota = quota_after(orders[row], quota)
            moves = kind_of(orders[row]) == MOVE or kind_of(orders[row]) == RETREAT
            claimed[tables.province[destination_of(orders[row])] if moves else turns.province[row]] = True
