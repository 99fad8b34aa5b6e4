"""What each candidate turn would earn if every other power played the candidate that `picks` names.

The turns of one board must be next to each other in the batch.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...envs.board import LAST_YEAR, MAX_LOCATIONS, Array, Record
from ...envs.compiled import inlined, kernel
from ...envs.engine.phases import play_phase
from ...envs.engine.wide import lowest_bit
from ...envs.turns import TurnArrays, Turns
from ..base import Lookahead
from ..net.features import MARKS, mark
from .candidates import Candidates


class LookaheadArrays(NamedTuple):
    """A `Lookahead` in the form that a kernel can take."""

    first_node: Array
    province: Array
    unmoved: Array
    weights: Array


@inlined
def _enter(turns: TurnArrays, candidates: Candidates, turn: int, candidate: int, orders: Array) -> None:
    for row in range(turns.first_row[turn], turns.first_row[turn + 1]):
        orders[turns.province[row]] = candidates.orders[row, candidate]


@inlined
def _enter_picks(turns: TurnArrays, candidates: Candidates, picks: Array, turn: int, orders: Array) -> None:
    """At the first turn of a view, enter the picks of all its turns."""
    if turn == 0 or turns.view_index[turn] != turns.view_index[turn - 1]:
        orders[:] = 0
        other = turn
        while other < len(picks) and turns.view_index[other] == turns.view_index[turn]:
            _enter(turns, candidates, other, picks[other], orders)
            other += 1


@inlined
def _deviate(
    turns: TurnArrays, candidates: Candidates, turn: int, candidate: int, picked: Array, orders: Array
) -> None:
    for province in range(len(picked)):
        orders[province] = picked[province]
    _enter(turns, candidates, turn, candidate, orders)


@inlined
def weigh(lookahead: LookaheadArrays, turn: int, board: Record, power: int) -> float:
    """The sum of the turn's weights for what stands on a board."""
    total = np.float32(0)
    for node in range(np.uint32(lookahead.first_node[turn]), np.uint32(lookahead.first_node[turn + 1])):
        marks = np.int64(mark(board, lookahead.province[node], power))
        while marks:
            total += lookahead.weights[node, np.uint32(lowest_bit(marks))]
            marks &= marks - 1
    return float(total)


@kernel
def lookahead_payoffs(
    tables: Record, turns: TurnArrays, candidates: Candidates, picks: Array, lookahead: LookaheadArrays
) -> Array:
    """[turns, candidates] payoffs: adjudicate each candidate, and value its board by the net's linear lookahead."""
    payoffs, most = np.zeros_like(candidates.prior), candidates.prior.shape[1]
    boards, picked = np.empty(most, turns.views.dtype), np.zeros(tables.provinces, np.int32)
    orders, results = np.empty((most, tables.provinces), np.int32), np.zeros((most, tables.provinces), np.int16)
    for turn in range(len(picks)):
        count, power = np.count_nonzero(candidates.prior[turn]), turns.power[turn]
        _enter_picks(turns, candidates, picks, turn, picked)
        for candidate in range(count):
            boards[candidate] = turns.views[turns.view_index[turn]]
            _deviate(turns, candidates, turn, candidate, picked, orders[candidate])
        play_phase(tables, boards[:count], orders, LAST_YEAR, results)
        level = lookahead.unmoved[turn] - weigh(lookahead, turn, turns.views[turns.view_index[turn]], power)
        for candidate in range(count):
            payoffs[turn, candidate] = level + weigh(lookahead, turn, boards[candidate], power)
    return payoffs


@kernel
def outcomes(tables: Record, turns: TurnArrays, candidates: Candidates, picks: Array, wanted: Array) -> Array:
    """The board that follows each of the [turns, candidates] that are `wanted`, turn after turn."""
    boards, picked, at = np.empty(wanted.sum(), turns.views.dtype), np.zeros(tables.provinces, np.int32), 0
    orders = np.empty((len(boards), tables.provinces), np.int32)
    for turn in range(len(picks)):
        _enter_picks(turns, candidates, picks, turn, picked)
        for candidate in np.flatnonzero(wanted[turn]):
            boards[at] = turns.views[turns.view_index[turn]]
            _deviate(turns, candidates, turn, candidate, picked, orders[at])
            at += 1
    play_phase(tables, boards, orders, LAST_YEAR, np.zeros(orders.shape, np.int16))
    return boards


@kernel
def marks_of(boards: Array, power: Array) -> Array:
    """[turns, MAX_LOCATIONS] what stands in each province of each turn's board, as the bits of `features.mark`."""
    marks = np.empty((len(power), MAX_LOCATIONS), np.uint8)
    for turn in range(len(power)):
        for province in range(MAX_LOCATIONS):
            marks[turn, province] = mark(boards[turn], province, power[turn])
    return marks


def looked_ahead(lookahead: Lookahead, turns: Turns, marks: Array) -> Tensor:
    """[turns] the lookahead's return, given the [turns, MAX_LOCATIONS] `marks` after the phase."""
    turn_of_node, bits = np.repeat(np.arange(len(turns)), np.diff(lookahead.first_node)), np.arange(MARKS)
    before = marks_of(turns.views.take(turns.view_index), turns.power)
    after, before = (one[turn_of_node, lookahead.province, None] >> bits & 1 for one in (marks, before))
    change = torch.linalg.vecdot(lookahead.weights, lookahead.weights.new_tensor(after - before))
    return lookahead.unmoved.index_add(0, torch.from_numpy(turn_of_node).to(change.device), change)
