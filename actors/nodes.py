"""The cluster's nodes: where each kind of actor runs, what the nodes cost, and which of them EC2 is about to take.

No actor reserves a CPU, or a laptop would not have enough to start them all.
"""

import json
import math
import os
import threading
import time
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPException
from typing import Any

import ray
from ray._private.state import available_resources_per_node
from ray.core.generated.autoscaler_pb2 import DRAIN_NODE_REASON_PREEMPTION
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ..conf.cluster import GROUPS, ClusterConfig, group_of
from ..conf.schema import Config
from ..envs.errors import InputError

POLL_SECONDS = 5
_TIMEOUT_SECONDS = 2
_SURVEY_SECONDS = 2
_NOTICE_SECONDS = 120  # from EC2's notice until it takes the node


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


def actor_options(config: Config, role: str) -> dict[str, Any]:
    """Ray's options for an actor. The role `head` shares the driver's node, the only one that must not be lost."""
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
    """Each rollout actor's share of the GPUs that the learners leave free, or else of the learners' own."""
    spare = ray.cluster_resources().get("GPU", 0) - config.cluster.learners
    return _share(spare, config.rollout.actors) if spare > 0 else gpu_share(config)


def _share(gpus: float, users: int) -> float:
    return math.floor(100 / math.ceil(users / gpus)) / 100 if gpus else 0


def interruption_notice(url: str) -> str | None:
    """When EC2 will take this node, or None. Its metadata service answers 404 until there is a notice."""
    direct, url = urllib.request.build_opener(urllib.request.ProxyHandler({})), url.rstrip("/")

    def ask(method: str, path: str, headers: dict[str, str]) -> str:
        request = urllib.request.Request(f"{url}/latest/{path}", headers=headers, method=method)
        with direct.open(request, timeout=_TIMEOUT_SECONDS) as reply:
            return str(reply.read(4096).decode())

    with suppress(OSError, HTTPException, ValueError, LookupError, TypeError):
        token = ask("PUT", "api/token", {"X-aws-ec2-metadata-token-ttl-seconds": "60"})
        return str(
            json.loads(ask("GET", "meta-data/spot/instance-action", {"X-aws-ec2-metadata-token": token}))["time"]
        )
    return None


class SpotWatcher:
    def wait_for_notice(self, url: str) -> str:
        """Poll until there is a notice. As in AWS's own tools, a variable on the node overrides the address."""
        while not (notice := interruption_notice(os.environ.get("AWS_EC2_METADATA_SERVICE_ENDPOINT") or url)):
            time.sleep(POLL_SECONDS)
        return notice


class Nodes:
    """Tracks the nodes, their cost and their spot notices from a thread, since the driver may be blocked."""

    def __init__(
        self, config: ClusterConfig, dollars: float, report: Callable[[list[dict[str, Any]], float], None]
    ) -> None:
        self.dollars = dollars  # over all of the run's starts
        self.alive: list[dict[str, Any]] = []  # as `ray.nodes` gives them
        self.draining: set[str] = set()
        self._config, self._report = config, report
        self._watchers: dict[str, tuple[Any, Any]] = {}  # by node: its actor, and the reference to its notice
        self._notices: dict[str, str] = {}  # by node: when it will be taken
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._survey, daemon=True)
        self._thread.start()

    def heed_notices(self, checkpoint: Callable[[], None], report: Callable[[str, str], None]) -> None:
        """For each new notice: checkpoint, and then drain the node, so that Ray puts nothing more on it."""
        for node in self._notices.copy().keys() - self.draining:
            report(node, self._notices[node])
            checkpoint()
            self.draining.add(node)
            if node != ray.get_runtime_context().get_node_id():
                client, deadline = ray._private.worker.global_worker.gcs_client, time.time() + _NOTICE_SECONDS
                client.drain_node(node, DRAIN_NODE_REASON_PREEMPTION, "spot interruption", int(1000 * deadline))

    def close(self) -> None:
        self._over.set()
        self._thread.join()
        for actor, _ in self._watchers.values():
            ray.kill(actor)

    def _survey(self) -> None:
        billed = time.monotonic()
        while True:
            self.alive = [node for node in ray.nodes() if node["Alive"]]
            before, billed = billed, time.monotonic()
            hourly = sum(getattr(self._config.prices, group_of(node["Resources"])) for node in self.alive)
            self.dollars += hourly * (billed - before) / 3600
            self._report(self.alive, self.dollars)
            if self._config.spot_notice_url:
                self._watch(self._config.spot_notice_url)
            if self._over.wait(_SURVEY_SECONDS):
                return

    def _watch(self, url: str) -> None:
        wanted = self._in_use() - self._notices.keys()
        for node, (actor, notice) in list(self._watchers.items()):
            if is_ready := bool(ray.wait([notice], timeout=0)[0]):
                try:
                    self._notices[node] = ray.get(notice)
                    wanted.discard(node)
                except RayError:
                    pass  # it is replaced below, if its node lives
            if is_ready or node not in wanted:
                ray.kill(actor)
                del self._watchers[node]
        for node in wanted - self._watchers.keys():
            actor = ray.remote(**on_node(node))(SpotWatcher).remote()
            self._watchers[node] = actor, actor.wait_for_notice.remote(url)

    def _in_use(self) -> set[str]:
        """The nodes that have an actor. A watcher on an idle one would keep the autoscaler from ending it."""
        free = available_resources_per_node()
        return {
            node["NodeID"]
            for node in self.alive
            if not self._config.groups
            or any(
                free.get(node["NodeID"], {}).get(name, 0) < node["Resources"].get(name, 0) for name in GROUPS.values()
            )
        }
