"""The commands that read runs: `runs` and `report`."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ..envs.errors import InputError
from . import matches
from .pages import check_page, default_page, is_signed, signature, write_file


def runs(
    folders: Annotated[
        list[str] | None,
        typer.Argument(help="On a disk or at s3://.", show_default="runs/ and ~/detente-runs", metavar="[FOLDER]..."),
    ] = None,
    as_json: matches.AsJson = False,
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


def report(
    runs: Annotated[
        list[str],
        typer.Argument(help="Runs, sweeps or folders of runs, on a disk or at s3://. Several runs are compared."),
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The page to write.", show_default="FOLDER/report.html, or ./report.html"),
    ] = None,
) -> None:
    """Write a run's curves, results and replays as a page, or compare the settings of many runs over their seeds."""
    from ..reports.exports.parquet import write_parquet
    from ..reports.runs.page import REPORT, report_files, write_report, write_sweep_report
    from ..store.finding import find_runs
    from ..store.run import MANIFEST, RunFolder
    from ..store.sweep import SweepFolder

    given = list({folder.path: folder for folder in map(RunFolder, runs)}.values())
    found: dict[object, RunFolder] = {}
    for folder in given:
        if not (below := find_runs(folder.path)):
            raise InputError(f"{folder.path} is not a run, and holds none: there is no {MANIFEST} in it or below it.")
        found |= {run.path: run for run in below}
    if output is None and len(given) == 1:
        if isinstance(page := given[0].path / REPORT, Path) and is_signed(page):
            raise InputError(f"{page} compares other runs. Move it, or give -o another name.")
        if given[0].path in found:
            write_report(given[0])
            write_parquet(given[0])
        else:
            print(write_sweep_report(SweepFolder(given[0].path)))
        print(f"Wrote {page}")
        return
    signed = b"" if output else signature(ascii(sorted(map(str, found))).encode())
    output = output or default_page(Path(REPORT).stem, signed)
    check_page(output)
    for name, data in report_files(list(found.values()), output.name, output.absolute().parent).items():
        write_file(output.parent / name, data + signed if name == output.name else data)
    print(f"Wrote {output}")
