"""Decisions trained per second by the net on Ray, as the cores double. It needs Linux.

The work is that of `detente bench ppo`, with a rollout actor for every third core.
"""

import argparse
import json
import os
from collections.abc import Sequence

from detente.benchmarks.measuring import hardware, usable_cores
from detente.benchmarks.ppo import shared_work, time_ours

CORES = (1, 2, 4, 8, 16)


def run(minutes: float, overrides: Sequence[str] = ()) -> dict[int, float]:
    allowed, speeds = sorted(os.sched_getaffinity(0)), {}
    try:
        for cores in [count for count in CORES if count <= usable_cores()]:
            os.sched_setaffinity(0, allowed[:cores])  # Ray's processes inherit it
            sizes = [f"rollout.actors={max(cores // 3, 1)}", f"run.max_minutes={minutes}"]
            timed = time_ours(shared_work(["experiment=strong", *sizes, *overrides])[0])
            speeds[cores] = timed["decisions"] / timed["seconds"]
    finally:
        os.sched_setaffinity(0, allowed)
    return speeds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="as for `detente train`")
    parser.add_argument("--minutes", type=float, default=5 / 6, help="for each number of cores")
    arguments = parser.parse_args()
    print(json.dumps({"decisions_per_second": run(arguments.minutes, arguments.overrides), "hardware": hardware()}))
