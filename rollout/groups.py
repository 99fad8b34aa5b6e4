"""Samples for GRPO: from each game's position, a group of turns by one power, each played out in its own fork."""

from collections.abc import Mapping

import numpy as np

from ..conf.schema import Config, GrpoConfig
from ..envs.board import WINTER, Array
from ..envs.engine.batch import Engine
from ..envs.press.phase import Phase
from ..envs.rewards import level_weights, potential_with_press
from ..envs.turns import Player
from ..policies.agents import shared_player
from ..policies.base import Sampler
from .credit import order_credit
from .game_batch import GameBatch, GameResult, opponents
from .samples import Samples
from .trainee import Trainee


def play_groups(
    config: Config,
    engine: Engine,
    batch: GameBatch,
    sampler: Sampler,
    players: Mapping[str, Player],
    opponent_probs: Mapping[str, float],
    version: int,
) -> tuple[Samples, list[GameResult]]:
    """Take one group from each game, and go on with that game from its first fork."""
    algo = config.algo
    assert isinstance(algo, GrpoConfig)
    games, powers = len(batch.boards), len(engine.map.powers)
    results = _wait_for_turns(config, engine, batch, players, opponent_probs)
    opponent, seats = np.array(batch.opponent), batch.own_seat(powers)

    # Forks keep their game's seed, so the other powers differ between them only where they have heard something else.
    origin = np.repeat(np.arange(games), algo.group_size)
    first, fork, power = batch.phase(engine, origin), np.arange(len(origin)), batch.seat[origin]
    forks, parleys = first.boards, first.parleys
    before = potential_with_press(config.reward, engine, forks, parleys)[fork, power]
    last_year = forks["year"] + algo.horizon - (forks["phase"] != WINTER)
    trainee = Trainee(config, first, sampler, seats[origin], origin)
    if engine.press_rounds:
        trainee.decide(opponents(players, opponent[origin], ~seats[origin]))
    else:  # they hear nothing, so one answer serves all the forks
        shared = batch.phase(engine, np.arange(games))
        shared.ask(opponents(players, opponent, ~seats))
        first.orders[:] = shared.orders[origin]
        trainee.decide([])
    credit = order_credit(engine, forks, first.orders, fork, trainee.turns) if algo.credit == "order" else np.nan
    batch.advance(np.arange(games), first, first.adjudicate(), trainee.chances(), step=algo.group_size)
    samples = trainee.samples(origin, version)
    samples.row["credit"] = credit

    continuation = sampler if algo.continuation == "policy" else shared_player(algo.continuation)
    while (due := np.flatnonzero(~forks["done"] & ~_is_past(forks, last_year))).size:
        phase, mine = Phase(engine, forks.take(due), parleys[due]), seats[origin[due]]
        phase.play([(continuation, mine), *opponents(players, opponent[origin[due]], ~mine)])
        forks[due], parleys[due] = phase.boards, phase.parleys
    samples.turn["levels"] += potential_with_press(config.reward, engine, forks, parleys)[fork, power] - before
    samples.turn["reward"] = samples.turn["levels"] @ level_weights(config.reward)
    return samples, results + batch.finish(engine, config.reward)


def _is_past(boards: Array, last_year: Array) -> Array:
    """Whether centres have changed hands in `last_year`."""
    past: Array = boards["year"] + (boards["phase"] == WINTER) > last_year
    return past


def _wait_for_turns(
    config: Config, engine: Engine, batch: GameBatch, players: Mapping[str, Player], opponent_probs: Mapping[str, float]
) -> list[GameResult]:
    """Play each game on until the member's power has an order to give."""
    results: list[GameResult] = []
    while True:
        batch.auto_reset(engine, opponent_probs, config.run.save_games)
        seats = batch.own_seat(len(engine.map.powers))
        idle = np.setdiff1d(np.arange(len(seats)), engine.turns(batch.boards, seats)[0])
        if not len(idle):
            return results
        phase = batch.phase(engine, idle)
        batch.advance(idle, phase, phase.play(opponents(players, np.array(batch.opponent)[idle], ~seats[idle])))
        results += batch.finish(engine, config.reward)
