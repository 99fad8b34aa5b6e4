"""A fragment is what one rollout actor plays for one update: samples for each member that is in training."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ..conf.schema import Config, EnvConfig
from ..envs.bots import BOTS
from ..envs.engine.batch import Engine
from ..envs.reference import make_engine
from ..envs.turns import Player
from ..policies.agents import shared_player
from ..policies.api.player import take_usage
from ..policies.base import Sampler, get_weights
from ..policies.kinds import make_policy, make_sampler
from ..policies.seats import with_seats
from .game_batch import SELF, GameBatch, GameResult
from .groups import play_groups
from .samples import Samples
from .trajectories import play_trajectories


@dataclass(frozen=True)
class Plan:
    """What to play."""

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


def engine_for(env: EnvConfig) -> Engine:
    return make_engine(env.engine, env.map, fog=env.fog, max_year=env.max_year, press_rounds=env.press_rounds)


def compile_kernels(config: Config) -> None:
    """Play one phase, so that a first run compiles once, and before its clock starts."""
    engine = engine_for(config.env)
    boards, orders = engine.reset([0]), engine.blank_orders(1)
    players: list[Player] = list(BOTS.values())
    if config.policy.name == "net":
        policy = make_policy(config.policy)
        policy.add_member(SELF, seed=0)
        players.append(make_sampler(config.policy, get_weights(policy, SELF), temperature=1))
    for player in players:
        engine.ask(player, boards, orders)
    engine.step(boards, orders)


def play_fragment(
    config: Config, plan: Plan, games: Mapping[str, GameBatch], sampler_for: Callable[[str], Sampler]
) -> tuple[Fragment, dict[str, GameBatch], dict[str, list[GameResult]]]:
    """Returns the samples, the games as they then stand, and the games that ended, each by member."""
    engine = engine_for(plan.env)
    play = play_trajectories if config.algo.name == "ppo" else play_groups
    samplers = {name: sampler_for(snapshot) for name, snapshot in plan.snapshots.items()}
    fixed = {power: shared_player(agent) for power, agent in config.league.seats.items()}
    samples, results, after = {}, {}, {}
    for member, opponent_probs in plan.opponent_probs.items():
        # A copy, because arrays that come through Ray's object store are read-only.
        batch = copy.deepcopy(games.get(member))
        after[member] = batch or GameBatch.empty(config.rollout.games, config.run.seed, plan.actor, *member.encode())
        players: dict[str, Player] = {**BOTS, **samplers, SELF: samplers[member]}
        players = {name: with_seats(player, fixed) for name, player in players.items()}
        samples[member], results[member] = play(
            config, engine, after[member], samplers[member], players, opponent_probs, plan.version
        )
    return Fragment(plan.actor, plan.version, plan.env, samples, take_usage(fixed.values())), after, results
