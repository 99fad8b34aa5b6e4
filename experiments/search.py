"""What search adds to its net: `python -m experiments.search AGENT OPPONENT... [--settings QUERY]...`.

The net and each search play the same seeds and seats against six of each opponent, on one core.
"""

import time
from collections.abc import Iterator, Sequence
from typing import Annotated

import torch
import typer

from detente.benchmarks.measuring import hardware
from detente.envs.board import Array
from detente.envs.engine.batch import Engine
from detente.envs.turns import Player, Turns
from detente.league.matches import play_match
from detente.policies.agents import load_player


class Timed:
    """A player that counts its turns and their CPU time."""

    def __init__(self, player: Player) -> None:
        self._player, self.seconds, self.turns = player, 0.0, 0
        self.needs_history = getattr(player, "needs_history", False)

    def choose(self, turns: Turns) -> Array:
        started = time.process_time()
        orders = self._player.choose(turns)
        self.seconds, self.turns = self.seconds + time.process_time() - started, self.turns + len(turns)
        return orders


def run(agent: str, opponent: str, settings: Sequence[str], games: int, seed: int, max_year: int) -> Iterator[str]:
    """Yields a line for the net, and one for each search with its paired lead."""
    table, plain = load_player(opponent), None
    for name in (agent, *(f"search:{agent}?{query}".removesuffix("?") for query in settings)):
        player = load_player(name)
        play_match(Engine(max_year=1901), player, player, 1, seed)  # so that no kernel is loaded on the clock
        match = play_match(Engine(max_year=max_year), timed := Timed(player), table, games, seed)
        figures = [("scores", match.summary()), *([("leads by", match.minus(plain))] if plain else [])]
        told = (
            "{} {:.3f} ({:.3f} to {:.3f})".format(verb, one["sum_of_squares"], *one["intervals"]["sum_of_squares"])
            for verb, one in figures
        )
        yield f"{name} against {opponent}: {', '.join(told)}, {1000 * timed.seconds / timed.turns:.1f} ms a turn"
        plain = plain or match


def main(
    agent: str,
    opponents: list[str],
    settings: Annotated[list[str] | None, typer.Option(help="Such as rivals= or draws=0. It may be repeated.")] = None,
    games: int = 140,
    seed: int = 0,
    max_year: int = 1912,
) -> None:
    torch.set_num_threads(1)
    for opponent in opponents:
        for line in run(agent, opponent, settings or [""], games, seed, max_year):
            print(line, flush=True)
    print(hardware())


if __name__ == "__main__":
    typer.run(main)
