"""What a fork is worth when it stops: the reward so far, and a net's value of the rest of the game."""

import numpy as np

from ..conf.schema import RewardConfig
from ..envs.board import Array
from ..envs.engine.batch import Engine
from ..envs.press.phase import is_alive
from ..envs.rewards import potential
from ..envs.turns import without_rows
from ..policies.agents import shared_player
from ..policies.net.policy import NetSampler

_PASS = 128  # boards at a time, which fit the cache


def rest_of_game(agent: str, engine: Engine, boards: Array, power: Array) -> Array:
    """[boards] the return that a net expects for one power on each, in its own run's reward. It is 0 after the end."""
    net, value = shared_player(agent), np.zeros(len(boards))
    assert isinstance(net, NetSampler)
    going_on = np.flatnonzero(~boards["done"] & is_alive(boards, len(engine.map.powers))[np.arange(len(boards)), power])
    for start in range(0, len(going_on), _PASS):
        part = going_on[start : start + _PASS]
        turns = engine.turns_of_views(*engine.views(boards, part, power[part]), power[part])
        value[part] = net.sample(without_rows(turns)).value
    return value


def closed_centres(agent: str, reward: RewardConfig, engine: Engine, boards: Array, power: Array) -> Array:
    """[boards] one power's potential and the net's value of the rest, counted in centres."""
    total = potential(reward, engine.map, boards)[np.arange(len(boards)), power]
    centres: Array = (total + rest_of_game(agent, engine, boards, power)) * engine.map.tables["centres_to_win"]
    return centres
