"""Lists legal orders, exactly those of the package's `get_all_possible_orders`."""

import numpy as np

from ..board import (
    MAX_LOCATIONS,
    NOBODY,
    WINTER,
    Array,
    Record,
    is_fleet,
    is_movement,
    make_piece,
)
from ..compiled import inlined, kernel
from ..maps import MAX_NEIGHBOURS, MAX_ROUTES
from ..orders import (
    BUILD,
    CONVOY,
    DISBAND,
    HOLD,
    MOVE_VIA,
    RETREAT,
    SUPPORT_HOLD,
    SUPPORT_MOVE,
    WAIVE,
    make_order,
    target_of,
)
from .rules import list_occupied, manned_seas, may_retreat, unsigned
from .wide import BLOCK, WIDTH, copy_orders, lowest_bit, subsets

_MAX_CROSSINGS = 8192  # above the number of pairs of coastal provinces on any map
_MAX_PLAIN = MAX_NEIGHBOURS + WIDTH
_MAX_ARRIVALS = MAX_LOCATIONS + MAX_NEIGHBOURS
_MAX_OPTIONS = _MAX_CROSSINGS + MAX_NEIGHBOURS * _MAX_ARRIVALS  # of one unit
_USUAL_OPTIONS = 96  # of one turn

# What could happen on one board. Orders here lack the piece that gives them.
_SURVEY = np.dtype(
    [
        ("occupied", np.uint8, MAX_LOCATIONS),
        ("plain_count", np.uint8, MAX_LOCATIONS),
        ("plain", np.int32, (MAX_LOCATIONS, _MAX_PLAIN)),  # by province: supports to hold it or step into it
        ("own_plain", np.uint8, (MAX_LOCATIONS, MAX_NEIGHBOURS)),  # by unit and step: which of those is for that unit
        ("arrival_count", np.uint8, MAX_LOCATIONS),
        ("arrival", np.int32, (MAX_LOCATIONS, _MAX_ARRIVALS)),  # by province: supports by sea, or to a named coast
        ("barred", np.int64, (MAX_LOCATIONS, _MAX_ARRIVALS)),  # the seas that a supported convoy cannot do without
        ("open_routes", np.uint16, MAX_ROUTES),  # of the army in hand
        ("crossing_count", np.int32),
        ("first_crossing", np.uint32, MAX_LOCATIONS),  # by the army's province
        ("last_crossing", np.uint32, MAX_LOCATIONS),
        ("crossing_army", np.int32, _MAX_CROSSINGS),
        ("crossing_end", np.int32, _MAX_CROSSINGS),
        ("crossing_seas", np.int64, _MAX_CROSSINGS),  # the seas whose fleets could take part
    ],
    align=True,
)


@inlined
def _set_arrival(survey: Record, province: int, slot: int, support: int, barred: int) -> None:
    survey.arrival[province, slot] = support
    survey.barred[province, slot] = barred


@inlined
def _list_open_routes(routes: Record, survey: Record, start: int, manned: int) -> int:
    """Fill `open_routes` with the army's routes that have a fleet in every sea, and count them."""
    count, last = 0, routes.first[start, MAX_LOCATIONS]
    for block in range(routes.first[start, 0], last, BLOCK):
        found = subsets(routes.seas, block, manned) & ~(-2 << min(last - block, BLOCK) - 1)
        while found:
            survey.open_routes[unsigned(count)] = block + lowest_bit(found)
            found &= found - 1
            count += 1
    return count


@inlined
def _survey_landings(tables: Record, survey: Record, start: int, manned: int) -> int:
    """Note where the army could be supported by sea. Returns the seas of those routes."""
    routes, army = tables.inbound, unsigned(make_piece(start, 0))
    used, barred, previous = 0, 0, NOBODY
    for index in range(_list_open_routes(routes, survey, start, manned)):
        route = survey.open_routes[index]
        seas, end = routes.seas[route], unsigned(routes.other_end[route])
        used |= seas
        only_by_sea = tables.can_move[army, end] == 0
        barred = barred & seas if end == previous else seas
        slot = unsigned(survey.arrival_count[end] - (only_by_sea & (end == previous)))
        _set_arrival(survey, end, slot, make_order(SUPPORT_MOVE, 0, army, end), barred)
        survey.arrival_count[end] = slot + only_by_sea
        previous = end
    return used


@inlined
def _survey_crossings(tables: Record, survey: Record, start: int, manned: int) -> None:
    """Note where the army could be convoyed, and by whom."""
    landing_seas = _survey_landings(tables, survey, start, manned)
    routes = tables.outbound
    count, seas, previous = survey.crossing_count, 0, NOBODY
    for index in range(_list_open_routes(routes, survey, start, manned)):
        route = survey.open_routes[index]
        end = routes.other_end[route]
        count += end != previous
        seas = seas * (end == previous) | routes.seas[route] & landing_seas
        slot = unsigned(count - 1)
        survey.crossing_army[slot], survey.crossing_end[slot] = make_piece(start, 0), end
        survey.crossing_seas[slot] = seas
        previous = end
    survey.crossing_count = count


@inlined
def _add_plain(survey: Record, province: int, support: int) -> int:
    slot = survey.plain_count[province]
    survey.plain[province, slot] = support
    survey.plain_count[province] = slot + 1
    return slot


