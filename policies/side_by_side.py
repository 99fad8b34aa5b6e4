"""Jobs that overlap only while they wait for a replica, so that it can batch their calls.

One runs at a time otherwise, so players and engines need not be safe for threads.
"""

import contextvars
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
_baton: contextvars.ContextVar["threading.Lock | None"] = contextvars.ContextVar("baton", default=None)


def side_by_side(job: Callable[[T], R], items: Iterable[T]) -> list[R]:
    baton, items = threading.Lock(), list(items)

    def run(item: T) -> R:
        _baton.set(baton)
        with baton:
            return job(item)

    with ThreadPoolExecutor(len(items)) as pool:
        futures = [pool.submit(contextvars.copy_context().run, run, item) for item in items]
    return [future.result() for future in futures]


@contextmanager
def waiting() -> Iterator[None]:
    """Let the other jobs run during this block, if there are any."""
    if baton := _baton.get():
        baton.release()
    try:
        yield
    finally:
        if baton:
            baton.acquire()
