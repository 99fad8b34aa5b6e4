"""How the net sees a legal order: the provinces it involves, and its relations to the turn's earlier orders."""

import numpy as np

from ...envs.board import MAX_LOCATIONS, NOBODY, Array, Record, is_fleet, location_of
from ...envs.compiled import inlined, kernel
from ...envs.orders import (
    BUILD,
    CONVOY,
    DISBAND,
    MOVE_VIA,
    NO_ORDER,
    ORDER_KINDS,
    RETREAT,
    SUPPORT_HOLD,
    destination_of,
    is_move,
    is_support,
    kind_of,
    piece_of,
    target_of,
)
from ...envs.rng import uniform
from ...envs.turns import TurnArrays, quota_after, within_quota

ORDER_TYPES = ORDER_KINDS * 2 * 3  # by kind, army or fleet, and coast
(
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
    RELATIONS,
) = range(15)
# Where each relation's logit starts. Under a uniform policy a support so seldom meets its move that the net learns
# to shun supports before it can find out what they are for.
FIRST_LOGITS = {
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
}

# The rows of `plan`, which holds what a turn's earlier orders have settled, by province.
_GOAL, _ARRIVALS, _HELPED_TO, _CONVOYED_TO, _ADJUSTED, _PLAN_ROWS = range(6)


@inlined
def _helps(kind: int) -> bool:
    return is_support(kind) or kind == CONVOY


@inlined
def _places(tables: Record, order: int) -> tuple[int, int, int]:
    """The provinces of the unit, of the unit that acts (itself or the one it helps), and of where that will be."""
    kind, unit = kind_of(order), tables.province[location_of(piece_of(order))]
    actor = tables.province[location_of(target_of(order))] if _helps(kind) else unit
    travels = is_move(kind) or kind == RETREAT or (_helps(kind) and kind != SUPPORT_HOLD)
    return unit, actor, tables.province[destination_of(order)] if travels else actor


@inlined
def _coast(tables: Record, order: int) -> int:
    """0, or 1 or 2 for the first or second coast of a province."""
    location = location_of(piece_of(order)) if kind_of(order) == BUILD else destination_of(order)
    if location < tables.provinces:
        return 0
    return 2 if location > tables.provinces and tables.province[location - 1] == tables.province[location] else 1


@kernel
def describe(tables: Record, turns: TurnArrays) -> Array:
    """[options, 4] rows of the table in `BoardNet.order_terms`: three provinces, each in its role, and a type."""
    count = len(turns.power)
    parts = np.empty((len(turns.options), 4), np.int64)
    for turn in range(count):
        for option in range(turns.first_option[turns.first_row[turn]], turns.first_option[turns.first_row[turn + 1]]):
            order = turns.options[option]
            places = _places(tables, order)
            for role in range(3):
                parts[option, role] = 3 * (places[role] * count + turn) + role
            order_type = (kind_of(order) * 2 + is_fleet(piece_of(order))) * 3 + _coast(tables, order)
            parts[option, 3] = 3 * tables.provinces * count + order_type
    return parts


@inlined
def _relate(tables: Record, view: Record, plan: Array, order: int, out: Array) -> None:
    kind = kind_of(order)
    unit, actor, aim = _places(tables, order)
    if kind == BUILD or kind == DISBAND:
        out[_SAME_ADJUSTMENT] = plan[_ADJUSTED, is_fleet(piece_of(order))] != NOBODY
        return
    goal = unit if _helps(kind) else aim
    friend_goal = plan[_GOAL, goal]
    out[_COLLIDES] = plan[_ARRIVALS, goal] != NOBODY
    out[_BLOCKED] = friend_goal == goal
    out[_FOLLOWS] = friend_goal != NOBODY and friend_goal != goal and friend_goal != unit
    out[_SWAPS] = friend_goal == unit
    out[_AS_HELPED] = plan[_HELPED_TO, unit] == goal
    out[_NOT_AS_HELPED] = plan[_HELPED_TO, unit] != NOBODY and plan[_HELPED_TO, unit] != goal
    out[_CARRIED] = plan[_CONVOYED_TO, unit] == goal
    out[_NEEDS_CONVOY] = kind == MOVE_VIA
    if _helps(kind):
        out[_HELPS_RIVAL] = view.owner[actor] != view.owner[unit]
        out[_HELPS] = plan[_GOAL, actor] == aim
        out[_HELPS_IN_VAIN] = plan[_GOAL, actor] != NOBODY and plan[_GOAL, actor] != aim
        out[_JOINS_HELP] = plan[_HELPED_TO, actor] == aim
        helped_elsewhere = plan[_HELPED_TO, actor] != NOBODY and plan[_HELPED_TO, actor] != aim
        other_arrives = plan[_ARRIVALS, aim] != NOBODY and plan[_ARRIVALS, aim] != actor
        taken = actor != aim and (plan[_GOAL, aim] == aim or other_arrives)
        out[_CROSSES_HELP] = helped_elsewhere or taken


