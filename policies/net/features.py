"""What the `shared` architecture sees of a province, from a census of its board.

No feature names a power or a place. A province's *colour* is the power that controls it: the one whose unit is there,
or else whose centre it is, or else the one with the most units in reach.
"""

import numpy as np

from ...envs.board import (
    MAX_LOCATIONS,
    MAX_POWERS,
    NOBODY,
    WINTER,
    Array,
    Record,
    is_fleet,
    is_retreats,
    location_of,
    make_piece,
)
from ...envs.compiled import inlined
from ...envs.maps import FAR
from ...envs.observations import CROWD, PULL, describe_province, describe_stake, rivals, share, take_census
from ...envs.orders import CONVOY, NO_ORDER, is_move, is_support, kind_of
from .relations import helps, places

PROVINCE_FEATURES, NODE_FEATURES = 36, 32
OWN_ARMY, OWN_FLEET, RIVAL, OWN_DISLODGED, RIVAL_DISLODGED, MARKS = range(6)
CENSUS = np.dtype(
    [
        ("centres", np.int64, MAX_POWERS),
        ("units", np.int64, MAX_POWERS),
        ("reach", np.int64, (MAX_LOCATIONS, MAX_POWERS)),  # units that can move to the province, or support there
        ("safe", np.int8, (MAX_LOCATIONS, MAX_POWERS)),  # those of them whose support cannot be cut
        ("landing", np.int8, (MAX_LOCATIONS, MAX_POWERS)),  # whether the power's own fleets can land an army there
        ("aimed", np.int8, (MAX_LOCATIONS, MAX_POWERS)),  # last phase's moves there, and their supports
        ("attacked", np.int8, (MAX_POWERS, MAX_POWERS)),  # last phase's such orders against the second power
        ("helped", np.int8, (MAX_POWERS, MAX_POWERS)),  # and its supports and convoys for that power
        ("has_history", np.int8),
        ("colour", np.int8, MAX_LOCATIONS),
        ("prize_count", np.int64, MAX_POWERS),
        ("prizes", np.uint8, (MAX_POWERS, MAX_LOCATIONS)),  # the centres that each power lacks
    ],
    align=True,
)


@inlined
def _count_safe_supports(tables: Record, view: Record, census: Record, unit: int) -> None:
    """An attack from the province into which a support is given does not cut it."""
    power, piece, attackers = view.owner[unit], view.piece[unit], 0
    for other in range(tables.powers):
        attackers += (census.reach[unit, other] + census.landing[unit, other]) * (other != power)
    for step in range(tables.reach_count[piece]):
        aim = tables.reach[piece, step]
        is_rival = (view.owner[aim] != NOBODY) & (view.owner[aim] != power)
        census.safe[aim, power] += attackers == (is_rival & tables.can_reach[view.piece[aim], unit])


@inlined
def _note_landings(tables: Record, view: Record, census: Record, power: int) -> None:
    fleets, beside_armies = 0, 0
    for at in range(tables.provinces):
        if view.owner[at] == power:
            fleets |= tables.sea[at] * is_fleet(view.piece[at])
            beside_armies |= tables.shore[at] * (1 - is_fleet(view.piece[at]))
    chain, before = fleets & beside_armies, 0
    while chain != before:
        before = chain
        for at in range(tables.provinces):
            chain |= tables.sea[at] & fleets * (tables.shore[at] & before != 0)
    for at in range(tables.provinces if chain else 0):
        census.landing[at, power] = (tables.shore[at] & chain != 0) & tables.can_stand[2 * at]


@inlined
def _note_last_order(tables: Record, view: Record, census: Record, power: int, order: int) -> None:
    kind = kind_of(order)
    _, actor, aim = places(tables, order)
    if (is_support(kind) or kind == CONVOY) and view.last_owner[actor] != NOBODY:
        census.helped[power, view.last_owner[actor]] += 1
    if (is_move(kind) or is_support(kind)) and aim != actor:
        census.aimed[aim, power] += 1
        victim = view.centre[aim] if view.last_owner[aim] == NOBODY else view.last_owner[aim]
        if victim != NOBODY and victim != power:
            census.attacked[power, victim] += 1


@inlined
def _colour(tables: Record, view: Record, census: Record, at: int) -> int:
    if view.owner[at] != NOBODY or view.centre[at] != NOBODY:
        return view.centre[at] if view.owner[at] == NOBODY else view.owner[at]
    strongest, most = NOBODY, 0
    for power in range(tables.powers):
        if census.reach[at, power] >= most:
            strongest, most = power if census.reach[at, power] > most else NOBODY, census.reach[at, power]
    return strongest


