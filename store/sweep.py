"""A sweep's folder: `sweep.json`, which lists its runs, and a folder for each."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel, ValidationError

from ..conf.defaults import FIRST_BASE, completed_plan
from ..conf.keys import holds_text, unquoted
from ..conf.load import Settings
from ..conf.origin import Choice, Origin
from ..conf.trees import Tree, assign
from . import documents
from .errors import DamageError, StoreError
from .folder import DRAFT
from .history import changes_made, latest_settings
from .locations import Location, folder_at
from .run import LEFTOVERS, RunFolder
from .status import Status, current_status

SWEEP = "sweep.json"


class PlannedRun(BaseModel):
    values: dict[str, str]  # of the swept keys
    settings: Tree
    origin: Origin
    changes_seen: int = 0  # of `PlannedRun.versions`, when these settings were planned
    error: str | None = None  # of its last attempt
    stopped: str | None = None  # why early stopping ended it

    @staticmethod
    def versions(run: RunFolder) -> int:
        """How many different settings a run has started with."""
        return 1 + len(changes_made(manifest)) if (manifest := run.manifest()) else 0

    @property
    def setting(self) -> str:
        """Its swept values apart from the seed. Runs with the same setting are seeds of one another."""
        return " ".join(f"{key}={value}" for key, value in self.values.items() if key != "run.seed")

    def latest(self, run: RunFolder) -> Settings:
        """The plan, unless the run has since started with it or has been resumed by itself with other settings."""
        if self.versions(run) > self.changes_seen:
            return latest_settings(run.manifest() or {}, run)
        return Settings(self.settings, self.origin)

    def status(self, run: RunFolder) -> Status:
        status = current_status(run) if run.manifest() else Status("waiting")
        if status.state in ("running", "finished"):
            return status
        if self.stopped:
            return Status("stopped early")
        return Status("failed", status.error or self.error) if self.error else status


class Plan(BaseModel):
    axes: dict[str, list[str]] = {}  # the values of each swept key
    shared: list[str] = []  # the other overrides
    early_stop: str | None = None
    runs: dict[str, PlannedRun] = {}  # by folder
    # The schema's defaults and config.yaml when the sweep was made, which the runs that are added to it share.
    defaults: Tree = {}
    base: Choice = FIRST_BASE


class SweepFolder:
    def __init__(self, path: Location) -> None:
        self._folder = folder_at(path)
        self.path = self._folder.path

    def plan(self) -> Plan | None:
        if (document := documents.read(self._folder, SWEEP)) is None:
            return None
        try:
            plan = Plan.model_validate(document)
        except ValidationError as error:
            raise DamageError(f"{self.path / SWEEP} is damaged: {error.errors()[0]['loc']} is wrong.") from error
        if "base" not in document:
            _unescape(plan)
        try:
            for run in plan.runs.values():
                run.settings = completed_plan(run.settings, plan.defaults)
        except (AttributeError, LookupError, TypeError) as error:
            raise DamageError(f"{self.path / SWEEP} is damaged: a section of its settings is wrong.") from error
        return plan

    def save(self, plan: Plan) -> None:
        self._folder.write(SWEEP, documents.encode(plan.model_dump()))

    def run(self, name: str) -> RunFolder:
        if name.startswith(".") or "/" in name or not name:
            raise DamageError(f"{self.path / SWEEP} is damaged: {name!r} is not a folder of the sweep.")
        return RunFolder(self.path / name)

    def write_bytes(self, name: str, data: bytes) -> None:
        self._folder.write(name, data)

    @contextmanager
    def open(self) -> Iterator[None]:
        """Be the one process that runs this sweep."""
        names = set(self._folder.names())
        if SWEEP not in names and names - LEFTOVERS - {SWEEP + DRAFT}:
            raise StoreError(f"{self.path} holds other files and no {SWEEP}. Choose a new or empty run.dir.")
        with self._folder.lock():
            yield


def _unescape(plan: Plan) -> None:
    r"""The first sweeps stored swept text with Hydra's escapes, as `muted\:greedy`. A started run keeps them."""

    def typed(key: str, text: str) -> str:
        return re.sub(r"\\([\\()\[\]{}:=, \t])", r"\1", text) if holds_text(key) and unquoted(text) == text else text

    plan.axes = {key: [typed(key, text) for text in texts] for key, texts in plan.axes.items()}
    for run in plan.runs.values():
        mended = {key: typed(key, text) for key, text in run.values.items() if typed(key, text) != text}
        run.values |= mended
        if not run.changes_seen:
            assign(run.settings, mended)
