"""A run's log on a cluster, its Prometheus metrics, and the HTTP server that gives them and the run's health.

The driver serves every metric, so none is lost with an actor. It also relays Ray's metrics of each node, which need
Ray's token, so that Prometheus needs no secret.
"""

import functools
import json
import math
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from http.client import HTTPException
from http.server import ThreadingHTTPServer
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, MetricsHandler
from ray._private.authentication.http_token_authentication import get_auth_headers_if_auth_enabled

from ...conf.cluster import GROUPS, MonitorConfig, group_of
from ...conf.schema import Config
from ...envs.errors import InputError
from ...envs.rewards import LEVELS
from ...league.state import Conclusion
from ...learner.run.log import Progress, RunLog
from ...learner.run.state import RunState
from ...rollout.games import Results
from ...serving.tracing import Call
from ...store.run import RunFolder

ROLES = ("rollout actor", "replica", "replay", "league", "model store", "learner")
_ERRORS = {  # each kind, and its column in metrics.jsonl
    "stale_turn": "dropped_stale",
    "corrupt_turn": "dropped_corrupt",
    "dropped_message": "dropped_messages",
    "api_request": "api_retries",
    "api_reply": "api_unusable",
}
_COUNTED = {"games": "Training games ended", "decisions": "Orders trained on", "tokens": "Answer tokens trained on"}
_GAUGED = {
    "update": "The last update",
    "staleness": "Age of the last batch's oldest samples, in updates",
    "reward": "Mean reward in the last batch",
    "outcome": "Mean outcome of the games that ended in the last batch",
    "entropy": "Nats per choice",
    "kl": "From the sampler, in nats per choice",
    "ratio_error": "Largest gap between the sampler's and the learner's log-probability",
    "population_entropy": "Of the mean policy, in nats per choice",
    "population_diversity": "Mean entropy plus mean pairwise KL, in nats per choice",
}
_BUCKETS = tuple(2.0**power for power in range(-8, 13))  # seconds
_QUIET_SECONDS = 120  # between two reminders that the run lacks an actor
_KEPT = (b"ray_node_", b"ray_object_store_")
_TIMEOUT_SECONDS = 5


class Metrics:
    def __init__(self, run: str) -> None:
        self.registry = CollectorRegistry()

        def new(kind: type, name: str, meaning: str, *labels: str, **settings: Any) -> Any:
            return kind(f"detente_{name}", meaning, labels, registry=self.registry, **settings)

        self._counters = {name: new(Counter, name, meaning) for name, meaning in _COUNTED.items()}
        self._gauges = {name: new(Gauge, name, meaning) for name, meaning in _GAUGED.items()}
        self._losses = new(Gauge, "loss", "In the last update", "kind")
        self._levels = new(Gauge, "level_reward", "Mean unweighted reward in the last batch", "level")
        self._updated = new(Gauge, "last_update_timestamp_seconds", "When the last update ended, or the run started")
        self.errors = new(Counter, "errors", "What was dropped or failed", "kind")
        self.restarts = new(Counter, "restarts", "Actors that were lost and replaced", "role")
        self.stalls = new(Counter, "stalls", "Actors that were killed for making no progress", "role")
        self.spot_notices = new(Counter, "spot_notices", "Spot interruption notices")
        self.latency = new(Histogram, "latency_seconds", "Of each stage", "stage", buckets=_BUCKETS)
        self.active_games = new(Gauge, "active_games", "Games that rollout actors are playing now")
        self.rollout_actors = new(Gauge, "rollout_actors", "Those that have a node")
        self.queue = new(Gauge, "queue_fragments", "Fragments waiting in replay")
        self.nodes = new(Gauge, "nodes", "Living nodes", "group")
        self.dollars = new(Gauge, "cost_dollars", "Estimated from cluster.prices")
        self.rating = new(Gauge, "rating", "Elo at the last evaluation, of each member and of the champion", "member")
        new(Gauge, "run_info", "Always 1", "run").labels(run).set(1)
        self._updated.set_to_current_time()
        # A series that appears only with its first event would hide that event from `increase`.
        for role in ROLES:
            self.restarts.labels(role)
            self.stalls.labels(role)
        for kind in (*_ERRORS, "replica_call"):
            self.errors.labels(kind)

    def update(self, row: Mapping[str, Any]) -> None:
        """`row` is a row of metrics.jsonl."""
        self._updated.set_to_current_time()
        self.latency.labels("update").observe(row["learner_seconds"])
        for name, counter in self._counters.items():
            counter.inc(row[name])
        for kind, column in _ERRORS.items():
            self.errors.labels(kind).inc(row.get(column, 0))
        known = {name: value for name, value in row.items() if value is not None}
        for name in known.keys() & self._gauges.keys():
            self._gauges[name].set(known[name])
        for name in known.keys() & {"policy_loss", "value_loss"}:
            self._losses.labels(name.removesuffix("_loss")).set(known[name])
        for level in LEVELS:
            if f"reward_{level}" in known:
                self._levels.labels(level).set(known[f"reward_{level}"])


