"""Starts a run's actors and replicas, and ends them."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import ray

from actors.league import EVALUATION_THREAD, LeagueActor
from actors.learner import LearnerActor
from actors.model_store import ModelStore
from actors.rollout import RolloutActor
from actors.samplers import WeightsSource
from conf.schema import Config
from league.state import League
from rollout.replay import Replay


@dataclass(frozen=True)
class Team:
    """Handles of the actors."""

    source: WeightsSource
    learner: Any
    rollouts: list[Any]
    replay: Any
    league: Any


def _threads(config: Config) -> int:
    """For the learner and for each replica. More threads than cores make PyTorch many times slower."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if config.policy.name == "net":
        return config.run.threads or max(cores - config.rollout.actors, 1)
    at_once = config.serving.replicas + (config.run.max_staleness > 0)
    return config.run.threads or max(cores // at_once, 1)


@contextmanager
def start_team(config: Config, league: League) -> Iterator[Team]:
    with ExitStack() as stack:

        def start(actor: type, *arguments: object, **options: object) -> Any:
            # No actor reserves a CPU, or a laptop would not have enough to start them all.
            handle = ray.remote(num_cpus=0, scheduling_strategy="SPREAD", **options)(actor).remote(*arguments)
            stack.callback(ray.kill, handle)
            return handle

        source = WeightsSource(config.policy, start(ModelStore), secrets.token_hex(4))
        gpus = min(ray.cluster_resources().get("GPU", 0), 1)
        if config.policy.name == "lm":
            from serving import replicas

            gpus, name = replicas.gpu_share(config.serving), f"detente-{source.launch}"
            handle = replicas.start_replicas(config.policy, config.serving, source.store, name, _threads(config))
            stack.callback(replicas.stop_replicas, name)
            source = replace(source, replicas=handle)
        yield Team(
            source,
            learner=start(LearnerActor, source, _threads(config), num_gpus=gpus),
            rollouts=[start(RolloutActor, config, source) for _ in range(config.rollout.actors)],
            replay=start(Replay, config),
            league=start(LeagueActor, config, source, league, concurrency_groups={EVALUATION_THREAD: 1}),
        )
