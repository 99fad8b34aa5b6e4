"""What the page that compares runs shows: the verdict, tables of results, charts and the runs themselves.

A chart has one curve for each setting: the mean of its seeds, within their 95% interval.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...envs.board import Array
from ...envs.rewards import LEVELS
from ...store.documents import Document
from ...store.folder import S3Path
from ...store.run import MANIFEST
from . import charts
from .figures import CLOSING, LEARNING, OUTCOME, PRESS, Chart, Columns, by_opponent, pairwise_kl, series, throughput
from .groups import Group, Sample, grouped, student_band
from .listing import planned_runs, statuses
from .reading import Run
from .verdict import Verdict, judge, score_noise

Table = dict[str, list[Sample | None]]  # by row, a figure for each setting
Curve = Callable[[Run], tuple[Array, Array] | None]  # a run's updates, and its values at them
_AXES = {"update": ("update", 1), "minutes": ("seconds", 60), "dollars": ("dollars", 1)}  # each column and its divisor
_POINTS = 120
_MOST_IN_LEGEND = 4


def comparison(
    runs: Sequence[Run], damaged: Mapping[str, str], home: Path | S3Path | None, page: str
) -> dict[str, Any]:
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
    missing = [
        one for folder, one in planned.values() if folder.path.parent == home and not folder.read_bytes(MANIFEST)
    ]
    failed = {name: status.error or "" for name, status in states.items() if status.state == "failed"}
    failed |= {",".join(one.origin.swept): one.error for one in missing if one.error}
    for what, lost in (("failed", failed), ("could not be read", damaged)):
        verdict.warning += f" {len(lost)} of {len(runs) + len(missing) + len(damaged)} runs {what}." if lost else ""
    par = _common(run.par_score for run in runs)
    return {
        "verdict": verdict,
        "par": par,
        "verdict_par": (own := par if verdict.has_closed else _common(run.par_outcome for run in runs)),
        "scale": _scale(verdict, own),
        "failed": failed,
        "damaged": damaged,
        "groups": groups,
        "keys": keys,
        "coloured": [group for group in groups if group.colour != charts.GREY],
        "has_legends": has_legends(groups),
        "charts": sections(groups),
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


def _common(values: Iterable[float | None]) -> float | None:
    """The value that all runs share, if they do."""
    return distinct.pop() if len(distinct := set(values)) == 1 else None


def _scale(verdict: Verdict, par: float | None) -> tuple[float, float]:
    """The range of the strips that show each setting's seeds and interval, and par."""
    samples = [one.sample for one in verdict.standings if one.sample]
    values = [min(max(value, 0), 1) for sample in samples for value in (*sample.values, *(sample.interval or ()))]
    values += [] if par is None else [par]
    low, high = min(values, default=0), max(values, default=1)
    return (low, high) if high > low else (0, 1)


def _link(run: Run, home: Path | S3Path | None, page: str) -> str | None:
    path = run.folder.path
    is_in_reach = (isinstance(home, Path) and isinstance(path, Path)) or str(path).startswith(f"{home}/")
    return f"{os.path.relpath(str(path), str(home))}/{page}" if is_in_reach and page in run.folder.names("") else None


def has_legends(groups: Sequence[Group]) -> bool:
    """Whether each picture has room to name the settings. If not, the page has a key."""
    return len(groups) <= _MOST_IN_LEGEND and all(len(group.name) <= charts.LONGEST_LABEL for group in groups)


def sections(groups: Sequence[Group]) -> dict[str, list[Chart]]:
    runs = [run for group in groups for run in group.runs]
    axes = [axis for axis, (column, _) in _AXES.items() if any(run.last.get(column) for run in runs)]

    par = _common(run.par_outcome for run in runs)

    def on_one_scale(*wanted: tuple[str, str, Curve, str], par: float | None = None, ends: bool = False) -> list[Chart]:
        bands = [mean_bands(groups, curve, axis) for _, _, curve, axis in wanted]
        marks = [closing_ratings(groups, axis) if ends else {} for *_, axis in wanted]
        y = _value_range([band for own in (*bands, *marks) for band in own.values()], par)
        found = []
        for (title, caption, _, axis), own, closing in zip(wanted, bands, marks, strict=True):
            column, divisor = _AXES[axis]
            x = charts.limits([np.array([0, *(run.last.get(column, 0) / divisor for run in runs)])])
            frame = charts.Frame(
                {group.name: group.colour for group in groups}, x, y, axis, has_legends(groups), par, closing
            )
            found += [Chart(title, caption, picture)] if (picture := charts.mean_curves(own, frame)) else []
        return found

    def on_each_axis(title: str, caption: str, curve: Curve, **marks: Any) -> list[Chart]:
        return on_one_scale(*((f"{title} by {axis}", caption, curve, axis) for axis in axes), **marks)

    def separately(wanted: Sequence[tuple[str, str, str]]) -> list[Chart]:
        return [
            one for title, caption, name in wanted for one in on_one_scale((title, caption, _column(name), "update"))
        ]

    opponents = sorted({name for run in runs for row in run.rows for name in by_opponent(row)})
    has_press = any(run.has_press for run in runs)
    levels = [(f"Reward level: {level}", "Before its weight", f"reward_{level}") for level in LEVELS if has_press]
    has_population = any(run.manifest["config"]["population"]["size"] > 1 for run in runs)
    population = [("Population entropy", "Nats per choice", "population_entropy")] if has_population else []
    return {
        "Outcome": on_each_axis("Outcome", OUTCOME, _column("outcome"), par=par),
        "Rating": on_each_axis("Rating", f"Elo of the best member at each evaluation. {CLOSING}", _rating, ends=True),
        "Opponents": on_one_scale(
            *((f"Against {name}", "Outcome in training", _column(by_opponent, name), "update") for name in opponents),
            par=par,
        ),
        "Learning": separately([*(one for one in LEARNING if one[2] != "outcome"), *population, *levels]),
        "Press": separately(PRESS if has_press else ()),
        "Throughput": separately(throughput(runs)),
    }


