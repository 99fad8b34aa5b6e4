"""Keeps rollouts and the learner working side by side, as far apart as `run.max_staleness` allows.

There are `rollout.actors` *slots* of games. A fragment whose actor is lost is played again from the same games.
"""

import time
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import ray

from ..actors.rollout import Played
from ..actors.supervision.faults import LOST, is_secondhand
from ..actors.supervision.rollouts import Worker
from ..conf.schema import Config
from ..envs.bots import BOTS
from ..league.state import Snapshot
from ..rollout.fragments import Plan
from ..rollout.game_batch import SELF, GameBatch, GameResult
from .monitoring.monitor import Monitor
from .workers import WorkerGroup

_PATIENCE_S = 1.0
Results = dict[str, list[GameResult]]  # by member


class _Job(NamedTuple):
    plan: Plan
    before: dict[str, GameBatch]
    worker: Worker
    fragment: Any  # a reference


class Pipeline:
    def __init__(
        self, config: Config, workers: WorkerGroup, monitor: Monitor, games: Mapping[int, dict[str, GameBatch]]
    ) -> None:
        self._config, self._workers, self._monitor = config, workers, monitor
        self._tables = {slot: own for slot, own in games.items() if slot < config.rollout.actors}
        self.games = dict(self._tables)  # the games in progress, as of the last update
        self._playing: dict[Any, _Job] = {}  # by the reference to what was played
        self._buffered: list[tuple[_Job, Played]] = []  # what replay holds
        self._taken: list[tuple[_Job, Played]] = []  # what it has handed out or dropped since the last update

    @property
    def version(self) -> int:
        return self._workers.learners.state.version

    def step(self, progress: float) -> tuple[dict[str, Any], Results] | None:
        """Work for about a second, or until an update is published. Returns its metrics, and the games that ended."""
        workers, deadline = self._workers, time.monotonic() + _PATIENCE_S
        while (left := deadline - time.monotonic()) > 0:
            workers.rollouts.leave(workers.nodes.draining)
            workers.learners.leave(workers.nodes.draining)
            self._start_update(progress)
            self._start_rollouts()
            self._monitor.pipeline(
                workers.rollouts.ready, workers.learners.is_ready, len(self._playing), len(self._buffered)
            )
            for ready in ray.wait(
                [*workers.learners.pending, *self._playing, *workers.rollouts.starting], timeout=left
            )[0]:
                if ready in self._playing:
                    self._collect(ready)
                elif ready in workers.rollouts.starting:
                    workers.rollouts.welcome(ready)
                elif metrics := workers.learners.collect(ready):
                    return self._finish_update(metrics)
        return None

    def snapshots_in_use(self) -> set[str]:
        playing = {snapshot for job in self._playing.values() for snapshot in job.plan.snapshots.values()}
        return playing | set(map(self._current, self._config.members))

    def _current(self, member: str) -> str:
        return Snapshot(member=member, update=self.version).name

    def _start_update(self, progress: float) -> None:
        """Replay picks its oldest fresh fragments, and so do we."""
        size, oldest = self._config.rollout.actors, self.version - self._config.run.max_staleness
        stale = sum(job.plan.version < oldest for job, _ in self._buffered)
        if self._workers.learners.is_busy:
            return
        self._taken, self._buffered = self._taken + self._buffered[:stale], self._buffered[stale:]
        if len(self._buffered) < size:
            return
        batch, receipt = self._workers.replay.actor.hand_over.options(num_returns=2).remote(self.version)
        try:
            ray.get(receipt)
        except LOST as error:
            self._replace_replay(error)
            return
        self._workers.learners.begin(batch, progress, [played.trace for _, played in self._buffered[:size]])
        self._taken, self._buffered = self._taken + self._buffered[:size], self._buffered[size:]

    def _start_rollouts(self) -> None:
        config, workers, size = self._config, self._workers, self._config.rollout.actors
        waiting = Counter(job.plan.actor for job, _ in self._buffered)
        free = set(range(size)) - {job.plan.actor for job in self._playing.values()}
        for slot in sorted(free, key=lambda slot: (waiting[slot], slot))[: len(workers.rollouts.idle)]:
            # The update that this fragment would feed, given those that are ahead of it.
            update = self.version + workers.learners.is_busy + (len(self._buffered) + len(self._playing)) // size
            if update > self.version + config.run.max_staleness or update == config.run.max_updates:
                return
            opponent_probs = workers.league.call("opponent_probs", update)
            names = set(opponent_probs).union(*opponent_probs.values()) - {SELF, *BOTS}
            snapshots = {name: self._current(name) if name in config.members else name for name in names}
            plan, before = (
                Plan(slot, self.version, config.env.at(update), opponent_probs, snapshots),
                self._tables.get(slot, {}),
            )
            worker = workers.rollouts.idle.pop(0)
            fragment, played = worker.actor.play.options(num_returns=2).remote(plan, before)
            self._playing[played] = _Job(plan, before, worker, fragment)

    def _collect(self, reference: Any) -> None:
        workers, job = self._workers, self._playing.pop(reference)
        try:
            played: Played = ray.get(reference)
        except LOST as error:
            if is_secondhand(error):
                workers.faults.note("replica", error, job.worker.number)
                workers.rollouts.idle.append(job.worker)
            else:
                workers.rollouts.replace(job.worker, error)
            return
        workers.rollouts.idle.append(job.worker)
        self._monitor.fragment(played.seconds, played.calls)
        try:
            ray.get(workers.replay.actor.add.remote(job.fragment))
        except LOST as error:
            if not is_secondhand(error):  # otherwise the fragment was lost with its node
                self._replace_replay(error)
            return
        self._tables[job.plan.actor] = played.games
        # Sorted, so that nothing depends on which actor finished first.
        self._buffered = sorted(
            [*self._buffered, (job, played)], key=lambda one: (one[0].plan.version, one[0].plan.actor)
        )

    def _replace_replay(self, error: BaseException) -> None:
        """Its fragments are played again, except where their games have already gone further."""
        self._workers.replay.replace(error)
        busy = {job.plan.actor for job in self._playing.values()}
        for job, played in reversed(self._buffered):
            if job.plan.actor in busy:
                self._taken.append((job, played))
            else:
                self._tables[job.plan.actor] = job.before
        self._buffered = []

    def _finish_update(self, metrics: dict[str, Any]) -> tuple[dict[str, Any], Results]:
        self._workers.publish()
        self._workers.faults.forgive()
        results: Results = {}
        for job, played in self._taken:
            metrics["opponent_probabilities"] = job.plan.opponent_probs
            for member, games in played.results.items():
                results.setdefault(member, []).extend(games)
        # A resume plays what is waiting in replay again, so a checkpoint holds the games from before it.
        self.games = self._tables | {job.plan.actor: job.before for job, _ in reversed(self._buffered)}
        self._taken = []
        return metrics | _summarise([game for games in results.values() for game in games]), results


def _summarise(games: list[GameResult]) -> dict[str, Any]:
    by_opponent: dict[str, list[float]] = {}
    for game in games:
        by_opponent.setdefault(game.opponent, []).append(game.outcome)
    return {
        "games": len(games),
        "outcome": np.mean([game.outcome for game in games]) if games else None,
        "solo_rate": np.mean([game.solo for game in games]) if games else None,
        "outcome_by_opponent": {opponent: np.mean(outcomes) for opponent, outcomes in by_opponent.items()},
    }
