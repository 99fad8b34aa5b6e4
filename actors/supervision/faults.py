"""The loss of an actor. It is replaced, unless the same one keeps being lost. An error in its code is no loss."""

import threading
from collections import Counter
from collections.abc import Callable

from ray.exceptions import ObjectLostError, OutOfMemoryError, RayActorError, RayTaskError

from ..errors import FaultError

LOST = (RayActorError, ObjectLostError, OutOfMemoryError)  # also what a call raises that was waiting on a lost actor


def is_secondhand(error: BaseException) -> bool:
    """Whether the actor that was called is well, and only passed on the loss of another."""
    return isinstance(error, RayTaskError)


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
        """The run has made progress."""
        with self._lock:
            self._recent.clear()


def _cause(error: BaseException) -> str:
    """Ray's messages list the actor's details on indented lines."""
    lines = str(getattr(error, "cause", None) or error).splitlines()
    return " ".join(line for line in lines if line.strip() and not line[0].isspace())[:600] or type(error).__name__
