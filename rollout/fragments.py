"""A fragment is what one rollout actor plays for one update: samples for each member that is in training."""

import copy
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from ..conf.game import EnvConfig
from ..conf.schema import Config
from ..envs.bots import BOTS
from ..envs.errors import InputError
from ..envs.turns import Player
from ..policies.agents import shared_player
from ..policies.api.player import take_usage
from ..policies.base import Sampler, best_device, get_weights
from ..policies.kinds import make_policy, make_sampler
from ..policies.net.policy import NetSampler
from ..policies.process import side_by_side
from ..policies.seats import against_rivals, with_seats
from .demonstrations import play_lessons
from .forks import play_forks
from .games import SELF, GameBatch, GameResult, Played, Results, Rollout, engine_for
from .recorded import play_recorded
from .samples import Samples, micro_batch_of
from .trajectories import play_trajectories, play_whole_returns

WAYS_OF_PLAY: dict[str, Callable[[Rollout, Any], Played]] = {
    "trajectories": play_trajectories,
    "games": play_whole_returns,
    "forks": play_forks,
    "lessons": play_lessons,
    "recorded": play_recorded,
}


@dataclass(frozen=True)
class Plan:
    """The driver's request for one fragment."""

    actor: int
    version: int  # of the members' weights
    env: EnvConfig
    opponent_probs: Mapping[str, Mapping[str, float]]  # for each member in training, how often to meet each opponent
    snapshots: Mapping[str, str]  # whose weights play those members, and each opponent that is not a bot or SELF


@dataclass(frozen=True)
class Fragment:
    actor: int
    version: int
    env: EnvConfig
    samples: Mapping[str, Samples]  # by member
    counts: Mapping[str, int] = field(default_factory=dict)  # of what its API opponents did


def play_fragment(
    config: Config, plan: Plan, games: Mapping[str, GameBatch], sampler_for: Callable[[str], Sampler]
) -> tuple[Fragment, dict[str, GameBatch], Results]:
    """Play each member's games on. Returns the samples, the games as they then stand, and those that ended."""
    engine, algo = engine_for(plan.env), config.stage_at(plan.version).algo
    samplers = {name: sampler_for(snapshot) for name, snapshot in plan.snapshots.items()}
    if config.rollout.gpu:
        _move_to_gpu(samplers.values())
    fixed = {power: shared_player(agent) for power, agent in config.league.seats.items()}
    met = set().union(*plan.opponent_probs.values()) - {SELF, *samplers}
    named = {name: shared_player(config.league.agent(name)) for name in met}

    def play(member: str) -> tuple[GameBatch, Samples, list[GameResult]]:
        # A copy, because arrays that come through Ray's object store are read-only.
        before = copy.deepcopy(games.get(member))
        batch = before or GameBatch.empty(config.rollout.games, config.run.seed, plan.actor, *member.encode())
        players: dict[str, Player] = {**named, **samplers, SELF: _other_selves(config, samplers[member])}
        if engine.teams:
            rivals = shared_player(config.league.rivals)
            players = {name: against_rivals(ally, rivals) for name, ally in players.items()}
        players = {name: with_seats(player, fixed) for name, player in players.items()}
        if before is None and config.staggers:
            opener = shared_player(config.rollout.opener) if config.rollout.opener else samplers[member]
            batch.stagger(engine, opener, config.run.save_games)
        rollout = Rollout(config, engine, batch, samplers[member], players, plan.opponent_probs[member], plan.version)
        return batch, *WAYS_OF_PLAY[algo.play](rollout, algo)

    members = list(plan.opponent_probs)
    overlaps = config.policy.is_served and config.cluster.ray and len(members) > 1
    played = side_by_side(play, members) if overlaps else list(map(play, members))
    after, samples, results = (dict(zip(members, part, strict=True)) for part in zip(*played, strict=True))
    usage = take_usage([*fixed.values(), *named.values()])
    return Fragment(plan.actor, plan.version, plan.env, samples, usage), after, results


def _move_to_gpu(samplers: Iterable[Sampler]) -> None:
    if (device := best_device()).type == "cpu":
        raise InputError("rollout.gpu is set, but PyTorch finds no GPU. Drop it, or run `detente doctor`.")
    for sampler in samplers:
        cast(NetSampler, sampler).net.to(device)


def _other_selves(config: Config, sampler: Sampler) -> Sampler:
    """Who plays the seats of a self-play game that the member does not learn from."""
    if not config.erratic:
        return sampler
    erratic = copy.copy(cast(NetSampler, sampler))
    erratic.temperature = config.rollout.erratic_temperature
    return erratic


def compile_kernels(config: Config) -> None:
    """Play a little, so that a machine's first run compiles its kernels once, and before its clock starts."""
    engine = engine_for(config.env)
    boards, orders = engine.reset([0]), engine.blank_orders(1)
    for bot in BOTS.values():
        engine.ask(bot, boards, orders)
    engine.step(boards, orders)
    if not config.policy.is_served:
        policy = make_policy(config.policy)
        policy.add_member(SELF, seed=0)
        sampler = make_sampler(config.policy, get_weights(policy, SELF), temperature=1)
        short = config.model_copy(update={"rollout": config.rollout.model_copy(update={"years": 1})})
        # The other ways of play have no kernels of their own, and may name an agent that costs money.
        rollout = Rollout(short, engine, GameBatch.empty(1, 0), sampler, BOTS, {"first": 1}, 0)
        samples, _ = play_trajectories(rollout, config.algo)
        micro_batch_of(samples, np.array([0])).score(policy, SELF).value.sum().backward()
