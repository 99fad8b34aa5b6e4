"""Keeps rollouts and the learner working side by side, as far apart as `run.max_staleness` allows.

There are `rollout.actors` *slots* of games. A slot's games stay on the actor that played them, and the driver holds a
pickled copy. A fragment's samples stay on that actor's node until the learners fetch them, and the driver queues only
Ray's reference. The driver owns that reference, so samples outlive their actor. If their node is lost, the fragment is
played again from the copy of its games.
"""

import functools
import time
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import ray

from ..actors.faults import is_secondhand, results_or_losses
from ..actors.rollout import Played
from ..actors.supervision import Worker
from ..learner.run.training import Training
from ..rollout.fragments import Plan
from ..rollout.games import GameBatch, Results
from .monitoring.monitor import Monitor
from .workers import WorkerGroup

_STEP_SECONDS = 1.0  # between the driver's checks for signals, faults and spot notices
_GATHER_SECONDS = 5e-5  # for each call under way: how long the driver waits for more results once it has one


class _Job(NamedTuple):
    slot: int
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
        self._queued: list[_Queued] = []
        self._batch: list[_Queued] = []  # what the learners are training on
        self._dropped: list[_Queued] = []  # since the last update
        self._plans: dict[int, tuple[Plan, Any]] = {}  # made since the last update, by the update that they feed
        self._stage_at = functools.lru_cache(self._config.stage_at)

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
            ready = _ready([*self._playing, *workers.rollouts.starting, *workers.learners.pending], left)
            played = [reference for reference in ready if reference in self._playing]
            for reference, result in zip(played, results_or_losses(played), strict=True):
                self._collect(self._playing.pop(reference), result)
            for reference in ready:
                if reference in workers.rollouts.starting:
                    workers.rollouts.admit(reference)
                elif reference in workers.learners.pending and (outcome := workers.learners.collect(reference)):
                    if isinstance(outcome, dict):
                        return self._finish_update(outcome)
                    self._play_again(lost=outcome)
        return None

    def snapshots_in_use(self) -> set[str]:
        return {snapshot for job in self._playing.values() for snapshot in job.plan.snapshots.values()}

    def _start_update(self) -> None:
        """Give the learners the oldest fresh fragments, in an order that does not depend on which finished first."""
        size, oldest = self._config.rollout.actors, self.version - self._config.run.max_staleness
        if self._workers.learners.is_busy or len(self._queued) < size:
            return
        self._queued.sort(key=lambda one: (one.job.plan.version, one.job.slot))
        while self._queued and self._queued[0].job.plan.version < oldest:
            self._dropped.append(self._queued.pop(0))
        if len(self._queued) >= size:
            self._batch, self._queued = self._queued[:size], self._queued[size:]
            fragments, traces = [one.job.fragment for one in self._batch], [one.played.trace for one in self._batch]
            self._workers.learners.begin(fragments, self._training.progress, traces)

    def _start_rollouts(self) -> None:
        config, workers, size, version = self._config, self._workers, self._config.rollout.actors, self.version
        waiting = Counter(one.job.slot for one in self._queued)
        free = set(range(size)) - {job.slot for job in self._playing.values()}
        plans: dict[int, tuple[Plan, Any]] = {}  # by slot
        for slot in sorted(free, key=lambda slot: (waiting[slot], slot))[: len(workers.rollouts.idle)]:
            # The update that this fragment would feed, given those that are ahead of it.
            ahead = len(self._queued) + len(self._playing) + len(plans)
            update = version + workers.learners.is_busy + ahead // size
            if update > version + config.run.max_staleness or update == config.run.max_updates:
                break
            if self._stage_at(update).name != self._stage_at(version).name:
                break  # a stage's games are played with the weights that it starts from
            plans[slot] = self._plan(update)
        games = [self._games.get(slot, {}) for slot in plans]
        for slot, before, (worker, has_them) in zip(plans, games, workers.rollouts.take(games), strict=True):
            plan, shared = plans[slot]
            fragment, played = worker.actor.play_on.remote(shared, slot, None if has_them else before)
            self._playing[played] = _Job(slot, plan, before, worker, fragment)

    def _plan(self, update: int) -> tuple[Plan, Any]:
        """The plan that all slots share, and Ray's reference to it and its weights, so that it is pickled only once."""
        if update not in self._plans:
            plan = self._training.plan(0, update)
            self._plans[update] = plan, ray.put((plan, self._workers.publisher.references(plan.snapshots.values())))
        return self._plans[update]

    def _collect(self, job: _Job, played: Played | Exception) -> None:
        workers = self._workers
        if not isinstance(played, Exception):
            workers.rollouts.release(job.worker, played.games)
            self._monitor.fragment(played.seconds, played.calls)
            self._games[job.slot] = played.games
            self._queued.append(_Queued(job, played))
        elif is_secondhand(played):
            workers.faults.note("replica", played, job.worker.number)
            workers.rollouts.idle.append(job.worker)
        else:
            workers.rollouts.replace(job.worker, played)

    def _play_again(self, lost: set[int]) -> None:
        """Queue the rest of a batch again. Its lost fragments are played again, unless their games have gone on."""
        batch, self._batch = self._batch, []
        self._queued[:0] = [one for at, one in enumerate(batch) if at not in lost]
        busy = {job.slot for job in self._playing.values()}
        for one in (batch[at] for at in sorted(lost, reverse=True)):
            slot = one.job.slot
            if slot in busy or self._games[slot] is not one.played.games:
                self._dropped.append(one)
            else:
                self._games[slot] = one.job.before

    def _finish_update(self, metrics: dict[str, Any]) -> tuple[dict[str, Any], list[tuple[Plan, Results]]]:
        self._workers.publish()
        self._plans = {}
        self._workers.faults.forgive()
        # A resume plays what is queued again, so a checkpoint holds the games from before it.
        self.games = self._games | {one.job.slot: one.job.before for one in reversed(self._queued)}
        metrics["dropped_stale"] += sum(one.played.turns for one in self._dropped)
        taken, self._dropped, self._batch = self._dropped + self._batch, [], []
        return metrics, [(one.job.plan, one.played.results) for one in taken]


def _ready(references: list[Any], seconds: float) -> list[Any]:
    """Wait for one reference, and a moment longer for others, since each of the driver's passes costs much the same."""
    if not ray.wait(references, timeout=seconds)[0]:
        return []
    return list(ray.wait(references, num_returns=len(references), timeout=_GATHER_SECONDS * len(references))[0])
