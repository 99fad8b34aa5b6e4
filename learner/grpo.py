"""GRPO: its rollouts, its advantages and its loss. A group is one power's turns from one position, each in a fork."""

import functools
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from ..conf.schema import Config, GrpoConfig
from ..envs.board import MAX_LOCATIONS, WINTER, Array
from ..envs.engine.batch import Engine
from ..envs.maps import load_map
from ..envs.press.phase import Phase, Seating
from ..envs.rewards import level_weights, potential_with_press
from ..envs.rng import fold_in
from ..envs.turns import Player, Turns
from ..policies.agents import shared_player
from ..policies.base import Policy, Sampler
from ..rollout.closing import closed_centres, rest_of_game
from ..rollout.credit import order_credit
from ..rollout.game_batch import GameBatch, GameResult, opponents, wait_for_turns
from ..rollout.samples import Samples
from ..rollout.trainee import Trainee
from .data_parallel import DataParallel
from .losses import Choices, Metrics, choices_of, policy_loss, safe_log_ratio
from .micro_batches import MicroBatch
from .ppo import play_trajectories
from .targets import Targets

NO_ADVANTAGE = 1e-6  # more than rounding leaves of tied rewards
_REDRAW = 1 << 28  # counters for a game's seed that nothing else uses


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
    if algo.groups == "games":
        samples, results = play_trajectories(config, engine, batch, sampler, players, opponent_probs, version)
        return _with_whole_returns(samples), results
    games, powers = len(batch.boards), len(engine.map.powers)
    results = wait_for_turns(config, engine, batch, players, opponent_probs)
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
        first.orders[:], first.keeps_history = shared.orders[origin], shared.keeps_history[origin]
        parleys[:] = shared.parleys[origin]
        trainee.decide([])
    credit: Array | float = np.nan
    if algo.credit == "order":
        credit = _credit(config, batch, first, origin, trainee.turns, opponents(players, opponent, ~seats))
    batch.advance(np.arange(games), first, first.adjudicate(), trainee.chances(), step=algo.group_size)
    samples = trainee.samples(origin, version)
    samples.row["credit"] = credit

    continuation = sampler if algo.continuation == "policy" else shared_player(algo.continuation)
    while algo.horizon and (due := np.flatnonzero(~forks["done"] & ~_is_past(forks, last_year))).size:
        phase, mine = Phase(engine, forks.take(due), parleys[due]), seats[origin[due]]
        phase.play([(continuation, mine), *opponents(players, opponent[origin[due]], ~mine)])
        forks[due], parleys[due] = phase.boards, phase.parleys
    samples.turn["levels"] += potential_with_press(config.reward, engine, forks, parleys)[fork, power] - before
    samples.turn["reward"] = samples.turn["levels"] @ level_weights(config.reward)
    if algo.value:
        samples.turn["reward"] += rest_of_game(algo.value, engine, forks, power)
    return samples, results + batch.finish(engine, config.reward)


def _with_whole_returns(samples: Samples) -> Samples:
    """The turns that were played, each with the sum of its trajectory's rewards."""
    samples = samples.take(np.flatnonzero(samples.turn["rows"] > 0))
    trajectory = np.cumsum(samples.starts) - 1
    samples.turn["reward"] = np.bincount(trajectory, samples.turn["reward"])[trajectory]
    return samples


def _credit(config: Config, batch: GameBatch, first: Phase, origin: Array, turns: Turns, others: Seating) -> Array:
    """[rows] each order's credit against what the other powers ordered, and against more draws of what they might."""
    algo, engine, fork = config.algo, first.engine, np.arange(len(origin))
    assert isinstance(algo, GrpoConfig)
    worth = functools.partial(closed_centres, algo.value, config.reward, engine) if algo.value else None
    credits = [order_credit(engine, first.boards, first.orders, fork, turns, worth)]
    for draw in range(1, algo.draws):
        again = batch.phase(engine, np.arange(len(batch.boards)))
        again.boards["seed"] = fold_in(again.boards["seed"], np.full(len(again.boards), _REDRAW + draw))
        again.ask(others)
        orders, own = again.orders[origin], (turns.turn_of_row, turns.province)
        orders[own] = first.orders[own]
        credits.append(order_credit(engine, first.boards, orders, fork, turns, worth))
    mean: Array = np.mean(credits, axis=0)
    return mean