def closing_ratings(groups: Sequence[Group], axis: str) -> dict[str, charts.Band]:
    """Each setting's mean rating in its closing games, with its interval over seeds, where its runs ended."""
    found, (column, divisor) = {}, _AXES[axis]
    for group in groups:
        if elos := group.values(lambda run: run.final["rating"]["elo"] if run.final and run.closing else None):
            ends = group.values(lambda run: run.last.get(column, 0) / divisor if run.closing else None)
            found[group.name] = charts.Band(np.array([np.mean(ends)]), *student_band(np.array(elos, float)[:, None]))
    return found


def _value_range(bands: Sequence[charts.Band], par: float | None) -> charts.Limits | None:
    """The band of two seeds can be wide enough to flatten the means, so it may only double their range."""
    if not (limits := charts.limits([band[1] for band in bands])):
        return None
    low, high = limits
    room = (high - low) / 2
    return charts.limits([part.clip(low - room, high + room) for band in bands for part in band[1:]], par)


def mean_bands(groups: Sequence[Group], curve: Curve, axis: str) -> dict[str, charts.Band]:
    """Each setting's mean curve and its interval. At each point they are over the seeds that have got that far."""
    bands = {}
    for group in groups:
        by_seed = [[one for run in runs if (one := _along(run, curve, axis))] for runs in group.by_seed]
        if not (by_seed := [own for own in by_seed if own]):
            continue
        x = np.unique(np.concatenate([x for own in by_seed for x, _ in own]))
        x = x if len(x) <= _POINTS else np.linspace(x[0], x[-1], _POINTS)
        seeds = [np.array([np.interp(x, *one, left=np.nan, right=np.nan) for one in own]) for own in by_seed]
        curves = np.array([np.ma.masked_invalid(own).mean(axis=0).filled(np.nan) for own in seeds])
        # The mean would jump where a seed ends, so it ends there too, unless that seed got less than half as far.
        known = ~np.isnan(curves)
        enough = known[2 * known.sum(axis=1) >= known.sum(axis=1).max()].all(axis=0)
        if enough.any():
            bands[group.name] = charts.Band(x[enough], *student_band(curves[:, enough]))
    return bands


def _along(run: Run, curve: Curve, axis: str) -> tuple[Array, Array] | None:
    column, divisor = _AXES[axis]
    if not run.last.get(column) or not (found := curve(run)):
        return None
    clock = np.array([(0, 0), *((row["update"], row.get(column) or 0) for row in run.rows)], float)
    return np.interp(found[0], *clock.T) / divisor, found[1]


def _column(columns: str | Columns, name: str = "") -> Curve:
    """The running mean of one of a run's `series`."""

    def curve(run: Run) -> tuple[Array, Array] | None:
        if not (points := series(run, columns).get(name)):
            return None
        update, value, weight = np.array(points, float).T
        return update, charts.running_mean(value, weight, reach=len(points) // 20)

    return curve


def _rating(run: Run) -> tuple[Array, Array] | None:
    """Without anchors a rating is relative to the run's own champions, and says nothing about other runs."""
    if not run.evaluations or not run.manifest["config"]["league"]["anchors"]:
        return None
    untrained = [entry for name, entry in run.evaluations[0]["snapshots"].items() if name.endswith(".v0")]
    rated = {0: untrained[0]} if untrained else {}
    rated |= {report["update"]: report["snapshots"][report["gate"]["candidate"]] for report in run.evaluations}
    return np.array(list(rated), float), np.array([entry["rating"]["elo"] for entry in rated.values()])
