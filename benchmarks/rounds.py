"""Sides of a benchmark take turns, so that a drift in the machine's speed cancels and shows."""

from collections.abc import Iterator, Sequence

import numpy as np


def in_turn(sides: Sequence[str], rounds: int) -> Iterator[str]:
    """Forward, then backward, and so on."""
    for number in range(rounds):
        yield from reversed(sides) if number % 2 else sides


def ratio(name: str, ours: Sequence[float], peer: Sequence[float]) -> dict[str, float | list[float]]:
    """The ratio of the mean speeds, and each round's own."""
    return {name: float(np.mean(ours) / np.mean(peer)), f"{name}_by_round": np.divide(ours, peer).round(2).tolist()}
