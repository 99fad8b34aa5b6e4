"""Rewards, at four levels. Except for validity, the reward for a stretch of play is the change in a `potential`."""

import numpy as np

from ..conf.game import RewardConfig
from ..conf.plugins import PluginError, blamed_on, load_plugin
from .board import FIRST_YEAR, NOBODY, PHASES_PER_YEAR, Array, count_by_power
from .engine.batch import Engine
from .maps import GameMap
from .rng import Draw, uniform
from .scores import sum_of_squares
from .teams import shared
from .turns import Turns

LEVELS = ("year", "game", "validity", "diplomacy")
YEAR, GAME, VALIDITY, DIPLOMACY = range(len(LEVELS))
_TERMS = ("victory", "centres", "survival", "margin", "sum_of_squares")


def outcome(config: RewardConfig, game_map: GameMap, boards: Array) -> Array:
    """Return [games, powers] outcomes in [0, 1], were the games to end now. A solo victory leaves others nothing."""
    powers, to_win = len(game_map.powers), game_map.tables["centres_to_win"]
    centres = count_by_power(boards["centre"], powers)
    rivals = np.where(np.eye(powers, dtype=bool), 0, centres[:, None, :]).max(axis=2)
    won = boards["winner"][:, None] == np.arange(powers)
    terms = {
        "victory": won,
        "centres": np.minimum(centres / to_win, 1),
        "survival": centres > 0,
        "margin": np.clip(0.5 + (centres - rivals) / (2 * to_win), 0, 1) * (centres > 0),
        "sum_of_squares": sum_of_squares(centres, boards["winner"]),
    }
    draws = uniform(boards["seed"][:, None], Draw.REWARD_JITTER + np.arange(len(_TERMS)))
    weights = np.array([getattr(config, term) for term in _TERMS]) * (1 + config.jitter * (2 * draws - 1))
    mean = np.einsum("gt,tgp->gp", weights, np.array([terms[term] for term in _TERMS], float))
    return np.where(boards["winner"][:, None] == NOBODY, mean / weights.sum(axis=1, keepdims=True), won)


def centre_price(config: RewardConfig) -> float:
    """Return a game's reward for one more centre, times the number that wins. The sum of squares is taken near par."""
    in_outcome = config.centres + config.margin / 2 + config.sum_of_squares
    return config.shaping + config.game * in_outcome / float(sum(getattr(config, term) for term in _TERMS))


def level_weights(config: RewardConfig) -> Array:
    """Return the weight of each of `LEVELS`."""
    return np.array([1 if config.function else config.shaping, config.game, config.validity, config.diplomacy])


def potential_by_level(config: RewardConfig, game_map: GameMap, boards: Array) -> Array:
    """[games, powers, levels], unweighted: the centres held, and the outcome of a finished game. Allies share them."""
    levels = np.zeros((len(boards), len(game_map.powers), len(LEVELS)))
    if config.function:
        levels[..., YEAR] = _users_potential(config.function, boards, len(game_map.powers))
        return shared(levels, boards)
    centres = count_by_power(boards["centre"], len(game_map.powers))
    levels[..., YEAR] = np.minimum(centres / game_map.tables["centres_to_win"], 1)
    if len(done := np.flatnonzero(boards["done"])):
        levels[done, :, GAME] = outcome(config, game_map, boards.take(done))
    return shared(levels, boards)


def _users_potential(name: str, boards: Array, powers: int) -> Array:
    if not len(boards):
        return np.zeros((0, powers))
    with blamed_on(name):
        values = np.asarray(load_plugin(name)(boards.copy()), float)
    if values.shape != (len(boards), powers) or not np.isfinite(values).all():
        raise PluginError(
            f"{name} must give {len(boards)} x {powers} finite numbers, but gave {values.shape}: {values!r:.80}"
        )
    return values


def potential(config: RewardConfig, game_map: GameMap, boards: Array) -> Array:
    """Return each power's [games, powers] potential, which is the weighted sum of its levels."""
    total: Array = potential_by_level(config, game_map, boards) @ level_weights(config)
    return total


def potential_with_press(config: RewardConfig, engine: Engine, boards: Array, parleys: Array) -> Array:
    """As `potential_by_level`, with the diplomacy level, whose credit over a whole game stays within [-1, 1]."""
    levels = potential_by_level(config, engine.map, boards)
    for game, parley in enumerate(parleys if engine.press_rounds else ()):
        counts = parley.credit, parley.lies, parley.false_labels, parley.favours
        credit, lies, labels, favours = (np.array(own or 0) for own in counts)
        earned = credit - config.lying * lies - config.honest_labels * labels + config.favours * favours
        levels[game, :, DIPLOMACY] = earned / (2 * _years(engine))  # a year has two movement phases
    return levels


def validity(engine: Engine, turns: Turns, invalid: Array) -> Array:
    """Return each turn's validity reward, from flags that say which [rows] had no legal order.

    It is never above 0, so living long earns nothing, and a game's sum is -1 at worst.
    """
    share: Array = np.bincount(turns.turn_of_row, invalid, len(turns)) / np.diff(turns.first_row)
    return -share / (PHASES_PER_YEAR * _years(engine))


def _years(engine: Engine) -> int:
    return engine.max_year - FIRST_YEAR + 1
