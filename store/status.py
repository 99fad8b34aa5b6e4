"""Whether a run is under way, how it last ended, and its evaluations so far."""

import fcntl
import logging
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from .documents import Document
from .errors import DamageError
from .folder import LOCK
from .manifest import now
from .run import RunFolder

STATUS, FINAL = "status.json", "evals/final.json"
State = Literal["waiting", "running", "interrupted", "failed", "stopped early", "finished", "damaged"]

logger = logging.getLogger(__name__)


class Status(NamedTuple):
    state: State
    error: str | None = None


def write_status(run: RunFolder, state: State, error: BaseException | None = None) -> None:
    text = error and str(getattr(error, "cause", error)).strip()  # Ray wraps an actor's error in a traceback
    run.write_json(STATUS, {"state": state, "time": now(), "error": error and (text or type(error).__name__)})


def recorded_status(run: RunFolder) -> Status:
    """What the run last wrote. One that was killed outright still says that it is running."""
    with suppress(DamageError):
        if status := run.read_json(STATUS):
            return Status(status.get("state", "running"), status.get("error"))
        rows, final = run.metrics(), run.read_json(FINAL)  # a run from before there was such a file
        if rows and final and final.get("update") == rows[-1].get("update"):
            return Status("finished")
    return Status("running")


def current_status(run: RunFolder) -> Status:
    """The status, where a run with no writer counts as interrupted. On S3, finding that out takes seconds."""
    status = recorded_status(run)
    return Status("interrupted") if status.state == "running" and not _has_writer(run) else status


def _has_writer(run: RunFolder) -> bool:
    if isinstance(run.path, Path):
        try:
            with (run.path / LOCK).open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False
    from .s3 import lease  # boto3 is slow to import

    if not (first := run.read_bytes(LOCK)) or b'"holder": null' in first:
        return False
    for _ in range(8):
        time.sleep(lease.TERM_SECONDS / lease.BEATS_PER_TERM / 4)
        if run.read_bytes(LOCK) != first:
            return True
    return False


def read_if_intact(folder: RunFolder, name: str) -> Document | None:
    try:
        return folder.read_json(name)
    except DamageError as error:
        logger.warning("%s The report leaves it out.", error)
        return None


def evaluations_of(folder: RunFolder, last_update: int) -> list[Document]:
    """The evaluations up to an update, in order."""
    files = [file for file in folder.names("evals") if file[:8].isdigit() and file.endswith(".json")]
    reports = (read_if_intact(folder, f"evals/{file}") for file in files if int(file[:8]) <= last_update)
    return list(filter(None, reports))
