"""David Norman's DumbBot: each unit goes for the most valuable place in reach, with a little chance.

Its ten proximity maps are linear in the first, so their weighted sum is one matrix for each map and season. A turn
then costs one row of that matrix for each centre worth attacking or defending.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..board import (
    FALL_MOVES,
    MAX_LOCATIONS,
    MAX_POWERS,
    NOBODY,
    WINTER,
    Array,
    Record,
    is_fleet,
    is_movement,
    location_of,
    make_piece,
)
from ..compiled import inlined, kernel
from ..engine.rules import province_of
from ..maps import MAX_PIECES, GameMap
from ..orders import (
    BUILD,
    DISBAND,
    HOLD,
    MOVE,
    NO_ORDER,
    RETREAT,
    SUPPORT_HOLD,
    SUPPORT_MOVE,
    destination_of,
    kind_of,
    make_order,
    piece_of,
)
from ..rng import Draw, uniform
from ..teams import loyal
from ..turns import TurnArrays, Turns
from .simple import pass_in_winter, shuffled_rows

_SPRING_DEPTHS = (100, 1000, 30, 10, 6, 5, 4, 3, 2, 1)
_FALL_DEPTHS = (1000, 100, 30, 10, 6, 5, 4, 3, 2, 1)  # winter's too
_SPRING_ATTACK, _SPRING_DEFENCE = 700, 300  # winter's too
_FALL_ATTACK, _FALL_DEFENCE = 600, 400
_UNIT_WEIGHT = 1000
_WINTER_DEFENCE = 1000

APPRAISAL = np.dtype(
    [
        ("value", np.float32, MAX_PIECES),  # of a piece, were it ours
        ("adjacent", np.int8, (MAX_POWERS, MAX_LOCATIONS)),  # each power's units that can enter a province
        ("competition", np.int8, MAX_LOCATIONS),  # the most of those that one rival has
        ("defence", np.int32, MAX_LOCATIONS),
        ("centres", np.int32, MAX_POWERS + 1),  # by power; the last counts the unowned
    ],
    align=True,
)


class Variant(NamedTuple):
    """The points on which DumbBot's published versions differ."""

    wants_neutrals: bool = False  # unowned centres are worth attacking, as though one more power held them
    counts_occupants: bool = False  # a unit counts as adjacent to its own province, so attacks on it get support
    mixes_units: bool = False  # value spreads between armies and fleets, and a place that suits both is ranked twice


@functools.cache
def influence(game_map: GameMap, mixes_units: bool) -> Array:
    """[spring or later, province, piece]: what one point in proximity map 0 adds to a piece's value.

    Value spreads along the moves of one kind of unit or, with `mixes_units`, from every piece that could arrive.
    """
    tables, pieces = game_map.tables, np.arange(2 * len(game_map.locations))
    location, province = location_of(pieces), tables["province"][location_of(pieces)]
    can_move, stands = tables["can_move"][pieces].astype(bool), tables["can_stand"][pieces].astype(bool)
    if mixes_units:
        links = can_move[:, location] | can_move[:, province]
    else:
        links = (can_move[:, location] & (pieces[:, None] % 2 == pieces % 2)).T
    spread = (links + np.eye(len(pieces))) * np.outer(stands, stands) / 5
    maps = [(np.arange(game_map.provinces)[:, None] == province) * stands * 1.0]
    for _ in _SPRING_DEPTHS[1:]:
        maps.append(maps[-1] @ spread)
    return np.tensordot([_SPRING_DEPTHS, _FALL_DEPTHS], maps, axes=1).astype(np.float32)


@inlined
def _size(centres: int) -> int:
    return centres * centres + 4 * centres + 16


@inlined
def _presumed_owner(tables: Record, board: Record, power: int, centre: int) -> int:
    """A rival's home centre that fog hides is taken to be that rival's still."""
    if board.hidden[centre] and tables.home[centre] != power:
        return tables.home[centre]
    return board.centre[centre]


