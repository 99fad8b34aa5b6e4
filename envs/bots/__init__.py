"""The scripted opponents. To add one, write a kernel like those in `simple` and list it here."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..board import Array, Record
from ..teams import loyal
from ..turns import Player, TurnArrays, Turns
from .dumbbot import DumbBot, Variant
from .negotiator import Negotiator
from .simple import choose_first, choose_greedy, choose_random


@dataclass(frozen=True)
class Bot:
    kernel: Callable[[Record, TurnArrays, Array], None]

    @loyal
    def choose(self, turns: Turns) -> Array:
        orders = np.zeros(len(turns.province), np.int32)
        self.kernel(turns.map.tables, turns.arrays, orders)
        return orders


BOTS: dict[str, Player] = {
    "random": Bot(choose_random),
    "first": Bot(choose_first),
    "greedy": Bot(choose_greedy),
    "dumbbot": DumbBot(Variant()),
    "dumbbot_plus": DumbBot(Variant(wants_neutrals=True, counts_occupants=True)),
    "dumbbot_dipnet": DumbBot(Variant(mixes_units=True)),
}
BOTS |= {
    "negotiator": Negotiator(BOTS["dumbbot_plus"]),
    "liar": Negotiator(BOTS["dumbbot_plus"], lies=True),
    "forgiver": Negotiator(BOTS["dumbbot_plus"], forgives=True),
    "backstabber": Negotiator(BOTS["dumbbot_plus"], stabs=True),
}
