"""Rewards. The reward for any stretch of play is the change in a power's `standing`."""

import numpy as np

from conf.schema import RewardConfig
from envs.board import NOBODY, Array, count_by_power
from envs.chance import uniform
from envs.maps import GameMap

_TERMS = ("victory", "centres", "survival", "margin", "sum_of_squares")
_JITTER = 1 << 20  # a counter for the game's seed that no turn uses


def outcome(config: RewardConfig, game_map: GameMap, boards: Array) -> Array:
    """[games, powers] in [0, 1], were the games to end now. A solo victory leaves the other powers nothing."""
    powers, to_win = len(game_map.powers), game_map.tables["centres_to_win"]
    centres = count_by_power(boards["centre"], powers)
    rivals = np.where(np.eye(powers, dtype=bool), 0, centres[:, None, :]).max(axis=2)
    won = boards["winner"][:, None] == np.arange(powers)
    terms = {
        "victory": won,
        "centres": np.minimum(centres / to_win, 1),
        "survival": centres > 0,
        "margin": np.clip(0.5 + (centres - rivals) / (2 * to_win), 0, 1) * (centres > 0),
        "sum_of_squares": centres**2 / np.maximum((centres**2).sum(axis=1, keepdims=True), 1),
    }
    draws = uniform(boards["seed"][:, None], _JITTER + np.arange(len(_TERMS)))
    weights = np.array([getattr(config, term) for term in _TERMS]) * (1 + config.jitter * (2 * draws - 1))
    mean = np.einsum("gt,tgp->gp", weights, np.array([terms[term] for term in _TERMS], float))
    return np.where(boards["winner"][:, None] == NOBODY, mean / weights.sum(axis=1, keepdims=True), won)


def standing(config: RewardConfig, game_map: GameMap, boards: Array) -> Array:
    """[games, powers]: shaping for the centres held, plus the outcome of a finished game."""
    centres = count_by_power(boards["centre"], len(game_map.powers))
    total: Array = config.shaping * np.minimum(centres / game_map.tables["centres_to_win"], 1)
    done = np.flatnonzero(boards["done"])
    if len(done):
        total[done] += outcome(config, game_map, boards.take(done))
    return total


def prospects(game_map: GameMap, boards: Array, power: Array) -> Array:
    """[games] the centres that each game's `power` would own if they changed hands now."""
    centres = np.flatnonzero(game_map.tables["is_centre"])
    occupier, owner = boards["owner"][:, centres], boards["centre"][:, centres]
    count: Array = (np.where(occupier == NOBODY, owner, occupier) == power[:, None]).sum(axis=1)
    return count
