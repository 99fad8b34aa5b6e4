"""Counts about one board that the `shared` architecture's features are made from."""

import numpy as np

from ...envs.board import MAX_LOCATIONS, MAX_POWERS, NOBODY, Record, is_fleet
from ...envs.compiled import inlined
from ...envs.observations import take_census
from ...envs.orders import CONVOY, NO_ORDER, is_move, is_support, kind_of
from .relations import places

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
        ("colour", np.int8, MAX_LOCATIONS),  # whose unit is here, or else whose centre it is, or else who is strongest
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
