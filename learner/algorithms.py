"""The algorithms by name, and the two things that a run asks of one: to play a fragment, and to make its targets."""

import copy
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from ..conf.schema import Config
from ..envs.board import Array
from ..envs.errors import InputError
from ..envs.turns import Player
from ..policies.agents import shared_player
from ..policies.api.player import take_usage
from ..policies.base import Policy, Sampler, best_device
from ..policies.net.policy import NetSampler
from ..policies.seats import against_rivals, with_seats
from ..policies.side_by_side import side_by_side
from ..rollout.demonstrations import play_lessons
from ..rollout.forks import play_groups
from ..rollout.fragments import Fragment, Plan, engine_for
from ..rollout.games import SELF, GameBatch, GameResult, Results
from ..rollout.samples import Samples
from ..rollout.search import play_with_search
from ..rollout.trajectories import play_trajectories
from . import distil, grpo, ppo, search
from .data_parallel import ALONE, DataParallel
from .losses import Metrics, Targets
from .mep import bonus_for


class Algorithm(NamedTuple):
    """The functions of one algorithm's file. `ppo.py` shows their arguments."""

    rollouts: Callable[..., tuple[Samples, list[GameResult]]]
    advantages: Callable[..., tuple[Targets, dict[str, float]]]
    loss: Callable[..., tuple[Tensor, Metrics]]
    has_gradient: Callable[[Any, Targets], Array | None] = lambda algo, minibatch: None


ALGORITHMS = {
    "ppo": Algorithm(play_trajectories, ppo.advantages, ppo.loss),
    "grpo": Algorithm(play_groups, grpo.advantages, grpo.loss, grpo.has_gradient),
    "search": Algorithm(play_with_search, search.targets, search.loss),
    "distil": Algorithm(play_lessons, distil.targets, distil.loss),
}


def play_fragment(
    config: Config, plan: Plan, tables: Mapping[str, GameBatch], sampler_for: Callable[[str], Sampler]
) -> tuple[Fragment, dict[str, GameBatch], Results]:
    """Play each member's games on. Returns the samples, the games as they then stand, and those that ended."""
    engine, rollouts = engine_for(plan.env), ALGORITHMS[config.algo_at(plan.version, 0).name].rollouts
    samplers = {name: sampler_for(snapshot) for name, snapshot in plan.snapshots.items()}
    if config.rollout.gpu:
        _move_to_gpu(samplers.values())
    fixed = {power: shared_player(agent) for power, agent in config.league.seats.items()}
    met = set().union(*plan.opponent_probs.values()) - {SELF, *samplers}
    named = {name: shared_player(config.league.agent(name)) for name in met}

    def play(member: str) -> tuple[GameBatch, Samples, list[GameResult]]:
        # A copy, because arrays that come through Ray's object store are read-only.
        before = copy.deepcopy(tables.get(member))
        batch = before or GameBatch.empty(config.rollout.games, config.run.seed, plan.actor, *member.encode())
        players: dict[str, Player] = {**named, **samplers, SELF: _other_selves(config, samplers[member])}
        if engine.teams:
            players = {
                name: against_rivals(ally, shared_player(config.league.rivals)) for name, ally in players.items()
            }
        players = {name: with_seats(player, fixed) for name, player in players.items()}
        if before is None and config.staggers:
            opener = shared_player(config.rollout.opener) if config.rollout.opener else samplers[member]
            batch.stagger(engine, opener, config.run.save_games)
        probs = plan.opponent_probs[member]
        return batch, *rollouts(config, engine, batch, samplers[member], players, probs, plan.version)

    members = list(plan.opponent_probs)
    overlaps = config.policy.is_served and config.cluster.ray and len(members) > 1
    played = side_by_side(play, members) if overlaps else list(map(play, members))
    after, samples, results = (dict(zip(members, part, strict=True)) for part in zip(*played, strict=True))
    return Fragment(plan.actor, plan.version, plan.env, samples, take_usage(fixed.values())), after, results


def _move_to_gpu(samplers: Iterable[Sampler]) -> None:
    if (device := best_device()).type == "cpu":
        raise InputError("rollout.gpu is set, but PyTorch finds no GPU. Drop it, or run `detente doctor`.")
    for sampler in samplers:
        assert isinstance(sampler, NetSampler)
        sampler.net.to(device)


def _other_selves(config: Config, sampler: Sampler) -> Sampler:
    """Who plays the seats of a self-play game that the member does not learn from."""
    if config.rollout.erratic and isinstance(sampler, NetSampler):
        sampler = copy.copy(sampler)
        sampler.temperature = config.rollout.erratic_temperature
    return sampler


def make_targets(
    config: Config,
    policy: Policy,
    member: str,
    population: Sequence[str],
    samples: Samples,
    parallel: DataParallel = ALONE,
) -> tuple[Targets, dict[str, float]]:
    """Add the MEP bonus to a member's rewards, and let the algorithm turn them into advantages."""
    turn, bonus = samples.turn, np.zeros(len(samples), np.float32)
    played = np.flatnonzero(turn["rows"] > 0)
    metrics = {"reward": float(np.average(turn["reward"][played], weights=turn["weight"][played]))}
    name = config.algo_at(turn["version"].max(), 0).name
    if config.population.alpha and member in population and name != "distil":
        started = time.perf_counter()
        bonus[played] = bonus_for(config, policy, member, population, samples.take(played), parallel)
        metrics["mep_seconds"] = time.perf_counter() - started
    targets, more = ALGORITHMS[name].advantages(config, policy, member, samples, bonus, parallel)
    return targets, metrics | more
