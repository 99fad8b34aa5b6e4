"""Credit for single orders. Adjudicating a phase again costs a hundredth of a forward pass, so we can ask what if."""

import functools
from collections.abc import Callable

import numpy as np

from ..envs.board import Array, is_movement
from ..envs.engine.batch import Engine
from ..envs.orders import HOLD, make_order, piece_of
from ..envs.scores import prospects
from ..envs.turns import Turns

Worth = Callable[[Array, Array], Array]  # from boards, and a power on each, to centres


def order_credit(
    engine: Engine, boards: Array, orders: Array, game_of_turn: Array, turns: Turns, worth: Worth | None = None
) -> Array:
    """[rows] the centres that each movement order's power would have lost in that phase had the unit held instead.

    `orders` are all the orders on `boards`. Other phases get NaN. By default a board is worth the centres in hand.
    """
    game, power = game_of_turn[turns.turn_of_row], turns.power[turns.turn_of_row]
    credit = np.full(len(game), np.nan, np.float32)
    rows = np.flatnonzero(is_movement(boards["phase"][game]))
    game, power, unit = game[rows], power[rows], (np.arange(len(rows)), turns.province[rows])
    held = orders[game]
    held[unit] = make_order(HOLD, piece_of(held[unit]))
    played, otherwise = boards.copy(), boards.take(game)
    engine.step(played, orders)
    engine.step(otherwise, held)
    worth = worth or functools.partial(prospects, engine.map)
    as_played = worth(played.take(game_of_turn), turns.power)[turns.turn_of_row[rows]]
    credit[rows] = as_played - worth(otherwise, power)
    return credit
