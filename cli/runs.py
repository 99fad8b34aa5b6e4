"""`detente runs`: the runs in a folder, at any depth."""

import json
import os
from dataclasses import asdict
from typing import Annotated

import typer

from ..envs.errors import InputError
from . import playing


def runs(
    folders: Annotated[
        list[str] | None,
        typer.Argument(help="On a disk or at s3://.", show_default="runs/ and ~/detente-runs", metavar="[FOLDER]..."),
    ] = None,
    as_json: playing.AsJson = False,
) -> None:
    """List each run's state, update and result, and the settings that set it apart."""
    from ..reports.runs.listing import list_runs
    from ..store.finding import default_folders

    for folder in folders or ():
        if "://" not in folder and not os.path.isdir(os.path.expanduser(folder)):
            raise InputError(f"There is no folder {folder}.")
    places = folders or [str(folder) for folder in default_folders()]
    found = list_runs(*places)
    if as_json:
        print(json.dumps({"runs": [asdict(run) for run in found]}))
        return
    if not found:
        print(f"There are no runs in {' or '.join(places)}.")
        return
    rows = [("RUN", "STATE", "UPDATE", "MINUTES", "RATING", "SCORE", "SEED", "SETTINGS")]
    for run in found:
        figures = ((run.update, "d"), (run.minutes, ".1f"), (run.rating, ".0f"), (run.score, ".3f"), (run.seed, "d"))
        texts = ("-" if value is None else format(value, form) for value, form in figures)
        rows.append((run.path.removeprefix(f"{os.getcwd()}/"), run.state, *texts, run.name))  # type: ignore[arg-type]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (f"{text:{side}{width}}" for text, side, width in zip(row, "<<>>>>><", widths, strict=True))
        print(_printable("  ".join(cells).rstrip()))
    for run, row in zip(found, rows[1:], strict=True):
        if run.error:
            print(_printable(f"{row[0]}: {run.error.splitlines()[0]}"))


def _printable(text: str) -> str:
    """A folder's text may hold a terminal's control codes."""
    return "".join(sign if sign.isprintable() else repr(sign)[1:-1] for sign in text)
