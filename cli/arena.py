"""`detente arena`: a leaderboard of the players in a YAML file."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from .matches import AsJson


def arena(
    file: Annotated[Path, typer.Argument(help="A YAML file of players and settings.")],
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="The arena's folder.", show_default="FILE without its suffix")
    ] = None,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="Give the requests, tokens and cost of what is left, and send nothing.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Play models, runs and bots at mixed tables, and write a leaderboard. The same command goes on after any stop."""
    from ..conf.arena import read_arena

    settings = read_arena(file)  # before the slow imports, so that a mistake is reported at once

    from ..league import arena_estimate
    from ..league.arena import Arena
    from ..league.arena_results import leaderboard
    from ..reports.arena.page import PAGE, write_page

    games = Arena(settings, out or file.with_suffix("" if file.suffix else ".arena"))
    if estimate:
        report = arena_estimate.estimate(games)
        (_print_json if as_json else _print_estimate)(report)
        return
    finished_before = len(games.results)
    try:
        games.play(lambda line: print(line, file=sys.stderr, flush=True))
    except BaseException:
        if len(games.results) > finished_before:
            write_page(games, leaderboard(games))
        raise
    report = leaderboard(games)
    write_page(games, report)
    report["page"] = str(games.folder.path / PAGE)
    (_print_json if as_json else _print_leaderboard)(report)


def _print_json(report: Mapping[str, Any]) -> None:
    print(json.dumps(report))


def _print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    columns = (Column(one, justify="right" if place else "left", overflow="fold") for place, one in enumerate(headings))
    table = Table(*columns, box=None)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False).print(table)


def _cell(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _print_estimate(report: Mapping[str, Any]) -> None:
    forms = {"requests": ",", "input_tokens": ",", "output_tokens": ",", "cost": ",.4f"}
    _print_table(
        ("Model", "Requests", "Tokens in", "Tokens out", "Cost", "Based on"),
        (
            (name, *(_cell(row[key], form) for key, form in forms.items()), row["basis"])
            for name, row in report["results"].items()
        ),
    )
    print("{games:,} games to play, in about {requests:,} requests and {tokens:,} tokens.".format_map(report))
    if unpriced := [name for name, row in report["results"].items() if row["cost"] is None]:
        print(f"The cost is unknown, and max_cost does not limit it. Give a price for {', '.join(unpriced)}.")
    else:
        print("They cost {cost:,.4f}. So far {spent:,.4f} of max_cost {max_cost:g} is spent.".format_map(report))
    if any(row["basis"] == "assumptions" for row in report["results"].values()):
        print("A model's reasoning can be far longer than assumed. To measure it, play with a small max_cost first.")


def _print_leaderboard(report: Mapping[str, Any]) -> None:
    from ..league.ratings import Rating

    ratings = {name: str(Rating(**rating)) for name, rating in report["ratings"].items()}
    ratings |= {name: f"{report['ratings'][name]['elo']:.0f} (anchor)" for name in ratings if name == report["anchor"]}
    forms = {"games": ",", "sum_of_squares": ".3f", "regret": ".4f", "tokens": ",", "cost": ",.4f"}
    _print_table(
        ("Player", "Rating (95%)", "Games", "Score", "Regret", "Tokens", "Cost"),
        (
            (name, ratings.get(name, "-"), *(_cell(row[key], form) for key, form in forms.items()))
            for name, row in report["results"].items()
        ),
    )
    real = sum(row["is_real"] for row in report["differences"])
    print(f"{real} of {len(report['differences'])} leads in rating are real after {report['games']:,} games.")
    if not report["finished"]:
        print(
            "Stopped at max_cost {max_cost:g}, with {spent:,.4f} spent and {games_due:,} games to go. To go on, raise "
            "it and run the same command.".format_map(report)
        )
    print(f"The page is {report['page']}")