@inlined
def _count_forces(tables: Record, board: Record, power: int, variant: Variant, appraisal: Record) -> None:
    for other in range(MAX_POWERS + 1):
        appraisal.centres[other] = 0
    for other in range(tables.powers):
        for province in range(MAX_LOCATIONS):
            appraisal.adjacent[other, province] = 0
    for province in range(MAX_LOCATIONS):
        appraisal.competition[province] = appraisal.defence[province] = 0
    for province in range(tables.provinces):
        appraisal.centres[_presumed_owner(tables, board, power, province)] += tables.is_centre[province]
    for province in range(tables.provinces):
        owner, piece = board.owner[province], board.piece[province]
        if owner == NOBODY:
            continue
        size, reach = _size(appraisal.centres[owner]), tables.reach_count[piece]
        for step in range(reach + variant.counts_occupants):
            place = tables.reach[piece, step] if step < reach else province
            appraisal.adjacent[owner, place] += 1
            if owner != power:
                appraisal.competition[place] = max(appraisal.competition[place], appraisal.adjacent[owner, place])
                threatens = (board.centre[place] == power) & (step < reach)
                appraisal.defence[place] = max(appraisal.defence[place], size * threatens)


@inlined
def appraise(tables: Record, board: Record, power: int, spread: Array, variant: Variant, appraisal: Record) -> None:
    """Fill in `appraisal` for one power. `spread` is the map's `influence`."""
    _count_forces(tables, board, power, variant, appraisal)
    pieces, value = spread.shape[2], appraisal.value
    for piece in range(pieces):
        province = tables.province[location_of(piece)]
        if board.phase == WINTER:
            value[piece] = _WINTER_DEFENCE * appraisal.defence[province]
        else:
            value[piece] = _UNIT_WEIGHT * (appraisal.adjacent[power, province] - appraisal.competition[province])
    is_fall = FALL_MOVES <= board.phase < WINTER
    for centre in range(tables.provinces):
        if not tables.is_centre[centre]:
            continue
        owner = _presumed_owner(tables, board, power, centre)
        points = (_FALL_DEFENCE if is_fall else _SPRING_DEFENCE) * appraisal.defence[centre]
        if owner != power and (owner != NOBODY or variant.wants_neutrals):
            points = (_FALL_ATTACK if is_fall else _SPRING_ATTACK) * _size(appraisal.centres[owner])
        if points:
            row = spread[int(board.phase >= FALL_MOVES), centre]
            for piece in range(pieces):
                value[piece] += np.float32(points) * row[piece]


_MAX_WAITS = 8  # for one unit; armies and fleets value places differently, so they could wait in a ring for ever

# One turn's orders in the making. Arrays are by province, except the ranking.
_PLAN = np.dtype(
    [
        ("seed", np.uint64),
        ("draws", np.int64),
        ("count", np.int64),
        ("ranked", np.int32, MAX_PIECES),  # the `count` pieces to pick from, the likeliest first
        ("order", np.int32, MAX_LOCATIONS),
        ("arriving", np.int16, MAX_LOCATIONS),  # our piece that moves here, or NOBODY
        ("waits", np.int8, MAX_LOCATIONS),
        ("waits_for", np.int16, (MAX_LOCATIONS, _MAX_WAITS)),
    ],
    align=True,
)


@inlined
def _rank(plan: Record, value: Array, piece: int, sign: int) -> None:
    """Add a piece to the ranking, after its equals. A `sign` of -1 puts the least valuable first."""
    slot = plan.count
    while slot > 0 and sign * value[plan.ranked[slot - 1]] < sign * value[piece]:
        plan.ranked[slot] = plan.ranked[slot - 1]
        slot -= 1
    plan.ranked[slot] = piece
    plan.count += 1


