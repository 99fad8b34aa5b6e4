"""Lists legal orders, exactly those of the package's `get_all_possible_orders`."""

import numpy as np

from envs.board import (
    MAX_LOCATIONS,
    NOBODY,
    WINTER,
    Array,
    Record,
    is_fleet,
    is_movement,
    make_piece,
)
from envs.compiled import inlined, kernel
from envs.engine.rules import can_build_in, manned_seas, may_retreat, surplus_centres
from envs.maps import MAX_NEIGHBOURS
from envs.orders import (
    BUILD,
    CONVOY,
    DISBAND,
    HOLD,
    MOVE,
    MOVE_VIA,
    RETREAT,
    SUPPORT_HOLD,
    SUPPORT_MOVE,
    WAIVE,
    make_order,
    target_of,
)

_MAX_CROSSINGS = 8192  # above the number of pairs of coastal provinces on any map
_MAX_ARRIVALS = MAX_LOCATIONS + MAX_NEIGHBOURS
_MAX_OPTIONS = _MAX_CROSSINGS + MAX_NEIGHBOURS * _MAX_ARRIVALS  # of one unit
_USUAL_OPTIONS = 96  # of one turn
_ALL_SEAS = -1

# What could happen on one board. Orders here lack the piece that gives them.
_SURVEY = np.dtype(
    [
        ("arrival_count", np.int32, MAX_LOCATIONS),
        ("arrival", np.int32, (MAX_LOCATIONS, _MAX_ARRIVALS)),  # by province: the supports that could be given there
        ("barred", np.int64, (MAX_LOCATIONS, _MAX_ARRIVALS)),  # the seas that a supported convoy cannot do without
        ("crossing_count", np.int32),
        ("first_crossing", np.int32, MAX_LOCATIONS),  # by the army's province
        ("last_crossing", np.int32, MAX_LOCATIONS),
        ("crossing_army", np.int32, _MAX_CROSSINGS),
        ("crossing_end", np.int32, _MAX_CROSSINGS),
        ("crossing_seas", np.int64, _MAX_CROSSINGS),  # the seas whose fleets could take part
    ],
    align=True,
)


@inlined
def _add_arrival(survey: Record, province: int, support: int, barred: int) -> None:
    count = survey.arrival_count[province]
    survey.arrival[province, count] = support
    survey.barred[province, count] = barred
    survey.arrival_count[province] = count + 1


@inlined
def _survey_landings(tables: Record, survey: Record, start: int, manned: int) -> int:
    """Note where the army could be supported by sea. Returns the seas of those routes."""
    routes, army = tables.inbound, make_piece(start, 0)
    used, previous = 0, NOBODY
    for route in range(routes.first[start, 0], routes.first[start, MAX_LOCATIONS]):
        seas = routes.seas[route]
        if seas & ~manned:
            continue
        used |= seas
        end = routes.other_end[route]
        if tables.can_move[army, end]:
            continue
        if end != previous:
            _add_arrival(survey, end, make_order(SUPPORT_MOVE, 0, army, end), _ALL_SEAS)
            previous = end
        survey.barred[end, survey.arrival_count[end] - 1] &= seas
    return used


@inlined
def _survey_crossings(tables: Record, survey: Record, start: int, manned: int) -> None:
    """Note where the army could be convoyed, and by whom."""
    landing_seas = _survey_landings(tables, survey, start, manned)
    routes = tables.outbound
    count, previous = survey.crossing_count, NOBODY
    for route in range(routes.first[start, 0], routes.first[start, MAX_LOCATIONS]):
        seas = routes.seas[route]
        if seas & ~manned:
            continue
        end = routes.other_end[route]
        if end != previous:
            survey.crossing_army[count] = make_piece(start, 0)
            survey.crossing_end[count] = end
            survey.crossing_seas[count] = 0
            count += 1
            previous = end
        survey.crossing_seas[count - 1] |= seas & landing_seas
    survey.crossing_count = count


@inlined
def _survey_board(tables: Record, board: Record, survey: Record) -> None:
    manned = manned_seas(tables, board)
    survey.crossing_count = 0
    for province in range(tables.provinces):
        survey.arrival_count[province] = 0
    for province in range(tables.provinces):
        if board.owner[province] == NOBODY:
            continue
        piece = board.piece[province]
        _add_arrival(survey, province, make_order(SUPPORT_HOLD, 0, piece, 0), 0)
        for step in range(tables.move_count[piece]):
            end = tables.moves[piece, step]
            _add_arrival(survey, tables.province[end], make_order(SUPPORT_MOVE, 0, piece, end), 0)
            if end >= tables.provinces:  # a support may name the coast or leave it out
                both_coasts = step > 0 and tables.province[tables.moves[piece, step - 1]] == tables.province[end]
                if not both_coasts:
                    plain = tables.province[end]
                    _add_arrival(survey, plain, make_order(SUPPORT_MOVE, 0, piece, plain), 0)
        survey.first_crossing[province] = survey.crossing_count
        if not is_fleet(piece) and tables.shore[province] & manned:
            _survey_crossings(tables, survey, province, manned)
        survey.last_crossing[province] = survey.crossing_count


