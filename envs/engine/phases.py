"""Retreats, adjustments, and the calendar that leads from one phase to the next."""

import numpy as np

from ..board import (
    FALL_MOVES,
    LAST_YEAR,
    MAX_LOCATIONS,
    NOBODY,
    SPRING_MOVES,
    SPRING_RETREATS,
    WINTER,
    Array,
    Record,
    is_fleet,
    is_movement,
    location_of,
    make_piece,
)
from ..compiled import inlined, kernel
from ..orders import (
    BOUNCED,
    BUILD,
    DISBAND,
    DISBANDED,
    HOLD,
    ILLEGAL,
    NO_ORDER,
    RETREAT,
    WAIVE,
    destination_of,
    kind_of,
    make_order,
    piece_of,
)
from .battle import BATTLE
from .conduct import remember_orders
from .movement import resolve_movement
from .rules import can_build_in, may_retreat, province_of, surplus_centres, unsigned
from .wide import count_of


@inlined
def retreat_goal(tables: Record, board: Record, province: int, order: int) -> int:
    """The province that a legal retreat goes to, or NOBODY."""
    piece = board.dislodged_piece[province]
    for step in range(tables.move_count[piece]):
        end = tables.moves[piece, step]
        if order == make_order(RETREAT, piece, 0, end) and may_retreat(tables, board, province, step):
            return tables.province[end]
    return NOBODY


@inlined
def _resolve_retreats(tables: Record, board: Record, orders: Array, battle: Record, results: Array) -> None:
    goals, arrivals = battle.dislodged_by, battle.force
    for province in range(tables.provinces):
        arrivals[province] = 0
    for province in range(tables.provinces):
        if board.dislodged_owner[province] != NOBODY:
            goals[province] = retreat_goal(tables, board, province, orders[province])
            if goals[province] != NOBODY:
                arrivals[goals[province]] += 1
    for province in range(tables.provinces):
        if board.dislodged_owner[province] == NOBODY:
            continue
        order, piece, goal = orders[province], board.dislodged_piece[province], goals[province]
        if goal == NOBODY:
            willing = order == NO_ORDER or order == make_order(DISBAND, piece, 0, 0)
            results[province] = DISBANDED if willing else DISBANDED | ILLEGAL
        elif arrivals[goal] > 1:
            results[province] = DISBANDED | BOUNCED
        else:
            board.owner[goal] = board.dislodged_owner[province]
            board.piece[goal] = make_piece(destination_of(order), is_fleet(piece))
        board.dislodged_owner[province], board.dislodged_piece[province], board.retreats[province] = NOBODY, 0, 0


@inlined
def _first_to_go(tables: Record, board: Record, power: int) -> int:
    """The unit that civil disorder removes: the farthest from home, fleets before armies, then by name."""
    chosen, highest = NOBODY, -1
    for province in range(tables.provinces):
        if board.owner[province] == power:
            piece = board.piece[province]
            rank = (2 * tables.home_distance[power, piece] + is_fleet(piece) + 1) * MAX_LOCATIONS
            rank -= tables.alphabetical[location_of(piece)]
            if rank > highest:
                chosen, highest = province, rank
    return chosen


@inlined
def _adjust(tables: Record, board: Record, power: int, orders: Array, battle: Record, results: Array) -> None:
    surplus = surplus_centres(tables, board, power)
    for slot in range(battle.unit_count if surplus else 0):
        province = battle.units[slot]
        order = orders[province]
        piece = piece_of(order)
        kind = kind_of(order) if order == make_order(kind_of(order), piece, 0, 0) else NO_ORDER
        if surplus > 0 and kind == BUILD and can_build_in(tables, board, power, province):
            if piece < 2 * tables.locations and tables.can_stand[piece] and province_of(tables, piece) == province:
                board.owner[province], board.piece[province], results[province] = power, piece, 0
                surplus -= 1
        elif surplus < 0 and kind == DISBAND and board.owner[province] == power and board.piece[province] == piece:
            board.owner[province], board.piece[province], results[province] = NOBODY, 0, 0
            surplus += 1
    for _ in range(-surplus):
        province = _first_to_go(tables, board, power)
        board.owner[province], board.piece[province] = NOBODY, 0


@inlined
def _resolve_adjustments(tables: Record, board: Record, orders: Array, battle: Record, results: Array) -> None:
    changes = 0
    for province in range(tables.provinces):
        kind = kind_of(orders[province])
        is_change = (kind != NO_ORDER) & (kind != HOLD) & (kind != WAIVE)
        results[province], battle.units[unsigned(changes)] = ILLEGAL * is_change, province
        changes += is_change
    battle.unit_count = changes
    # Builds go first, so that nobody builds where a unit is only now disbanded.
    for building in (True, False):
        for power in range(tables.powers):
            if (surplus_centres(tables, board, power) > 0) == building:
                _adjust(tables, board, power, orders, battle, results)


@inlined
def _capture_centres(tables: Record, board: Record, battle: Record) -> None:
    """Hand occupied centres over. A power wins by gaining centres and then holding more than half of them."""
    before = battle.next_slot
    for power in range(tables.powers):
        before[power] = count_of(board.centre, power)
    unclaimed = count_of(board.centre, NOBODY) == MAX_LOCATIONS
    for province in range(tables.provinces if unclaimed else 0):  # a set position starts from the home centres
        board.centre[province] = tables.home[province]
    for province in range(MAX_LOCATIONS):
        owner, earlier = board.owner[province], board.centre[province]
        board.centre[province] = owner if tables.is_centre[province] & (owner != NOBODY) else earlier
    for power in range(tables.powers):
        centres = count_of(board.centre, power)
        if centres >= tables.centres_to_win and centres > before[power]:
            board.winner = power


@inlined
def _has_adjustments(tables: Record, board: Record) -> bool:
    for power in range(tables.powers):
        surplus = surplus_centres(tables, board, power)
        if surplus < 0:
            return True
        for province in range(tables.provinces if surplus else 0):
            if can_build_in(tables, board, power, province):
                return True
    return False


@inlined
def _advance(tables: Record, board: Record, battle: Record, max_year: int) -> None:
    """Go on to the next phase in which anyone has an order to give."""
    if count_of(board.dislodged_owner, NOBODY) < MAX_LOCATIONS:
        board.phase += 1
        return
    if board.phase <= SPRING_RETREATS:
        board.phase = FALL_MOVES
        return
    if board.phase != WINTER:
        board.phase = WINTER
        _capture_centres(tables, board, battle)
        board.done = board.winner != NOBODY or board.year >= min(max_year, LAST_YEAR)
        if board.done or _has_adjustments(tables, board):
            return
    board.phase = SPRING_MOVES
    board.year += 1


@kernel
def play_phase(tables: Record, boards: Array, orders: Array, max_year: int, results: Array) -> None:
    """Adjudicate one phase of each unfinished game, in place."""
    scratch = np.empty(1, BATTLE)
    for game in range(len(boards)):
        board, battle = boards[game], scratch[0]  # a record alone would not keep its array alive
        if board.done:
            continue
        if is_movement(board.phase):
            for province in range(MAX_LOCATIONS):
                board.last_owner[province] = board.owner[province]
            resolve_movement(tables, board, orders[game], battle, results[game])
            remember_orders(tables, board, orders[game], results[game])
        elif board.phase == WINTER:
            _resolve_adjustments(tables, board, orders[game], battle, results[game])
        else:
            _resolve_retreats(tables, board, orders[game], battle, results[game])
        _advance(tables, board, battle, max_year)
