"""`detente report`: a run, or a comparison of many, as one page."""

from pathlib import Path
from typing import Annotated

import typer

from ..envs.errors import InputError
from .pages import check_page, default_page, is_signed, signature, write_file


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
