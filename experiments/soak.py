"""Trains a tiny net on a local Ray for hours, and checks that no process's memory or open files grow, nor the disk.

python -m experiments.soak FOLDER MINUTES [OVERRIDES]   trains in a new FOLDER, and prints the verdict
python -m experiments.soak FOLDER                       prints the verdict on the samples that are there
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from detente.benchmarks.measuring import hardware

from . import SEAT_NET_PPO

SETTINGS = [
    *SEAT_NET_PPO,
    *["policy.width=8", "policy.board_layers=1", "policy.seat_layers=1", "policy.order_width=8", "population.size=1"],
    *["cluster=local", "rollout.actors=1", "rollout.games=7", "rollout.years=2", "env.max_year=1905", "run.threads=1"],
    *["league.anchors=[random]", "league.eval_every=20", "league.eval_games=7", "league.gate_games=50"],
    *["league.pool_size=2", "league.opponents.snapshots=1", "run.checkpoint_every=10", "run.final_games=7"],
    *[f"league.opponents.{weight}" for weight in ("current=0.02", "random=0.3", "greedy=0.1", "dumbbot=0.5")],
]
SAMPLES, ENDING = "samples.jsonl", "ending.json"
# How far a figure may rise between the second quarter of the updates and the last, and still count as flat.
ALLOWED = {"memory MB": 10, "open files": 3, "threads": 3, "disk MB": 2}
_SAMPLE_SECONDS = 20
_LEAST_SAMPLES = 3  # in each of those quarters

Sample = dict[str, Any]  # `update`, `minutes`, `history` in MB, and `figures` by kind and then by process or folder


def soak(folder: Path, minutes: float, overrides: Sequence[str]) -> None:
    folder.mkdir(parents=True)
    # Ray keeps to a temporary folder only if its path is short.
    run, temporary = folder / "run", Path(tempfile.mkdtemp(prefix="soak-", dir="/tmp"))
    settings = [*SETTINGS, f"run.dir={run}", f"run.max_minutes={minutes}", *overrides]
    environment = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"}
    started, seen = time.monotonic(), set[psutil.Process]()
    with subprocess.Popen(
        [sys.executable, "-m", "detente.cli.main", "train", *settings],
        env=environment | {"TMPDIR": str(temporary)},
        stdout=sys.stderr,
    ) as driver:
        while driver.poll() is None:
            with suppress(psutil.NoSuchProcess), (folder / SAMPLES).open("a") as file:
                family = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]
                seen.update(family)
                sample = _sample(family, run, temporary) | {"minutes": (time.monotonic() - started) / 60}
                print(json.dumps(sample), file=file)
            with suppress(subprocess.TimeoutExpired):
                driver.wait(_SAMPLE_SECONDS)
    left = [f"process {one.pid}" for one in psutil.wait_procs(list(seen), timeout=10)[1]] + os.listdir(temporary)
    (folder / ENDING).write_text(json.dumps({"status": driver.returncode, "left": left, "hardware": hardware()}))
    shutil.rmtree(temporary)


def verdict(samples: Sequence[Sample], ending: dict[str, Any] | None) -> tuple[list[str], list[str]]:
    """The lines of a table, and what failed. The first quarter is left out, since caches fill in it."""
    last = max((one["update"] for one in samples), default=0)
    early = [one for one in samples if last / 4 < one["update"] <= last / 2]
    late = [one for one in samples if last * 3 / 4 < one["update"] < last]
    if min(len(early), len(late)) < _LEAST_SAMPLES:
        return [], ["There are too few samples."]
    lines = [f"{last:,} updates in {samples[-1]['minutes']:.0f} minutes", f"{'':60}second quarter  last quarter"]
    failures = []
    for kind, allowed in ALLOWED.items():
        for name in sorted({name for one in late for name in one["figures"][kind]}):
            # A process that starts and stays counts in full, and one that is there for a moment does not.
            before, after = (median(one["figures"][kind].get(name, 0) for one in part) for part in (early, late))
            lines.append(f"{kind:12}{name:48}{before:14.1f}{after:14.1f}")
            if after - before > allowed:
                failures.append(f"{name}: {kind} rose from {before:.1f} to {after:.1f}.")
    lines.append(
        f"The run's history, which grows by design, takes {1000 * samples[-1]['history'] / last:.1f} kB an update."
    )
    if ending is None:
        return lines, [*failures, "The run has not ended."]
    lines.append(f"Hardware: {ending['hardware']}")
    failures += [f"The run ended with status {ending['status']}."] if ending["status"] else []
    return lines, failures + [f"It left {name} behind." for name in ending["left"]]


def _sample(family: Sequence[psutil.Process], run: Path, temporary: Path) -> Sample:
    figures: dict[str, dict[str, float]] = {kind: {} for kind in ALLOWED}
    for process in family:
        with suppress(psutil.Error), process.oneshot():
            memory, name = process.memory_info(), _name(process)
            private = memory.rss - getattr(memory, "shared", 0)  # without mapped files, which the kernel may drop
            own = {"memory MB": private / 1e6, "open files": process.num_fds(), "threads": process.num_threads()}
            for kind, value in own.items():
                figures[kind][name] = figures[kind].get(name, 0) + value
    checkpoints = _megabytes(run / "checkpoints")
    figures["disk MB"] = {"checkpoints": checkpoints, "temporary folder": _megabytes(temporary)}
    metrics = run / "metrics.jsonl"
    update = metrics.read_bytes().count(b"\n") if metrics.exists() else 0
    return {"update": update, "history": _megabytes(run) - checkpoints, "figures": figures}


def _name(process: psutil.Process) -> str:
    """Processes of one name are added up. Ray adds the method under way to an actor's."""
    words = process.cmdline() or [process.name()]
    if "python" in Path(words[0].partition(" ")[0]).name:
        program = next((word for word in words[1:] if not word.startswith("-")), "python")
        return Path(program.removeprefix("from ").partition(" ")[0]).name  # a module, a script or what -c imports
    return Path(words[0].partition(" ")[0]).name.partition(".")[0]


def _megabytes(folder: Path) -> float:
    def sizes() -> Iterator[int]:
        for parent, _, names in os.walk(folder):
            for name in names:
                with suppress(FileNotFoundError):
                    yield os.lstat(Path(parent, name)).st_size

    return sum(sizes()) / 1e6


def main(arguments: Sequence[str]) -> None:
    if not arguments or (len(arguments) == 1) != Path(arguments[0], SAMPLES).exists():
        sys.exit(__doc__)
    folder = Path(arguments[0]).resolve()
    if arguments[1:]:
        soak(folder, float(arguments[1]), arguments[2:])
    samples = [json.loads(line) for line in (folder / SAMPLES).read_text().splitlines()]
    ending = json.loads((folder / ENDING).read_text()) if (folder / ENDING).exists() else None
    lines, failures = verdict(samples, ending)
    print(*lines, *failures, f"Verdict: {'failed' if failures else 'flat, and nothing was left behind'}", sep="\n")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main(sys.argv[1:])
