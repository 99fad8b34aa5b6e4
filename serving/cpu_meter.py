"""How a process tells work from a hang: slow work uses the CPU, and a hang does not."""

import time
from contextlib import suppress

import psutil

_LEAST_SHARE = 0.05  # of a core. Ray's own threads use less in an idle process


class CpuMeter:
    """Measures this process and its children, such as an inference engine or a user's bot."""

    def __init__(self) -> None:
        self._spent_looking = 0.0
        self._time, self._used = time.monotonic(), self._cpu_seconds()

    def has_worked(self) -> bool:
        """Whether they have done more than idle since the last call."""
        before, used_before = self._time, self._used
        self._time, self._used = time.monotonic(), self._cpu_seconds()
        # A child that ends takes its time with it.
        return abs(self._used - used_before) > _LEAST_SHARE * (self._time - before)

    def _cpu_seconds(self) -> float:
        seconds, started = time.process_time() - self._spent_looking, time.thread_time()
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                seconds += sum(child.cpu_times()[:2])
        self._spent_looking += time.thread_time() - started  # among many processes, the search would pass for work
        return seconds
