"""Samples for PPO: a few years of each game, as one trajectory per seat that the member plays."""

from collections.abc import Mapping

import numpy as np

from conf.schema import Config
from envs.board import PHASES_PER_YEAR, Array
from envs.engine.batch import Engine
from envs.rewards import standing
from envs.turns import Player
from policies.base import Decisions, Sampler
from rollout.samples import Samples, without_rows
from rollout.table import SELF, GameResult, Table, ask_opponents, is_alive


def play_trajectories(
    config: Config,
    engine: Engine,
    table: Table,
    sampler: Sampler,
    players: Mapping[str, Player],
    odds: Mapping[str, float],
    version: int,
) -> tuple[Samples, list[GameResult]]:
    """Advance the table by `rollout.years`. Games move in step, a year at a time, which keeps batches full."""
    games, powers = len(table.boards), len(engine.map.powers)
    parts = [Samples.empty(engine.map.name)]  # while they are collected, a turn's reward holds its power's standing
    endings: dict[int, float] = {}  # the last standing in each trajectory that ended with its game or its power
    results: list[GameResult] = []

    def trajectory(game: Array, power: Array) -> Array:
        number: Array = (table.started[game] * games + game) * powers + power
        return number

    for _ in range(config.rollout.years):
        table.deal(engine, odds)
        boards, opponent = table.boards, np.array(table.opponent)
        seats = table.own_seat(powers) | (opponent == SELF)[:, None]
        for phase in range(PHASES_PER_YEAR):
            due = np.flatnonzero((boards["phase"] == phase) & ~boards["done"])
            now, orders = boards.take(due), engine.blank_orders(len(due))
            ask_opponents(engine, players, opponent[due], now, ~seats[due], orders)
            game, turns = engine.turns(now, seats[due])
            if len(turns):
                decisions = sampler.sample(turns)
                orders[game[turns.turn_of_row], turns.province] = decisions.orders
                parts.append(Samples.record(turns, decisions, trajectory(due[game], turns.power), version))
                parts[-1].turn["reward"] = standing(config.reward, engine.map, now)[game, turns.power]
            engine.step(now, orders)
            boards[due] = now
        results += table.finish(engine, config.reward)
        standings = standing(config.reward, engine.map, boards)
        going_on = seats & is_alive(boards, powers) & ~boards["done"][:, None]
        ended = np.nonzero(seats & ~going_on)
        endings.update(zip(trajectory(*ended).tolist(), standings[ended].tolist(), strict=True))

    game, power = np.nonzero(going_on)
    if len(game):
        turns = without_rows(engine.turns_of_views(*engine.views(boards, game, power), power))
        nothing = np.zeros(0, np.int64)
        valueless = Decisions(nothing, nothing, nothing.astype(np.float32), np.full(len(game), np.nan))
        decisions = sampler.sample(turns) if config.policy.name == "net" else valueless
        parts.append(Samples.record(turns, decisions, trajectory(game, power), version))
        parts[-1].turn["reward"] = standings[game, power]
    return _settle_rewards(Samples.join(parts), endings), results


def _settle_rewards(samples: Samples, endings: Mapping[int, float]) -> Samples:
    """Sort turns into trajectories, and turn each standing into the change until the next."""
    samples = samples.take(np.argsort(samples.turn["sequence"], kind="stable"))
    before = samples.turn["reward"]
    after = np.roll(before, -1)
    for last in np.flatnonzero(np.roll(samples.starts, -1)):
        after[last] = endings.get(samples.turn["sequence"][last], before[last])
    samples.turn["reward"] = after - before
    return samples
