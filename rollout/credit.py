"""Credit for single orders. Adjudicating a phase again costs a hundredth of a forward pass, so we can ask what if."""

import numpy as np

from ..envs.board import Array, is_movement
from ..envs.engine.batch import Engine
from ..envs.orders import HOLD, make_order, piece_of
from ..envs.scores import prospects
from ..envs.turns import Turns


def order_credit(engine: Engine, boards: Array, orders: Array, game_of_turn: Array, turns: Turns) -> Array:
    """[rows] the centres that each movement order's power would have lost in that phase had the unit held instead.

    `orders` are all the orders on `boards`. Rows of other phases get NaN.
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
    credit[rows] = prospects(engine.map, played.take(game), power) - prospects(engine.map, otherwise, power)
    return credit
