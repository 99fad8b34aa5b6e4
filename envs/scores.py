"""How a position is counted: the sum-of-squares score, and the centres that each power has in hand."""

import numpy as np

from .board import NOBODY, Array, count_by_power
from .maps import GameMap


def sum_of_squares(centres: Array, winner: Array) -> Array:
    """[games, powers] each power's share of the squared [games, powers] `centres`. An outright winner takes all."""
    shares = centres**2 / np.maximum((centres**2).sum(axis=1, keepdims=True), 1)
    return np.where(winner[:, None] == NOBODY, shares, winner[:, None] == np.arange(centres.shape[1]))


def board_scores(boards: Array, powers: int) -> Array:
    """[games, powers] the sum-of-squares score, were each game to end as it stands."""
    return sum_of_squares(count_by_power(boards["centre"], powers), boards["winner"])


def centres_in_hand(game_map: GameMap, boards: Array) -> Array:
    """[games, powers] the centres that each power would own if they changed hands now."""
    centres = np.flatnonzero(game_map.tables["is_centre"])
    occupier, owner = boards["owner"][:, centres], boards["centre"][:, centres]
    return count_by_power(np.where(occupier == NOBODY, owner, occupier), len(game_map.powers))
