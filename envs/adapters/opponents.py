"""Whatever a user offers as an opponent, as a `Player`."""

from typing import Any

import numpy as np

from ..board import Array
from ..bots import BOTS
from ..errors import InputError, unknown
from ..positions import board_state
from ..reference import ReferenceEngine
from ..submission import submit
from ..turns import Player, Turns


class TextPlayer:
    """Shows an agent its view as a `diplomacy.Game` without history. As in the package, illegal orders are dropped."""

    def __init__(self, agent: Any, map_name: str) -> None:
        self._agent = agent
        self._referee = ReferenceEngine(map_name)

    def choose(self, turns: Turns) -> Array:
        orders = np.zeros(len(turns.province), np.int32)
        for turn in range(len(turns)):
            view, power = turns.views[turns.view_index[turn]], turns.map.powers[turns.power[turn]]
            self._referee.load(board_state(turns.map, view))
            texts = self._agent.orders(self._referee.game, power)
            if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
                raise InputError(f"An agent's orders(game, power) must return a list of strings, not {texts!r}.")
            by_province, _ = submit(turns.map, view, {power: texts})
            orders[turns.rows(turn)] = by_province[turns.province[turns.rows(turn)]]
        return orders


def as_player(opponent: Any, map_name: str) -> Player:
    if isinstance(opponent, str):
        if opponent not in BOTS:
            raise InputError(f"{unknown('bot', opponent, BOTS)} For any other agent, pass detente.load_agent(NAME).")
        return BOTS[opponent]
    if hasattr(opponent, "choose"):
        player: Player = opponent
        return player
    if hasattr(opponent, "orders"):
        return TextPlayer(opponent, map_name)
    raise InputError(f"An opponent is a bot's name, or has orders(game, power) or choose(turns). {opponent!r} is not.")
