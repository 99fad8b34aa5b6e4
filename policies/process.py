"""The threads of a process that runs policies: their number, how they share its work, and whether they have hung.

An actor's call has hung if it uses no CPU (`CpuMeter`) and is not inside an `expected_wait`. It is then killed.
"""

import contextvars
import ctypes
import math
import platform
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TypeVar

import psutil

T = TypeVar("T")
R = TypeVar("R")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_LEAST_SHARE = 0.05  # of a core. Ray's own threads use less in an idle process

_job_lock: contextvars.ContextVar["threading.Lock | None"] = contextvars.ContextVar("job_lock", default=None)
_deadlines: list[float] = []  # of the waits that are under way, in any thread


def tune_process(threads: int) -> None:
    import torch  # here, because the model store imports this module for its heartbeat and must restart quickly

    torch.set_num_threads(threads)
    if platform.libc_ver()[0] == "glibc":
        # By default each large tensor is mapped afresh, and faulting its pages in takes longer than filling them.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 2000 << 20)


@contextmanager
def using_threads(threads: int) -> Iterator[None]:
    """Tune the process for a block, and then give the caller's program its thread count back."""
    import torch

    before = torch.get_num_threads()
    tune_process(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def side_by_side(job: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Run a job for each item, in threads that overlap only inside `waiting`, so that a replica can batch their calls.

    One runs at a time otherwise, so players and engines need not be thread-safe.
    """
    lock, items = threading.Lock(), list(items)

    def run(item: T) -> R:
        _job_lock.set(lock)
        with lock:
            return job(item)

    with ThreadPoolExecutor(len(items)) as pool:
        futures = [pool.submit(contextvars.copy_context().run, run, item) for item in items]
    return [future.result() for future in futures]


@contextmanager
def waiting() -> Iterator[None]:
    """Let any other jobs of `side_by_side` run during this block."""
    if lock := _job_lock.get():
        lock.release()
    try:
        yield
    finally:
        if lock:
            lock.acquire()


@contextmanager
def expected_wait(seconds: float = math.inf) -> Iterator[None]:
    """Let this block idle for `seconds` and not count as hung. Omit them only to wait for another watched process."""
    _deadlines.append(deadline := time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadlines.remove(deadline)


def is_waiting() -> bool:
    return time.monotonic() < max(_deadlines.copy(), default=-math.inf)


class CpuMeter:
    """Measures the CPU time of this process and its children, such as an inference engine or a user's bot."""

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
