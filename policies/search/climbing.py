"""Hill climbing from a net's likeliest turn, which changes the orders of a few neighbouring units at a time.

Whole turns drawn at a high temperature will not do for a large power, since each holds a blunder somewhere. Here each
option has a *boost*, and a unit takes the option whose probability times its boost is highest. A step draws new boosts
for some units (Gumbel noise, in logits). The other units keep their orders, unless the net sees cause to follow, as
with a support.
"""

from typing import NamedTuple

import numpy as np

from ...envs.board import LAST_YEAR, Array, Ints, Record, is_movement
from ...envs.compiled import inlined, kernel
from ...envs.engine.phases import play_phase
from ...envs.rng import Draw, below, fold_in, uniform
from ...envs.turns import TurnArrays, quota_after
from ..net.options import relate_row, softmax_row
from ..net.relations import PLAN, begin_plan, places, settle
from .candidates import tidy_turn
from .payoffs import LookaheadArrays, weigh

_STEPS_A_TRY = 6  # most steps lead to a turn that has been tried already
_AT_ONCE = 8  # draws, after each lot of which a turn that is behind is given up
_LEAST_SPREAD = 0.01  # of payoffs, so that a guard against a rare attack is not given up before that attack is drawn
_JOINS = 0.7  # the chance that a unit beside the one that a step is about gets new boosts too


class Tried(NamedTuple):
    """The distinct turns of a climb, the first of which is the net's likeliest."""

    orders: Array  # [rows, tries]
    log_prob: Array  # [tries] under the net, and -inf in unused places
    value: Array  # [tries] the mean payoff


@inlined
def _shake(
    tables: Record, turns: TurnArrays, turn: int, orders: Array, seed: Ints, temperature: float, boost: Array
) -> None:
    """Draw new boosts for one unit, and for some that help it or can reach a province beside it."""
    view, first, end = turns.views[turns.view_index[turn]], turns.first_row[turn], turns.first_row[turn + 1]
    unit = turns.province[first + below(seed, 0, end - first)]
    focus = tables.borders[unit, below(seed, 1, tables.border_count[unit])]
    for row in range(first, end):
        at, own_seed = turns.province[row], fold_in(seed, 2 + row - first)
        is_near = at == focus or tables.can_reach[view.piece[at], focus] != 0 or places(tables, orders[at])[1] == unit
        if at == unit or ((is_near or not is_movement(view.phase)) and uniform(own_seed, 0) < _JOINS):
            for option in range(turns.first_option[row], turns.first_option[row + 1]):
                boost[option] = (-np.log(uniform(own_seed, turns.options[option]))) ** -temperature


@inlined
def _decode(
    tables: Record,
    turns: TurnArrays,
    turn: int,
    terms: Array,
    boost: Array,
    room: tuple[Array, Array, Array],
    orders: Array,
) -> float:
    """Fill in the [provinces] `orders` that the boosts lead to, and return their log-probability."""
    plans, masks, probs = room
    view, plan, quota, log_prob = turns.views[turns.view_index[turn]], plans[0], turns.quota[turn], 0.0
    begin_plan(tables, view, turns.power[turn], plan)
    for row in range(turns.first_row[turn], turns.first_row[turn + 1]):
        first, end = turns.first_option[row], turns.first_option[row + 1]
        relate_row(tables, turns, turn, row, quota, plan, masks)
        best = softmax_row(terms, masks, first, end, 1.0, probs)
        for option in range(first, end):
            if probs[option] * boost[option] > probs[best] * boost[best]:
                best = option
        orders[turns.province[row]] = turns.options[best]
        settle(tables, view, plan, turns.power[turn], turns.options[best])
        quota, log_prob = quota_after(turns.options[best], quota), log_prob + np.log(probs[best])
    return log_prob


@kernel
def climb(
    tables: Record,
    turns: TurnArrays,
    turn: int,
    terms: Array,
    lookahead: LookaheadArrays,
    others: Array,
    tries: int,
    temperature: float,
    anchor: float,
) -> Tried:
    """Raise a turn's mean payoff against the [draws, provinces] orders of `others`, plus `anchor` * `log_prob`."""
    first, end, power, at = turns.first_row[turn], turns.first_row[turn + 1], turns.power[turn], turns.view_index[turn]
    own, options = turns.province[first:end], slice(turns.first_option[first], turns.first_option[end])
    tried = Tried(np.zeros((len(own), tries), np.int32), np.full(tries, -np.inf), np.zeros(tries))
    room = np.zeros(1, PLAN), np.empty(len(turns.options), np.int32), np.empty(len(turns.options), np.float32)
    boost, best_boost = np.empty(len(turns.options)), np.ones(options.stop - options.start)
    orders, best_orders = np.zeros(tables.provinces, np.int32), np.zeros(tables.provinces, np.int32)
    boards, results = np.empty(_AT_ONCE, turns.views.dtype), np.zeros((_AT_ONCE, tables.provinces), np.int16)
    joint, payoffs, best_payoffs = others.copy(), np.zeros(len(others)), np.zeros(len(others))
    level = lookahead.unmoved[turn] - weigh(lookahead, turn, turns.views[at], power)
    hashes, count, best = np.empty(tries, np.uint64), 0, 0
    for step in range(_STEPS_A_TRY * tries):
        for option in range(len(best_boost)):
            boost[options.start + option] = best_boost[option]
        if step:
            _shake(
                tables,
                turns,
                turn,
                best_orders,
                fold_in(turns.seed[turn], Draw.SEARCH_RIVALS.value + step),
                temperature,
                boost,
            )
        log_prob = _decode(tables, turns, turn, terms, boost, room, orders)
        tidy_turn(tables, own, orders)
        hashes[count], same = 0, 0
        for row, unit in enumerate(own):
            tried.orders[row, count], hashes[count] = orders[unit], fold_in(hashes[count], orders[unit])
        while hashes[same] != hashes[count]:
            same += 1
        if same < count:
            continue
        handicap = anchor * (tried.log_prob[best] - log_prob) if count else -np.inf
        done, lead, squares = 0, 0.0, 0.0
        while done < len(others):
            lot = min(_AT_ONCE, len(others) - done)
            for one in range(lot):
                boards[one] = turns.views[at]
                for unit in own:
                    joint[done + one, unit] = orders[unit]
            play_phase(tables, boards[:lot], joint[done:], LAST_YEAR, results)
            for one in range(lot):
                payoffs[done] = level + weigh(lookahead, turn, boards[one], power)
                gap = payoffs[done] - best_payoffs[done]
                done, lead, squares = done + 1, lead + gap, squares + gap**2
            variance = max(squares / done - (lead / done) ** 2, _LEAST_SPREAD**2)
            if lead / done + np.sqrt(variance / done) < handicap:
                break
        tried.log_prob[count], tried.value[count] = log_prob, tried.value[best] + lead / done
        if lead / done > handicap:
            best, best_boost, best_orders, best_payoffs = count, boost[options].copy(), orders.copy(), payoffs.copy()
        count += 1
        if count == tries:
            break
    return tried
