"""The training loop: updates, with evaluations and checkpoints at fixed points between them."""

import gzip
import json
import time
from collections.abc import Callable
from typing import Any

from ...actors.errors import FaultError
from ...actors.supervision.faults import LOST
from ...cluster.monitoring.monitor import Monitor
from ...cluster.pipeline import Pipeline, Results
from ...cluster.workers import WorkerGroup
from ...conf.league import RESPONSE
from ...conf.schema import Config
from ...store.run import RunFolder
from .state import RunState, pack


class Training:
    def __init__(self, config: Config, run: RunFolder, workers: WorkerGroup, state: RunState, monitor: Monitor) -> None:
        self._config, self._run, self._workers, self._monitor = config, run, workers, monitor
        self._pipeline = Pipeline(config, workers, monitor, state.tables)
        self._seconds = state.seconds
        self._saved = self._recorded = state.update
        workers.publisher.publish(state.snapshots)
        workers.publish()
        workers.league.evaluate()

    def run(self, interrupted: Callable[[], bool]) -> str | None:
        """Train until there is a reason to stop, and return it; None if interrupted. Either way it checkpoints."""
        workers, started = self._workers, time.monotonic() - self._seconds
        while not (reason := self._reason_to_stop()) and not interrupted():
            workers.nodes.heed_notices(self._save_if_new, self._monitor.spot_notice)
            try:
                workers.faults.check()
                update = self._pipeline.step(self._share_spent(reproducible=self._config.run.max_staleness == 0))
                if update:
                    self._record(*update, seconds=time.monotonic() - started)
                    self._between_updates()
            except (FaultError, *LOST):
                if self._recorded == self._pipeline.version:  # or a resume would leave a gap in the metrics
                    self._save_if_new()
                raise
        self._save_if_new()
        return reason

    def close(self) -> None:
        """Give the last weights their chance at the title.

        No checkpoint follows, so a run that is later extended goes on exactly as though it had never stopped.
        """
        every, update = self._config.league.eval_every, self._pipeline.version
        self._conclude_evaluation()
        if 0 < every < update and update % every:
            self._begin_evaluation()
            self._conclude_evaluation()

    def _record(self, metrics: dict[str, Any], results: Results, seconds: float) -> None:
        update, before, self._seconds = self._pipeline.version, self._seconds, seconds
        row = {"update": update, "policy_version": update, "seconds": seconds, **metrics}
        row |= {f"{count}_per_second": row[count] / (seconds - before) for count in ("decisions", "tokens")}
        row |= {"dollars": self._workers.nodes.dollars, "restarts": self._monitor.restarts}
        self._run.append_metrics(row)
        self._recorded = update
        for member, games in results.items():
            for number, saved in enumerate(game.saved for game in games if game.saved):
                data = json.dumps({"agent": member, "update": update, **saved}).encode()
                self._run.write_bytes(f"games/{update:08d}-{member}-{number}.json.gz", gzip.compress(data, mtime=0))
        spent = self._share_spent()
        self._monitor.update(row, results, spent, seconds * (1 - spent) / spent)
        if RESPONSE in results:
            self._workers.league.change("record", results[RESPONSE])

    def _between_updates(self) -> None:
        config, update = self._config, self._pipeline.version
        # An evaluation takes effect when the next begins, however soon it ended, so timing changes nothing.
        if config.league.eval_every and update % config.league.eval_every == 0:
            self._conclude_evaluation()
            self._begin_evaluation()
            self.checkpoint()  # a champion is a checkpoint
        elif update % config.run.checkpoint_every == 0:
            self.checkpoint()
        self._workers.publisher.retain(self._pipeline.snapshots_in_use() | set(self._workers.league.state.snapshots()))

    def _share_spent(self, *, reproducible: bool = False) -> float:
        """Of the budget that is nearest its end. A reproducible share ignores the clock if updates are limited."""
        updates, minutes = self._config.run.max_updates, self._config.run.minutes
        by_updates = self._pipeline.version / updates if updates else 0
        by_time = self._seconds / (60 * minutes) if minutes and not (reproducible and updates) else 0
        return min(max(by_updates, by_time), 1)

    def _reason_to_stop(self) -> str | None:
        return (
            "its budget is spent"
            if self._share_spent() >= 1
            else self._workers.league.state.reason_to_stop(self._config)
        )

    def _begin_evaluation(self) -> None:
        self._workers.league.change("nominate", self._pipeline.version)
        self._workers.league.evaluate()

    def _conclude_evaluation(self) -> None:
        if not self._workers.league.state.pending:
            return
        conclusion, report = self._workers.league.verdict()
        self._workers.league.change("conclude", conclusion)
        self._run.write_json(f"evals/{report['update']:08d}.json", report)
        self._monitor.evaluation(report, conclusion)
        if conclusion.promoted:
            self._run.set_champion(conclusion.champion.model_dump() | {"reason": report["gate"]["reason"]})

    def _save_if_new(self) -> None:
        if self._saved != self._pipeline.version:
            self.checkpoint()

    def checkpoint(self) -> None:
        """Of the last update. It asks no actor for anything."""
        workers, league, started = self._workers, self._workers.league.state, time.monotonic()
        update, members, optimiser = workers.learners.state
        snapshots = {name: workers.publisher.weights[name] for name in league.snapshots()}
        state = RunState(update, self._seconds, league, self._pipeline.tables, members, snapshots, optimiser)
        state.dollars, state.restarts = workers.nodes.dollars, self._monitor.restarts
        self._run.write_checkpoint(update, *pack(self._config, state))
        protect = {snapshot.update for snapshot in (league.champion, *league.pending)}
        self._run.prune_checkpoints(self._config.run.keep_checkpoints, protect)
        self._saved = update
        self._monitor.checkpoint(update, time.monotonic() - started)
