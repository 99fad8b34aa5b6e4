"""Samples for GRPO: from each game's position, a group of turns by one power, each played out in its own fork."""

import functools
from collections.abc import Mapping

import numpy as np

from conf.schema import Config, GrpoConfig
from envs.board import WINTER, Array
from envs.chance import derive
from envs.engine.batch import Engine
from envs.rewards import standing
from envs.turns import Player
from policies.agents import load_player
from policies.base import Sampler
from rollout.credit import order_credit
from rollout.samples import Samples
from rollout.table import GameResult, Table, ask_opponents

_continuation = functools.cache(load_player)


def play_groups(
    config: Config,
    engine: Engine,
    table: Table,
    sampler: Sampler,
    players: Mapping[str, Player],
    odds: Mapping[str, float],
    version: int,
) -> tuple[Samples, list[GameResult]]:
    """Take one group from each game, and go on with that game from its first fork."""
    algo = config.algo
    assert isinstance(algo, GrpoConfig)
    games, powers = len(table.boards), len(engine.map.powers)
    results = _wait_for_turns(config, engine, table, players, odds)
    opponent, seats = np.array(table.opponent), table.own_seat(powers)

    # Forks keep their game's seed, so the other powers draw the same random numbers in each.
    origin = np.repeat(np.arange(games), algo.group_size)
    forks, fork, power = table.boards.take(origin), np.arange(len(origin)), table.seat[origin]
    orders = engine.blank_orders(games)
    ask_opponents(engine, players, opponent, table.boards, ~seats, orders)
    orders = orders[origin]

    views, view_index = engine.views(table.boards, np.arange(games), table.seat)
    turns = engine.turns_of_views(views, view_index[origin], power)
    turns.seed[:] = derive(turns.seed, fork)
    decisions = sampler.sample(turns)
    orders[turns.turn_of_row, turns.province] = decisions.orders
    samples = Samples.record(turns, decisions, origin, version)
    if algo.credit == "order":
        samples.row["credit"] = order_credit(engine, forks, orders, fork, turns)

    before = standing(config.reward, engine.map, forks)[fork, power]
    last_year = forks["year"] + algo.horizon - (forks["phase"] != WINTER)
    engine.step(forks, orders)
    table.boards = forks[:: algo.group_size].copy()
    continuation = sampler if algo.continuation == "policy" else _continuation(algo.continuation)
    while (due := np.flatnonzero(~forks["done"] & ~_is_past(forks, last_year))).size:
        now, orders, mine = forks.take(due), engine.blank_orders(len(due)), seats[origin[due]]
        engine.ask(continuation, now, orders, mine)
        ask_opponents(engine, players, opponent[origin[due]], now, ~mine, orders)
        engine.step(now, orders)
        forks[due] = now
    samples.turn["reward"] = standing(config.reward, engine.map, forks)[fork, power] - before
    return samples, results + table.finish(engine, config.reward)


def _is_past(boards: Array, last_year: Array) -> Array:
    """Whether centres have changed hands in `last_year`."""
    past: Array = boards["year"] + (boards["phase"] == WINTER) > last_year
    return past


def _wait_for_turns(
    config: Config, engine: Engine, table: Table, players: Mapping[str, Player], odds: Mapping[str, float]
) -> list[GameResult]:
    """Play each game on until the member's power has an order to give."""
    results: list[GameResult] = []
    while True:
        table.deal(engine, odds)
        seats = table.own_seat(len(engine.map.powers))
        idle = np.setdiff1d(np.arange(len(seats)), engine.turns(table.boards, seats)[0])
        if not len(idle):
            return results
        now, orders = table.boards.take(idle), engine.blank_orders(len(idle))
        ask_opponents(engine, players, np.array(table.opponent)[idle], now, ~seats[idle], orders)
        engine.step(now, orders)
        table.boards[idle] = now
        results += table.finish(engine, config.reward)