def _is_past(boards: Array, last_year: Array) -> Array:
    """Whether centres have changed hands in `last_year`."""
    past: Array = boards["year"] + (boards["phase"] == WINTER) > last_year
    return past


def group_normalize(reward: Array, peers: Array, least_deviation: float = 1e-6) -> Array:
    """Each reward less the mean of those with the same label in `peers`, in their standard deviations."""
    _, label, count = np.unique(peers, return_inverse=True, return_counts=True)
    centred = reward - (np.bincount(label, reward) / count)[label]
    deviation = np.sqrt(np.bincount(label, centred**2) / count)
    advantage: Array = (centred / np.maximum(deviation[label], least_deviation)).astype(np.float32)
    return advantage


def _advantages(samples: Samples, bonus: Array, baseline: str) -> Array:
    """[rows] GRPO's advantages, from each order's credit where it has one, and otherwise from its turn's reward."""
    turn = samples.turn
    turn_of_row = np.repeat(np.arange(len(turn)), turn["rows"])
    peers = turn["sequence" if baseline == "group" else "power"]
    centre = 1 / load_map(samples.map_name).tables["centres_to_win"]  # what one is worth
    # Where rewards tie, dividing by the deviation alone would blow the MEP bonus up to full size, whatever alpha is.
    least = centre / 4
    advantage: Array = group_normalize(turn["reward"] + bonus, peers, least)[turn_of_row]
    credited = ~np.isnan(samples.row["credit"])
    if credited.any():
        # An order's peers are the same unit's orders in the rest of the group, or all of the power's orders.
        unit = samples.turns().province if baseline == "group" else 0
        credit = centre * samples.row["credit"] + bonus[turn_of_row]
        advantage[credited] = group_normalize(
            credit[credited], (peers[turn_of_row] * MAX_LOCATIONS + unit)[credited], least
        )
    return advantage


def advantages(
    config: Config, policy: Policy, member: str, samples: Samples, bonus: Array, parallel: DataParallel
) -> tuple[Targets, dict[str, float]]:
    """Rewards relative to the baseline. There is no value to train."""
    assert isinstance(config.algo, GrpoConfig)
    rows = samples.turn["rows"]
    peers = "group" if config.algo.groups == "forks" else "power"
    signal = abs(_advantages(samples, np.zeros(len(samples)), peers)) >= NO_ADVANTAGE
    flat = 1 - np.logical_or.reduceat(signal, (np.cumsum(rows) - rows)[samples.starts]).mean()
    advantage = _advantages(samples, bonus, config.algo.baseline)
    return Targets(samples, advantage, np.zeros(len(samples), np.float32)), {"flat_groups": float(flat)}


def has_gradient(algo: GrpoConfig, minibatch: Targets) -> Array | None:
    """[turns] where the advantage is the loss's only term, a turn without one needs no pass. Otherwise None."""
    if algo.entropy or algo.kl or algo.loss:
        return None
    rows = minibatch.samples.turn["rows"]
    found: Array = np.logical_or.reduceat(~(abs(minibatch.advantage) < NO_ADVANTAGE), np.cumsum(rows) - rows)
    return found


def grpo_loss(
    choices: Choices,
    base_log_prob: Tensor | None,  # [choices]
    choice_count: int,
    config: GrpoConfig,
) -> tuple[Tensor, Metrics]:
    loss, metrics = policy_loss(choices, choice_count, config)
    if base_log_prob is None:
        return loss, metrics
    log_ratio = safe_log_ratio(base_log_prob, choices.log_prob)
    base_kl = (choices.weight * (log_ratio.exp() - 1 - log_ratio)).sum() / choice_count
    return loss + config.kl * base_kl, {**metrics, "base_kl": base_kl}


def loss(
    algo: GrpoConfig, policy: Policy, member: str, micro: MicroBatch, minibatch: Targets
) -> tuple[Tensor, Metrics]:
    choices = choices_of(micro, micro.score(policy, member), minibatch)
    with torch.no_grad():
        base = micro.score(policy, None).log_prob if algo.kl else None
    return grpo_loss(choices, base, minibatch.choice_count, algo)
