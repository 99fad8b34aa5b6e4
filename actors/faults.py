"""How the driver finds actors that are lost or hung, and when it gives up replacing them."""

import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import ObjectLostError, OutOfMemoryError, RayActorError, RayError, RayTaskError

from .errors import FaultError
from .heartbeat import BEAT_SECONDS, forget_beat, last_beat

LOST = (RayActorError, ObjectLostError, OutOfMemoryError)  # also what a call raises that was waiting on a lost actor
START_SECONDS = 300  # before the first heartbeat, which comes after the imports


def is_secondhand(error: BaseException) -> bool:
    """Whether the actor that was called is well, and only passed on the loss of another."""
    return isinstance(error, RayTaskError)


def results_or_losses(references: list[Any]) -> list[Any]:
    """Like `ray.get`, with the error in place of each result that was lost."""
    try:
        return list(ray.get(references))
    except LOST as error:
        return [error] if len(references) == 1 else [results_or_losses([one])[0] for one in references]


class Faults:
    """Counts lost actors, and ends the run when there are too many. Any thread may call it."""

    def __init__(self, most: int, report: Callable[[str, str], None]) -> None:
        self._most, self._report = most, report
        self._recent = Counter[tuple[str, int]]()  # since the last update
        self._lock = threading.Lock()
        self._fatal: FaultError | None = None

    def note(self, role: str, error: BaseException, number: int = 0) -> None:
        cause = _cause(error)
        self._report(role, cause)
        with self._lock:
            self._recent[role, number] += 1
            if (count := self._recent[role, number]) > self._most and not self._fatal:
                self._fatal = FaultError(
                    f"The {role} was lost {count} times with no update in between, which cluster.max_faults does not "
                    f"allow. The last cause: {cause}"
                )
        self.check()

    def check(self) -> None:
        if self._fatal:
            raise self._fatal

    def forgive(self) -> None:
        """Reset the counts, because the run has made an update."""
        with self._lock:
            self._recent.clear()


def _cause(error: BaseException) -> str:
    """An error's message on one line, without the indented lines on which Ray lists the actor's details."""
    lines = str(getattr(error, "cause", None) or error).splitlines()
    return " ".join(line for line in lines if line.strip() and not line[0].isspace())[:600] or type(error).__name__


@dataclass
class _Watched:
    role: str
    actor: Any
    beat: int | None = None
    silent_seconds: float = 0


class Watchdog:
    """Kills an actor whose heartbeat stops, and with `has_deadlines` also one whose call takes far too long."""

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
