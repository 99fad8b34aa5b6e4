"""How a legal order relates to its turn's earlier orders. A net learns what each relation adds to the order's logit."""

import numpy as np

from ...envs.board import MAX_LOCATIONS, NOBODY, Record, is_fleet, location_of
from ...envs.compiled import inlined
from ...envs.engine.rules import usable_seas
from ...envs.orders import (
    BUILD,
    CONVOY,
    DISBAND,
    MOVE_VIA,
    RETREAT,
    SUPPORT_HOLD,
    destination_of,
    is_move,
    is_support,
    kind_of,
    piece_of,
    target_of,
)
from .coherence import DUTIES, begin_duties, fit, take_on

# Each is a bit of an option's mask and a column of its terms. The first is always set: it is the order's own logit.
(
    _ITSELF,
    _COLLIDES,  # a friend moves to where this unit will be
    _BLOCKED,  # a friend stays there
    _FOLLOWS,  # a friend leaves it
    _SWAPS,  # and comes here
    _AS_HELPED,  # this unit does what an earlier support or convoy counts on
    _NOT_AS_HELPED,
    _CARRIED,  # a friend convoys this move
    _HELPS,  # the unit that this one supports or convoys was ordered to match
    _HELPS_IN_VAIN,
    _JOINS_HELP,  # an earlier order helps the same unit in the same way
    _CROSSES_HELP,  # the help is at odds with another friend's order
    _SAME_ADJUSTMENT,  # a unit of this kind was already built or disbanded
    _HELPS_RIVAL,
    _NEEDS_CONVOY,
    _CUTS,  # it attacks a rival who could give support where friends are fighting
    _AFTER_CUT,  # it fights where a rival could give support whom a friend attacks
    _WELL_HELPED,  # the action that it takes or helps has two supports already
    _NO_ROUTE,  # the power's fleets can no longer carry the army there
    _WHOLE_ROUTE,  # with this order, every sea of a route is convoying
    _ON_ROUTE,  # it is a convoy that an unfinished route is waiting for
    TERMS,
) = range(22)
# The two bits from TERMS on hold the order's `coherence.fit`. Only a coherent net has terms for them.
SEAT_TERMS = _CUTS  # the seat architecture knows only the terms before this one
# Where each term starts. Under a uniform policy a support so seldom meets its move that the net learns to shun
# supports before it can find out what they are for.
FIRST_TERMS = {
    _COLLIDES: -2.0,
    _BLOCKED: -3.0,
    _SWAPS: -3.0,
    _AS_HELPED: 4.0,
    _CARRIED: 2.0,
    _HELPS: 1.5,
    _HELPS_IN_VAIN: -5.0,
    _CROSSES_HELP: -3.0,
    _HELPS_RIVAL: -4.0,
    _NEEDS_CONVOY: -2.0,
    _NO_ROUTE: -6.0,
    _WHOLE_ROUTE: 1.0,
    _ON_ROUTE: 4.0,
}

# What a turn's earlier orders have settled. The arrays are by province, and hold NOBODY where nothing is settled.
PLAN = np.dtype(
    [
        ("free_seas", np.int64),  # of the power's fleets that have no order yet
        ("convoying", np.int64, MAX_LOCATIONS),  # by army: the seas that carry it to `convoyed_to`
        ("goal", np.int16, MAX_LOCATIONS),
        ("arrival", np.int16, MAX_LOCATIONS),
        ("helped_to", np.int16, MAX_LOCATIONS),
        ("supports", np.int16, MAX_LOCATIONS),  # of `helped_to`
        ("convoyed_to", np.int16, MAX_LOCATIONS),
        ("near_fight", np.int16, MAX_LOCATIONS),
        ("near_cut", np.int16, MAX_LOCATIONS),
        ("adjusted", np.int16, 2),  # by kind of unit
        ("duties", DUTIES),
    ],
    align=True,
)


@inlined
def helps(kind: int) -> bool:
    return is_support(kind) | (kind == CONVOY)


@inlined
def places(tables: Record, order: int) -> tuple[int, int, int]:
    """The provinces of the unit, of the unit that acts (itself or the one it helps), and of where that will be."""
    kind, unit = kind_of(order), tables.province[location_of(piece_of(order))]
    actor = tables.province[location_of(target_of(order))] if helps(kind) else unit
    travels = is_move(kind) | (kind == RETREAT) | (helps(kind) & (kind != SUPPORT_HOLD))
    return unit, actor, tables.province[destination_of(order)] if travels else actor


@inlined
def begin_plan(tables: Record, view: Record, power: int, plan: Record) -> None:
    begin_duties(tables, view, power, plan.duties)
    plan.free_seas = plan.duties.spare_seas
    plan.adjusted[0] = plan.adjusted[1] = NOBODY
    for at in range(MAX_LOCATIONS):
        plan.goal[at] = plan.arrival[at] = plan.helped_to[at] = plan.convoyed_to[at] = NOBODY
        plan.near_fight[at] = plan.near_cut[at] = NOBODY


