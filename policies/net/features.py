"""What the `shared` architecture sees of a province. No feature names a power or a place."""

import numpy as np

from ...envs.board import NOBODY, WINTER, Array, Record, is_fleet, is_retreats, location_of, make_piece
from ...envs.compiled import inlined
from ...envs.maps import FAR
from ...envs.observations import CROWD, PULL, describe_province, describe_stake, rivals, share
from ...envs.orders import is_move, kind_of
from .relations import helps

PROVINCE_FEATURES, NODE_FEATURES = 36, 32
OWN_ARMY, OWN_FLEET, RIVAL, OWN_DISLODGED, RIVAL_DISLODGED, MARKS = range(6)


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
