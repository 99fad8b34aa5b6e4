"""Two agents of your own. From the checkout's root:

detente eval py:examples.plugins.agent:Wanderer --vs py:examples.plugins.agent:Holder --games 7 --max-year 1903
detente train league.agents.holder=py:examples.plugins.agent:Holder league.opponents.holder=1
"""

import numpy as np
from diplomacy import Game

from detente.envs import BOTS
from detente.envs.board import Array, is_movement
from detente.envs.orders import HOLD, kind_of
from detente.envs.turns import Turns


class Wanderer:
    """Each game and seat gets an instance, so it can remember where it has been. It goes somewhere new."""

    def __init__(self) -> None:
        self.visited: set[str] = set()

    def orders(self, game: Game, power: str) -> list[str]:
        possible, orders = game.get_all_possible_orders(), []
        for place in game.get_orderable_locations(power):
            self.visited.add(place)
            moves = sorted(order for order in possible[place] if order.split()[2:3] == ["-"] and "VIA" not in order)
            if new := [move for move in moves if move.split()[3][:3] not in self.visited]:
                orders.append(new[0])
                self.visited.add(new[0].split()[3][:3])
        return orders  # a unit without an order holds


class Holder:
    """A batch player is much faster: one instance gives an order for every row of many turns. This one never moves."""

    def choose(self, turns: Turns) -> Array:
        orders = BOTS["random"].choose(turns)  # for retreats and winters
        moves = is_movement(turns.views["phase"][turns.view_index[turns.turn_of_row]])
        for row in np.flatnonzero(moves):
            options = turns.options_of(row)
            orders[row] = options[kind_of(options) == HOLD][0]
        return orders
