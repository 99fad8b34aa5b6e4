"""The rows of `detente runs`: each run's state, update and result, and the settings that set it apart."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from statistics import fmean
from typing import get_args

from ...store.errors import StoreError
from ...store.finding import find_runs
from ...store.locations import Location
from ...store.run import CHAMPION, RunFolder
from ...store.status import FINAL, STATUS, State, Status, current_status
from ...store.sweep import PlannedRun, SweepFolder
from .groups import SEED, differing, labels_of, natural_order, setting_names, swept_in
from .reading import checked_rows
from .shapes import Champion, Final, manifest_of, read_or_leave_out

_READERS = 16  # S3 answers slowly, and a run that may be alive has to be watched for some seconds


@dataclass
class Listed:
    path: str
    state: str
    error: str | None = None
    update: int = 0
    minutes: float = 0
    seed: int | None = None
    rating: float | None = None
    """Of the closing games, or else of the champion so far."""
    score: float | None = None
    """The mean sum-of-squares score of the closing games."""
    name: str = ""
    """The fewest settings that tell it from the other runs."""
    settings: dict[str, str] = field(default_factory=dict)
    """All that differ between the runs."""


def planned_runs(folders: Sequence[RunFolder], *others: Location) -> dict[str, tuple[RunFolder, PlannedRun]]:
    """By path, every run of the sweeps that these runs belong to, and of any among the other folders."""
    found = {}
    for sweep in map(SweepFolder, dict.fromkeys([*(folder.path.parent for folder in folders), *others])):
        try:
            for name, planned in (plan.runs if (plan := sweep.plan()) else {}).items():
                found[str(sweep.path / name)] = sweep.run(name), planned
        except StoreError:
            continue  # a run's parent need not be readable, and the run can be listed without its sweep's plan
    return found


def statuses(folders: Sequence[RunFolder], planned: dict[str, tuple[RunFolder, PlannedRun]]) -> list[Status]:
    def status(folder: RunFolder) -> Status:
        try:
            found = planned[str(folder)][1].status(folder) if str(folder) in planned else current_status(folder)
        except StoreError as error:
            return Status("damaged", str(error))
        is_sound = found.state in get_args(State) and isinstance(found.error, str | None)
        return found if is_sound else Status("damaged", f"{folder.path / STATUS} is damaged.")

    with ThreadPoolExecutor(_READERS) as pool:
        return list(pool.map(status, folders))


def list_runs(*locations: Location) -> list[Listed]:
    folders = find_runs(*locations)
    planned, roots = planned_runs(folders, *locations), tuple(f"{RunFolder(one)}/" for one in locations)
    started = set(map(str, folders))
    folders += [run for path, (run, _) in planned.items() if path not in started and path.startswith(roots)]
    rows = [Listed(str(folder), *status) for folder, status in zip(folders, statuses(folders, planned), strict=True)]
    readable, manifests = [], []
    for row, folder in zip(rows, folders, strict=True):
        try:
            manifest = manifest_of(folder) or _as_manifest(planned[row.path][1])
            _read_results(folder, row)
        except StoreError as error:
            row.state, row.error = "damaged", str(error)
        else:
            readable.append(row)
            manifests.append(manifest)
    labels = [labels_of(manifest, row.update) for row, manifest in zip(readable, manifests, strict=True)]
    keys = [key for key in differing(labels, swept_in(manifests)) if key != SEED]
    for row, own, name in zip(readable, labels, setting_names(labels, manifests, keys) if labels else (), strict=True):
        row.seed, row.name, row.settings = int(own.get(SEED, 0)), name, {key: own[key] for key in keys if key in own}
    return sorted(rows, key=lambda row: natural_order(row.path))


def _as_manifest(planned: PlannedRun) -> dict[str, object]:
    return {"config": planned.settings, **planned.origin.model_dump()}


def _read_results(folder: RunFolder, row: Listed) -> None:
    if metrics := deque(checked_rows(folder), maxlen=1):
        row.update, row.minutes = metrics[-1]["update"], metrics[-1].get("seconds", 0) / 60
    if (final := read_or_leave_out(folder, FINAL, Final)) and final["update"] == row.update:
        row.rating = final["rating"]["elo"]
        row.score = fmean(result["sum_of_squares"] for result in final["results"].values())
    elif champion := read_or_leave_out(folder, CHAMPION, Champion):
        row.rating = champion.get("rating")
