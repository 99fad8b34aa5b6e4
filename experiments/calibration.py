"""How well a net forecasts the final score: `python -m experiments.calibration AGENT [GAMES [MAX_YEAR]]`.

The net plays every seat of games that no run trains on. Each living power's forecast, at each movement phase, is held
against its final score, and so are two plain guesses: par, and the score if the game ended with the centres in hand.
"""

import json
import sys
from typing import Any

import numpy as np

from detente.envs.board import NOBODY, Array, count_by_power, is_movement
from detente.envs.engine.batch import Engine
from detente.envs.errors import InputError
from detente.envs.press.phase import is_alive
from detente.envs.scores import centres_in_hand, sum_of_squares
from detente.league.matches import evaluation_seeds
from detente.policies.agents import load_player
from detente.policies.search.advice import position_values

EDGES = np.array([0, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1.001])


def reliability(forecast: Array, final: Array) -> dict[str, Any]:
    """For each band of forecasts, their mean beside the mean final score; and the mean gap between the two."""
    band = np.digitize(forecast, EDGES)
    bands = [
        {
            "count": int((band == one).sum()),
            "forecast": forecast[band == one].mean(),
            "final": final[band == one].mean(),
        }
        for one in np.unique(band)
    ]
    gap = sum(one["count"] * abs(one["forecast"] - one["final"]) for one in bands) / len(forecast)
    return {"bands": bands, "calibration_error": gap}


def run(agent: str, games: int = 210, max_year: int = 1916) -> dict[str, Any]:
    engine, player = Engine(max_year=max_year), load_player(agent)
    boards, powers, seen = engine.reset(evaluation_seeds(games, seed=0)), len(engine.map.powers), []
    while not boards["done"].all():
        game = np.flatnonzero(is_movement(boards["phase"]) & ~boards["done"])
        now, orders = boards.take(game), engine.blank_orders(games)
        if (forecast := position_values(player, engine.map, now)) is None:
            raise InputError(f"{agent} has no head that forecasts the final score.")
        as_it_stands = sum_of_squares(centres_in_hand(engine.map, now), np.full(len(now), NOBODY))
        seen.append((game, is_alive(now, powers), forecast, as_it_stands))
        engine.ask(player, boards, orders)
        engine.step(boards, orders)
    game, alive, forecast, as_it_stands = map(np.concatenate, zip(*seen, strict=True))
    final = sum_of_squares(count_by_power(boards["centre"], powers), boards["winner"])[game][alive]
    guesses = {"forecast": forecast[alive], "centres_in_hand": as_it_stands[alive], "par": 1 / powers}
    return {
        "games": games,
        "max_year": max_year,
        "opening": dict(zip(engine.map.powers, forecast[0].tolist(), strict=True)),
        "rms_error": {name: np.sqrt(np.mean((guess - final) ** 2)) for name, guess in guesses.items()},
        **reliability(forecast[alive], final),
    }


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 4:
        sys.exit(__doc__)
    print(json.dumps(run(sys.argv[1], *map(int, sys.argv[2:]))))
