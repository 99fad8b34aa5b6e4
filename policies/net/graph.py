"""A batch of turns as the `shared` architecture's inputs: features, and the segments that connect them."""

from typing import NamedTuple

import numpy as np

from ...envs.board import MAX_LOCATIONS, NOBODY, Array, Record, is_fleet, is_movement
from ...envs.compiled import inlined, kernel
from ...envs.maps import MAX_NEIGHBOURS
from ...envs.observations import SUMMARY_FEATURES, rivals, summarise
from ...envs.orders import ORDER_KINDS, SUPPORT_HOLD, kind_of
from ...envs.turns import TurnArrays
from .features import CENSUS, NODE_FEATURES, PROVINCE_FEATURES, count_board, node_features, province_features
from .options import ORDER_TYPES, order_type
from .relations import helps, places
from .segment_sum import Segments

_BY_LAND, _BY_SEA, _FROM_FRIEND, _FROM_RIVAL, MESSAGES = range(5)
_STAYS, _LEAVES, _ARRIVES, _IS_HELPED, ROLES = range(5)  # what an order does with a province
ORDER_ROWS = ORDER_TYPES + 4 * ORDER_KINDS  # of the order table, which come before the nodes' roles


class Boards(NamedTuple):
    """A *seat* is numbered `view * powers + power`, and a *place* `view * provinces + province`."""

    features: Array  # [places, PROVINCE_FEATURES]
    summary: Array  # [seats, SUMMARY_FEATURES]
    strength: Array  # [seats] centres in hand, or -1 for a power that is out of the game
    messages: Segments  # [places * MESSAGES] of half rows: borders carry a place's first half, and units its second
    holdings: Segments  # [seats * 2] of places: the power's units, and then its centres
    colours: Segments  # [places] of one seat, or none


class Nodes(NamedTuple):
    """A turn has a node for each province that its power holds or can get to."""

    first: Array  # [turns + 1]
    province: Array  # [nodes]
    features: Array  # [nodes, NODE_FEATURES]
    inputs: Segments  # [nodes] of its place, and its seat, which is numbered after all places
    orders: Segments  # [options] of the order table's rows


@inlined
def _add(segments: Segments, segment: int, row: int, is_member: bool) -> None:
    """Append a row to the segment last opened, if `is_member`. It is written either way, so one spare is needed."""
    segments.rows[segments.first[segment + 1]] = row
    segments.first[segment + 1] += is_member


@inlined
def _open(segments: Segments, segment: int) -> None:
    segments.first[segment + 1] = segments.first[segment]


@kernel
def _room(segments: int, rows: int) -> Segments:
    return Segments(np.empty(rows + 1, np.int32), np.zeros(segments + 1, np.int32))


@kernel
def _trimmed(segments: Segments) -> Segments:
    return Segments(segments.rows[: segments.first[-1]], segments.first)


