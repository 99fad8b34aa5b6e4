"""Finds the orders that a turn's earlier orders make pointless, or that would make those pointless.

A support or a convoy binds the unit that it helps, and a crossing reserves the fleets of one route. So every unit keeps
an order that fits, unless friends have closed all the ways out of a province that it has to leave.
"""

import numpy as np

from ...envs.board import MAX_LOCATIONS, NOBODY, Record, is_fleet, is_retreats
from ...envs.compiled import inlined
from ...envs.orders import CONVOY, MOVE, MOVE_VIA, SUPPORT_MOVE, destination_of, kind_of

FITS, IN_VAIN, IN_THE_WAY = 0, 1, 2  # help that nobody takes or gives, and a move into a friend that stays or swaps
PENALTIES = (-60.0, -30.0)  # what a coherent net adds to the logits of those two

# What a turn's earlier orders ask of its units. The arrays are by province.
DUTIES = np.dtype(
    [
        ("spare_seas", np.int64),  # of the fleets that could still be reserved for a route
        ("end", np.int16, MAX_LOCATIONS),  # where the unit must go or stay, or NOBODY
        ("cargo", np.int16, MAX_LOCATIONS),  # the army that the fleet must convoy, or NOBODY
        ("way", np.int8, MAX_LOCATIONS),  # MOVE or MOVE_VIA, once that is settled
        ("is_wanted", np.int8, MAX_LOCATIONS),  # a friend goes there
    ],
    align=True,
)


@inlined
def begin_duties(tables: Record, view: Record, power: int, duties: Record) -> None:
    duties.spare_seas = 0
    for at in range(MAX_LOCATIONS):
        duties.end[at] = duties.cargo[at] = NOBODY
        duties.way[at] = duties.is_wanted[at] = 0
        duties.spare_seas |= tables.sea[at] * ((view.owner[at] == power) & is_fleet(view.piece[at]))


@inlined
def _route(tables: Record, duties: Record, kind: int, unit: int, army: int, aim: int) -> int:
    """The seas of the shortest route of spare fleets, or 0. It has the unit if that convoys, and otherwise lacks it."""
    routes, best, fewest = tables.outbound, 0, MAX_LOCATIONS
    for route in range(routes.first[army, aim], routes.first[army, aim + 1]):
        seas = routes.seas[route]
        if not seas & ~duties.spare_seas and (seas & tables.sea[unit] != 0) == (kind == CONVOY):
            count, left = 0, seas
            while left:
                count, left = count + 1, left & left - 1
            if count < fewest:
                best, fewest = seas, count
    return best


@inlined
def _is_by_sea(tables: Record, view: Record, kind: int, actor: int, aim: int) -> bool:
    return kind in (MOVE_VIA, CONVOY) or (kind == SUPPORT_MOVE and not tables.can_reach[view.piece[actor], aim])


@inlined
def _has_way_out(tables: Record, view: Record, duties: Record, at: int, comer: int) -> bool:
    piece = view.piece[at]
    for step in range(tables.reach_count[piece]):
        other = tables.reach[piece, step]
        if other != comer and duties.end[other] != other and duties.end[other] != at:
            return True
    return False


@inlined
def fit(tables: Record, view: Record, duties: Record, order: int, unit: int, actor: int, aim: int) -> int:
    """FITS, IN_VAIN or IN_THE_WAY, for an order and its `relations.places`."""
    kind = kind_of(order)
    if is_retreats(view.phase):
        return IN_THE_WAY if duties.is_wanted[aim] else FITS
    if duties.cargo[unit] != NOBODY:
        return FITS if kind == CONVOY and actor == duties.cargo[unit] and aim == duties.end[actor] else IN_VAIN
    own_end = aim if actor == unit else unit
    if duties.end[unit] != NOBODY and duties.end[unit] != own_end:
        return IN_VAIN
    verdict = IN_THE_WAY if own_end == unit and duties.is_wanted[unit] else FITS
    if view.owner[actor] != view.owner[unit]:
        return verdict
    names_coast = kind == SUPPORT_MOVE and destination_of(order) >= tables.provinces  # the fleet may take the other
    if names_coast or (duties.end[actor] != NOBODY and duties.end[actor] != aim):
        return IN_VAIN
    by_sea = _is_by_sea(tables, view, kind, actor, aim)
    if duties.way[actor] == MOVE_VIA:
        return IN_VAIN if kind in (MOVE, CONVOY) else verdict
    if by_sea and (duties.way[actor] or not _route(tables, duties, kind, unit, actor, aim)):
        return IN_VAIN
    if aim == actor:
        return IN_THE_WAY if duties.is_wanted[actor] else verdict
    if view.owner[aim] != view.owner[unit]:
        return verdict
    if duties.end[aim] == NOBODY:
        return verdict if _has_way_out(tables, view, duties, aim, actor) else IN_THE_WAY
    swaps = duties.end[aim] == actor and not by_sea and duties.way[aim] != MOVE_VIA
    return IN_THE_WAY if swaps or duties.end[aim] == aim else verdict


@inlined
def take_on(tables: Record, view: Record, duties: Record, order: int, unit: int, actor: int, aim: int) -> None:
    """Add what a chosen order asks of the turn's other units."""
    kind = kind_of(order)
    duties.end[unit] = unit
    if is_retreats(view.phase) or view.owner[actor] == view.owner[unit]:
        if not duties.way[actor] and _is_by_sea(tables, view, kind, actor, aim):
            seas = _route(tables, duties, kind, unit, actor, aim)
            duties.way[actor], duties.spare_seas = MOVE_VIA, duties.spare_seas & ~seas
            for at in range(tables.provinces):
                if tables.sea[at] & seas:
                    duties.cargo[at], duties.end[at] = actor, at
        if kind == MOVE:
            duties.way[actor] = MOVE
        duties.end[actor] = aim
        if aim != actor:
            duties.is_wanted[aim] = True
            duties.spare_seas &= ~(tables.sea[actor] | tables.sea[aim])
    duties.spare_seas &= ~tables.sea[unit]
