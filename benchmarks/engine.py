"""Random games on the standard map: listing legal orders, sampling one for each unit, and adjudicating."""

import itertools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from random import Random
from typing import Any

import diplomacy
import numpy as np

from ..envs.board import Array
from ..envs.bots import BOTS
from ..envs.engine.batch import Engine
from ..envs.observations import observe
from ..envs.rng import game_seeds
from ..envs.turns import Player, Turns
from .measuring import usable_cores

BATCH = 512  # games in play at once, on each thread
ROUNDS = 3  # the two sides take turns, so that a change in the machine's speed reaches both


class _Observer:
    """Computes a net's observations, so that they are timed, and then plays at random."""

    def choose(self, turns: Turns) -> Array:
        observe(turns)
        return BOTS["random"].choose(turns)


def play_batch(engine: Engine, player: Player, seed: int) -> int:
    """Play a batch of games to the end, and count their phases."""
    boards, phases = engine.reset(game_seeds(BATCH, seed)), 0
    while playing := int(np.count_nonzero(~boards["done"])):
        orders = engine.blank_orders(BATCH)
        engine.ask(player, boards, orders)
        engine.step(boards, orders)
        phases += playing
    return phases


def play_package_game(seed: int, max_year: int, *, expand: bool) -> int:
    """Play one random game on the package, and count its phases. By default it expands every order's text."""
    game, rng, phases = diplomacy.Game(), Random(seed), 0
    while not game.is_game_done and game.get_current_phase() not in (f"W{max_year}A", f"S{max_year + 1}M"):
        possible = game.get_all_possible_orders()
        for power, places in game.get_orderable_locations().items():
            game.set_orders(power, [rng.choice(possible[place]) for place in places], expand=expand)
        game.process()
        phases += 1
    return phases


def _rate(play: Callable[[], int], seconds: float, clock: Callable[[], float] = time.thread_time) -> float:
    start, phases = clock(), 0
    while not phases or clock() - start < seconds:
        phases += play()
    return phases / (clock() - start)


def run(seconds: float = 3.0, max_year: int = 1910) -> dict[str, Any]:
    """Time each side for about `seconds`: one core by its CPU time, and several threads by the wall clock."""
    engine, seeds, threads = Engine(max_year=max_year), itertools.count(), usable_cores()
    sides: dict[str, Callable[[], int]] = {
        "ours": lambda: play_batch(engine, BOTS["random"], next(seeds)),
        "peer": lambda: play_package_game(next(seeds), max_year, expand=False),
        "peer_with_defaults": lambda: play_package_game(next(seeds), max_year, expand=True),
        "with_observations": lambda: play_batch(engine, _Observer(), next(seeds)),
    }
    for play in sides.values():
        play()  # compiles, and loads the map
    rounds = [{name: _rate(play, seconds / ROUNDS) for name, play in sides.items()} for _ in range(ROUNDS)]
    rates = {name: float(np.median([measured[name] for measured in rounds])) for name in sides}
    with ThreadPoolExecutor(threads) as pool:
        on_threads = sum(pool.map(lambda _: _rate(sides["ours"], seconds, time.perf_counter), range(threads)))
    return {
        **rates,
        "ratio": rates["ours"] / rates["peer"],
        "unit": "phases/s",
        "threads": threads,
        "on_threads": on_threads,
    }