@inlined
def _settle(tables: Record, plan: Array, order: int) -> None:
    kind = kind_of(order)
    unit, actor, aim = _places(tables, order)
    if kind == BUILD or kind == DISBAND:
        plan[_ADJUSTED, is_fleet(piece_of(order))] = unit
    elif _helps(kind):
        plan[_GOAL, unit], plan[_HELPED_TO, actor] = unit, aim
        if kind == CONVOY:
            plan[_CONVOYED_TO, actor] = aim
    else:
        plan[_GOAL, unit] = aim
        if aim != unit:
            plan[_ARRIVALS, aim] = unit


@inlined
def _draw(
    terms: Array, relations: Array, allowed: Array, first: int, end: int, temperature: float, chance: float
) -> int:
    """Pick one of `allowed[first:end]`. Temperature 0 picks the likeliest."""
    best, peak, total = first, -np.inf, 0.0
    for slot in range(first, end):
        logit = _logit(terms, relations, allowed[slot])
        if logit > peak:
            best, peak = slot, float(logit)
    if temperature == 0:
        return best
    for slot in range(first, end):
        total += np.exp((_logit(terms, relations, allowed[slot]) - peak) / temperature)
    left = chance * total
    for slot in range(first, end):
        left -= np.exp((_logit(terms, relations, allowed[slot]) - peak) / temperature)
        if left < 0:
            return slot
    return best


@inlined
def _logit(terms: Array, relations: Array, option: int) -> np.float32:
    logit = np.float32(0)
    for column in range(1 + RELATIONS):
        logit += terms[option, column] * relations[option, column]
    return logit


@kernel
def walk(
    tables: Record, turns: TurnArrays, orders: Array, terms: Array, temperature: float
) -> tuple[Array, Array, Array, Array, Array]:
    """Go through each turn's rows in order. A row whose entry in `orders` is NO_ORDER draws one from `terms`.

    Returns the [options, 1 + RELATIONS] factors of the terms, the options that choices allowed, the choice of each,
    the position among them of each chosen one (-1 if it was not allowed), and each choice's row.
    """
    relations = np.zeros((len(turns.options), 1 + RELATIONS), np.float32)
    allowed, option_choice = np.empty(len(turns.options), np.int64), np.empty(len(turns.options), np.int64)
    chosen, choice_row = np.full(len(orders), -1, np.int64), np.empty(len(orders), np.int64)
    plan = np.empty((_PLAN_ROWS, MAX_LOCATIONS), np.int16)
    end, choices = 0, 0
    for turn in range(len(turns.power)):
        plan[:] = NOBODY
        view, quota, last_row = turns.views[turns.view_index[turn]], turns.quota[turn], turns.first_row[turn + 1]
        for row in range(turns.first_row[turn], last_row):
            first = end
            for option in range(turns.first_option[row], turns.first_option[row + 1]):
                if within_quota(turns.options[option], view.phase, quota, last_row - row):
                    relations[option, 0] = 1
                    _relate(tables, view, plan, turns.options[option], relations[option, 1:])
                    allowed[end], option_choice[end] = option, choices
                    end += 1
            if orders[row] == NO_ORDER:
                chance = uniform(turns.seed[turn], turns.province[row])
                orders[row] = turns.options[allowed[_draw(terms, relations, allowed, first, end, temperature, chance)]]
            if end - first > 1:
                for slot in range(first, end):
                    if turns.options[allowed[slot]] == orders[row]:
                        chosen[choices] = slot
                choice_row[choices] = row
                choices += 1
            else:
                end = first
            _settle(tables, plan, orders[row])
            quota = quota_after(orders[row], quota)
    return relations, allowed[:end], option_choice[:end], chosen[:choices], choice_row[:choices]
