"""Strength against search time: `python -m experiments.search AGENT [GAMES [MAX_YEAR]]`.

Each kind of search plays one seat against six of the net that it searches with, on one core.
"""

import sys
import time
from collections.abc import Iterator

import torch

from detente.benchmarks.measuring import hardware
from detente.envs.board import Array
from detente.envs.engine.batch import Engine
from detente.envs.turns import Player, Turns
from detente.league.matches import play_match
from detente.league.results import MatchResult
from detente.policies.agents import load_player

SETTINGS = (
    "candidates=8&iterations=4&draws=0",
    "candidates=32&iterations=8&draws=0",
    "anchor=0&candidates=32&iterations=64",
    "draws=0",
    "",
    "candidates=512&iterations=32&draws=16",
)


class _Timed:
    def __init__(self, player: Player) -> None:
        self._player, self.seconds, self.turns = player, 0.0, 0

    def choose(self, turns: Turns) -> Array:
        started = time.process_time()
        orders = self._player.choose(turns)
        self.seconds, self.turns = self.seconds + time.process_time() - started, self.turns + len(turns)
        return orders


def run(agent: str, games: int = 70, max_year: int = 1912) -> Iterator[tuple[str, MatchResult, float]]:
    """Yields each player's name, its match and its CPU seconds a turn."""
    net = load_player(agent)
    for name in (agent, *(f"search:{agent}?{settings}".removesuffix("?") for settings in SETTINGS)):
        player = load_player(name)
        play_match(Engine(max_year=1901), player, net, 1, seed=0)  # so that no kernel is loaded on the clock
        timed = _Timed(player)
        yield name, play_match(Engine(max_year=max_year), timed, net, games, seed=0), timed.seconds / timed.turns


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 4:
        sys.exit(__doc__)
    torch.set_num_threads(1)
    for name, match, seconds in run(sys.argv[1], *map(int, sys.argv[2:])):
        low, high = match.summary()["intervals"]["sum_of_squares"]
        print(f"{name}: {match.scores.mean():.3f} ({low:.3f} to {high:.3f}), {1000 * seconds:.1f} ms a turn")
    print(hardware())