class Monitor(RunLog):
    """A run's log that also feeds Prometheus, and reports faults, nodes and what the run is waiting for."""

    def __init__(
        self, config: Config, run: RunFolder, state: RunState, progress: Progress, export: Callable[[Any], None]
    ) -> None:
        super().__init__(config, run, state, progress, export)
        self.metrics = Metrics(self.run_id)
        self._stage_at = functools.lru_cache(config.stage_at)
        self._awaited = "its actors"
        self.has_replica: Callable[[], bool] = lambda: True
        self.on_dollars_spent: Callable[[], None] | None = None
        self._quiet_until = time.monotonic() + _QUIET_SECONDS
        self._first_fault: float | None = None  # since the last update
        self.alive: Sequence[Mapping[str, Any]] = ()  # nodes
        if state.league.champion.rating is not None:
            self.metrics.rating.labels("champion").set(state.league.champion.rating)

    def update(self, row: Mapping[str, Any], results: Results, spent: float, left: float) -> None:
        self.metrics.update(row)
        super().update(row, results, spent, left)
        if self._first_fault is not None:
            self.log("recovered", seconds=time.monotonic() - self._first_fault)
            self._first_fault = None

    def evaluation(self, report: Mapping[str, Any], conclusion: Conclusion) -> None:
        super().evaluation(report, conclusion)
        self.metrics.rating.labels("champion").set(conclusion.champion.rating)
        for snapshot in conclusion.rated:
            self.metrics.rating.labels(snapshot.member).set(snapshot.rating)

    def checkpoint(self, update: int, seconds: float) -> None:
        super().checkpoint(update, seconds)
        self.metrics.latency.labels("checkpoint").observe(seconds)

    def fragment(self, seconds: float, calls: Sequence[Call]) -> None:
        self.metrics.latency.labels("fragment").observe(seconds)
        for call in calls:
            self.metrics.latency.labels("replica_call").observe(call.seconds)
        if lost := sum(call.was_lost for call in calls):
            self.metrics.errors.labels("replica_call").inc(lost)
            self.fault("replica", "It died during a call, which another answered.")

    def fault(self, role: str, cause: str) -> None:
        self.restarts += 1
        self._first_fault = self._first_fault or time.monotonic()
        self.metrics.restarts.labels(role).inc()
        self.log("fault", role=role, cause=cause)
        self.say(f"Lost the {role}, and replacing it. {cause}")

    def stall(self, role: str, cause: str) -> None:
        self.metrics.stalls.labels(role).inc()
        self.log("stall", role=role, cause=cause)
        self.say(f"The {role} {cause}, so it is being killed. cluster.stall_seconds sets the limit.")

    def spot_notice(self, node: str, when: str) -> None:
        self.metrics.spot_notices.inc()
        self.log("spot_notice", node=node, when=when)
        self.say(f"EC2 is about to take node {node[:8]}. Checkpointing, and draining it.")

    def pipeline(self, rollout_actors: int, has_learner: bool, playing: int, queued: int) -> None:
        self.metrics.rollout_actors.set(rollout_actors)
        members = self._stage_at(self.version).members
        self.metrics.active_games.set(playing * self._config.rollout.games * len(members))
        self.metrics.queue.set(queued)
        self.wait_for("a learner" if not has_learner else "" if rollout_actors else "a rollout actor")

    def wait_for(self, what: str) -> None:
        self._awaited = what

    @property
    def lacks(self) -> str:
        """What the run is waiting for, or nothing when it is ready."""
        return self._awaited or ("" if self.has_replica() else "a replica")

    def nodes(self, alive: Sequence[Mapping[str, Any]], dollars: float) -> None:
        """Called every few seconds by a thread, whatever the driver is waiting for. `alive` is from `ray.nodes`."""
        self.alive, groups = alive, [group_of(node["Resources"]) for node in alive]
        for group in GROUPS:
            self.metrics.nodes.labels(group).set(groups.count(group))
        self.dollars = dollars
        self.metrics.dollars.set(dollars)
        if dollars >= (self._config.run.max_dollars or math.inf) and (stop := self.on_dollars_spent):
            self.on_dollars_spent = None
            stop()
        if (lacks := self.lacks) and time.monotonic() < self._quiet_until:
            return
        self._quiet_until = time.monotonic() + _QUIET_SECONDS
        if lacks:
            self.say(f"Still waiting for {lacks} to start. `ray status` shows whether there is a node for each.")


