"""Whether samples hold legal orders. That is checked as they are recorded, while the options are at hand.

A checksum then vouches for each turn, so that replay need not list its options again.
"""

import numpy as np

from ..envs.board import MAX_LOCATIONS, Array
from ..envs.compiled import kernel
from ..envs.turns import Turns

_PRIME = 1_000_003


def are_offered(turns: Turns, orders: Array) -> Array:
    """[turns] whether each row's order is among its options."""
    offered = np.ones(len(turns), bool)
    if len(orders):
        is_given = turns.options == np.repeat(orders, np.diff(turns.first_option))
        offered[turns.turn_of_row[~np.logical_or.reduceat(is_given, turns.first_option[:-1])]] = False
    return offered


def checksums(views: Array, turn: Array, row: Array) -> Array:
    """[turns] of each one's orders and all that makes them legal. None is 0. Each turn's view must exist."""
    return _checksums(views, turn["view"].copy(), turn["power"].copy(), turn["rows"].copy(), row["order"].copy())


@kernel
def _checksums(views: Array, view: Array, power: Array, rows: Array, orders: Array) -> Array:
    sums, first = np.empty(len(view), np.int64), 0
    for turn in range(len(view)):
        board = views[view[turn]]
        total = (board["phase"] * _PRIME + power[turn]) * _PRIME + rows[turn]
        for at in range(MAX_LOCATIONS):
            standing = board["piece"][at] + (board["owner"][at] << 10) + (board["centre"][at] << 15)
            dislodged = board["dislodged_piece"][at] + (board["dislodged_owner"][at] << 10)
            closed = np.int64(board["retreats"][at]) + (np.int64(board["hidden"][at]) << 16)
            total = total * _PRIME + standing + (dislodged << 20) + (closed << 35)
        for order in orders[first : first + rows[turn]]:
            total = total * _PRIME + order
        sums[turn], first = total or 1, first + rows[turn]
    return sums
