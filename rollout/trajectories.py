"""Samples for PPO: a few years of each game, as one trajectory per seat that the member plays."""

from collections.abc import Mapping

import numpy as np

from ..conf.schema import Config
from ..envs.board import PHASES_PER_YEAR, Array
from ..envs.engine.batch import Engine
from ..envs.press.phase import Phase, is_alive
from ..envs.rewards import LEVELS, VALIDITY, level_weights, potential_with_press
from ..envs.turns import Player
from ..policies.base import Decisions, Sampler
from .game_batch import SELF, GameBatch, GameResult, opponents
from .samples import Samples, without_rows
from .trainee import Trainee


def play_trajectories(
    config: Config,
    engine: Engine,
    batch: GameBatch,
    sampler: Sampler,
    players: Mapping[str, Player],
    opponent_probs: Mapping[str, float],
    version: int,
) -> tuple[Samples, list[GameResult]]:
    """Advance the batch by `rollout.years`. Games move in step, a year at a time, which keeps batches full."""
    games, powers = len(batch.boards), len(engine.map.powers)
    parts = [Samples.empty(engine.map.name)]  # while they are collected, a turn's levels hold its power's potential
    endings: dict[int, Array] = {}  # the last potential in each trajectory that ended with its game or its power
    results: list[GameResult] = []

    def trajectory(game: Array, power: Array) -> Array:
        number: Array = (batch.started[game] * games + game) * powers + power
        return number

    for _ in range(config.rollout.years):
        batch.auto_reset(engine, opponent_probs, config.run.save_games)
        boards, opponent = batch.boards, np.array(batch.opponent)
        seats = batch.own_seat(powers) | (opponent == SELF)[:, None]
        for season in range(PHASES_PER_YEAR):
            due = np.flatnonzero((boards["phase"] == season) & ~boards["done"])
            phase = batch.phase(engine, due)
            before = potential_with_press(config.reward, engine, phase.boards, phase.parleys)
            trainee = Trainee(config, phase, sampler, seats[due])
            trainee.decide(opponents(players, opponent[due], ~seats[due]))
            batch.advance(due, phase, phase.adjudicate(), trainee.chances())
            if len(game := trainee.game):
                parts.append(trainee.samples(trajectory(due[game], trainee.turns.power), version))
                parts[-1].turn["levels"] += before[game, trainee.turns.power]
        results += batch.finish(engine, config.reward)
        potentials = potential_with_press(config.reward, engine, boards, batch.parleys)
        going_on = seats & is_alive(boards, powers) & ~boards["done"][:, None]
        ended = np.nonzero(seats & ~going_on)
        endings.update(zip(trajectory(*ended).tolist(), potentials[ended], strict=True))

    game, power = np.nonzero(going_on)
    if len(game):
        turns = without_rows(engine.turns_of_views(*engine.views(boards, game, power), power))
        turns = Phase(engine, boards, batch.parleys).brief(game, turns, round_number=0)
        nothing = np.zeros(0, np.int64)
        valueless = Decisions(nothing, nothing, nothing.astype(np.float32), np.full(len(game), np.nan))
        decisions = sampler.sample(turns) if config.policy.name == "net" else valueless
        parts.append(Samples.record(turns, decisions, trajectory(game, power), version))
        parts[-1].turn["levels"] = potentials[game, power]
    return _settle_rewards(config, Samples.join(parts), endings), results


def _settle_rewards(config: Config, samples: Samples, endings: Mapping[int, Array]) -> Samples:
    """Sort turns into trajectories, and turn each potential into the change until the next."""
    samples = samples.take(np.argsort(samples.turn["sequence"], kind="stable"))
    before = samples.turn["levels"]
    after = np.roll(before, -1, axis=0)
    for last in np.flatnonzero(np.roll(samples.starts, -1)):
        after[last] = endings.get(samples.turn["sequence"][last], before[last])
    samples.turn["levels"] = np.where(np.arange(len(LEVELS)) == VALIDITY, before, after - before)
    samples.turn["reward"] = samples.turn["levels"] @ level_weights(config.reward)
    return samples
