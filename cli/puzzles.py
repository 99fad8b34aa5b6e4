"""`detente puzzles`: an agent's pass rate on each tactical puzzle."""

import json
from typing import Annotated

import typer

from . import playing


def puzzles(
    agent: Annotated[str, typer.Argument(help=playing.AGENT_HELP)],
    attempts: Annotated[int, typer.Option(min=1, max=10_000, help="Attempts at each puzzle.")] = 100,
    seed: playing.Seed = 0,
    fog: playing.Fog = False,
    temperature: playing.Temperature = None,
    as_json: playing.AsJson = False,
) -> None:
    """Set an agent tactical puzzles on the standard map, with random play's pass rate beside each."""
    from rich.console import Console
    from rich.table import Column, Table

    from ..league.lineup import Lineup
    from ..league.puzzles import set_puzzles
    from ..league.puzzles_book import PUZZLES

    lineup = Lineup([agent], temperature)
    with lineup.keeping_replies("puzzles", attempts, seed, fog):
        report = set_puzzles(PUZZLES, lineup.players[agent], attempts, seed, fog)
    report |= {**lineup.temperatures(), "api": lineup.take_usage()}
    if as_json:
        print(json.dumps({"agent": agent, "fog": fog, "seed": seed, **report}))
        return
    used = playing.describe_temperatures(report)
    print(f"{agent}: {attempts} attempts at each{' with fog' if fog else ''}, seed {seed}, {used}")
    table = Table("Puzzle", *(Column(name, justify="right") for name in ("Passed", "95% interval", "Random")), box=None)
    for name, result in {**report["puzzles"], "all": report}.items():
        low, high = result["interval"]
        table.add_row(
            name, f"{result['pass_rate']:.0%}", f"{low:.0%} to {high:.0%}", f"{result['random_pass_rate']:.1%}"
        )
    Console().print(table)
    playing.print_usage(report["api"])
