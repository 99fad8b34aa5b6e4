"""What the page that compares runs shows: the verdict, a table for each kind of result, and the runs themselves."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ...store.documents import Document
from ...store.folder import S3Path
from . import charts, mean_curves
from .figures import pairwise_kl
from .groups import Group, grouped
from .listing import planned_runs, statuses
from .reading import Run
from .statistics import Sample
from .verdict import Verdict, judge, score_noise

Table = dict[str, list[Sample | None]]  # by row, a figure for each setting


def comparison(runs: Sequence[Run], home: Path | S3Path | None, page: str) -> dict[str, Any]:
    """The template's values. `home` is the page's folder, from which it links to each run's own `page`."""
    groups, keys = grouped(runs)
    verdict = judge(groups, keys)
    # Colours follow the names, so that they stay the same as a sweep goes on. With too many, the best get them.
    leaders = [one.group for one in verdict.standings[: len(charts.COLOURS)]]
    for group, colour in zip((one for one in groups if one in leaders), charts.COLOURS, strict=False):
        group.colour = colour
    folders = [run.folder for run in runs]
    planned = planned_runs(folders)
    states = dict(zip((run.name for run in runs), statuses(folders, planned), strict=True))
    missing = [one for path, (folder, one) in planned.items() if folder.path.parent == home and not folder.manifest()]
    return {
        "verdict": verdict,
        "scale": _scale(verdict),
        "groups": groups,
        "keys": keys,
        "coloured": [group for group in groups if group.colour != charts.GREY],
        "has_legends": mean_curves.has_legends(groups),
        "charts": mean_curves.sections(groups),
        "states": states,
        "missing": missing,
        "stopped": {run.name: planned[str(run.folder)][1].stopped for run in runs if str(run.folder) in planned},
        "links": {run.name: _link(run, home, page) for run in runs},
        "by_opponent": _table(groups, lambda run: run.closing, "sum_of_squares", score_noise),
        "by_power": _table(groups, _by_power, "score"),
        "puzzles": _table(groups, lambda run: run.portrait["puzzles"]["puzzles"] if run.portrait else {}, "pass_rate"),
        "heat_maps": list(pairwise_kl(runs)) if len(runs) <= len(charts.COLOURS) else [],
    }


def _table(
    groups: Sequence[Group],
    entries: Callable[[Run], Document],
    figure: str,
    noise: Callable[[Document], float] = lambda _: 0,
) -> Table:
    by_run = {run.name: entries(run) for group in groups for run in group.runs}

    def cell(group: Group, row: str) -> Sample | None:
        return group.sample(
            lambda run: by_run[run.name][row][figure] if row in by_run[run.name] else None,
            lambda run: noise(by_run[run.name][row]) if row in by_run[run.name] else None,
        )

    rows = dict.fromkeys(row for own in by_run.values() for row in own)
    return {row: [cell(group, row) for group in groups] for row in rows}


def _by_power(run: Run) -> Document:
    scores: dict[str, list[float]] = {}
    for result in run.closing.values():
        for power, own in result["by_power"].items():
            scores.setdefault(power.title(), []).append(own["sum_of_squares"])
    return {power: {"score": sum(own) / len(own)} for power, own in scores.items()}


def _scale(verdict: Verdict) -> tuple[float, float]:
    """The range of the strips that show each setting's seeds and interval."""
    samples = [one.sample for one in verdict.standings if one.sample]
    values = [min(max(value, 0), 1) for sample in samples for value in (*sample.values, *(sample.interval or ()))]
    low, high = min(values, default=0), max(values, default=1)
    return (low, high) if high > low else (0, 1)


def _link(run: Run, home: Path | S3Path | None, page: str) -> str | None:
    path = run.folder.path
    is_in_reach = (isinstance(home, Path) and isinstance(path, Path)) or str(path).startswith(f"{home}/")
    return f"{os.path.relpath(str(path), str(home))}/{page}" if is_in_reach and page in run.folder.names("") else None
