"""A run's folder, on a disk or on S3. Anyone may read it at any time; the one writer holds it through `open`."""

import io
import json
import logging
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from ..conf.defaults import completed
from ..conf.schema import Config
from . import documents
from .checkpoint import Checkpoint, checkpoint_files
from .documents import Document
from .errors import DamageError, StoreError
from .folder import DRAFT, LOCK, S3Path
from .locations import Location, folder_at
from .manifest import forbidden_changes, new_manifest

MANIFEST, METRICS, CHAMPION, CHECKPOINTS = "manifest.json", "metrics.jsonl", "champion.json", "checkpoints"
GAMES, LOGS, REWOUND = "games", "logs", "rewound"
SUBFOLDERS = (CHECKPOINTS, "evals", GAMES, LOGS)
# A folder that holds only these is as good as empty.
LEFTOVERS = {LOCK, MANIFEST + DRAFT, ".DS_Store", "lost+found"}

logger = logging.getLogger(__name__)


class RunFolder:
    def __init__(self, path: Location) -> None:
        self._folder = folder_at(path)
        self._verified: set[int] = set()

    @property
    def path(self) -> Path | S3Path:
        return self._folder.path

    def __str__(self) -> str:
        return str(self.path)

    @contextmanager
    def open(self, config: Config) -> Iterator[Self]:
        """Start a run here, or resume the one that is here."""
        if self.manifest() is None and set(self._folder.names()) - LEFTOVERS:
            raise StoreError(f"{self.path} holds other files and no {MANIFEST}. Choose a new or empty run.dir.")
        with self._folder.lock():
            if (manifest := self.manifest()) is None:
                self.write_json(MANIFEST, new_manifest(config))
            elif changes := forbidden_changes(manifest["config"], config):
                raise StoreError(
                    f"Cannot resume {self.path}: {'; '.join(changes)}. Restore that, or choose a new run.dir "
                    "(run.init_from starts a new run from this one's weights)."
                )
            for name in SUBFOLDERS:
                self._folder.make_folder(name)
            self._folder.recover(CHECKPOINTS)
            if not (self._folder.read(METRICS) or b"\n").endswith(b"\n"):
                self._write_metrics(self.metrics())  # or the next row would be joined to the torn one
            yield self

    def manifest(self) -> Document | None:
        """The manifest, or None. Its configs are completed with any keys that the schema has gained since."""
        if (manifest := documents.read(self._folder, MANIFEST, config=dict)) is None:
            return None
        resumes = manifest.get("resumes")
        for entry in [manifest, *(resumes if isinstance(resumes, list) else ())]:
            if isinstance(entry, dict) and isinstance(entry.get("config"), dict):
                entry["config"] = completed(entry["config"])
        return manifest

    def write_json(self, relative_name: str, document: Document) -> None:
        self._folder.write(relative_name, documents.encode(document))

    def read_json(self, relative_name: str) -> Document | None:
        return documents.read(self._folder, relative_name)

    def write_bytes(self, relative_name: str, data: bytes) -> None:
        self._folder.write(relative_name, data)

    def read_bytes(self, relative_name: str) -> bytes | None:
        return self._folder.read(relative_name)

    def names(self, folder: str) -> list[str]:
        return self._folder.names(folder)

    def set_champion(self, champion: Document) -> None:
        """`champion` has at least `update` and `member`."""
        self.write_json(CHAMPION, {"update": champion["update"], "member": champion["member"], **champion})

    def champion(self) -> Document | None:
        return documents.read(self._folder, CHAMPION, update=int, member=object)

    def append_metrics(self, row: Document) -> None:
        self._folder.append(METRICS, _line(row))

    def append_log(self, name: str, data: bytes) -> None:
        """Add to a log from any thread, while the run is open. On S3 it only buffers, and so never waits."""
        self._folder.append(f"{LOGS}/{name}", data)

    def metrics(self) -> list[Document]:
        return list(self.metric_rows())

    def metric_rows(self) -> Iterator[Document]:
        """Every whole row, parsed one at a time. A last line that a crash cut short is left out."""
        for number, line in enumerate(io.BytesIO(self._folder.read(METRICS) or b""), 1):
            try:
                row = json.loads(line)
            except (ValueError, RecursionError):
                row = None
            if isinstance(row, dict):
                yield row
            elif line.strip() and line.endswith(b"\n"):
                raise DamageError(f"Line {number} of {self.path / METRICS} is damaged. Mend or delete that line.")

    def rewind(self, update: int) -> None:
        """Move the metrics and games of later updates to `rewound/`, because a resume may not repeat them exactly."""
        rows = self.metrics()
        later = b"".join(_line(row) for row in rows if row.get("update", 0) > update)
        games = [name for name in self.names(GAMES) if re.match("[0-9]{8}", name) and int(name[:8]) > update]
        if not later and not games:
            return
        aside = f"{REWOUND}/{len(self.names(REWOUND)) + 1:04d}-to-{update:08d}"
        self.write_bytes(f"{aside}/{METRICS}", later)
        for name in games:
            self.write_bytes(f"{aside}/{GAMES}/{name}", self.read_bytes(f"{GAMES}/{name}") or b"")
            self._folder.remove(f"{GAMES}/{name}")
        self._write_metrics([row for row in rows if row.get("update", 0) <= update])

    def set_aside(self, name: str) -> None:
        """Rename a file that readers must no longer trust to NAME.damaged."""
        self.write_bytes(f"{name}.damaged", self.read_bytes(name) or b"")
        self._folder.remove(name)

    def checkpoint_path(self, update: int) -> Path | S3Path:
        return self.path / _checkpoint_name(update)

    def checkpoint_updates(self) -> list[int]:
        return sorted(int(name) for name in self._folder.names(CHECKPOINTS) if re.fullmatch("[0-9]{8}", name))

    def write_checkpoint(self, update: int, state: Document, files: Mapping[str, bytes]) -> Path | S3Path:
        self._folder.flush(METRICS)  # a resume never writes the rows up to a checkpoint again
        self._verified.discard(update)
        self._folder.write_folder(_checkpoint_name(update), checkpoint_files(update, state, files))
        return self.checkpoint_path(update)

    def latest_checkpoint(self) -> Checkpoint | None:
        """The newest intact checkpoint. If all are damaged that is an error, lest a resume quietly start afresh."""
        damage = []
        for update in reversed(self.checkpoint_updates()):
            try:
                checkpoint = self._intact(update)
            except DamageError as error:
                damage.append(str(error))
                continue
            for message in damage:
                logger.warning("%s Falling back to update %d.", message, update)
            return checkpoint
        if damage:
            raise StoreError(f"{damage[0]} {self.path} has no intact checkpoint: restore one, or choose a new run.dir.")
        return None

    def prune_checkpoints(self, keep_last: int, protect: Collection[int] = ()) -> None:
        """Keep the newest `keep_last` intact checkpoints (at least one), those in `protect`, and the champion's."""
        try:
            champion = self.champion()
        except DamageError:
            return  # any checkpoint may be the champion's, until the run has mended that file
        kept = 0
        for update in reversed(self.checkpoint_updates()):
            if kept < max(keep_last, 1):
                try:
                    if not kept or update not in self._verified:  # on S3 each check is a download
                        self._intact(update)
                except DamageError:
                    continue  # a damaged checkpoint must not push out a good one
                kept += 1
            elif update not in protect and not (champion and champion["update"] == update):
                self._folder.remove_folder(_checkpoint_name(update))

    def _intact(self, update: int) -> Checkpoint:
        self._verified.discard(update)
        checkpoint = Checkpoint(self.checkpoint_path(update))
        checkpoint.verify()
        self._verified.add(update)
        return checkpoint

    def _write_metrics(self, rows: list[Document]) -> None:
        self._folder.write(METRICS, b"".join(map(_line, rows)))


def _checkpoint_name(update: int) -> str:
    return f"{CHECKPOINTS}/{update:08d}"


def _line(row: Document) -> bytes:
    return json.dumps(documents.plain(row)).encode() + b"\n"
