"""Jobs that overlap while they wait for a server: requests, the players of a phase, and whole games.

Each job has a thread, but only one runs at a time outside `waiting`, so players and engines need not be thread-safe.
Jobs may start jobs of their own, and the first error stops them all.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar

_GRACE_S = 2.0  # after Ctrl-C, for the replies that are under way


class _Group:
    """The jobs of one outermost `overlap`, and all the jobs that they start."""

    def __init__(self) -> None:
        self.running, self.stop, self.errors = threading.Lock(), threading.Event(), list[Exception]()


_group: ContextVar[_Group | None] = ContextVar("group", default=None)


@contextmanager
def waiting() -> Iterator[threading.Event]:
    """Inside a job, let the others run during this block. The event is set once all should stop."""
    group = _group.get()
    assert group
    group.running.release()
    try:
        yield group.stop
    finally:
        group.running.acquire()


def overlap(jobs: Sequence[Callable[[], object]], at_once: int | None = None) -> None:
    """Start the jobs in order, and raise the first error once those under way have ended, since they are paid for.

    Python waits at exit for an executor's threads, so with a hung server Ctrl-C would take minutes. These are daemons.
    """
    outer, left = _group.get(), iter(jobs)
    group = outer or _Group()

    def work(done: threading.Event) -> None:
        _group.set(group)
        try:
            with group.running:
                while not group.stop.is_set() and (job := next(left, None)):
                    job()
        except Exception as error:
            group.errors.append(error)
            group.stop.set()
        finally:
            done.set()

    workers = [threading.Event() for _ in jobs[:at_once]]
    try:
        with waiting() if outer else nullcontext():
            for done in workers:
                threading.Thread(target=work, args=(done,), daemon=True).start()
            for done in workers:
                done.wait()
    except BaseException:
        group.stop.set()
        deadline = time.monotonic() + _GRACE_S
        for done in workers:
            done.wait(deadline - time.monotonic())
        raise
    if group.stop.is_set():
        raise group.errors[0] if group.errors else InterruptedError
