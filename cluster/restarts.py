"""A submitted job runs its driver as a child process, and starts it again if it is killed or frozen.

The child keeps a note of its run in a file. It empties the file on any exit of its own, so a note means a lost driver.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

JOB = "RAY_JOB_CONFIG_JSON_ENV_VAR"  # Ray sets it for a submitted job
_NOTE = "DETENTE_DRIVER_NOTE"
_POLL_SECONDS = 1

_note_file: Path | None = None  # in the child


class _Note(NamedTuple):
    run: str
    max_restarts: int
    stall_seconds: float


def restart_if_lost(program: Callable[[], None]) -> None:
    """Run this process's main function, and under `ray job submit` do so in a child that is watched."""
    global _note_file
    if _NOTE in os.environ:
        _note_file = Path(os.environ.pop(_NOTE))
        try:
            program()
        finally:
            _note_file.write_text("")
    elif JOB in os.environ:
        with tempfile.NamedTemporaryFile(prefix="detente-driver-") as file:
            sys.exit(_supervise(Path(file.name)))
    else:
        program()


def announce(run: str, max_restarts: int, stall_seconds: float) -> None:
    """From now on this driver is started again if it is lost."""
    if _note_file:
        _note_file.write_text(json.dumps(_Note(run, max_restarts, stall_seconds)))


def run_of_lost_driver() -> str | None:
    note = _note_file and _read(_note_file)
    return note.run if note else None


def _supervise(file: Path) -> int:
    restarts, is_stopping = 0, False
    child: subprocess.Popen[bytes] | None = None

    def pass_on(*_: object) -> None:
        nonlocal is_stopping
        is_stopping = True
        if child:
            child.terminate()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, pass_on)
    while True:
        child = subprocess.Popen([sys.executable, *sys.orig_argv[1:]], env=os.environ | {_NOTE: str(file)})
        status = _wait(child, file)
        if is_stopping or not (note := _read(file)):
            return status
        if (restarts := restarts + 1) > note.max_restarts:
            print(
                f"Error: The driver was lost {restarts} times, which cluster.max_driver_restarts does not allow. To "
                f"resume, start again with run.dir={note.run}",
                file=sys.stderr,
            )
            return 1
        print(f"Lost the driver, with status {status}. Restart {restarts} of {note.max_restarts}.", flush=True)


def _wait(child: subprocess.Popen[bytes], file: Path) -> int:
    """Wait for the driver's exit status, as a shell gives it. One that uses no CPU is frozen, and is killed."""
    used, still_seconds = 0.0, 0
    while True:
        with suppress(subprocess.TimeoutExpired):
            status = child.wait(_POLL_SECONDS)
            return status if status >= 0 else 128 - status
        with suppress(psutil.Error):
            before, used = used, sum(psutil.Process(child.pid).cpu_times()[:2])
            still_seconds = still_seconds + _POLL_SECONDS if used == before else 0
        if (note := _read(file)) and still_seconds >= note.stall_seconds:
            child.kill()


def _read(file: Path) -> _Note | None:
    text = file.read_text()
    return _Note(*json.loads(text)) if text else None
