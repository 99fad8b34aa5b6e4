"""How many runs of a sweep fit on a cluster at once. Actors reserve no CPUs, so Ray cannot work that out."""

import os
from collections.abc import Mapping, Sequence

import psutil
import torch

from ...conf.cluster import GROUPS
from ...conf.schema import Config

_BYTES_PER_PROCESS = 2**29
_IDLE_PROCESSES = 4  # the driver, the model store, the replay queue and the league


def runs_that_fit(configs: Sequence[Config], resources: Mapping[str, float]) -> int:
    """Judged by the run that needs most. At least one, which an autoscaler may still have to find nodes for."""
    shares = (
        resources.get(name, 0) // need for one in configs for name, need in _needs(one, resources).items() if need
    )
    return max(1, int(min(shares, default=1)))


def this_machine() -> dict[str, float]:
    """Its resources under Ray's names, for runs that do without Ray. They would all take the first GPU."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return {"CPU": cores, "memory": psutil.virtual_memory().available, "GPU": int(torch.cuda.is_available())}


def threads_for(config: Config, cores: float, at_once: int) -> int:
    """A run's share of the cores for each learner and replica. By itself it would take them all."""
    if not config.cluster.ray:
        return max(1, int(cores // at_once))
    return max(1, int(cores // at_once - config.rollout.actors) // (config.cluster.learners + _replicas(config)))


def _needs(config: Config, resources: Mapping[str, float]) -> dict[str, float]:
    actors, learners, replicas = config.rollout.actors, config.cluster.learners, _replicas(config)
    if not config.cluster.ray:
        return {
            "CPU": config.run.threads or 1,
            "memory": 2 * _BYTES_PER_PROCESS,
            "GPU": min(resources.get("GPU", 0), 1),
        }
    if config.cluster.groups:
        return {GROUPS["rollout"]: actors, GROUPS["learner"]: learners, GROUPS["replica"]: replicas}
    models = (learners + replicas) * (config.run.threads or 1)
    # A synchronous run plays and learns in turn.
    needs = {"CPU": actors + models if config.run.max_staleness else max(actors, models)}
    needs["memory"] = (_IDLE_PROCESSES + actors + learners + replicas) * _BYTES_PER_PROCESS
    return {**needs, "GPU": learners + replicas if resources.get("GPU") else 0}


def _replicas(config: Config) -> int:
    return config.serving.replicas if config.policy.is_served else 0
