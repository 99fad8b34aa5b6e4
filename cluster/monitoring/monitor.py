"""A run's log on a cluster. It also feeds Prometheus, and reports faults, nodes and what the run is waiting for."""

import math
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...conf.cluster import GROUPS, group_of
from ...conf.schema import Config
from ...league.state import Conclusion
from ...learner.run.log import Progress, RunLog
from ...learner.run.state import RunState
from ...rollout.games import Results
from ...serving.tracing import Call
from ...store.run import RunFolder
from .metrics import Metrics

_QUIET_SECONDS = 120  # between two reminders that the run lacks an actor


class Monitor(RunLog):
    def __init__(
        self, config: Config, run: RunFolder, state: RunState, progress: Progress, export: Callable[[Any], None]
    ) -> None:
        super().__init__(config, run, state, progress, export)
        self.metrics = Metrics(self.run_id)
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
        for member, snapshot in (("champion", conclusion.champion), *((one.member, one) for one in conclusion.rated)):
            self.metrics.rating.labels(member).set(snapshot.rating)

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
        self.metrics.active_games.set(
            playing * self._config.rollout.games * len(self._config.stage_at(self.version).members)
        )
        self.metrics.queue.set(queued)
        self.wait_for("a learner" if not has_learner else "" if rollout_actors else "a rollout actor")

    def wait_for(self, what: str) -> None:
        self._awaited = what

    @property
    def lacks(self) -> str:
        """Empty when the run is ready."""
        return self._awaited or ("" if self.has_replica() else "a replica")

    def nodes(self, alive: Sequence[Mapping[str, Any]], dollars: float) -> None:
        """Called every few seconds by a thread, whatever the driver is waiting for. `alive` is from `ray.nodes`."""
        self.alive, groups = alive, Counter(group_of(node["Resources"]) for node in alive)
        for group in GROUPS:
            self.metrics.nodes.labels(group).set(groups[group])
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
