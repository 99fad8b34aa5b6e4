"""Kills any actor whose heartbeat stops. Calls to it then fail, and it is replaced like any other that is lost."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError

from ..pulse import BEAT_SECONDS, forget_beat, last_beat

START_SECONDS = 300  # before the first heartbeat, which comes after the imports


@dataclass
class _Watched:
    role: str
    actor: Any
    beat: int | None = None
    silent_seconds: float = 0


class Watchdog:
    """With `has_deadlines`, an actor that is busy is killed too once its call takes far longer than usual."""

    def __init__(self, stall_seconds: float, has_deadlines: bool, report: Callable[[str, str], None]) -> None:
        self._stall_seconds, self._has_deadlines, self._report = stall_seconds, has_deadlines, report
        self._watched: dict[str, _Watched] = {}  # by actor id
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._patrol, daemon=True)
        self._thread.start()

    def watch(self, role: str, actor: Any) -> Any:
        self._watched[actor._actor_id.hex()] = _Watched(role, actor)
        return actor

    def close(self) -> None:
        self._over.set()
        self._thread.join()
        for actor_id in self._watched:
            forget_beat(actor_id)

    def _patrol(self) -> None:
        while not self._over.wait(BEAT_SECONDS):
            for actor_id, watched in list(self._watched.items()):
                with suppress(RayError):  # Ray itself may be slow to answer
                    self._check(actor_id, watched)

    def _check(self, actor_id: str, watched: _Watched) -> None:
        beat = last_beat(actor_id)
        if beat and beat.number != watched.beat:
            watched.beat, watched.silent_seconds = beat.number, 0
        else:
            watched.silent_seconds += BEAT_SECONDS  # counted and not timed, since this process may have been paused too
        overdue = beat.overdue_seconds if beat and self._has_deadlines else 0
        if max(watched.silent_seconds, overdue) < self._stall_seconds:
            return
        record = ray._private.state.actors(actor_id)
        if record.get("State") == "DEAD":
            del self._watched[actor_id]
            forget_beat(actor_id)
        elif not record.get("Address", {}).get("Port"):  # it has no process yet, perhaps for want of a node
            watched.silent_seconds = 0
        elif beat or watched.silent_seconds >= START_SECONDS:
            cause = f"has made no progress for {watched.silent_seconds:g} s"
            if overdue >= self._stall_seconds:
                cause = f"has spent {overdue:g} s on a call that is usually far shorter"
            self._report(watched.role, cause)
            ray.kill(watched.actor, no_restart=False)  # Ray restarts only the model store
            forget_beat(actor_id)
            watched.beat, watched.silent_seconds = None, 0
