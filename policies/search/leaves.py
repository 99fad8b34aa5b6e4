"""Boards valued by a whole pass of the net. That costs hundreds of times as much as its lookahead."""

import numpy as np
import torch

from ...envs.board import Array, count_by_power
from ...envs.engine.batch import Engine
from ...envs.maps import GameMap
from ...envs.scores import sum_of_squares
from ...envs.turns import without_rows
from ..net.policy import Net, run_net
from ..net.shared import SharedNet

_PASS = 128  # boards at a time, which fit the cache


@torch.no_grad()
def forecasts(net: SharedNet, game_map: GameMap, boards: Array) -> Array:
    """[boards, powers] expected final scores, which add up to 1. A finished game gets its real scores."""
    parts = [
        net.values(game_map, boards[start : start + _PASS])[1].cpu().numpy() for start in range(0, len(boards), _PASS)
    ]
    scores = sum_of_squares(count_by_power(boards["centre"], len(game_map.powers)), boards["winner"])
    return np.where(boards["done"][:, None], scores, np.concatenate([scores[:0], *parts]))


@torch.no_grad()
def leaf_values(net: Net, game_map: GameMap, boards: Array, power: Array) -> Array:
    """[boards] to one power each: its forecast, or from a net without that head, its centres and its value."""
    index = np.arange(len(boards))
    if isinstance(net, SharedNet):
        return forecasts(net, game_map, boards)[index, power]
    engine, values = Engine(game_map.name), []
    for part in np.array_split(index, len(index) // _PASS + 1):
        turns = without_rows(engine.turns_of_views(boards.take(part), np.arange(len(part)), power[part]))
        values.append(run_net(net, turns).value.cpu().numpy())
    held = count_by_power(boards["centre"], len(game_map.powers))[index, power] / game_map.tables["centres_to_win"]
    return np.where(boards["done"], 2 * (boards["winner"] == power), held + np.concatenate(values))
