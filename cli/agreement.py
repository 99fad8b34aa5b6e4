"""`detente agreement`: how often an agent orders what the players of saved games did."""

import json
from pathlib import Path
from typing import Annotated

import typer

from . import playing


def agreement(
    agent: Annotated[str, typer.Argument(help=playing.AGENT_HELP)],
    files: Annotated[list[Path], typer.Argument(help="Saved games, or folders of them.")],
    seed: playing.Seed = 0,
    temperature: playing.Temperature = None,
    as_json: playing.AsJson = False,
) -> None:
    """Show an agent each movement phase of saved games, and count the recorded orders that it gives too."""
    from ..envs.saved.files import game_files
    from ..envs.saved.games import read_games
    from ..league import recorded
    from ..league.lineup import Lineup

    lineup = Lineup([agent], temperature)
    games = (game for path in files for file in game_files(path) for game in read_games(file))
    with lineup.keeping_replies("agreement", [str(path.resolve()) for path in files], seed):
        report = recorded.agreement(lineup.players[agent], games, seed)
    report |= {**lineup.temperatures(), "api": lineup.take_usage()}
    if as_json:
        print(json.dumps({"agent": agent, "seed": seed, **report}))
        return
    print(f"{agent}: seed {seed}, {playing.describe_temperatures(report)}; 95% intervals")
    for key, count in (("per_order", "orders"), ("per_turn", "turns")):
        low, high = report["intervals"][key]
        print(f"matches {report[key]:.1%} ({low:.1%} to {high:.1%}) of {report[count]:,} {count}")
    playing.print_usage(report["api"])