@inlined
def _draw(plan: Record, value: Array) -> int:
    """Take a piece out of the ranking. The closer the next one's value, the likelier a step down to it."""
    slot = 0
    while slot + 1 < plan.count:
        here, below = value[plan.ranked[slot]], value[plan.ranked[slot + 1]]
        plan.draws += 1
        if uniform(plan.seed, plan.draws) >= 0.5 - (5 * abs(here - below) / here if here > 0 else 0.0):
            break
        slot += 1
    piece = plan.ranked[slot]
    plan.count -= 1
    for later in range(slot, plan.count):
        plan.ranked[later] = plan.ranked[later + 1]
    return piece


@inlined
def _rank_move(tables: Record, plan: Record, value: Array, piece: int, end: int, mixes_units: bool) -> None:
    arrived = make_piece(end, is_fleet(piece))
    for _ in range(1 + (mixes_units and tables.can_stand[make_piece(end, 1 - is_fleet(piece))] != 0)):
        _rank(plan, value, arrived, 1)


@inlined
def _is_waiting(plan: Record, province: int, friend: int) -> bool:
    waiting = False
    for wait in range(plan.waits[province]):
        waiting |= plan.waits_for[province, wait] == friend
    return waiting


@inlined
def _support(board: Record, appraisal: Record, plan: Record, piece: int, place: int) -> int:
    """The support for a friend who moves to `place` or stays there, if rivals contest it, or NO_ORDER."""
    if plan.arriving[place] != NOBODY and appraisal.competition[place] > 0:
        return make_order(SUPPORT_MOVE, piece, plan.arriving[place], place)
    if plan.order[place] != NO_ORDER and kind_of(plan.order[place]) != MOVE and appraisal.competition[place] > 1:
        return make_order(SUPPORT_HOLD, piece, board.piece[place], 0)
    return NO_ORDER


@inlined
def _order_unit(tables: Record, board: Record, appraisal: Record, plan: Record, home: int, mixes_units: bool) -> int:
    """Order the unit in `home`, or return the province of a friend who must decide first."""
    piece, plan.count = board.piece[home], 0
    for step in range(tables.move_count[piece]):
        if not _is_waiting(plan, tables.province[tables.moves[piece, step]], home):
            _rank_move(tables, plan, appraisal.value, piece, tables.moves[piece, step], mixes_units)
    _rank(plan, appraisal.value, piece, 1)
    while plan.order[home] == NO_ORDER:
        goal = _draw(plan, appraisal.value)
        place = province_of(tables, goal)
        friend_stays = board.owner[place] == board.owner[home] and kind_of(plan.order[place]) != MOVE
        if place == home:
            plan.order[home] = make_order(HOLD, piece, 0, 0)
        elif friend_stays and plan.order[place] == NO_ORDER and plan.waits[home] < _MAX_WAITS:
            plan.waits_for[home, plan.waits[home]] = place
            plan.waits[home] += 1
            return place
        elif friend_stays or plan.arriving[place] != NOBODY:
            plan.order[home] = _support(board, appraisal, plan, piece, place)
        else:
            plan.order[home], plan.arriving[place] = make_order(MOVE, piece, 0, location_of(goal)), piece
    return NOBODY


@inlined
def _use_spare_hold(tables: Record, board: Record, appraisal: Record, plan: Record, home: int) -> None:
    """Support the neighbour in need who stands in the most valuable place."""
    piece, highest = board.piece[home], 0.0
    for step in range(tables.reach_count[piece]):
        place = tables.reach[piece, step]
        support = _support(board, appraisal, plan, piece, place)
        friend = plan.arriving[place] if kind_of(support) == SUPPORT_MOVE else board.piece[place]
        if support != NO_ORDER and appraisal.value[friend] > highest:
            plan.order[home], highest = support, appraisal.value[friend]