@inlined
def _list_movement(tables: Record, board: Record, survey: Record, province: int, options: Array, count: int) -> int:
    piece = board.piece[province]
    options[count] = make_order(HOLD, piece, 0, 0)
    count += 1
    for step in range(tables.move_count[piece]):
        options[count] = make_order(MOVE, piece, 0, tables.moves[piece, step])
        count += 1
    for crossing in range(survey.first_crossing[province], survey.last_crossing[province]):
        options[count] = make_order(MOVE_VIA, piece, 0, survey.crossing_end[crossing])
        count += 1
    sea = tables.sea[province]
    by_this_piece = make_order(0, piece, 0, 0)
    for step in range(tables.reach_count[piece]):
        place = tables.reach[piece, step]
        for arrival in range(survey.arrival_count[place]):
            support = survey.arrival[place, arrival]
            # Write first and count after: a branch here is mispredicted often enough to show in the profile.
            options[count] = support | by_this_piece
            count += (target_of(support) != piece) & (survey.barred[place, arrival] & sea == 0)
    if sea and is_fleet(piece):
        for crossing in range(survey.crossing_count):
            options[count] = make_order(CONVOY, piece, survey.crossing_army[crossing], survey.crossing_end[crossing])
            count += survey.crossing_seas[crossing] & sea != 0
    return count


@inlined
def _list_retreats(tables: Record, board: Record, province: int, options: Array, count: int) -> int:
    piece = board.dislodged_piece[province]
    options[count] = make_order(DISBAND, piece, 0, 0)
    count += 1
    for step in range(tables.move_count[piece]):
        if may_retreat(tables, board, province, step):
            options[count] = make_order(RETREAT, piece, 0, tables.moves[piece, step])
            count += 1
    return count


@inlined
def _list_builds(tables: Record, province: int, options: Array, count: int) -> int:
    for location in range(province, tables.locations):
        if tables.province[location] == province:
            for piece in range(make_piece(location, 0), make_piece(location, 1) + 1):
                if tables.can_stand[piece]:
                    options[count] = make_order(BUILD, piece, 0, 0)
                    count += 1
    options[count] = make_order(WAIVE, make_piece(province, 0), 0, 0)
    return count + 1


@inlined
def _list_row(tables: Record, board: Record, survey: Record, province: int, options: Array, count: int) -> int:
    if is_movement(board.phase):
        return _list_movement(tables, board, survey, province, options, count)
    if board.phase != WINTER:
        return _list_retreats(tables, board, province, options, count)
    if board.owner[province] == NOBODY:
        return _list_builds(tables, province, options, count)
    options[count] = make_order(DISBAND, board.piece[province], 0, 0)
    options[count + 1] = make_order(HOLD, board.piece[province], 0, 0)
    return count + 2


@inlined
def _list_provinces(tables: Record, board: Record, power: int, quota: int, provinces: Array, count: int) -> int:
    """Append the provinces in which the power gives an order."""
    if quota > 0:
        for province in range(tables.provinces):
            provinces[count] = province
            count += can_build_in(tables, board, power, province)
    elif quota < 0 or board.phase != WINTER:
        owners = board.owner if quota < 0 or is_movement(board.phase) else board.dislodged_owner
        for province in range(tables.provinces):
            provinces[count] = province
            count += owners[province] == power
    return count


@kernel
def list_rows(tables: Record, views: Array, view: Array, power: Array) -> tuple[Array, Array, Array]:
    """The `quota`, `first_row` and `province` of `Turns`."""
    quota = np.zeros(len(view), np.int64)
    first_row = np.zeros(len(view) + 1, np.int64)
    province = np.empty(len(view) * tables.provinces + 1, np.int64)
    for turn in range(len(view)):
        board, start = views[view[turn]], first_row[turn]
        surplus = surplus_centres(tables, board, power[turn]) if board.phase == WINTER else 0
        end = start if board.done else _list_provinces(tables, board, power[turn], surplus, province, start)
        quota[turn] = min(surplus, end - start)
        first_row[turn + 1] = end
    return quota, first_row, province[: first_row[-1]].copy()


@kernel
def _list_options(
    tables: Record, views: Array, view: Array, first_row: Array, province: Array, survey: Record
) -> tuple[Array, Array]:
    first_option = np.zeros(len(province) + 1, np.int64)
    options = np.empty(len(view) * _USUAL_OPTIONS + _MAX_OPTIONS, np.int32)
    count, surveyed = 0, NOBODY
    for turn in range(len(view)):
        board = views[view[turn]]
        if view[turn] != surveyed and is_movement(board.phase):
            _survey_board(tables, board, survey)
            surveyed = view[turn]
        for row in range(first_row[turn], first_row[turn + 1]):
            if len(options) - count < _MAX_OPTIONS:
                options = np.concatenate((options, np.empty_like(options)))
            count = _list_row(tables, board, survey, province[row], options, count)
            first_option[row + 1] = count
    return first_option, options[:count]


def list_options(tables: Record, views: Array, view: Array, first_row: Array, province: Array) -> tuple[Array, Array]:
    """The `first_option` and `options` of `Turns`."""
    return _list_options(tables, views, view, first_row, province, np.empty(1, _SURVEY)[0])
