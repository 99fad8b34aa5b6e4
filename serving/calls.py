"""This process's latest calls to the replicas, for the run's metrics. Apart, so that a net run never imports Serve."""

from collections import deque
from typing import NamedTuple


class Call(NamedTuple):
    seconds: float
    was_lost: bool  # its replica died


CALLS: deque[Call] = deque(maxlen=1 << 14)


def take_calls() -> list[Call]:
    return [CALLS.popleft() for _ in range(len(CALLS))]
