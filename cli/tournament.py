"""`detente tournament`: a round robin and its table of ratings."""

import json
from dataclasses import asdict
from typing import Annotated, Any

import typer

from ..conf.evaluation import DEFAULT_GAMES, DEFAULT_MAX_YEAR
from . import playing


def tournament(
    agents: Annotated[list[str], typer.Argument(help=playing.AGENT_HELP)],
    games: Annotated[int, typer.Option(min=1, help="Games for each ordered pair.")] = DEFAULT_GAMES,
    seed: playing.Seed = 0,
    max_year: playing.MaxYear = DEFAULT_MAX_YEAR,
    map_name: playing.MapName = "standard",
    fog: playing.Fog = False,
    press_rounds: playing.PressRounds = 0,
    temperature: playing.Temperature = None,
    as_json: playing.AsJson = False,
) -> None:
    """Rate agents by a round robin. The first bot named anchors the scale; if there is none, dumbbot joins."""
    from rich.console import Console
    from rich.table import Column, Table

    from ..envs.engine.batch import Engine
    from ..league.lineup import Lineup
    from ..league.tournament import play_tournament

    engine = Engine(map_name, fog=fog, max_year=max_year, press_rounds=press_rounds)
    lineup = Lineup(agents, temperature)
    with lineup.keeping_replies("tournament", games, seed, max_year, map_name, fog, press_rounds):
        played = play_tournament(engine, lineup.players, games, seed)
    used = {**lineup.temperatures(), "api": lineup.take_usage()}
    if as_json:
        results: dict[str, dict[str, Any]] = {name: {} for name in played.ratings}
        for (player, opponent), match in played.matches.items():
            results[player][opponent] = match.summary()
        report = {"games": games, "map": map_name, "fog": fog, "max_year": max_year, "seed": seed}
        ratings = {name: asdict(rating) for name, rating in played.ratings.items()}
        figures = {**used, "anchor": played.anchor, "ratings": ratings, "results": results}
        print(json.dumps(report | figures))
        return
    settings = playing.describe_games(map_name, fog, max_year, seed)
    print(f"{games} games for each ordered pair: {settings}, {playing.describe_temperatures(used)}")
    table = Table(Column("Agent", overflow="fold"), Column("Rating", justify="right"), "95% interval", box=None)
    for name, rating in played.ratings.items():
        interval = "anchor" if name == played.anchor else rating.span
        table.add_row(name, f"{rating.elo:.0f}", interval)
    Console(markup=False, emoji=False).print(table)
    playing.print_usage(used["api"])
