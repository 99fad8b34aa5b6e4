"""Each power's expected final score through a saved game, as a board net forecasts it."""

import numpy as np

from ...envs.positions import COMPLETED, state_board
from ...envs.saved.games import SavedGame
from ...envs.turns import Player
from ...league.recorded import positions
from ...policies.search.advice import position_values
from .moments import Values


def game_values(player: Player, game: SavedGame) -> Values | None:
    """None if the player forecasts no scores. A finished game ends with its real ones."""
    played = (boards for _, boards in positions(game))
    boards = [state_board(game.map, one.state) if one.name == COMPLETED else next(played) for one in game.phases]
    scores = position_values(player, game.map, np.concatenate(boards, dtype=boards[0].dtype))
    if scores is None:
        return None
    return [{power: round(one, 4) for power, one in zip(game.map.powers, own, strict=True)} for own in scores.tolist()]
