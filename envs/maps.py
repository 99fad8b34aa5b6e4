"""Each map as lookup tables for the kernels, built from the `diplomacy` package's own description of it."""

import functools
from dataclasses import dataclass
from typing import Any

import diplomacy
import numpy as np
from scipy.sparse.csgraph import shortest_path

from .board import FLAG, MAX_LOCATIONS, MAX_POWERS, NOBODY, Array, Record, empty_boards, is_fleet, make_piece
from .engine.wide import BLOCK
from .errors import unknown
from .orders import MOVE, make_order

MAP_NAMES = ("standard", "standard_france_austria", "standard_germany_italy", "pure", "ancmed", "modern")

MAX_PIECES = 2 * MAX_LOCATIONS
MAX_NEIGHBOURS = 16
MAX_ROUTES = 16384
MAX_ROUTES_PER_PAIR = 64
FAR = 99  # the distance to a place that cannot be reached

# A route is a least set of seas that carries an army between two provinces. Sets of seas are bit masks.
_ROUTES = np.dtype(
    [
        ("first", np.int32, (MAX_LOCATIONS, MAX_LOCATIONS + 1)),  # a pair (a, b) has routes first[a, b]:first[a, b + 1]
        ("seas", np.int64, MAX_ROUTES + BLOCK),  # read a block at a time
        ("other_end", np.int16, MAX_ROUTES),
    ],
    align=True,
)
TABLES = np.dtype(
    [
        ("provinces", np.int64),
        ("locations", np.int64),
        ("powers", np.int64),
        ("centres_to_win", np.int64),
        ("build_anywhere", np.bool_),
        ("province", np.uint8, MAX_LOCATIONS),  # by location
        ("alphabetical", np.int16, MAX_LOCATIONS),  # by location: the rank of its name
        ("is_centre", FLAG, MAX_LOCATIONS),
        ("home", np.int8, MAX_LOCATIONS),  # by province: whose home centre it is
        ("sea", np.int64, MAX_LOCATIONS),  # by province: its bit, if a fleet can convoy there
        ("shore", np.int64, MAX_LOCATIONS),  # by province: the seas that border it
        ("can_stand", FLAG, MAX_PIECES),
        ("move_count", np.uint8, MAX_PIECES),
        ("moves", np.uint8, (MAX_PIECES, MAX_NEIGHBOURS)),  # the locations a piece can move to
        ("move_orders", np.int32, (MAX_PIECES, MAX_NEIGHBOURS)),  # the orders to go to each
        ("can_move", FLAG, (MAX_PIECES, MAX_LOCATIONS)),
        ("reach_count", np.uint8, MAX_PIECES),
        ("reach", np.uint8, (MAX_PIECES, MAX_NEIGHBOURS)),  # the provinces it can move to or support in
        ("can_reach", FLAG, (MAX_PIECES, MAX_LOCATIONS)),
        ("border_count", np.uint8, MAX_LOCATIONS),
        ("borders", np.uint8, (MAX_LOCATIONS, MAX_NEIGHBOURS)),  # the provinces next to a province
        ("distance", np.uint8, (MAX_PIECES, MAX_LOCATIONS)),  # the moves a piece needs to a province, without convoys
        ("home_distance", np.uint8, (MAX_POWERS, MAX_PIECES)),  # as civil disorder counts it
        ("outbound", _ROUTES),  # keyed by where the army starts
        ("inbound", _ROUTES),  # keyed by where it lands; a port makes the two differ
    ],
    align=True,
)


@dataclass(frozen=True, eq=False)
class GameMap:
    """A map's names, its tables and its opening position."""

    name: str
    powers: tuple[str, ...]
    locations: tuple[str, ...]  # provinces, then named coasts
    index: dict[str, int]  # a location's number
    provinces: int
    first_year: int
    tables: Record
    opening: Array  # one board

    def __reduce__(self) -> tuple[Any, ...]:
        return load_map, (self.name,)

    def power_index(self, power: str) -> int:
        if power.upper() not in self.powers:
            raise unknown("power", power.upper(), self.powers)
        return self.powers.index(power.upper())


