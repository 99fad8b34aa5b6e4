"""Candidate turns sampled from a net's outputs, and the gradient that moves the net toward a mix of them."""

from typing import NamedTuple

import numpy as np

from ...envs.board import Array, Record
from ...envs.compiled import kernel
from ...envs.engine.wide import lowest_bit
from ...envs.rng import fold_in, uniform
from ...envs.turns import TurnArrays, quota_after
from ..net.options import draw_row, relate_row, softmax_row
from ..net.relations import PLAN, begin_plan, settle

_NEGLIGIBLE = 1e-5  # the probability below which an option's share of the gradient is left out


class Candidates(NamedTuple):
    """Each turn's distinct candidates come first. The places after them have a `prior` of 0."""

    orders: Array  # [rows, candidates]
    prior: Array  # [turns, candidates] the share of the draws that gave each


@kernel
def draw_candidates(tables: Record, turns: TurnArrays, terms: Array, temperature: Array, draws: int) -> Candidates:
    """Sample each turn `draws` times at its own [turns] `temperature`, and merge the samples that are the same."""
    orders, prior = np.zeros((len(turns.province), draws), np.int32), np.zeros((len(turns.power), draws), np.float32)
    masks, probs = np.empty(len(turns.options), np.int32), np.empty(len(turns.options), np.float32)
    plans, hashes = np.zeros(1, PLAN), np.empty(draws, np.uint64)
    for turn in range(len(turns.power)):
        view, plan, distinct = turns.views[turns.view_index[turn]], plans[0], 0
        for draw in range(draws):
            seed, quota, hashes[distinct] = fold_in(turns.seed[turn], draw), turns.quota[turn], 0
            begin_plan(tables, view, turns.power[turn], plan)
            for row in range(turns.first_row[turn], turns.first_row[turn + 1]):
                first, end = turns.first_option[row], turns.first_option[row + 1]
                relate_row(tables, turns, turn, row, quota, plan, masks)
                chance = uniform(seed, turns.province[row])
                order = turns.options[draw_row(terms, masks, first, end, temperature[turn], chance, probs)]
                orders[row, distinct], hashes[distinct] = order, fold_in(hashes[distinct], order)
                settle(tables, view, plan, turns.power[turn], order)
                quota = quota_after(order, quota)
            same = 0
            while hashes[same] != hashes[distinct]:
                same += 1
            prior[turn, same] += 1 / draws
            distinct += same == distinct
    return Candidates(orders, prior)


@kernel
def mix_gradient(
    tables: Record,
    turns: TurnArrays,
    terms: Array,
    temperature: float,
    candidates: Candidates,
    weight: Array,
    bonus: Array,
) -> tuple[Array, float, float]:
    """The gradient by `terms` of: -sum(weight * log p(candidate)) - bonus * sum(prior * its choices' entropy).

    `weight` is [turns, candidates] and `bonus` [turns]. Also returns the first sum, and the entropy without `bonus`.
    Autograd would need a copy of every option for every candidate.
    """
    gradient, plans, loss, all_entropy = np.zeros_like(terms), np.zeros(1, PLAN), 0.0, 0.0
    masks, probs = np.empty(len(turns.options), np.int32), np.empty(len(turns.options), np.float32)
    log_probs = np.empty(len(turns.options), np.float32)
    for turn in range(len(turns.power)):
        view, plan = turns.views[turns.view_index[turn]], plans[0]
        for candidate in range(np.count_nonzero(candidates.prior[turn])):
            pull, prior, quota = weight[turn, candidate], candidates.prior[turn, candidate], turns.quota[turn]
            begin_plan(tables, view, turns.power[turn], plan)
            for row in range(turns.first_row[turn], turns.first_row[turn + 1]):
                first, end = turns.first_option[row], turns.first_option[row + 1]
                order = candidates.orders[row, candidate]
                relate_row(tables, turns, turn, row, quota, plan, masks)
                softmax_row(terms, masks, first, end, temperature, probs)
                entropy = 0.0
                for option in range(np.uint32(first), np.uint32(end)):
                    if probs[option] > _NEGLIGIBLE or turns.options[option] == order:
                        log_probs[option] = np.log(max(probs[option], np.float32(1e-9)))
                        entropy -= probs[option] * log_probs[option]
                all_entropy += prior * entropy
                for option in range(np.uint32(first), np.uint32(end)):
                    is_chosen = turns.options[option] == order
                    if probs[option] > _NEGLIGIBLE or is_chosen:
                        loss -= pull * log_probs[option] * is_chosen
                        slope = pull * (probs[option] - is_chosen)
                        slope += bonus[turn] * prior * probs[option] * (log_probs[option] + entropy)
                        mask = np.int64(masks[option])
                        while mask:
                            gradient[option, np.uint32(lowest_bit(mask))] += slope / temperature
                            mask &= mask - 1
                settle(tables, view, plan, turns.power[turn], order)
                quota = quota_after(order, quota)
    return gradient, loss, all_entropy
