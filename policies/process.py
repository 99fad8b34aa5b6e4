"""The threads of a process that runs policies: their number, how they share its work, and whether they have hung.

An actor's call has hung if it uses no CPU (`CpuMeter`) and is not inside an `expected_wait`. It is then killed.
"""

import contextvars
import ctypes
import gc
import math
import platform
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

import psutil

T = TypeVar("T")
R = TypeVar("R")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_GC_THRESHOLDS = 2000, 10, 1000  # press leaves many messages in caches, which each full collection walks
_GRACE_SECONDS = 2.0  # after Ctrl-C, for the replies that are under way
_LEAST_SHARE = 0.05  # of a core. Ray's own threads use less in an idle process

_deadlines: list[float] = []  # of the waits that are under way, in any thread


def tune_process(threads: int) -> None:
    import torch  # here, because the model store imports this module for its heartbeat and must restart quickly

    torch.set_num_threads(threads)
    gc.set_threshold(*_GC_THRESHOLDS)
    if platform.libc_ver()[0] == "glibc":
        # By default each large tensor is mapped afresh, and faulting its pages in takes longer than filling them.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 2000 << 20)


@contextmanager
def using_threads(threads: int) -> Iterator[None]:
    """Tune the process for a block, and then give the caller's program its settings back."""
    import torch

    before, thresholds = torch.get_num_threads(), gc.get_threshold()
    tune_process(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)
        gc.set_threshold(*thresholds)


class _Group:
    """The jobs of one outermost `side_by_side`, and all the jobs that they start."""

    def __init__(self) -> None:
        self.running, self.stop, self.errors = threading.Lock(), threading.Event(), list[Exception]()


_group: contextvars.ContextVar[_Group | None] = contextvars.ContextVar("group", default=None)


def side_by_side(job: Callable[[T], R], items: Sequence[T], at_once: int | None = None) -> list[R]:
    """Run a job for each item, in threads that overlap only inside `waiting`, as for a replica or a model's server.

    One runs at a time otherwise, so players and engines need not be thread-safe. Jobs may start jobs of their own. The
    first error stops them all, and is raised once those under way have ended, since their replies are paid for.
    """
    group, left, results = _group.get() or _Group(), enumerate(items), dict[int, R]()

    def work(done: threading.Event) -> None:
        _group.set(group)
        try:
            with group.running:
                while not group.stop.is_set() and (numbered := next(left, None)):
                    results[numbered[0]] = job(numbered[1])
        except Exception as error:
            group.errors.append(error)
            group.stop.set()
        finally:
            done.set()

    workers = [threading.Event() for _ in items[:at_once]]
    try:
        with waiting():
            for done in workers:
                # Python would wait at exit for an executor's threads, so with a hung server Ctrl-C would take minutes.
                threading.Thread(target=contextvars.copy_context().run, args=(work, done), daemon=True).start()
            for done in workers:
                done.wait()
    except BaseException:
        group.stop.set()
        deadline = time.monotonic() + _GRACE_SECONDS
        for done in workers:
            done.wait(deadline - time.monotonic())
        raise
    if group.stop.is_set():
        raise group.errors[0] if group.errors else InterruptedError
    return [results[number] for number in range(len(items))]


@contextmanager
def waiting() -> Iterator[threading.Event]:
    """Let any other jobs of `side_by_side` run during this block. The event is set once all should stop."""
    if not (group := _group.get()):
        yield threading.Event()
        return
    group.running.release()
    try:
        yield group.stop
    finally:
        group.running.acquire()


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