def targets(alive: Sequence[Mapping[str, Any]], driver: str) -> list[dict[str, Any]]:
    """List the living nodes, as `ray.nodes` gives them, for Prometheus's HTTP service discovery."""
    return [
        {
            "targets": [driver],
            "labels": {
                "__metrics_path__": f"/nodes/{node['NodeID']}",
                "node": node["NodeID"][:8],
                "group": group_of(node["Resources"]),
            },
        }
        for node in alive
    ]


def node_metrics(alive: Sequence[Mapping[str, Any]], node_id: str) -> tuple[int, bytes]:
    """A status, and the metrics in Prometheus's text format."""
    node = next((node for node in alive if node["NodeID"] == node_id), None)
    if node is None:
        return 404, b""
    url = f"http://{node['NodeManagerAddress']}:{node['MetricsExportPort']}/metrics"
    request = urllib.request.Request(url, headers=get_auth_headers_if_auth_enabled({}))
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            request, timeout=_TIMEOUT_SECONDS
        ) as reply:
            return 200, b"".join(line for line in reply if line.startswith(_KEPT))
    except (OSError, HTTPException):
        return 502, b""


@contextmanager
def serve(config: MonitorConfig, monitor: Monitor) -> Iterator[str]:
    """Serve the run's metrics and health routes during the block, and yield the server's URL."""

    class Handler(MetricsHandler):
        registry = monitor.metrics.registry

        def do_GET(self) -> None:
            match self.path.partition("?")[0].split("/")[1:]:
                case ["metrics"]:
                    super().do_GET()
                case ["nodes", node]:
                    self._send(*node_metrics(monitor.alive, node), "text/plain; version=0.0.4")
                case ["targets"]:
                    self._send_json(200, targets(monitor.alive, self.headers.get("Host", "")))
                case ["health", "ready"] if monitor.lacks:
                    self._send_json(503, {"waiting_for": monitor.lacks})
                case ["health", "live" | "ready"]:
                    self._send_json(200, {"update": monitor.version})
                case _:
                    self._send_json(404, {"routes": ["/metrics", "/targets", "/health/live", "/health/ready"]})

        def _send_json(self, status: int, document: object) -> None:
            self._send(status, json.dumps(document).encode(), "application/json")

        def _send(self, status: int, body: bytes, kind: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body)

    try:
        server = ThreadingHTTPServer((config.host, config.port), Handler)
    except OSError as error:
        raise InputError(
            f"Cannot serve metrics at {config.host}:{config.port}: {error.strerror}. Change monitor.port or host."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield f"http://{config.host}:{server.server_port}"
        finally:
            server.shutdown()
