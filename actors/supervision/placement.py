"""Where each kind of actor runs. None reserves a CPU, or a laptop would not have enough to start them all."""

import math
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ...conf.cluster import GROUPS
from ...conf.schema import Config
from ...envs.errors import InputError


def check_cluster(config: Config) -> None:
    """Refuses a run whose actors could never be placed."""
    resources, cluster = ray.cluster_resources(), config.cluster
    if cluster.groups and GROUPS["head"] not in resources:
        raise InputError(
            f"cluster.groups needs a head node with the resource {GROUPS['head']}, and this cluster has none. Start "
            "one with `make cluster-up`, or use cluster=local."
        )
    if config.rollout.gpu and not resources.get("GPU"):
        raise InputError("rollout.gpu is set, but this cluster has no GPU. Drop it.")
    if config.rollout.gpu and not _rollout_share(config):
        raise InputError("A GPU can be shared by at most 100 actors. Lower rollout.actors, or drop rollout.gpu.")
    if not cluster.groups and cluster.learners > 1 and 0 < gpu_share(config) < 1:
        raise InputError(f"cluster.learners={cluster.learners} needs a whole GPU for each learner and each replica.")


def options(config: Config, role: str) -> dict[str, Any]:
    """Ray's options for an actor. The head's stay with the driver, whose node is the one that must not be lost."""
    gpus = gpu_share(config) if role in ("replica", "learner") else 0
    if role == "rollout" and config.rollout.gpu:
        gpus = _rollout_share(config)
    if config.cluster.groups:
        return {"num_cpus": 0, "num_gpus": gpus, "resources": {GROUPS[role]: 0.01 if role == "head" else 1}}
    if role == "head":
        return on_node(ray.get_runtime_context().get_node_id())
    return {"num_cpus": 0, "num_gpus": gpus} | ({} if role == "replica" else {"scheduling_strategy": "SPREAD"})


def on_node(node: str) -> dict[str, Any]:
    return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=False)}


def gpu_share(config: Config) -> float:
    """The share of a GPU for each replica and each learner: 1 if there are enough, and 0 if there are none."""
    if config.cluster.groups:
        return float(config.cluster.gpus)
    users = config.cluster.learners + (config.serving.replicas if config.policy.is_served else 0)
    gpus = ray.cluster_resources().get("GPU", 0)
    return _share(gpus, users + (config.rollout.actors if config.rollout.gpu and gpus <= users else 0))


def _rollout_share(config: Config) -> float:
    """They share the GPUs that the learners leave, or else the learners' own."""
    spare = ray.cluster_resources().get("GPU", 0) - config.cluster.learners
    return _share(spare, config.rollout.actors) if spare > 0 else gpu_share(config)


def _share(gpus: float, users: int) -> float:
    return math.floor(100 / math.ceil(users / gpus)) / 100 if gpus else 0
