"""`detente eval`: one seat against the rest."""

import functools
import gzip
import json
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import typer

from ..conf.evaluation import DEFAULT_GAMES, DEFAULT_MAX_YEAR, DEFAULT_OPPONENTS
from ..envs.errors import InputError
from . import playing


def _create(path: Path) -> BinaryIO:
    try:
        return path.open("xb")
    except OSError as error:
        raise InputError(f"Cannot create {path}: {error.strerror}. Give --save-games a new file's name.") from error


def _write_game(file: BinaryIO, agent: str, opponent: str, game: dict[str, Any]) -> None:
    """Each game is a gzip stream of its own and is written at once, so the file is whole however the command ends."""
    line = f"{json.dumps({'agent': agent, 'opponent': opponent, **game})}\n".encode()
    file.write(gzip.compress(line) if file.name.endswith(".gz") else line)
    file.flush()


def _seats(pairs: Iterable[str]) -> dict[str, str]:
    split = [pair.partition("=") for pair in pairs]
    if not all(agent for _, _, agent in split):
        raise InputError("--seat takes POWER=AGENT, such as --seat FRANCE=pretrained.")
    return {power: agent for power, _, agent in split}


def evaluate(
    agent: Annotated[str, typer.Argument(help=playing.AGENT_HELP)],
    # An option takes a fixed number of values, so in `--vs A B C` the last two arrive as arguments.
    more_opponents: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="[--vs AGENT...]")] = None,
    vs: Annotated[
        list[str] | None, typer.Option(help="One or more opponents.", show_default=" ".join(DEFAULT_OPPONENTS))
    ] = None,
    games: Annotated[int, typer.Option(min=1, help="Games against each opponent.")] = DEFAULT_GAMES,
    seed: playing.Seed = 0,
    max_year: playing.MaxYear = DEFAULT_MAX_YEAR,
    map_name: playing.MapName = "standard",
    fog: playing.Fog = False,
    press_rounds: playing.PressRounds = 0,
    seat: Annotated[
        list[str] | None, typer.Option(help="POWER=AGENT plays that power in place of the opponent.")
    ] = None,
    temperature: playing.Temperature = None,
    save_games: Annotated[Path | None, typer.Option(help="A new file for the games, one on each line.")] = None,
    as_json: playing.AsJson = False,
    ally: Annotated[str | None, typer.Option(help="An agent that plays the other power of a team.")] = None,
    team: Annotated[
        list[str] | None,
        typer.Option(help="POWER+POWER. Each game draws one.", show_default="ENGLAND+FRANCE and AUSTRIA+ITALY"),
    ] = None,
) -> None:
    """Play an agent in one seat against a table of each opponent, with the seat rotating."""
    from ..league.trials import Trial

    if more_opponents and not vs:
        raise InputError(f"eval takes one agent. To play against others, write: --vs {' '.join(more_opponents)}")
    trial = Trial(
        agent,
        [*(vs or DEFAULT_OPPONENTS), *(more_opponents or ())],
        games=games,
        seed=seed,
        max_year=max_year,
        map_name=map_name,
        fog=fog,
        press_rounds=press_rounds,
        seats=_seats(seat or ()),
        temperature=temperature,
        ally=ally,
        teams=[one.split("+") for one in team or ()],
    )
    with _create(save_games) if save_games else nullcontext() as file:
        if not as_json:
            print(f"{agent}: {playing.describe_games(map_name, fog, max_year, seed, trial.temperature)}; 95% intervals")
        for name in trial.opponents:
            result = trial.play(name, functools.partial(_write_game, file, agent, name) if file else None)
            if not as_json:
                print(f"against {name}: {result}", flush=True)
                for one, counts in trial.usage[name].items():
                    print(f"  {one}: {', '.join(f'{count:,} {key[4:]}' for key, count in counts.items())}")
    if as_json:
        print(json.dumps(trial.report()))
    elif rating := trial.rating():
        print(f"rating {rating}")
