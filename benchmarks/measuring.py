"""The machine that a figure was measured on, and the rounds in which a benchmark's sides take turns to cancel drift."""

import os
import platform
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import psutil


def usable_cores() -> int:
    """The cores that this process may run on, within a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if quota := re.fullmatch(r"(\d+) (\d+)\s*", _read("/sys/fs/cgroup/cpu.max")):
        cores = min(cores, max(1, int(quota[1]) // int(quota[2])))
    return cores


def hardware() -> dict[str, Any]:
    description = _read("/proc/cpuinfo")
    model = re.search(r"^model name\s*: (.*)$", description, re.MULTILINE)
    return {
        "cpu": model[1] if model else platform.processor() or platform.machine(),
        "cores": usable_cores(),
        "simd": next((name for name in ("avx512f", "avx2", "asimd") if f" {name}" in description), None),
        "memory_gib": round(psutil.virtual_memory().total / 2**30, 1),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
    }


def _read(path: str) -> str:
    return Path(path).read_text() if Path(path).exists() else ""


def in_turn(sides: Sequence[str], rounds: int) -> Iterator[str]:
    """Yield the sides once for each round, in reverse order in every second round."""
    for number in range(rounds):
        yield from reversed(sides) if number % 2 else sides


def ratio(name: str, ours: Sequence[float], peer: Sequence[float]) -> dict[str, float | list[float]]:
    """The ratio of the mean speeds, and each round's own."""
    return {name: float(np.mean(ours) / np.mean(peer)), f"{name}_by_round": np.divide(ours, peer).round(2).tolist()}