@inlined
def count_board(tables: Record, view: Record, census: Record) -> None:
    """`census` must be all zeros."""
    take_census(tables, view, census.reach, census.centres, census.units)
    for power in range(tables.powers):
        _note_landings(tables, view, census, power)
        for at in range(tables.provinces):
            census.prizes[power, census.prize_count[power]] = at
            census.prize_count[power] += tables.is_centre[at] & (view.centre[at] != power)
    for at in range(tables.provinces):
        census.colour[at] = _colour(tables, view, census, at)
        if view.owner[at] != NOBODY:
            _count_safe_supports(tables, view, census, at)
        if view.last_owner[at] != NOBODY and view.last_order[at] != NO_ORDER:
            census.has_history = 1
            _note_last_order(tables, view, census, view.last_owner[at], view.last_order[at])


@inlined
def mark(board: Record, at: int, power: int) -> int:
    """What stands in a province from a power's side, as a bit for each of the MARKS."""
    owner, dislodged = board.owner[at], board.dislodged_owner[at]
    standing = (owner == power) << is_fleet(board.piece[at]) | ((owner != power) & (owner != NOBODY)) << RIVAL
    fleeing = (dislodged == power) << OWN_DISLODGED | ((dislodged != power) & (dislodged != NOBODY)) << RIVAL_DISLODGED
    return standing | fleeing


@inlined
def _pull(tables: Record, census: Record, power: int, piece: int) -> tuple[float, float]:
    """How near a piece is to the nearest centre that the power lacks, and to all of them."""
    nearest, pull = FAR, np.float32(0)
    for prize in range(census.prize_count[power]):
        distance = tables.distance[piece, census.prizes[power, prize]]
        nearest, pull = min(nearest, distance), pull + PULL[distance]
    return 1 - min(nearest, 6) / 6, share(float(pull), 4)


@inlined
def _describe_unit(tables: Record, view: Record, census: Record, at: int, out: Array) -> None:
    power, piece = view.owner[at], view.piece[at]
    location, stayed, last = location_of(piece), view.last_owner[at] == power, kind_of(view.last_order[at])
    out[18], out[19] = _pull(tables, census, power, piece)
    out[20] = location >= tables.provinces
    out[21] = location > tables.provinces and tables.province[location - 1] == at  # its second coast
    out[22] = stayed and helps(last)
    out[23] = stayed and is_move(last)
    out[24] = census.has_history and not stayed


@inlined
def province_features(tables: Record, view: Record, census: Record, at: int, out: Array) -> None:
    """The same for every power: "own" means of the province's colour, and "rival" of any other."""
    describe_province(tables, view, at, census.reach, census.centres, out)
    if view.owner[at] != NOBODY:
        _describe_unit(tables, view, census, at, out)
    colour = census.colour[at]
    if colour != NOBODY:
        out[25] = share(census.reach[at, colour], CROWD)
        out[26] = share(census.safe[at, colour], CROWD)
        out[27] = census.landing[at, colour]
        out[28] = share(census.aimed[at, colour], 2)
        out[29] = share(census.centres[colour] - census.units[colour], CROWD)
    out[30] = share(rivals(tables, census.safe[at], colour)[0], CROWD)
    out[31] = rivals(tables, census.landing[at], colour)[0]
    out[32] = share(rivals(tables, census.aimed[at], colour)[0], 2)
    out[33] = census.has_history
    out[34] = is_retreats(view.phase)
    out[35] = view.phase == WINTER


@inlined
def _describe_neighbours(tables: Record, view: Record, census: Record, at: int, me: int, out: Array) -> None:
    for step in range(tables.border_count[at]):
        other = tables.borders[at, step]
        owner = view.owner[other]
        if owner != NOBODY and owner != me and tables.can_reach[view.piece[other], at]:
            out[20 + (census.reach[other, me] > 0)] += 1 / CROWD  # a rival's support here, and whether I can cut it
        if tables.is_centre[other]:
            out[22 + (view.centre[other] == me)] += 1 / CROWD


@inlined
def node_features(tables: Record, view: Record, census: Record, at: int, me: int, out: Array) -> None:
    """A province as one power sees it."""
    describe_stake(tables, view, at, me, census.reach, out)
    for fleet in range(2):
        piece = make_piece(at, fleet)
        for coast in range(tables.provinces, tables.locations if fleet else 0):
            if tables.province[coast] == at:
                piece = make_piece(coast, 1)
        if tables.can_stand[piece]:
            out[16 + 2 * fleet], out[17 + 2 * fleet] = _pull(tables, census, me, piece)
    _describe_neighbours(tables, view, census, at, me, out)
    out[24] = share(census.safe[at, me], CROWD)
    out[25] = census.landing[at, me]
    out[26] = share(census.aimed[at, me], 2)
    colour = census.colour[at]
    if colour != NOBODY and colour != me:
        out[27] = 1
        out[28] = share(census.attacked[colour, me], CROWD)
        out[29] = share(census.attacked[me, colour], CROWD)
        out[30] = census.helped[colour, me] > 0
        out[31] = share(2 * (census.centres[colour] - census.centres[me]), tables.centres_to_win)
