"""The runs in a folder, at any depth, on a disk or on S3."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from .errors import DamageError, StoreError
from .folder import S3Path
from .locations import Location, folder_at
from .run import CHECKPOINTS, MANIFEST, METRICS, RunFolder

MAX_DEPTH = 32

logger = logging.getLogger(__name__)


def default_folders() -> list[Path]:
    """Where runs go when they are given no `run.dir`: a command's, and a submitted job's."""
    return [Path("runs"), Path.home() / "detente-runs"]


def find_runs(*locations: Location) -> list[RunFolder]:
    """Every run in or below these folders, once, in order. A folder that does not exist holds none.

    It does not look inside a run, or in hidden folders. A run whose manifest is damaged is included.
    """
    seen: set[str] = set()
    return [run for location in locations for run in _search(folder_at(location).path, seen, 0)]


def _search(path: Path | S3Path, seen: set[str], depth: int) -> Iterator[RunFolder]:
    if isinstance(path, Path) and not os.path.isdir(path):
        return
    identity = os.path.realpath(path) if isinstance(path, Path) else str(path)  # links may form a circle
    if identity in seen:
        return
    seen.add(identity)
    run = RunFolder(path)
    try:
        names = run.names("")
    except StoreError as error:
        if not depth or isinstance(path, S3Path):
            raise
        logger.warning("%s", error)
        return
    if MANIFEST in names and _is_run(run, names):
        yield run
    elif depth == MAX_DEPTH:
        logger.warning("%s is %d folders deep, so nothing below it is searched.", path, MAX_DEPTH)
    else:
        for name in names:
            if not name.startswith("."):
                yield from _search(path / name, seen, depth + 1)


def _is_run(run: RunFolder, names: list[str]) -> bool:
    """Whether a folder with a `manifest.json` is a run, since other programs write such files too."""
    if CHECKPOINTS in names or METRICS in names:
        return True
    try:
        return run.manifest() is not None
    except DamageError:
        return False
