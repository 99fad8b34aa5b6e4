"""Sampling and scoring a turn's orders one unit after another, from a single pass of a net.

The net gives each legal order some *terms*: its own logit, and an addition for each relation that it may have to the
turn's earlier orders (see `relations.py`). An order's logit is the sum of the terms that apply.
"""

import numpy as np

from ...envs.board import Array, Record, is_fleet, location_of
from ...envs.compiled import inlined, kernel
from ...envs.engine.wide import lowest_bit
from ...envs.orders import BUILD, NO_ORDER, ORDER_KINDS, destination_of, kind_of, piece_of
from ...envs.rng import uniform
from ...envs.turns import TurnArrays, quota_after, within_quota
from .relations import PLAN, begin_plan, places, relate, settle, to_place
from .segment_sum import Segments

ORDER_TYPES = ORDER_KINDS * 2 * 3  # by kind, army or fleet, and coast
_NEVER = -20  # an option whose logit is this far below the best is never drawn


@inlined
def _coast(tables: Record, order: int) -> int:
    """0, or 1 or 2 for the first or second coast of a province."""
    location = location_of(piece_of(order)) if kind_of(order) == BUILD else destination_of(order)
    if location < tables.provinces:
        return 0
    return 2 if location > tables.provinces and tables.province[location - 1] == tables.province[location] else 1


@inlined
def order_type(tables: Record, order: int) -> int:
    return (kind_of(order) * 2 + is_fleet(piece_of(order))) * 3 + _coast(tables, order)


@kernel
def describe(tables: Record, turns: TurnArrays) -> Array:
    """[options, 4] the embeddings that the `seat` net sums for each order: its three `places`, and its type.

    They index a table that has a row for each of [provinces, turns, 3 roles], and then one for each type of order.
    """
    count = len(turns.power)
    parts = np.empty((len(turns.options), 4), np.int64)
    for turn in range(count):
        for option in range(turns.first_option[turns.first_row[turn]], turns.first_option[turns.first_row[turn + 1]]):
            order = turns.options[option]
            provinces = places(tables, order)
            for role in range(3):
                parts[option, role] = 3 * (provinces[role] * count + turn) + role
            parts[option, 3] = 3 * tables.provinces * count + order_type(tables, order)
    return parts


@kernel
def roles_in_use(parts: Array, provinces: int, turns: int) -> tuple[Array, Segments]:
    """Shrink the table of `describe` to the provinces that some order names, so that no others are computed.

    Returns those as indices into [turns, provinces], and `parts` as rows of a table of the types and then their roles.
    """
    named, rows = np.empty(provinces * turns, np.int64), np.empty(parts.shape, np.int32)
    first_row, used = np.zeros(provinces * turns, np.int32), 0
    for option in range(len(parts)):
        for role in range(3):
            node = parts[option, role] // 3
            if not first_row[node]:
                named[used], first_row[node] = node % turns * provinces + node // turns, ORDER_TYPES + 3 * used
                used += 1
            rows[option, role] = first_row[node] + role
        rows[option, 3] = parts[option, 3] - 3 * provinces * turns
    return named[:used], Segments(rows.ravel(), np.arange(0, rows.size + 1, 4).astype(np.int32))


@inlined
def relate_row(tables: Record, turns: TurnArrays, turn: int, row: int, quota: int, plan: Record, masks: Array) -> None:
    """Fill in the [options] `masks` of a row. An option that the winter's quota has closed gets 0."""
    view, unit = turns.views[turns.view_index[turn]], turns.province[row]
    staying, rows_left = to_place(plan, unit, unit), turns.first_row[turn + 1] - row
    for option in range(np.uint32(turns.first_option[row]), np.uint32(turns.first_option[row + 1])):
        order = turns.options[option]
        masks[option] = relate(tables, view, plan, order, staying) * within_quota(order, view.phase, quota, rows_left)


@inlined
def softmax_row(terms: Array, masks: Array, first: int, end: int, temperature: float, probs: Array) -> int:
    """Fill in the [options] `probs` of a row, and return its likeliest option, which at temperature 0 is certain."""
    best, peak, known = first, np.float32(-np.inf), (1 << terms.shape[1]) - 1
    for option in range(np.uint32(first), np.uint32(end)):
        mask = np.int64(masks[option]) & known
        logit = np.float32(0 if mask else -np.inf)
        while mask:
            logit += terms[option, np.uint32(lowest_bit(mask))]
            mask &= mask - 1
        probs[option] = logit
        if logit > peak:
            best, peak = int(np.int64(option)), logit
    total, scale = np.float32(0), np.float32(1 / temperature)
    for option in range(np.uint32(first), np.uint32(end)):
        gap = (probs[option] - peak) * scale
        probs[option] = 1 if option == best else np.exp(gap) if gap > _NEVER else 0
        total += probs[option]
    for option in range(np.uint32(first), np.uint32(end)):
        probs[option] /= total
    return best


@inlined
def draw_row(terms: Array, masks: Array, first: int, end: int, temperature: float, chance: float, probs: Array) -> int:
    """Draw one of a row's options, given a `chance` in [0, 1)."""
    best = softmax_row(terms, masks, first, end, temperature, probs)
    for option in range(first, end):
        chance -= probs[option]
        if chance < 0:
            return option
    return best


@kernel
def walk(
    tables: Record, turns: TurnArrays, orders: Array, terms: Array, temperature: float
) -> tuple[Array, Array, Array, Array, Array]:
    """Go through each turn's rows in order. A row whose entry in `orders` is NO_ORDER draws one from `terms`.

    Returns which of the [options, terms] apply, the options that choices allowed, the choice of each, the position
    among them of each chosen one (-1 if it was not allowed), and each choice's row.
    """
    count, plans = len(turns.options), np.zeros(1, PLAN)
    masks, probs = np.empty(count, np.int32), np.empty(count, np.float32)
    allowed, option_choice = np.empty(count, np.int64), np.empty(count, np.int64)
    chosen, choice_row = np.full(len(orders), -1, np.int64), np.empty(len(orders), np.int64)
    kept, choices = 0, 0
    for turn in range(len(turns.power)):
        view, plan, quota = turns.views[turns.view_index[turn]], plans[0], turns.quota[turn]
        begin_plan(tables, view, turns.power[turn], plan)
        for row in range(turns.first_row[turn], turns.first_row[turn + 1]):
            first, end, before = turns.first_option[row], turns.first_option[row + 1], kept
            relate_row(tables, turns, turn, row, quota, plan, masks)
            if orders[row] == NO_ORDER:
                chance = uniform(turns.seed[turn], turns.province[row])
                orders[row] = turns.options[draw_row(terms, masks, first, end, temperature, chance, probs)]
            for option in range(first, end):
                allowed[kept], option_choice[kept] = option, choices
                kept += masks[option] != 0
            if kept - before > 1:
                for slot in range(before, kept):
                    if turns.options[allowed[slot]] == orders[row]:
                        chosen[choices] = slot
                choice_row[choices] = row
                choices += 1
            else:
                kept = before
            settle(tables, view, plan, turns.power[turn], orders[row])
            quota = quota_after(orders[row], quota)
    applies = np.empty((count, terms.shape[1]), np.float32)
    for option in range(count):
        for term in range(terms.shape[1]):
            applies[option, term] = masks[option] >> term & 1
    return applies, allowed[:kept], option_choice[:kept], chosen[:choices], choice_row[:choices]
