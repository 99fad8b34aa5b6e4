"""Waits that are not hangs. An actor whose call neither computes nor is inside one of these is killed and replaced."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

_deadlines: list[float] = []  # of the waits that are under way, in any thread


@contextmanager
def expected_wait(seconds: float = math.inf) -> Iterator[None]:
    """Excuse idling in this block for up to its time-out. Give none only to wait for a part that is watched itself."""
    _deadlines.append(deadline := time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadlines.remove(deadline)


def is_waiting() -> bool:
    return time.monotonic() < max(_deadlines.copy(), default=-math.inf)
