"""Keeps rollouts and the learner working side by side, as far apart as `run.max_staleness` allows.

There are `rollout.actors` *slots* of games. A slot's games stay on the actor that played them, and the driver holds a
pickled copy. A fragment whose actor is lost is played again from that copy.
"""

import time
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import ray

from ..actors.faults import LOST, is_secondhand
from ..actors.rollout import Played
from ..actors.supervision import Worker
from ..learner.run.training import Training
from ..rollout.fragments import Plan
from ..rollout.games import GameBatch, Results
from .monitoring.monitor import Monitor
from .workers import WorkerGroup

_STEP_SECONDS = 1.0  # between the driver's checks for signals, faults and spot notices


class _Job(NamedTuple):
    plan: Plan
    before: Mapping[str, GameBatch]  # the slot's games before this fragment
    worker: Worker
    fragment: Any  # Ray's reference to it


class _Queued(NamedTuple):
    job: _Job
    played: Played


class Pipeline:
    def __init__(self, training: Training, workers: WorkerGroup, monitor: Monitor) -> None:
        self._training, self._config, self._workers, self._monitor = training, training.config, workers, monitor
        self._games = dict(training.state.games)  # by slot, as the last fragment left them
        self.games = dict(self._games)  # as of the last update
        self._playing: dict[Any, _Job] = {}  # by the reference to what was played
        self._queued: dict[int, _Queued] = {}  # by replay's number: what is needed to play a queued fragment again
        self._taken: list[_Queued] = []  # what replay has handed out or dropped since the last update

    @property
    def version(self) -> int:
        return self._workers.learners.state.version

    def step(self) -> tuple[dict[str, Any], list[tuple[Plan, Results]]] | None:
        """Work for about a second, or until an update is published. Returns its metrics, and what was played for it."""
        workers, deadline = self._workers, time.monotonic() + _STEP_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            workers.rollouts.leave(workers.nodes.draining)
            workers.learners.leave(workers.nodes.draining)
            self._start_update()
            self._start_rollouts()
            self._monitor.pipeline(
                workers.rollouts.ready, workers.learners.is_ready, len(self._playing), len(self._queued)
            )
            for ready in _ready([*self._playing, *workers.rollouts.starting, *workers.learners.pending], left):
                if ready in self._playing:
                    self._collect(ready)
                elif ready in workers.rollouts.starting:
                    workers.rollouts.admit(ready)
                elif ready in workers.learners.pending and (metrics := workers.learners.collect(ready)):
                    return self._finish_update(metrics)
        return None

    def snapshots_in_use(self) -> set[str]:
        return {snapshot for job in self._playing.values() for snapshot in job.plan.snapshots.values()}

    def _start_update(self) -> None:
        if self._workers.learners.is_busy or len(self._queued) < self._config.rollout.actors:
            return
        batch, receipt = self._workers.replay.actor.hand_over.options(num_returns=2).remote(self.version)
        try:
            dropped, used = ray.get(receipt)
        except LOST as error:
            self._replace_replay(error)
            return
        if used:
            traces = [self._queued[number].played.trace for number in used]
            self._workers.learners.begin(batch, self._training.progress, traces)
        self._taken += [self._queued.pop(number) for number in (*dropped, *used)]

    def _start_rollouts(self) -> None:
        config, workers, size = self._config, self._workers, self._config.rollout.actors
        waiting = Counter(one.job.plan.actor for one in self._queued.values())
        free = set(range(size)) - {job.plan.actor for job in self._playing.values()}
        stage, plans = config.stage_at(self.version).name, list[Plan]()
        for slot in sorted(free, key=lambda slot: (waiting[slot], slot))[: len(workers.rollouts.idle)]:
            # The update that this fragment would feed, given those that are ahead of it.
            ahead = len(self._queued) + len(self._playing) + len(plans)
            update = self.version + workers.learners.is_busy + ahead // size
            if update > self.version + config.run.max_staleness or update == config.run.max_updates:
                break
            if config.stage_at(update).name != stage:
                break  # a stage's games are played with the weights that it starts from
            plans.append(self._training.plan(slot, update))
        games = [self._games.get(plan.actor, {}) for plan in plans]
        for plan, before, (worker, has_them) in zip(plans, games, workers.rollouts.take(games), strict=True):
            fragment, played = worker.actor.play_on.options(num_returns=2).remote(plan, None if has_them else before)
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
        workers.rollouts.release(job.worker, played.games)
        self._monitor.fragment(played.seconds, played.calls)
        try:
            number = ray.get(workers.replay.actor.add.remote(job.fragment))
        except LOST as error:
            if not is_secondhand(error):  # otherwise the fragment was lost with its node
                self._replace_replay(error)
            return
        self._games[job.plan.actor] = played.games
        self._queued[number] = _Queued(job, played)

    def _replace_replay(self, error: BaseException) -> None:
        """Replace a lost replay actor. Its fragments are played again, unless their games have gone further."""
        self._workers.replay.replace(error)
        busy = {job.plan.actor for job in self._playing.values()}
        for one in reversed(self._queued.values()):
            if one.job.plan.actor in busy:
                self._taken.append(one)
            else:
                self._games[one.job.plan.actor] = one.job.before
        self._queued = {}

    def _finish_update(self, metrics: dict[str, Any]) -> tuple[dict[str, Any], list[tuple[Plan, Results]]]:
        self._workers.publish()
        self._workers.faults.forgive()
        # A resume plays what is waiting in replay again, so a checkpoint holds the games from before it.
        self.games = self._games | {one.job.plan.actor: one.job.before for one in reversed(self._queued.values())}
        taken, self._taken = self._taken, []
        return metrics, [(one.job.plan, one.played.results) for one in taken]


def _ready(references: list[Any], seconds: float) -> list[Any]:
    """Wait for one reference and return all that are ready, since each wait costs more with more actors."""
    if not ray.wait(references, timeout=seconds)[0]:
        return []
    return list(ray.wait(references, num_returns=len(references), timeout=0)[0])