@inlined
def _survey_board(tables: Record, board: Record, survey: Record) -> None:
    manned = manned_seas(tables, board)
    survey.crossing_count = 0
    for province in range(MAX_LOCATIONS):
        survey.plain_count[province] = survey.arrival_count[province] = 0
    for slot in range(list_occupied(tables, board.owner, survey.occupied)):
        province = survey.occupied[slot]
        piece = unsigned(board.piece[province])
        _add_plain(survey, province, make_order(SUPPORT_HOLD, 0, piece, 0))
        for step in range(tables.reach_count[piece]):
            end = tables.reach[piece, step]
            survey.own_plain[province, step] = _add_plain(survey, end, make_order(SUPPORT_MOVE, 0, piece, end))
        step = int(tables.move_count[piece]) - 1
        while step >= 0 and tables.moves[piece, step] >= tables.provinces:  # a support may also name the coast
            coast = tables.moves[piece, step]
            end = tables.province[coast]
            _set_arrival(survey, end, survey.arrival_count[end], make_order(SUPPORT_MOVE, 0, piece, coast), 0)
            survey.arrival_count[end] += 1
            step -= 1
        survey.first_crossing[province] = survey.crossing_count
        if (tables.shore[province] & manned != 0) & (is_fleet(piece) == 0):
            _survey_crossings(tables, survey, province, manned)
        survey.last_crossing[province] = survey.crossing_count


@inlined
def _copy_all(orders: Array, length: int, options: Array, count: int, bits: int) -> None:
    """It copies up to WIDTH too many, which later options overwrite."""
    start = 0
    while True:
        copy_orders(orders, start, options, count + start, bits)
        start += WIDTH
        if start >= length:
            return


@inlined
def _list_supports(tables: Record, survey: Record, province: int, piece: int, options: Array, count: int) -> int:
    sea, by_this_piece = tables.sea[province], make_order(0, piece, 0, 0)
    takes_any = (sea == 0) & (tables.moves[piece, tables.move_count[piece] - 1] < tables.provinces)  # of the arrivals
    for step in range(tables.reach_count[piece]):
        place = tables.reach[piece, step]
        plain, arrivals, own = survey.plain_count[place], survey.arrival_count[place], survey.own_plain[province, step]
        last = survey.plain[place, unsigned(plain - 1)]
        _copy_all(survey.plain[place], plain, options, count, by_this_piece)
        options[unsigned(count + own)] = last | by_this_piece  # none supports itself
        count += plain - 1
        if takes_any:
            _copy_all(survey.arrival[place], arrivals, options, count, by_this_piece)
            count += arrivals
            continue
        for arrival in range(arrivals):
            support = survey.arrival[place, arrival]
            options[unsigned(count)] = support | by_this_piece
            count += (target_of(support) != piece) & (survey.barred[place, arrival] & sea == 0)
    return count


@inlined
def _list_movement(tables: Record, board: Record, survey: Record, province: int, options: Array, count: int) -> int:
    piece = unsigned(board.piece[province])
    options[unsigned(count)] = make_order(HOLD, piece, 0, 0)
    count += 1
    _copy_all(tables.move_orders[piece], tables.move_count[piece], options, count, 0)
    count += tables.move_count[piece]
    for crossing in range(survey.first_crossing[province], survey.last_crossing[province]):
        options[unsigned(count)] = make_order(MOVE_VIA, piece, 0, survey.crossing_end[crossing])
        count += 1
    count = _list_supports(tables, survey, province, piece, options, count)
    sea = tables.sea[province] * is_fleet(piece)
    for crossing in range(survey.crossing_count if sea else 0):
        army, end = survey.crossing_army[crossing], survey.crossing_end[crossing]
        options[unsigned(count)] = make_order(CONVOY, piece, army, end)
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
    for location in range(np.int64(province), tables.locations):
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
def _fill(tables: Record, survey: Record, turns: tuple[Array, ...], start: int, first: Array, options: Array) -> int:
    """List the options of the turns from `start` on. Returns the first turn for which there may be no room."""
    views, view, first_row, province = turns
    count = first[first_row[start]]
    for turn in range(start, len(view)):
        board = views[view[turn]]
        if (turn == start or view[turn] != view[turn - 1]) and is_movement(board.phase):
            _survey_board(tables, board, survey)
        for row in range(unsigned(first_row[turn]), unsigned(first_row[turn + 1])):
            if len(options) - count < _MAX_OPTIONS:
                return turn
            count = _list_row(tables, board, survey, unsigned(province[row]), options, count)
            first[row + 1] = count
    return len(view)


@kernel
def list_options(tables: Record, views: Array, view: Array, first_row: Array, province: Array) -> tuple[Array, Array]:
    """The `first_option` and `options` of `Turns`."""
    scratch, first_option = np.empty(1, _SURVEY), np.zeros(len(province) + 1, np.int64)
    options, turn = np.empty(len(view) * _USUAL_OPTIONS + _MAX_OPTIONS, np.int32), 0
    while True:
        turn = _fill(tables, scratch[0], (views, view, first_row, province), turn, first_option, options)
        if turn == len(view):
            return first_option, options[: first_option[-1]]
        options = np.concatenate((options, np.empty_like(options)))
