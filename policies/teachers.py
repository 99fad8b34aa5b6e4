"""What a teacher would order in a student's place, as a distribution over each row's legal orders."""

import numpy as np
import torch

from ..envs.board import Array
from ..envs.press.phase import Muted
from ..envs.turns import Player, Turns
from .base import Decisions, Talker
from .net.policy import NetSampler, allowed_options, decide
from .search.one_turn import SearchPlayer

_MISMATCH = 0.01  # multiplies a candidate's weight for each earlier order in which the student differed from it


def decisions_of(player: Player, turns: Turns) -> Decisions:
    """Any player's orders, with the rows in which a language model gave no legal one."""
    player = player.player if isinstance(player, Muted) else player
    if not isinstance(player, Talker):
        return Decisions.given(turns, player.choose(turns))
    answered = player.sample(turns)
    return Decisions.given(turns, answered.orders, answered.invalid)


@torch.no_grad()
def order_probs(teacher: Player, turns: Turns, orders: Array) -> Array:
    """[options] in proportion to the teacher's chance of each, given the turn's earlier `orders`.

    A net and a search give whole distributions. Any other agent gives all the weight to the orders that it chose, and
    none in a row where it gave no legal order.
    """
    if isinstance(teacher, NetSampler):
        probs = np.zeros(len(turns.options))
        scores = decide(teacher.net, turns, orders.copy(), teacher.temperature)
        probs[allowed_options(turns, orders)[0]] = scores.option_log_prob.double().exp().cpu().numpy()
        return probs
    if isinstance(teacher, SearchPlayer):
        game, solution = teacher.search(turns)
        return mix_probs(turns, orders, game.candidates.orders[game.own_rows], solution.mix[game.own])
    chosen = decisions_of(teacher, turns)
    is_invalid = np.broadcast_to(chosen.invalid, len(orders))
    probs = mix_probs(turns, orders, chosen.orders[:, None], np.ones((len(turns), 1)))
    return np.where(np.repeat(is_invalid, np.diff(turns.first_option)), 0, probs)


def mix_probs(turns: Turns, orders: Array, candidates: Array, mix: Array) -> Array:
    """[options] each order's probability under a [turns, candidates] `mix` of [rows, candidates] whole turns."""
    probs = np.zeros(len(turns.options))
    for turn, weight in enumerate(mix.astype(float)):
        for row in turns.rows(turn):
            probs[turns.first_option[row] : turns.first_option[row + 1]] = (
                turns.options_of(row)[:, None] == candidates[row]
            ) @ (weight / weight.sum())
            weight = np.where(candidates[row] == orders[row], weight, _MISMATCH * weight)
    return probs
