"""Candidate turns: drawing them from a net, merging those that are the same, and ridding them of pointless orders."""

from typing import NamedTuple

import numpy as np

from ...envs.board import Array, Record
from ...envs.compiled import inlined, kernel
from ...envs.engine.rules import usable_seas
from ...envs.orders import (
    CONVOY,
    DISBAND,
    HOLD,
    MOVE,
    MOVE_VIA,
    NO_ORDER,
    RETREAT,
    destination_of,
    is_move,
    kind_of,
    make_order,
    piece_of,
)
from ...envs.rng import fold_in, uniform
from ...envs.turns import TurnArrays, quota_after
from ..net.options import draw_row, relate_row
from ..net.relations import PLAN, begin_plan, helps, places, settle


class Candidates(NamedTuple):
    """Each turn's distinct candidates come first. The places after them have a `prior` of 0."""

    orders: Array  # [rows, candidates]
    prior: Array  # [turns, candidates] the share of the draws that gave each


@kernel
def draw_turns(tables: Record, turns: TurnArrays, terms: Array, temperature: Array, wanted: Array, out: Array) -> None:
    """Sample the [turns, draws] that are `wanted` into the [rows, draws] `out`, at each turn's own `temperature`."""
    masks, probs = np.empty(len(turns.options), np.int32), np.empty(len(turns.options), np.float32)
    plans = np.zeros(1, PLAN)
    for turn in range(len(turns.power)):
        view, plan = turns.views[turns.view_index[turn]], plans[0]
        for draw in np.flatnonzero(wanted[turn]):
            seed, quota = fold_in(turns.seed[turn], draw), turns.quota[turn]
            begin_plan(tables, view, turns.power[turn], plan)
            for row in range(turns.first_row[turn], turns.first_row[turn + 1]):
                first, end = turns.first_option[row], turns.first_option[row + 1]
                relate_row(tables, turns, turn, row, quota, plan, masks)
                chance = uniform(seed, turns.province[row])
                out[row, draw] = turns.options[draw_row(terms, masks, first, end, temperature[turn], chance, probs)]
                settle(tables, view, plan, turns.power[turn], out[row, draw])
                quota = quota_after(out[row, draw], quota)


@kernel
def merged(first_row: Array, drawn: Array) -> Candidates:
    """The distinct turns among [rows, draws] orders."""
    draws = drawn.shape[1]
    orders, prior = np.zeros_like(drawn), np.zeros((len(first_row) - 1, draws), np.float32)
    hashes = np.empty(draws, np.uint64)
    for turn in range(len(prior)):
        distinct = 0
        for draw in range(draws):
            hashes[distinct], same = 0, 0
            for row in range(first_row[turn], first_row[turn + 1]):
                orders[row, distinct], hashes[distinct] = drawn[row, draw], fold_in(hashes[distinct], drawn[row, draw])
            while hashes[same] != hashes[distinct]:
                same += 1
            prior[turn, same] += 1 / draws
            distinct += same == distinct
    return Candidates(orders, prior)


def draw_candidates(tables: Record, turns: TurnArrays, terms: Array, temperature: Array, draws: int) -> Candidates:
    """Sample each turn `draws` times at its own [turns] `temperature`, and merge the samples that are the same."""
    drawn = np.zeros((len(turns.province), draws), np.int32)
    draw_turns(tables, turns, terms, temperature, np.ones((len(turns.power), draws), bool), drawn)
    return merged(turns.first_row, drawn)


@inlined
def _goal(tables: Record, order: int) -> int:
    """The province in which the order means to leave its unit."""
    unit, _, aim = places(tables, order)
    return unit if helps(kind_of(order)) else aim


@inlined
def _route(tables: Record, own: Array, orders: Array, army: int, aim: int) -> int:
    """The seas of the whole routes by which the power's own fleets convoy the army there."""
    seas = 0
    for fleet in own:
        _, actor, end = places(tables, orders[fleet])
        seas |= tables.sea[fleet] * ((kind_of(orders[fleet]) == CONVOY) & (actor == army) & (end == aim))
    return usable_seas(tables, army, aim, seas)


@inlined
def _is_pointless(tables: Record, own: Array, orders: Array, unit: int) -> bool:
    order, kind = orders[unit], kind_of(orders[unit])
    _, actor, aim = places(tables, order)
    if is_move(kind):
        if kind == MOVE_VIA and not _route(tables, own, orders, unit, aim):
            return True
        friend = orders[aim]
        is_swap = kind == MOVE and kind_of(friend) == MOVE and _goal(tables, friend) == unit
        return is_swap or (friend != NO_ORDER and _goal(tables, friend) == aim)
    helped = orders[actor]
    if helps(kind) and helped != NO_ORDER:
        if kind == CONVOY:
            is_on_route = tables.sea[unit] & _route(tables, own, orders, actor, aim) != 0
            return not (is_on_route and kind_of(helped) == MOVE_VIA and _goal(tables, helped) == aim)
        is_other_coast = destination_of(order) >= tables.provinces and destination_of(order) != destination_of(helped)
        return is_other_coast or _goal(tables, helped) != aim
    is_taken = False  # a rival is helped into, or a unit retreats to, a province where a friend means to be
    for other in own:
        is_taken |= other != unit and _goal(tables, orders[other]) == aim
    return is_taken and (helps(kind) or kind == RETREAT)


@inlined
def tidy_turn(tables: Record, own: Array, orders: Array) -> None:
    """Replace each order that the turn's others make pointless by a hold, or in a retreat by a disband.

    `orders` is by province, and holds only the orders of one power, whose units stand in the provinces `own`. Two
    moves to one province are left alone, because that standoff is a way to keep it empty.
    """
    has_changed = True
    while has_changed:
        has_changed = False
        for unit in own:
            if _is_pointless(tables, own, orders, unit):
                kind = DISBAND if kind_of(orders[unit]) == RETREAT else HOLD
                orders[unit], has_changed = make_order(kind, piece_of(orders[unit]), 0, 0), True


@kernel
def tidy(tables: Record, turns: TurnArrays, drawn: Array) -> None:
    """Apply `tidy_turn` to [rows, draws] orders, in place."""
    for turn in range(len(turns.power)):
        first, orders = turns.first_row[turn], np.zeros(tables.provinces, np.int32)
        own = turns.province[first : turns.first_row[turn + 1]]
        for draw in range(drawn.shape[1]):
            for row, unit in enumerate(own):
                orders[unit] = drawn[first + row, draw]
            tidy_turn(tables, own, orders)
            for row, unit in enumerate(own):
                drawn[first + row, draw] = orders[unit]
