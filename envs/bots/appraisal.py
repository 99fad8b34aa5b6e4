"""What each place is worth to DumbBot.

Its ten proximity maps are linear in the first, so their weighted sum is one matrix for each map and season. A turn
then costs one row of that matrix for each centre worth attacking or defending.
"""

import functools
from typing import NamedTuple

import numpy as np

from ..board import FALL_MOVES, MAX_LOCATIONS, MAX_POWERS, NOBODY, WINTER, Array, Record, location_of
from ..compiled import inlined
from ..maps import MAX_PIECES, GameMap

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
