"""The cluster's nodes as the run goes: what they have cost, and which of them EC2 is about to take."""

import json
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

from ...conf.cluster import GROUPS, ClusterConfig, group_of
from .placement import on_node

POLL_SECONDS = 5
_TIMEOUT_S = 2


def interruption_notice(url: str) -> str | None:
    """When the node will be taken, or None. The service answers 404 until there is a notice."""
    direct, url = urllib.request.build_opener(urllib.request.ProxyHandler({})), url.rstrip("/")

    def ask(method: str, path: str, headers: dict[str, str]) -> str:
        request = urllib.request.Request(f"{url}/latest/{path}", headers=headers, method=method)
        with direct.open(request, timeout=_TIMEOUT_S) as reply:
            return str(reply.read(4096).decode())

    with suppress(OSError, HTTPException, ValueError, LookupError, TypeError):
        token = ask("PUT", "api/token", {"X-aws-ec2-metadata-token-ttl-seconds": "60"})
        return str(
            json.loads(ask("GET", "meta-data/spot/instance-action", {"X-aws-ec2-metadata-token": token}))["time"]
        )
    return None


class SpotWatcher:
    def wait_for_notice(self, url: str) -> str:
        """A node may name another address in the variable that AWS's own tools read."""
        while not (notice := interruption_notice(os.environ.get("AWS_EC2_METADATA_SERVICE_ENDPOINT") or url)):
            time.sleep(POLL_SECONDS)
        return notice


_SURVEY_SECONDS = 2
_NOTICE_SECONDS = 120  # that EC2 gives


class Nodes:
    """A thread surveys them, so that neither the bill nor a notice waits for the driver."""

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
        """A watcher on an idle node would keep the autoscaler from ending it."""
        free = available_resources_per_node()
        return {
            node["NodeID"]
            for node in self.alive
            if not self._config.groups
            or any(
                free.get(node["NodeID"], {}).get(name, 0) < node["Resources"].get(name, 0) for name in GROUPS.values()
            )
        }
