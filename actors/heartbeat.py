"""An actor's heartbeat. A thread writes it to Ray's key-value store, and the driver's watchdog reads it there.

The heartbeat stops when the process is frozen, and when a `watched` call neither computes nor is in an
`expected_wait`.
"""

import functools
import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple, ParamSpec, TypeVar

import ray
from ray.exceptions import RayError
from ray.experimental import internal_kv

from ..policies.process import CpuMeter, is_waiting

P = ParamSpec("P")
T = TypeVar("T")
BEAT_SECONDS = 2.0
_NAMESPACE = "detente-heartbeat"
_OVERDUE = 20  # times as long as the longest earlier call of the same method


class Beat(NamedTuple):
    number: int
    overdue_seconds: float  # how long the call under way has worked, if that is far longer than any before it


@dataclass
class _Call:
    usual_seconds: float | None
    seconds: float = 0  # not counting expected waits


_call: _Call | None = None
_longest: dict[str, float] = {}  # by method


def start_heartbeat() -> None:
    """Start the heartbeat's thread, first thing in an actor's constructor. Outside an actor it does nothing."""
    if actor_id := ray.is_initialized() and ray.get_runtime_context().get_actor_id():
        threading.Thread(target=_beat, args=(actor_id,), daemon=True).start()


def watched(method: Callable[P, T]) -> Callable[P, T]:
    """Marks an actor's method that must keep making progress."""

    @functools.wraps(method)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        with _under_way(method.__name__):
            return method(*arguments, **keywords)

    return call


@contextmanager
def _under_way(method: str) -> Iterator[None]:
    """Record the call. This is outside `watched`, since Ray may pickle that wrapper with a copy of these globals."""
    global _call
    this = _call = _Call(_longest.get(method))
    try:
        yield
    finally:
        _call, _longest[method] = None, max(this.seconds, this.usual_seconds or 1)


def last_beat(actor_id: str) -> Beat | None:
    value = internal_kv._internal_kv_get(actor_id, namespace=_NAMESPACE)
    return Beat(*json.loads(value)) if value else None


def forget_beat(actor_id: str) -> None:
    internal_kv._internal_kv_del(actor_id, namespace=_NAMESPACE)


def _beat(actor_id: str) -> None:
    for beat in beats(CpuMeter().has_worked):
        with suppress(RayError):
            internal_kv._internal_kv_put(actor_id, json.dumps(beat), namespace=_NAMESPACE)
        time.sleep(BEAT_SECONDS)


def beats(has_worked: Callable[[], bool]) -> Iterator[Beat]:
    """A beat for each `BEAT_SECONDS`. Its number stands still while the call under way makes no progress."""
    number = 0
    while True:
        is_well, overdue = True, 0.0
        if (call := _call) and not is_waiting():
            is_well = has_worked() or not call.seconds
            call.seconds += BEAT_SECONDS  # counted and not timed, since a laptop may have slept
            if call.usual_seconds and call.seconds > _OVERDUE * call.usual_seconds:
                overdue = call.seconds
        number += is_well
        yield Beat(number, overdue)
