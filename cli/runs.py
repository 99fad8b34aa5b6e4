"""The commands that list runs and write pages: `runs`, `report` and `replay`.

A page that is named by default never replaces a page about something else. Only a name given with -o does.
"""

import hashlib
import itertools
import json
import os
import re
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ..envs.errors import InputError
from . import matches

_SIGNATURE = b"\n<!-- subject "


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
    """Escape control codes, which a run's name or error may hold and a terminal would obey."""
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
        if isinstance(page := given[0].path / REPORT, Path) and _is_signed(page):
            raise InputError(f"{page} compares other runs. Move it, or give -o another name.")
        if given[0].path in found:
            write_report(given[0])
            write_parquet(given[0])
        else:
            print(write_sweep_report(SweepFolder(given[0].path)))
        print(f"Wrote {page}")
        return
    signed = b"" if output else _signature(ascii(sorted(map(str, found))).encode())
    output = output or _default_page(Path(REPORT).stem, signed)
    _check_page(output)
    for name, data in report_files(list(found.values()), output.name, output.absolute().parent).items():
        _write_file(output.parent / name, data + signed if name == output.name else data)
    print(f"Wrote {output}")


def replay(
    file: matches.SavedGames,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The page to write.", show_default="NAME.html, or NAME-game-N.html"),
    ] = None,
    game: matches.GameNumber = 1,
    agent: Annotated[
        str | None, typer.Option(help="A board net, such as pretrained, whose values of each position are charted.")
    ] = None,
    review: Annotated[
        str | None,
        typer.Option(
            help="Grade every turn with this board net, such as pretrained, and show better orders for the costliest.",
            metavar="AGENT",
        ),
    ] = None,
) -> None:
    """Turn a saved game into a page with the map, the orders, the centres and the press."""
    from ..envs.saved.games import read_games
    from ..league.grading import review_game
    from ..reports.pages.replay import game_values, mistake_text, mistakes, replay_page

    if agent and review:
        raise InputError("--review charts its own agent's values. Leave --agent out.")
    name = re.sub(r"(?i)(?<=.)(\.[a-z]+)?(\.gz)?$", "", file.name)  # a number, as in game.12, is no suffix
    if output:
        _check_page(output)
        if output.exists() and file.exists() and output.samefile(file):
            raise InputError(f"{output} is the saved game itself. Give -o another name.")
    games, count, chosen = read_games(file), 0, None
    for found in itertools.islice(games, game):  # one at a time, since the file may not fit in memory
        count, chosen = count + 1, found
    if chosen is None or count < game:
        raise InputError(f"{file} has no game {game}: it holds {count}.")
    values, grades = None, None
    if review:
        graded = review_game(chosen, review)
        values, grades = graded.values, graded.turns
    if agent:
        from ..policies.agents import load_player

        if (values := game_values(load_player(agent), chosen)) is None:
            raise InputError(f"{agent} forecasts no final scores. Give a board net that does, such as pretrained.")
    page = replay_page(chosen, name if game == 1 else f"{name}, game {game}", values, grades)
    signed = b"" if output else _signature(page)
    output = output or _default_page(name if game == 1 else f"{name}-game-{game}", signed)
    _write_file(output, page + signed)
    print(f"Wrote {output}: {len(chosen.phases)} phases on the {chosen.map.name} map.")
    for grade in mistakes(grades or ())[:3]:
        print(f"In {grade.phase}, {mistake_text(grade)}.")
    try:
        if next(games, None):
            print(f"The file holds more games. For the next, add --game {game + 1}.")
    except InputError as error:
        print(f"The next game cannot be read. {error}")


def _signature(subject: bytes) -> bytes:
    """The last line of a page that was named by default, which holds a hash of its game or its runs."""
    return _SIGNATURE + f"{hashlib.sha256(subject).hexdigest()} -->".encode()


def _is_signed(page: Path) -> bool:
    return page.is_file() and _SIGNATURE in page.read_bytes()[-len(_signature(b"")) :]


def _default_page(stem: str, signed: bytes) -> Path:
    """The first of STEM.html, STEM-2.html and so on that is free, or that holds a page with this signature."""
    pages = (Path(f"{stem}-{number}.html" if number > 1 else f"{stem}.html") for number in itertools.count(1))
    return next(
        page for page in pages if not page.exists() or (_is_signed(page) and page.read_bytes().endswith(signed))
    )


def _check_page(output: Path) -> None:
    if output.is_dir() or (output.is_file() and output.suffix.lower() not in (".html", ".htm")):
        raise InputError(f"{output} exists, and is not a page. Give -o a name that ends in .html.")


def _write_file(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Give -o another place.") from None