@inlined
def to_place(plan: Record, unit: int, goal: int) -> int:
    """The relations that depend only on where the unit will be. All of a row's supports share them."""
    friend, helped = plan.goal[goal], plan.helped_to[unit]
    return (
        1 << _ITSELF
        | (plan.arrival[goal] != NOBODY) << _COLLIDES
        | (friend == goal) << _BLOCKED
        | ((friend != NOBODY) & (friend != goal) & (friend != unit)) << _FOLLOWS
        | (friend == unit) << _SWAPS
        | (helped == goal) << _AS_HELPED
        | ((helped != NOBODY) & (helped != goal)) << _NOT_AS_HELPED
        | (plan.convoyed_to[unit] == goal) << _CARRIED
    )


@inlined
def _by_sea(tables: Record, plan: Record, army: int, aim: int, sea: int) -> int:
    """The relations of a move by convoy, or of the convoy by a fleet in `sea`."""
    convoying = plan.convoying[army] * (plan.convoyed_to[army] == aim)
    open_seas = usable_seas(tables, army, aim, convoying | plan.free_seas)
    if open_seas == 0 or sea & ~open_seas:
        return 1 << _NO_ROUTE
    is_begun = (plan.goal[army] == aim) | (convoying != 0)
    is_waited_for = (sea != 0) & is_begun & (usable_seas(tables, army, aim, convoying) == 0)
    return (usable_seas(tables, army, aim, convoying | sea) != 0) << _WHOLE_ROUTE | is_waited_for << _ON_ROUTE


@inlined
def relate(tables: Record, view: Record, plan: Record, order: int, staying: int) -> int:
    """A bit for each relation that the order has to the plan. `staying` is `to_place` for the unit's province."""
    kind = kind_of(order)
    unit, actor, aim = places(tables, order)
    if kind == BUILD or kind == DISBAND:
        return 1 << _ITSELF | (plan.adjusted[is_fleet(piece_of(order))] != NOBODY) << _SAME_ADJUSTMENT
    helped, goal = plan.helped_to[actor], plan.goal[actor]
    mask = (plan.near_cut[aim] != NOBODY) << _AFTER_CUT | ((helped == aim) & (plan.supports[actor] > 1)) << _WELL_HELPED
    mask |= fit(tables, view, plan.duties, order, unit, actor, aim) << TERMS
    if helps(kind):
        other_arrives = (plan.arrival[aim] != NOBODY) & (plan.arrival[aim] != actor)
        is_taken = (actor != aim) & ((plan.goal[aim] == aim) | other_arrives)
        is_rival = view.owner[actor] != view.owner[unit]
        mask |= staying | is_rival << _HELPS_RIVAL | (goal == aim) << _HELPS | (helped == aim) << _JOINS_HELP
        mask |= ((goal != NOBODY) & (goal != aim)) << _HELPS_IN_VAIN
        mask |= (((helped != NOBODY) & (helped != aim)) | is_taken) << _CROSSES_HELP
        if kind == CONVOY and not is_rival:
            mask |= _by_sea(tables, plan, actor, aim, tables.sea[unit])
        return mask
    mask |= to_place(plan, unit, aim) | (plan.near_fight[aim] != NOBODY) << _CUTS
    if kind == MOVE_VIA:
        mask |= 1 << _NEEDS_CONVOY | _by_sea(tables, plan, unit, aim, 0)
    return mask


@inlined
def _note_fight(tables: Record, view: Record, plan: Record, power: int, place: int) -> None:
    for step in range(tables.border_count[place]):
        other = tables.borders[place, step]
        if (view.owner[other] != NOBODY) & (view.owner[other] != power) & tables.can_reach[view.piece[other], place]:
            plan.near_fight[other] = place


@inlined
def settle(tables: Record, view: Record, plan: Record, power: int, order: int) -> None:
    """Add a chosen order to the plan."""
    kind = kind_of(order)
    unit, actor, aim = places(tables, order)
    if kind == BUILD or kind == DISBAND:
        plan.adjusted[is_fleet(piece_of(order))] = unit
        return
    take_on(tables, view, plan.duties, order, unit, actor, aim)
    plan.free_seas &= ~tables.sea[unit]
    if helps(kind) or aim != unit:
        _note_fight(tables, view, plan, power, aim)
    if helps(kind):
        plan.supports[actor] = plan.supports[actor] * (plan.helped_to[actor] == aim) + (kind != CONVOY)
        plan.goal[unit], plan.helped_to[actor] = unit, aim
        if kind == CONVOY:
            plan.convoying[actor] = plan.convoying[actor] * (plan.convoyed_to[actor] == aim) | tables.sea[unit]
            plan.convoyed_to[actor] = aim
        return
    plan.goal[unit] = aim
    if aim != unit:
        plan.arrival[aim] = unit
        if view.owner[aim] != NOBODY and view.owner[aim] != power:
            for step in range(tables.reach_count[view.piece[aim]]):
                plan.near_cut[tables.reach[view.piece[aim], step]] = aim
