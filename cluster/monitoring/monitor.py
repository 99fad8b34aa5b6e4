"""Each event of a run, told once to all who watch it: the terminal, the JSON log, Prometheus and the exports."""

import json
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from ...conf.cluster import GROUPS, group_of
from ...conf.schema import Config
from ...league.state import Conclusion, trainees
from ...learner.run.progress import Progress
from ...learner.run.state import RunState
from ...rollout.game_batch import GameResult
from ...serving.calls import Call
from ...store.documents import plain
from ...store.run import RunFolder
from .metrics import Metrics

LOG = "driver.jsonl"
_QUIET_SECONDS = 120  # between two reminders that the run lacks an actor


class Monitor:
    def __init__(
        self, config: Config, run: RunFolder, state: RunState, progress: Progress, export: Callable[[Any], None]
    ) -> None:
        self.run_id, self.restarts = str(run.path), state.restarts
        self.metrics, self.say = Metrics(self.run_id), progress.say
        self._config, self._run, self._progress, self._export = config, run, progress, export
        self.version = state.update
        self._awaited = "its actors"
        self.has_replica: Callable[[], bool] = lambda: True
        self._quiet_until = time.monotonic() + _QUIET_SECONDS
        self._first_fault: float | None = None  # since the last update
        self.alive: Sequence[Mapping[str, Any]] = ()  # nodes
        if state.league.champion.rating is not None:
            self.metrics.rating.labels("champion").set(state.league.champion.rating)

    def log(self, event: str, **fields: object) -> None:
        self._log_all(event, [fields])

    def _log_all(self, event: str, entries: Iterable[Mapping[str, object]]) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        common = {"time": now, "event": event, "run": self.run_id, "version": self.version}
        if lines := "".join(f"{json.dumps(plain({**common, **entry}))}\n" for entry in entries):
            self._run.append_log(LOG, lines.encode())
            if self._config.monitor.print_log and event != "game":
                print(lines, end="", file=sys.stderr, flush=True)

    def update(
        self, row: Mapping[str, Any], results: Mapping[str, Sequence[GameResult]], spent: float, left: float
    ) -> None:
        """`spent` is the share of the budget, and `left` the seconds."""
        self.version = row["update"]
        self._progress.update(row, spent, left)
        self.metrics.update(row)
        self._export(row)
        self.log("update", **{name: row[name] for name in ("reward", "decisions", "games", "staleness")})
        games = ((member, game) for member, own in results.items() for game in own)
        self._log_all(
            "game", ({"game": g.id, "member": m, "opponent": g.opponent, "outcome": g.outcome} for m, g in games)
        )
        if self._first_fault is not None:
            self.log("recovered", seconds=time.monotonic() - self._first_fault)
            self._first_fault = None

    def evaluation(self, report: Mapping[str, Any], conclusion: Conclusion) -> None:
        gate = report["gate"]
        rating = report["snapshots"][gate["candidate"]]["rating"]["elo"]
        verdict = "is the new champion" if conclusion.promoted else "is not promoted"
        self.say(f"{gate['candidate']}, rated {rating:.0f}, {verdict}: {gate['reason']}")
        self.log("evaluation", candidate=gate["candidate"], rating=rating, promoted=conclusion.promoted)
        for member, snapshot in (("champion", conclusion.champion), *((one.member, one) for one in conclusion.rated)):
            self.metrics.rating.labels(member).set(snapshot.rating)

    def checkpoint(self, update: int, seconds: float) -> None:
        self.metrics.latency.labels("checkpoint").observe(seconds)
        self.log("checkpoint", version=update, seconds=seconds)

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

    def spot_notice(self, node: str, when: str) -> None:
        self.metrics.spot_notices.inc()
        self.log("spot_notice", node=node, when=when)
        self.say(f"EC2 is about to take node {node[:8]}. Checkpointing, and draining it.")

    def pipeline(self, rollout_actors: int, has_learner: bool, playing: int, queued: int) -> None:
        self.metrics.rollout_actors.set(rollout_actors)
        self.metrics.active_games.set(playing * self._config.rollout.games * len(trainees(self._config, self.version)))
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
        self.metrics.dollars.set(dollars)
        if (lacks := self.lacks) and time.monotonic() < self._quiet_until:
            return
        self._quiet_until = time.monotonic() + _QUIET_SECONDS
        if lacks:
            self.say(f"Still waiting for {lacks} to start. `ray status` shows whether there is a node for each.")