@inlined
def _move(tables: Record, board: Record, appraisal: Record, plan: Record, queue: Array, mixes_units: bool) -> None:
    """Order the units whose provinces are in `queue`."""
    head = 0
    while head < len(queue):
        friend = _order_unit(tables, board, appraisal, plan, queue[head], mixes_units)
        if friend == NOBODY:
            head += 1
            continue
        slot = head
        while slot == head or queue[slot - 1] != friend:
            queue[slot], queue[slot + 1] = queue[slot + 1], queue[slot]
            slot += 1
    for home in queue:
        if kind_of(plan.order[home]) == HOLD:
            _use_spare_hold(tables, board, appraisal, plan, home)


@inlined
def _retreat(tables: Record, turns: TurnArrays, value: Array, plan: Record, row: int, mixes_units: bool) -> None:
    home, piece = turns.province[row], piece_of(turns.options[turns.first_option[row]])
    plan.order[home], plan.count = make_order(DISBAND, piece, 0, 0), 0
    for option in range(turns.first_option[row], turns.first_option[row + 1]):
        end = destination_of(turns.options[option])
        if kind_of(turns.options[option]) == RETREAT and plan.arriving[tables.province[end]] == NOBODY:
            _rank_move(tables, plan, value, piece, end, mixes_units)
    if plan.count:
        goal = _draw(plan, value)
        plan.order[home] = make_order(RETREAT, piece, 0, location_of(goal))
        plan.arriving[province_of(tables, goal)] = piece


@inlined
def _adjust(tables: Record, turns: TurnArrays, turn: int, value: Array, plan: Record) -> None:
    """Build in the most valuable places, or disband in the least."""
    kind, sign = (BUILD, 1) if turns.quota[turn] > 0 else (DISBAND, -1)
    for row in range(turns.first_row[turn], turns.first_row[turn + 1]):
        plan.order[turns.province[row]] = pass_in_winter(turns, turn, row)
    for _ in range(abs(turns.quota[turn])):
        plan.count = 0
        for option in range(turns.first_option[turns.first_row[turn]], turns.first_option[turns.first_row[turn + 1]]):
            piece = piece_of(turns.options[option])
            if kind_of(turns.options[option]) == kind and kind_of(plan.order[province_of(tables, piece)]) != kind:
                _rank(plan, value, piece, sign)
        chosen = _draw(plan, value)
        plan.order[province_of(tables, chosen)] = make_order(kind, chosen, 0, 0)


@kernel
def _choose(tables: Record, turns: TurnArrays, spread: Array, variant: Variant, orders: Array) -> None:
    appraisals, plans, rows = np.empty(1, APPRAISAL), np.empty(1, _PLAN), np.empty(MAX_LOCATIONS, np.int64)
    for turn in range(len(turns.power)):
        board, appraisal, plan = turns.views[turns.view_index[turn]], appraisals[0], plans[0]
        appraise(tables, board, turns.power[turn], spread, variant, appraisal)
        plan.seed, plan.draws = turns.seed[turn], Draw.DUMBBOT.value
        for province in range(MAX_LOCATIONS):
            plan.order[province], plan.arriving[province], plan.waits[province] = NO_ORDER, NOBODY, 0
        count = shuffled_rows(turns, turn, rows)
        if board.phase == WINTER:
            _adjust(tables, turns, turn, appraisal.value, plan)
        elif is_movement(board.phase):
            for slot in range(count):
                rows[slot] = turns.province[rows[slot]]
            _move(tables, board, appraisal, plan, rows[:count], variant.mixes_units)
        else:
            for slot in range(count):
                _retreat(tables, turns, appraisal.value, plan, rows[slot], variant.mixes_units)
        for row in range(turns.first_row[turn], turns.first_row[turn + 1]):
            orders[row] = plan.order[turns.province[row]]


@dataclass(frozen=True)
class DumbBot:
    variant: Variant

    @loyal
    def choose(self, turns: Turns) -> Array:
        orders = np.zeros(len(turns.province), np.int32)
        spread = influence(turns.map, self.variant.mixes_units)
        _choose(turns.map.tables, turns.arrays, spread, self.variant, orders)
        return orders
