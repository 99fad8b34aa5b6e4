"""A fragment is what one rollout actor plays for one update: samples for each member that is in training."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..conf.schema import Config, EnvConfig
from ..conf.search import SearchSettings
from ..envs.bots import BOTS
from ..envs.engine.batch import Engine
from ..envs.reference import make_engine
from ..envs.turns import Player
from ..policies.base import get_weights
from ..policies.kinds import make_policy, make_sampler
from ..policies.net.policy import NetSampler
from ..policies.search.player import SearchPlayer
from .games import SELF
from .samples import Samples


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
    return make_engine(
        env.engine, env.map, fog=env.fog, max_year=env.max_year, press_rounds=env.press_rounds, teams=env.teams
    )


def compile_kernels(config: Config) -> None:
    """Play one phase, so that a first run compiles once, and before its clock starts."""
    engine = engine_for(config.env)
    boards, orders = engine.reset([0]), engine.blank_orders(1)
    players: list[Player] = list(BOTS.values())
    if not config.policy.is_served:
        policy = make_policy(config.policy)
        policy.add_member(SELF, seed=0)
        players.append(sampler := make_sampler(config.policy, get_weights(policy, SELF), temperature=1))
        if config.algo.name == "search" and isinstance(sampler, NetSampler):
            players.append(SearchPlayer(sampler.net, SearchSettings(candidates=2, iterations=1, draws=0)))
    for player in players:
        engine.ask(player, boards, orders)
    engine.step(boards, orders)
