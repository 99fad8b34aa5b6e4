"""The report's files: its page, and the replays that it links to."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from ...envs.errors import InputError
from ...league.ratings import Rating
from ...store.errors import StoreError
from ...store.finding import find_runs
from ...store.folder import S3Path
from ...store.history import changes_made, show
from ...store.run import RunFolder
from ...store.status import recorded_status
from ...store.sweep import SweepFolder
from ..exports.parquet import PARQUET, parquet_of
from ..pages.replay import replay_page
from ..pages.templates import render
from .comparison import comparison
from .figures import opponent_colours, sections
from .groups import folder_names, grouped, labels_of
from .listing import planned_runs, statuses
from .reading import Run, read_run, sample_groups, saved_games

REPORT = "report.html"
MOST_RUNS = 1000
_MOST_IN_DETAIL = 9  # with more runs, the page leaves their openings and replays to their own pages

logger = logging.getLogger(__name__)


def report_files(
    folders: Sequence[RunFolder], page: str = REPORT, home: Path | S3Path | None = None
) -> dict[str, bytes]:
    """The files by their paths from the page's folder, which is `home`, with the page last."""
    runs, damaged = _read(folders)
    return _run_files(runs[0], page) if len(folders) == 1 else _comparison_files(runs, damaged, page, home)[0]


def write_report(run: RunFolder) -> dict[str, bytes]:
    """Write a run's report into its own folder."""
    files = report_files([run])
    for name, data in files.items():
        run.write_bytes(name, data)
    return files


def write_sweep_report(folder: SweepFolder) -> str | None:
    """Compare all runs below a folder, and write the page and their metrics into it. Returns the verdict, if any."""
    if not (folders := find_runs(folder.path)):
        return None
    runs, damaged = _read(folders)
    files, verdict = _comparison_files(runs, damaged, REPORT, folder.path, title=folder.path.name)
    for name, data in {PARQUET: _parquet(runs), **files}.items():
        folder.write_bytes(name, data)
    return verdict


def _read(folders: Sequence[RunFolder]) -> tuple[list[Run], dict[str, str]]:
    """The runs that can be read, and by name what is wrong with each other. If none can be read, that is raised."""
    if len(folders) > MOST_RUNS:
        raise InputError(f"A report compares at most {MOST_RUNS:,} runs, not {len(folders):,}.")
    runs, damaged = [], {}
    for number, (folder, name) in enumerate(zip(folders, folder_names(folders), strict=True), 1):
        try:
            runs.append(read_run(folder, name, plays=len(folders) <= _MOST_IN_DETAIL))
        except StoreError as error:
            if number == len(folders) and not runs:
                raise
            logger.warning("The report leaves out %s. %s", name, error)
            damaged[name] = str(error)
    return runs, damaged


def _run_files(run: Run, page: str) -> dict[str, bytes]:
    files, replays = _replays([run], page)
    is_local = isinstance(run.folder.path, Path)  # on S3 it would take seconds to learn that the writer is this process
    values = {
        "status": statuses([run.folder], planned_runs([run.folder]))[0] if is_local else recorded_status(run.folder),
        "sample_groups": sample_groups(run),
        "charts": sections(run),
        "colours": opponent_colours(run),
        "settings": labels_of(run.manifest, run.last.get("update", 0)),
        "changes": changes_made(run.manifest),
    }
    return files | {page: _render("report.html", title=run.name, run=run, replays=replays, **values)}


def _comparison_files(
    runs: Sequence[Run], damaged: Mapping[str, str], page: str, home: Path | S3Path | None, title: str | None = None
) -> tuple[dict[str, bytes], str]:
    values = comparison(runs, damaged, home, REPORT)
    detailed = runs if len(runs) <= _MOST_IN_DETAIL else []
    files, replays = _replays([run for run in detailed if not (title and values["links"][run.name])], page)
    title = title or (" · ".join(run.name for run in detailed) or f"{len(runs)} runs")
    html = _render("comparison.html", title=title, runs=runs, detailed=detailed, replays=replays, **values)
    return files | {page: html}, str(values["verdict"])


def _parquet(runs: Sequence[Run]) -> bytes:
    """All their metrics, with a column for each run's setting and one for each key that differs."""
    groups, keys = grouped(runs)
    settings = {group: {"setting": group.name, **{key: group.labels.get(key) for key in keys}} for group in groups}
    return parquet_of(
        ({"run": run.name, "seed": run.manifest["seed"], **settings[group]}, run.folder.metric_rows())
        for group in groups
        for run in group.runs
    )


def _replays(runs: Sequence[Run], page: str) -> tuple[dict[str, bytes], list[dict[str, Any]]]:
    files, replays = {}, []
    for number, run in enumerate(runs, 1):
        prefix = f"{PurePosixPath(page).stem}-replays/{f'{number}-' * (len(runs) > 1)}"
        for name, document, game in saved_games(run):
            files[f"{prefix}{name}.html"] = replay_page(game, f"{run.name}: {name}")
            centres = len(game.phases[-1].state["centers"].get(document.get("seat"), ()))
            replays.append({**document, "run": run.name, "file": f"{prefix}{name}.html", "centres": centres})
    return files, replays


def _render(template: str, **values: Any) -> bytes:
    return render("detente.reports.runs", template, Rating=Rating, show=show, **values)
