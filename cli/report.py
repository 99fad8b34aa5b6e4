"""`detente report`: a run, or several side by side, as one page."""

from pathlib import Path
from typing import Annotated

import typer

from ..envs.errors import InputError
from .pages import check_page, write_file


def report(
    runs: Annotated[list[str], typer.Argument(help="Run folders, on a disk or at s3://. Several are compared.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The page to write.", show_default="RUN/report.html, or ./report.html"),
    ] = None,
) -> None:
    """Write a run's learning curves, ratings, results, openings, puzzles and replays as a page."""
    from ..reports.exports.parquet import write_parquet
    from ..reports.runs.page import MOST_RUNS, REPORT, report_files, write_report
    from ..store.run import RunFolder

    if len(runs) > MOST_RUNS:
        raise InputError(f"A report compares at most {MOST_RUNS} runs, not {len(runs)}.")
    folders = list({folder.path: folder for folder in map(RunFolder, runs)}.values())
    if output is None and len(folders) == 1:
        write_report(folders[0])
        write_parquet(folders[0])
        print(f"Wrote {folders[0].path / REPORT}")
        return
    output = output or Path(REPORT)
    check_page(output)
    for name, data in report_files(folders, output.name).items():
        write_file(output.parent / name, data)
    print(f"Wrote {output}")
