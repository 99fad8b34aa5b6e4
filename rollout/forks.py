"""Playing games into groups of samples. A group is several turns of one power from one position, each in a fork.

A fork's return may be bootstrapped from a value net, and split into a credit for each order.
"""

import functools
from collections.abc import Callable
from typing import cast

import numpy as np

from ..conf.defaults import completed
from ..conf.game import RewardConfig
from ..conf.schema import GrpoConfig
from ..envs.board import FALL_RETREATS, NOBODY, WINTER, Array, is_movement
from ..envs.engine.batch import Engine
from ..envs.errors import InputError
from ..envs.orders import HOLD, make_order, piece_of
from ..envs.press.phase import Phase, is_alive
from ..envs.rewards import centre_price, level_weights, potential
from ..envs.rng import Draw, fold_in
from ..envs.turns import Turns, without_rows
from ..policies.agents import find_checkpoint, net_inside, shared_player
from ..policies.net.policy import NetSampler
from ..store.documents import Document
from ..store.run import RunFolder
from .games import Played, Rollout
from .trajectories import Trainee

_BOARDS_IN_A_PASS = 128  # a pass of this size fits the CPU's cache

Worth = Callable[[Array, Array], Array]  # from boards, and a power on each, to the final potential that it expects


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
    else:  # without press, the other powers give the same orders in every fork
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
        worth = shared_critic(algo.value, config.reward).worth(engine, forks, power)
        samples.turn["reward"] += worth - _own_potential(config.reward, engine, forks, power)
    return samples, results + rollout.finish_games()


def _is_past(boards: Array, last_year: Array) -> Array:
    """Whether centres have changed hands in `last_year`."""
    past: Array = boards["year"] + (boards["phase"] == WINTER) > last_year
    return past


def _mean_credit(rollout: Rollout, algo: GrpoConfig, first: Phase, origin: Array, turns: Turns) -> Array:
    """[rows] each order's credit against what the other powers ordered, and against more draws of what they might."""
    engine, batch, fork = rollout.engine, rollout.games, np.arange(len(origin))
    games, reward = np.arange(len(batch.boards)), rollout.config.reward
    worth: Worth = functools.partial(ended_now, reward, engine)
    if algo.value:
        worth = functools.partial(shared_critic(algo.value, reward).worth, engine)
    credits = [order_credit(engine, first.boards, first.orders, fork, turns, worth)]
    for draw in range(1, algo.draws):
        again = batch.phase(engine, games)
        again.boards["seed"] = fold_in(again.boards["seed"], np.full(len(games), Draw.ORDER_CREDIT + draw))
        again.ask(rollout.opponents(games, ~batch.own_seat(len(engine.map.powers))))
        orders, own = again.orders[origin], (turns.turn_of_row, turns.province)
        orders[own] = first.orders[own]
        credits.append(order_credit(engine, first.boards, orders, fork, turns, worth))
    mean: Array = np.mean(credits, axis=0)
    return mean


def order_credit(
    engine: Engine, boards: Array, orders: Array, game_of_turn: Array, turns: Turns, worth: Worth
) -> Array:
    """[rows] the worth that each movement order's power would have lost in that phase had the unit held instead.

    `orders` are all the orders on `boards`. Other phases get NaN. Adjudicating a phase again costs a hundredth of a
    forward pass.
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
    credit[rows] = worth(played.take(game_of_turn), turns.power)[turns.turn_of_row[rows]] - worth(otherwise, power)
    return credit


def ended_now(reward: RewardConfig, engine: Engine, boards: Array, power: Array) -> Array:
    """[boards] one power's final potential, were centres to change hands now and the game to end."""
    ended, is_centre = boards.copy(), engine.map.tables["is_centre"].astype(bool)
    ended["centre"] = np.where(is_centre & (boards["owner"] != NOBODY), boards["owner"], boards["centre"])
    ended["done"] = True
    return _own_potential(reward, engine, ended, power)


class Critic:
    """A board net that bootstraps a fork's return.

    The net's value is in the reward that it was trained on. If the run's reward is another, the gain that the net
    expects is converted by what a centre is worth in each, so a reward that pays nothing for centres gains nothing.
    """

    def __init__(self, agent: str, reward: RewardConfig) -> None:
        if net_inside(agent) != agent:
            raise InputError(f"algo.value must be a board net, such as pretrained, and {agent} is not one.")
        self._net, settings = cast(NetSampler, shared_player(agent)), _training_settings(agent)
        self._reward, self._own = reward, RewardConfig.model_validate(settings["reward"])
        self.is_trained = settings["algo"]["name"] != "grpo"  # GRPO leaves the value head as it found it
        if reward == self._own:
            self._rate = 1.0
        elif reward.function or self._own.function or not centre_price(self._own):
            raise InputError(
                f"algo.value={agent} learnt its values under another reward, which cannot be converted to this run's. "
                "Name a net that was trained on this reward, or drop algo.value and set algo.horizon above 0."
            )
        else:
            self._rate = centre_price(reward) / centre_price(self._own)

    def worth(self, engine: Engine, boards: Array, power: Array) -> Array:
        """[boards] the final potential that one power on each can expect, in the run's reward."""
        boards = self._past_last_retreats(engine, boards)
        ended = boards.copy()
        ended["done"] = True
        expected = _own_potential(self._own, engine, boards, power) + self._value(engine, boards, power)
        gain = (expected - _own_potential(self._own, engine, ended, power)) * _goes_on(engine, boards, power)
        worth: Array = _own_potential(self._reward, engine, ended, power) + self._rate * gain
        return worth

    def _past_last_retreats(self, engine: Engine, boards: Array) -> Array:
        """Play the last autumn's retreats, or a fork that has some would be valued as though its game went on."""
        boards, is_last = boards.copy(), (boards["year"] >= engine.max_year) & (boards["phase"] == FALL_RETREATS)
        if len(due := np.flatnonzero(is_last & ~boards["done"])):
            retreating, orders = boards.take(due), engine.blank_orders(len(due))
            engine.ask(self._net, retreating, orders)
            engine.step(retreating, orders)
            boards[due] = retreating
        return boards

    def _value(self, engine: Engine, boards: Array, power: Array) -> Array:
        value, going_on = np.zeros(len(boards)), np.flatnonzero(_goes_on(engine, boards, power))
        for start in range(0, len(going_on), _BOARDS_IN_A_PASS):
            part = going_on[start : start + _BOARDS_IN_A_PASS]
            turns = engine.turns_of_views(*engine.views(boards, part, power[part]), power[part])
            value[part] = self._net.sample(without_rows(turns)).value
        return value


shared_critic = functools.cache(Critic)  # one for the whole process


def _training_settings(agent: str) -> Document:
    checkpoint, _ = find_checkpoint(agent)
    # An older checkpoint has no settings of its own, but its run's manifest has them.
    record = checkpoint.state if "config" in checkpoint.state else RunFolder(checkpoint.path.parent.parent).manifest()
    if record is None:
        raise InputError(f"algo.value={agent} does not say which reward it learnt. Name it inside its run's folder.")
    return completed(record["config"])


def _goes_on(engine: Engine, boards: Array, power: Array) -> Array:
    going_on: Array = ~boards["done"] & is_alive(boards, len(engine.map.powers))[np.arange(len(boards)), power]
    return going_on


def _own_potential(reward: RewardConfig, engine: Engine, boards: Array, power: Array) -> Array:
    own: Array = potential(reward, engine.map, boards)[np.arange(len(boards)), power]
    return own
