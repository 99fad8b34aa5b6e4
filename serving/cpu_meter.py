"""How a process tells work from a hang: slow work uses the CPU, and a hang does not."""

import time
from contextlib import suppress

import psutil

_LEAST_SHARE = 0.05  # of a core. Ray's own threads use less in an idle process


class CpuMeter:
    """Measures this process, and if asked its children, such as an inference engine."""

    def __init__(self, *, with_children: bool = False) -> None:
        self._cpu_seconds = _family_seconds if with_children else time.process_time
        self._time, self._used = time.monotonic(), self._cpu_seconds()

    def has_worked(self) -> bool:
        """Whether they have done more than idle since the last call."""
        before, used_before = self._time, self._used
        self._time, self._used = time.monotonic(), self._cpu_seconds()
        # A child that ends takes its time with it.
        return abs(self._used - used_before) > _LEAST_SHARE * (self._time - before)


def _family_seconds() -> float:
    seconds = time.process_time()
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            seconds += sum(child.cpu_times()[:2])
    return seconds