@functools.cache
def load_map(name: str) -> GameMap:
    if name not in MAP_NAMES:
        raise unknown("map", name, MAP_NAMES)
    game = diplomacy.Game(map_name=name)
    source = game.map
    passable = sorted(place.upper() for place in source.locs if source.area_type(place) != "SHUT")
    provinces = [place for place in passable if "/" not in place]
    locations = (*provinces, *(place for place in passable if "/" in place))
    index = {place: number for number, place in enumerate(locations)}
    powers = tuple(sorted(game.powers))

    tables = np.zeros(1, TABLES)[0]
    tables["provinces"], tables["locations"], tables["powers"] = len(provinces), len(locations), len(powers)
    tables["centres_to_win"], tables["build_anywhere"] = game.win, "BUILD_ANY" in game.rules
    tables["province"][: len(locations)] = [index[place[:3]] for place in locations]
    tables["alphabetical"][: len(locations)] = [passable.index(place) for place in locations]
    tables["is_centre"][[index[centre] for centre in source.scs]] = True
    tables["home"] = NOBODY
    opening = empty_boards(1)
    for number, power in enumerate(powers):
        tables["home"][[index[home] for home in source.homes[power]]] = number
        opening["centre"][0, [index[centre] for centre in game.get_centers(power)]] = number
        for unit in game.get_units(power):
            opening["owner"][0, index[unit[2:5]]] = number
            opening["piece"][0, index[unit[2:5]]] = make_piece(index[unit[2:]], unit[0] == "F")
    _fill_moves(tables, source, index)
    _fill_distances(tables, source, index)
    _fill_routes(tables, source, index)
    return GameMap(name, powers, locations, index, len(provinces), source.first_year, tables, opening)


def _fill_moves(tables: Record, source: Any, index: dict[str, int]) -> None:
    for place, location in index.items():
        for fleet, letter in enumerate("AF"):
            piece = make_piece(location, fleet)
            tables["can_stand"][piece] = source.is_valid_unit(f"{letter} {place}")
            moves = [number for other, number in index.items() if source.abuts(letter, place, "-", other)]
            reach = np.unique(tables["province"][moves])
            tables["move_count"][piece], tables["reach_count"][piece] = len(moves), len(reach)
            tables["moves"][piece, : len(moves)], tables["reach"][piece, : len(reach)] = moves, reach
            tables["move_orders"][piece, : len(moves)] = [make_order(MOVE, piece, 0, end) for end in moves]
            tables["can_move"][piece, moves] = tables["can_reach"][piece, reach] = True
    for province in range(tables["provinces"]):
        pieces = np.repeat(tables["province"] == province, 2)
        borders = np.flatnonzero(tables["can_reach"][pieces].any(axis=0))
        tables["border_count"][province], tables["borders"][province, : len(borders)] = len(borders), borders


def _fill_distances(tables: Record, source: Any, index: dict[str, int]) -> None:
    count = len(index)
    province = tables["province"][:count]
    tables["distance"] = FAR
    for fleet in (0, 1):
        pieces = make_piece(np.arange(count), fleet)
        steps = np.minimum(shortest_path(tables["can_move"][pieces, :count], unweighted=True), FAR)
        for goal in range(tables["provinces"]):
            tables["distance"][pieces, goal] = steps[:, province == goal].min(axis=1)

    # In civil disorder an army counts its way home through seas and impassable land as well.
    names = [*index, *(place.upper() for place in source.locs if place.upper() not in index)]
    touching = np.zeros((len(names), len(names)), bool)
    for number, place in enumerate(names):
        touching[number, [names.index(other.upper()) for other in source.abut_list(place, incl_no_coast=True)]] = True
    overland = np.minimum(shortest_path(touching, unweighted=True), FAR)[:count, :count]
    pieces = np.arange(2 * count)
    for power in range(tables["powers"]):
        homes = tables["home"] == power
        by_sea = tables["distance"][pieces][:, homes].min(axis=1)
        by_land = np.repeat(overland[:, homes[province]].min(axis=1), 2)
        tables["home_distance"][power, pieces] = np.where(is_fleet(pieces), by_sea, by_land)


def _fill_routes(tables: Record, source: Any, index: dict[str, int]) -> None:
    seas = [number for place, number in index.items() if source.area_type(place) in ("WATER", "PORT")]
    tables["sea"][seas] = 1 << np.arange(len(seas))
    for province in range(tables["provinces"]):
        tables["shore"][province] = tables["sea"][tables["borders"][province, : tables["border_count"][province]]].sum()
    routes = [
        (index[start], index[end], sum(int(tables["sea"][index[sea]]) for sea in fleets))
        for paths in source.convoy_paths.values()
        for start, fleets, ends in paths
        for end in ends
    ]
    columns = np.array(routes, np.int64).reshape(-1, 3).T
    for name, key, other_end in (("outbound", columns[0], columns[1]), ("inbound", columns[1], columns[0])):
        pairs = key * (MAX_LOCATIONS + 1) + other_end
        order = np.argsort(pairs, kind="stable")  # a pair's routes stay in the package's order, shortest first
        table = tables[name]
        table["first"] = np.searchsorted(pairs[order], np.arange(table["first"].size)).reshape(table["first"].shape)
        table["seas"][: len(order)], table["other_end"][: len(order)] = columns[2][order], other_end[order]
