"""Playing games into groups of samples. A group is several turns of one power from one position, each in a fork.

A fork's return may be bootstrapped from a value net, and split into a credit for each order.
"""

import functools
from collections.abc import Callable

import numpy as np

from ..conf.schema import GrpoConfig, RewardConfig
from ..envs.board import WINTER, Array, is_movement
from ..envs.engine.batch import Engine
from ..envs.orders import HOLD, make_order, piece_of
from ..envs.press.phase import Phase, is_alive
from ..envs.rewards import level_weights, potential
from ..envs.rng import fold_in
from ..envs.scores import prospects
from ..envs.turns import Turns, without_rows
from ..policies.agents import shared_player
from ..policies.net.policy import NetSampler
from .games import Played, Rollout
from .trajectories import Trainee

_REDRAW = 1 << 28  # counters for a game's seed that nothing else uses


def play_forks(rollout: Rollout, algo: GrpoConfig) -> Played:
    """Take one group from each game, and go on with that game from its first fork."""
    config, engine, batch = rollout.config, rollout.engine, rollout.games
    results = rollout.wait_for_turns()
    games, seats = np.arange(len(batch.boards)), batch.own_seat(len(engine.map.powers))

    # Forks keep their game's seed, so the other powers differ between them only where they have heard something else.
    origin = np.repeat(games, algo.group_size)
    first, fork, power = batch.phase(engine, origin), np.arange(len(origin)), batch.seat[origin]
    forks, parleys = first.boards, first.parleys
    before = rollout.potential(forks, parleys)[fork, power]
    last_year = forks["year"] + algo.horizon - (forks["phase"] != WINTER)
    trainee = Trainee(config, first, rollout.sampler, seats[origin], origin)
    if engine.press_rounds:
        trainee.decide(rollout.opponents(origin, ~seats[origin]))
    else:  # they hear nothing, so one answer serves all the forks
        shared = batch.phase(engine, games)
        shared.ask(rollout.opponents(games, ~seats))
        first.orders[:], first.keeps_history = shared.orders[origin], shared.keeps_history[origin]
        parleys[:] = shared.parleys[origin]
        trainee.decide([])
    credit = _mean_credit(rollout, algo, first, origin, trainee.turns) if algo.credit == "order" else np.nan
    batch.advance(games, first, first.adjudicate(), trainee.chances(), step=algo.group_size)
    samples = trainee.samples(origin, rollout.version)
    samples.row["credit"] = credit

    continuation = rollout.sampler if algo.continuation == "policy" else shared_player(algo.continuation)
    while algo.horizon and (due := np.flatnonzero(~forks["done"] & ~_is_past(forks, last_year))).size:
        phase, mine = Phase(engine, forks.take(due), parleys[due]), seats[origin[due]]
        phase.play([(continuation, mine), *rollout.opponents(origin[due], ~mine)])
        forks[due], parleys[due] = phase.boards, phase.parleys
    samples.turn["levels"] += rollout.potential(forks, parleys)[fork, power] - before
    samples.turn["reward"] = samples.turn["levels"] @ level_weights(config.reward)
    if algo.value:
        samples.turn["reward"] += rest_of_game(algo.value, engine, forks, power)
    return samples, results + rollout.finish_games()


def _is_past(boards: Array, last_year: Array) -> Array:
    """Whether centres have changed hands in `last_year`."""
    past: Array = boards["year"] + (boards["phase"] == WINTER) > last_year
    return past


def _mean_credit(rollout: Rollout, algo: GrpoConfig, first: Phase, origin: Array, turns: Turns) -> Array:
    """[rows] each order's credit against what the other powers ordered, and against more draws of what they might."""
    engine, batch, fork = rollout.engine, rollout.games, np.arange(len(origin))
    games = np.arange(len(batch.boards))
    worth = functools.partial(closed_centres, algo.value, rollout.config.reward, engine) if algo.value else None
    credits = [order_credit(engine, first.boards, first.orders, fork, turns, worth)]
    for draw in range(1, algo.draws):
        again = batch.phase(engine, games)
        again.boards["seed"] = fold_in(again.boards["seed"], np.full(len(games), _REDRAW + draw))
        again.ask(rollout.opponents(games, ~batch.own_seat(len(engine.map.powers))))
        orders, own = again.orders[origin], (turns.turn_of_row, turns.province)
        orders[own] = first.orders[own]
        credits.append(order_credit(engine, first.boards, orders, fork, turns, worth))
    mean: Array = np.mean(credits, axis=0)
    return mean


Worth = Callable[[Array, Array], Array]  # from boards, and a power on each, to centres


def order_credit(
    engine: Engine, boards: Array, orders: Array, game_of_turn: Array, turns: Turns, worth: Worth | None = None
) -> Array:
    """[rows] the centres that each movement order's power would have lost in that phase had the unit held instead.

    `orders` are all the orders on `boards`. Other phases get NaN. By default a board is worth the centres in hand.
    """
    game, power = game_of_turn[turns.turn_of_row], turns.power[turns.turn_of_row]
    credit = np.full(len(game), np.nan, np.float32)
    rows = np.flatnonzero(is_movement(boards["phase"][game]))
    game, power, unit = game[rows], power[rows], (np.arange(len(rows)), turns.province[rows])
    held = orders[game]
    held[unit] = make_order(HOLD, piece_of(held[unit]))
    played, otherwise = boards.copy(), boards.take(game)
    engine.step(played, orders)
    engine.step(otherwise, held)
    worth = worth or functools.partial(prospects, engine.map)
    as_played = worth(played.take(game_of_turn), turns.power)[turns.turn_of_row[rows]]
    credit[rows] = as_played - worth(otherwise, power)
    return credit


_PASS = 128  # boards at a time, which fit the cache


def rest_of_game(agent: str, engine: Engine, boards: Array, power: Array) -> Array:
    """[boards] the return that a net expects for one power on each, in its own run's reward. It is 0 after the end."""
    net, value = shared_player(agent), np.zeros(len(boards))
    assert isinstance(net, NetSampler)
    going_on = np.flatnonzero(~boards["done"] & is_alive(boards, len(engine.map.powers))[np.arange(len(boards)), power])
    for start in range(0, len(going_on), _PASS):
        part = going_on[start : start + _PASS]
        turns = engine.turns_of_views(*engine.views(boards, part, power[part]), power[part])
        value[part] = net.sample(without_rows(turns)).value
    return value


def closed_centres(agent: str, reward: RewardConfig, engine: Engine, boards: Array, power: Array) -> Array:
    """[boards] one power's potential and the net's value of the rest, counted in centres."""
    total = potential(reward, engine.map, boards)[np.arange(len(boards)), power]
    centres: Array = (total + rest_of_game(agent, engine, boards, power)) * engine.map.tables["centres_to_win"]
    return centres
