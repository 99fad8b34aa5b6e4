"""`detente eval`: one seat against the rest."""

import functools
import gzip
import json
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

from ..envs.errors import InputError
from . import playing

_DEFAULT_OPPONENTS = ("random", "greedy", "dumbbot")


def _create(path: Path) -> TextIO:
    try:
        return gzip.open(path, "xt", encoding="utf-8") if path.suffix == ".gz" else path.open("x", encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot create {path}: {error.strerror}. Give --save-games a new file's name.") from error


def _write_game(file: TextIO, agent: str, opponent: str, game: dict[str, Any]) -> None:
    print(json.dumps({"agent": agent, "opponent": opponent, **game}), file=file)


def _seats(game_map: Any, pairs: Iterable[str]) -> dict[str, str]:
    split = [pair.partition("=") for pair in pairs]
    if not all(agent for _, _, agent in split):
        raise InputError("--seat takes POWER=AGENT, such as --seat FRANCE=pretrained.")
    return {game_map.powers[game_map.power_index(power)]: agent for power, _, agent in split}


def evaluate(
    agent: Annotated[str, typer.Argument(help=playing.AGENT_HELP)],
    # An option takes a fixed number of values, so in `--vs A B C` the last two arrive as arguments.
    more_opponents: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="[--vs AGENT...]")] = None,
    vs: Annotated[
        list[str] | None, typer.Option(help="One or more opponents.", show_default=" ".join(_DEFAULT_OPPONENTS))
    ] = None,
    games: Annotated[int, typer.Option(min=1, help="Games against each opponent.")] = playing.DEFAULT_GAMES,
    seed: playing.Seed = 0,
    max_year: playing.MaxYear = playing.DEFAULT_MAX_YEAR,
    map_name: playing.MapName = "standard",
    fog: playing.Fog = False,
    press_rounds: playing.PressRounds = 0,
    seat: Annotated[
        list[str] | None, typer.Option(help="POWER=AGENT plays that power in place of the opponent.")
    ] = None,
    temperature: playing.Temperature = None,
    save_games: Annotated[Path | None, typer.Option(help="A new file for the games, one on each line.")] = None,
    as_json: playing.AsJson = False,
) -> None:
    """Play an agent in one seat against a table of each opponent, with the seat rotating."""
    from ..envs.engine.batch import Engine
    from ..league.matches import play_match
    from ..league.ratings import ANCHORS, rate
    from ..policies.api.player import take_usage
    from ..policies.seats import with_seats

    if more_opponents and not vs:
        raise InputError(f"eval takes one agent. To play against others, write: --vs {' '.join(more_opponents)}")
    opponents = dict.fromkeys([*(vs or _DEFAULT_OPPONENTS), *(more_opponents or ())])
    engine = Engine(map_name, fog=fog, max_year=max_year, press_rounds=press_rounds)
    seats = _seats(engine.map, seat or ())
    players, temperature = playing.load_players([agent, *opponents, *seats.values()], temperature)
    results, usage, fixed = {}, {}, {power: players[name] for power, name in seats.items()}
    with _create(save_games) if save_games else nullcontext() as file:
        if not as_json:
            print(f"{agent}: {playing.describe_games(map_name, fog, max_year, seed, temperature)}; 95% intervals")
        for name in opponents:
            save = functools.partial(_write_game, file, agent, name) if file else None
            results[name] = play_match(engine, players[agent], with_seats(players[name], fixed), games, seed, save)
            usage[name] = {one: counts for one, player in players.items() if (counts := take_usage([player]))}
            if not as_json:
                print(f"against {name}: {results[name]}", flush=True)
                for one, counts in usage[name].items():
                    print(f"  {one}: {', '.join(f'{count:,} {key[4:]}' for key, count in counts.items())}")
    against_bots = {name: result for name, result in results.items() if name in ANCHORS and not (seats or press_rounds)}
    rating = rate(against_bots) if against_bots else None
    if as_json:
        report = {"agent": agent, "games": games, "map": map_name, "fog": fog, "max_year": max_year, "seed": seed}
        report |= {"press_rounds": press_rounds, "seats": seats}
        summaries = {name: result.summary() | {"api": usage[name]} for name, result in results.items()}
        rated = asdict(rating) if rating else None
        print(json.dumps({**report, "temperature": temperature, "results": summaries, "rating": rated}))
    elif rating:
        print(f"rating {rating}")
