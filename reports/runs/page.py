"""The report's files: its page, and the replays that it links to."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from ...conf.load import flatten
from ...store.run import RunFolder
from ..pages.replay import replay_page
from ..pages.templates import render
from .figures import sections
from .reading import Run, read_run, saved_games

REPORT = "report.html"
MOST_RUNS = 9  # a colour for each


def report_files(folders: Sequence[RunFolder], page: str = REPORT) -> dict[str, bytes]:
    """By their paths from the page's folder, with the page last."""
    runs = [read_run(folder, name) for folder, name in zip(folders, _names(folders), strict=True)]
    files, replays = {}, []
    for number, run in enumerate(runs, 1):
        prefix = f"{PurePosixPath(page).stem}-replays/{f'{number}-' * (len(runs) > 1)}"
        for name, document, game in saved_games(run):
            files[f"{prefix}{name}.html"] = replay_page(game, f"{run.name}: {name}")
            centres = len(game.phases[-1].state["centers"].get(document.get("seat"), ()))
            replays.append({**document, "run": run.name, "file": f"{prefix}{name}.html", "centres": centres})
    title = " · ".join(run.name for run in runs)
    values = {"runs": runs, "charts": sections(runs), "replays": replays, "settings": _settings(runs)}
    return files | {page: render("detente.reports.runs", "report.html", title=title, **values)}


def write_report(run: RunFolder) -> dict[str, bytes]:
    """Into the run's own folder."""
    files = report_files([run])
    for name, data in files.items():
        run.write_bytes(name, data)
    return files


def _names(folders: Sequence[RunFolder]) -> list[str]:
    """The shortest ends of their paths that tell them apart."""
    paths = [str(folder.path).split("/") for folder in folders]
    depths = range(1, max(map(len, paths)) + 1)
    choices = [["/".join(parts[-depth:]) for parts in paths] for depth in depths]
    return next((names for names in choices if len(set(names)) == len(names)), choices[-1])


def _settings(runs: Sequence[Run]) -> dict[str, list[Any]]:
    """Of several runs, only those that differ."""
    configs = [dict(flatten(run.manifest["config"])) for run in runs]
    values = {key: [config.get(key) for config in configs] for one in configs for key in one if key != "run.dir"}
    return {key: own for key, own in values.items() if len(runs) == 1 or any(one != own[0] for one in own)}