@kernel
def _fixed_borders(tables: Record) -> Array:
    """[2, provinces, provinces] whether an army, and a fleet, can cross."""
    borders = np.zeros((2, tables.provinces, tables.provinces), np.bool_)
    for piece in range(2 * tables.locations):
        for step in range(tables.reach_count[piece] * tables.can_stand[piece]):
            borders[is_fleet(piece), tables.province[piece // 2], tables.reach[piece, step]] = True
    return borders


@inlined
def _link(tables: Record, view: Record, colour: int, borders: Array, at: int, start: int, messages: Segments) -> None:
    for kind in range(MESSAGES):
        segment = (start + at) * MESSAGES + kind
        _open(messages, segment)
        for step in range(tables.border_count[at]):
            other = tables.borders[at, step]
            if kind < _FROM_FRIEND:
                _add(messages, segment, 2 * (start + other), borders[kind, at, other])
            else:
                can_come = (view.owner[other] != NOBODY) & (tables.can_reach[view.piece[other], at] != 0)
                is_kind = (view.owner[other] == colour) == (kind == _FROM_FRIEND)
                _add(messages, segment, 2 * (start + other) + 1, can_come & is_kind)


@kernel
def read_boards(tables: Record, views: Array) -> tuple[Boards, Array]:
    """Also returns each view's census, for `read_turns`."""
    places, seats = len(views) * tables.provinces, len(views) * tables.powers
    features = np.zeros((places, PROVINCE_FEATURES), np.float32)
    summary, strength = np.zeros((seats, SUMMARY_FEATURES), np.float32), np.zeros(seats, np.float32)
    messages, holdings = _room(places * MESSAGES, places * 3 * MAX_NEIGHBOURS), _room(2 * seats, 2 * places)
    colours, censuses, borders = _room(places, places), np.zeros(len(views), CENSUS), _fixed_borders(tables)
    for index in range(len(views)):
        view, census, start = views[index], censuses[index], index * tables.provinces
        count_board(tables, view, census)
        for at in range(tables.provinces):
            province_features(tables, view, census, at, features[start + at])
            _link(tables, view, census.colour[at], borders, at, start, messages)
            _open(colours, start + at)
            _add(colours, start + at, index * tables.powers + census.colour[at], census.colour[at] != NOBODY)
            holder = view.centre[at] if view.owner[at] == NOBODY else view.owner[at]
            if tables.is_centre[at] and holder != NOBODY:
                strength[index * tables.powers + holder] += 1
        for power in range(tables.powers):
            seat = index * tables.powers + power
            summarise(tables, view, power, census.centres, census.units, summary[seat])
            strength[seat] -= census.centres[power] + census.units[power] == 0
            for segment, owners in ((2 * seat, view.owner), (2 * seat + 1, view.centre)):
                _open(holdings, segment)
                for at in range(tables.provinces):
                    _add(holdings, segment, start + at, owners[at] == power)
    return Boards(features, summary, strength, _trimmed(messages), _trimmed(holdings), _trimmed(colours)), censuses


@inlined
def _matters(tables: Record, view: Record, census: Record, at: int, me: int) -> bool:
    if view.owner[at] == me or view.centre[at] == me or view.dislodged_owner[at] == me:
        return True
    if is_movement(view.phase):
        return census.reach[at, me] + census.landing[at, me] > 0
    is_refuge = False
    for step in range(tables.border_count[at]):
        is_refuge |= view.dislodged_owner[tables.borders[at, step]] == me
    return is_refuge


@inlined
def _describe_order(
    tables: Record, view: Record, census: Record, me: int, order: int, node: Array, orders: Segments, segment: int
) -> None:
    kind = kind_of(order)
    unit, actor, aim = places(tables, order)
    is_repeated = (view.last_owner[unit] == me) & (view.last_order[unit] == order)
    from_aim = (view.owner[aim] != NOBODY) & (view.owner[aim] != me) & (tables.can_reach[view.piece[aim], unit] != 0)
    is_exposed = rivals(tables, census.reach[unit], me)[1] > from_aim  # so a support can be cut
    _open(orders, segment)
    _add(orders, segment, order_type(tables, order), True)
    _add(orders, segment, ORDER_TYPES + 4 * kind + 2 * is_repeated + is_exposed, True)
    travels = not helps(kind) and aim != unit
    _add(orders, segment, ORDER_ROWS + ROLES * node[unit] + (_LEAVES if travels else _STAYS), node[unit] >= 0)
    role_of_aim = _ARRIVES if travels else _IS_HELPED
    _add(orders, segment, ORDER_ROWS + ROLES * node[aim] + role_of_aim, (aim != unit) & (node[aim] >= 0))
    helps_a_move = helps(kind) & (kind != SUPPORT_HOLD)
    _add(orders, segment, ORDER_ROWS + ROLES * node[actor] + _LEAVES, helps_a_move & (node[actor] >= 0))


@kernel
def read_turns(tables: Record, turns: TurnArrays, censuses: Array) -> Nodes:
    count, node = len(turns.power), np.empty(MAX_LOCATIONS, np.int64)
    first, province = np.zeros(count + 1, np.int64), np.empty(count * tables.provinces + 1, np.int64)
    for turn in range(count):
        view, census, end = turns.views[turns.view_index[turn]], censuses[turns.view_index[turn]], first[turn]
        for at in range(tables.provinces if turns.first_row[turn + 1] > turns.first_row[turn] else 0):
            province[end] = at
            end += _matters(tables, view, census, at, turns.power[turn])
        first[turn + 1] = end
    features, inputs = np.zeros((first[-1], NODE_FEATURES), np.float32), _room(first[-1], 2 * first[-1])
    orders = _room(len(turns.options), 5 * len(turns.options))
    for turn in range(count):
        index, me = turns.view_index[turn], turns.power[turn]
        view, census = turns.views[index], censuses[index]
        node[:] = NOBODY
        for one in range(first[turn], first[turn + 1]):
            node[province[one]] = one
            node_features(tables, view, census, province[one], me, features[one])
            _open(inputs, one)
            _add(inputs, one, index * tables.provinces + province[one], True)
            _add(inputs, one, len(turns.views) * tables.provinces + index * tables.powers + me, True)
        for option in range(turns.first_option[turns.first_row[turn]], turns.first_option[turns.first_row[turn + 1]]):
            _describe_order(tables, view, census, me, turns.options[option], node, orders, option)
    return Nodes(first, province[: first[-1]], features, _trimmed(inputs), _trimmed(orders))
