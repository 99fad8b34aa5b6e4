"""Playing games into groups of samples. A group is several turns of one power from one position, each in a fork.

A fork's return may be bootstrapped from a value net, and split into a credit for each order.
"""

import functools
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
import torch

from ..conf.defaults import completed
from ..conf.game import RewardConfig
from ..conf.schema import GrpoConfig
from ..envs.board import FALL_MOVES, FALL_RETREATS, MAX_LOCATIONS, NOBODY, WINTER, Array, is_movement
from ..envs.engine.batch import Engine
from ..envs.errors import InputError
from ..envs.press.phase import Phase, is_alive
from ..envs.rewards import centre_price, level_weights, potential
from ..envs.rng import Draw, fold_in
from ..envs.turns import Turns, without_rows
from ..policies.agents import find_checkpoint, net_inside, shared_player
from ..policies.net.features import MARKS
from ..policies.net.policy import NetSampler, run_net
from ..policies.search.payoffs import marks_of
from ..store.documents import Document
from ..store.run import RunFolder
from .games import Played, Rollout
from .trajectories import Trainee

_BOARDS_IN_A_PASS = 128  # a pass of this size fits the CPU's cache
_PARTNERS = 3  # other answers in an order's baseline, so that its cost grows only linearly with the group

# From boards after a phase, and the game that each came from, to the final potential that the member expects there.
Worth = Callable[[Array, Array], Array]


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
    credit = _mean_credit(rollout, algo, first, trainee.turns) if algo.credit == "order" else np.nan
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


def _mean_credit(rollout: Rollout, algo: GrpoConfig, first: Phase, turns: Turns) -> Array:
    """[rows] each order's credit against what the other powers ordered, and against more draws of what they might."""
    engine, batch, reward = rollout.engine, rollout.games, rollout.config.reward
    games, others = np.arange(len(batch.boards)), [first.orders[:: algo.group_size]]
    for draw in range(1, algo.draws):
        again = batch.phase(engine, games)
        again.boards["seed"] = fold_in(again.boards["seed"], np.full(len(games), Draw.ORDER_CREDIT + draw))
        again.ask(rollout.opponents(games, ~batch.own_seat(len(engine.map.powers))))
        others.append(again.orders)
    own, units = engine.blank_orders(len(turns)), (turns.turn_of_row, turns.province)
    own[units] = first.orders[units]

    def if_ended(after: Array, game: Array) -> Array:
        return ended_now(reward, engine, after, batch.seat[game])

    worth = shared_critic(algo.value, reward).lookahead(engine, batch.boards, batch.seat) if algo.value else if_ended
    credit: Array = order_credit(engine, batch.boards, own, others, worth)[units]
    return credit


def order_credit(engine: Engine, boards: Array, own: Array, others: Sequence[Array], worth: Worth) -> Array:
    """[turns, provinces] each movement order's credit, and NaN elsewhere. `own` has a group of turns for each board.

    The credit is the turn's worth less a baseline: the worth of its earlier orders, followed by the rest of another
    answer in the group. That baseline depends on neither the order nor what the policy wrote after it, so it takes the
    earlier orders' noise out of the gradient and adds no bias. Both are means over `others`, each of which is
    [boards, provinces] a draw of the other powers' orders.
    """
    size, credit = len(own) // len(boards), np.full(own.shape, np.nan, np.float32)
    turn, unit = np.nonzero(own * is_movement(boards["phase"]).repeat(size)[:, None])
    if not len(turn):
        return credit
    # Each order's first partner is its own turn, so that gives the turn as it was played.
    partner = (turn - turn % size)[:, None] + (turn[:, None] + np.arange(min(size, 1 + _PARTNERS))) % size
    is_earlier = np.arange(own.shape[1]) < unit[:, None, None]
    spliced = np.where(is_earlier, own[turn, None], own[partner]).reshape(-1, own.shape[1])
    keys = np.column_stack([partner.ravel() // size, spliced])
    _, distinct, which = np.unique(keys.view(f"V{keys.strides[0]}").ravel(), return_index=True, return_inverse=True)
    game, spliced, total = keys[distinct, 0], spliced[distinct], np.zeros(len(distinct))
    for orders in others:
        after = boards.take(game)
        engine.step(after, np.where(spliced, spliced, orders[game]))
        total += worth(after, game)
    worths = total[which].reshape(partner.shape) / len(others)
    credit[turn, unit] = (worths[:, :1] - worths[:, 1:]).mean(axis=1)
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
        self.is_trained = settings["algo"]["name"] not in ("grpo", "imitate")  # those leave the value head untouched
        if reward.model_copy(update={"text": self._own.text}) == self._own:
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

    @torch.no_grad()
    def lookahead(self, engine: Engine, boards: Array, power: Array) -> Worth:
        """The worth of what follows these boards' movement phases, from one pass over each if the net has that head."""
        games = np.arange(len(boards))
        turns = engine.turns_of_views(*engine.views(boards, games, power), power)
        if not (head := run_net(self._net.net, turns).lookahead):
            return lambda after, game: self.worth(engine, after, power[game])
        by_marks, node = np.zeros((len(boards), MAX_LOCATIONS, 1 << MARKS)), games.repeat(np.diff(head.first_node))
        by_marks[node, head.province] = head.weights.cpu().numpy() @ (np.arange(1 << MARKS) >> np.c_[:MARKS] & 1)

        def weighed(boards: Array, game: Array) -> Array:
            total: Array = by_marks[game[:, None], np.arange(MAX_LOCATIONS), marks_of(boards, power[game])].sum(axis=1)
            return total

        level = _own_potential(self._own, engine, boards, power) + head.unmoved.cpu().numpy()
        level -= weighed(turns.views.take(turns.view_index), games)
        is_last = (boards["year"] >= engine.max_year) & (boards["phase"] == FALL_MOVES)

        def worth(after: Array, game: Array) -> Array:
            ended = {one: ended_now(one, engine, after, power[game]) for one in {self._reward, self._own}}
            gain = (level[game] + weighed(after, game) - ended[self._own]) * ~(is_last[game] | after["done"])
            total: Array = ended[self._reward] + self._rate * gain
            return total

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
