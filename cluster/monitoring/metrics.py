"""A run's Prometheus metrics. The driver serves them all, so none is lost with an actor."""

from collections.abc import Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from ...envs.rewards import LEVELS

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
