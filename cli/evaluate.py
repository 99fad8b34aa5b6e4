"""`detente eval`: one seat against the rest."""

import gzip
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from ..conf.evaluation import DEFAULT_GAMES, DEFAULT_MAX_YEAR, DEFAULT_OPPONENTS
from ..envs.errors import InputError
from . import playing


@contextmanager
def _saving_games(path: Path, command: str) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Write each game as it comes. A hidden note beside the file lets only the same command go on with it.

    That command plays the games again, into a second file that replaces the first once it has caught up.
    """
    note, spare = (path.with_name(f".{path.name}.{suffix}") for suffix in ("unfinished", "partial"))
    try:
        is_behind = path.exists() and note.exists() and note.read_bytes() == command.encode()
        file = spare.open("wb") if is_behind else path.open("xb")
        note.write_text(command)
    except OSError as error:
        raise InputError(f"Cannot create {path}: {error.strerror}. Give --save-games a new file's name.") from error

    def save(game: dict[str, Any]) -> None:
        nonlocal is_behind
        line = f"{json.dumps(game)}\n".encode()
        # Each game is a gzip stream of its own and is written at once, so the file is whole however the command ends.
        file.write(gzip.compress(line) if path.name.endswith(".gz") else line)
        file.flush()
        if is_behind and file.tell() >= path.stat().st_size:
            spare.replace(path)
            is_behind = False

    try:
        with file:
            yield save
        if is_behind:
            spare.replace(path)
        note.unlink(missing_ok=True)
    finally:
        spare.unlink(missing_ok=True)
        if path.exists() and not path.stat().st_size:
            path.unlink()
            note.unlink(missing_ok=True)


def _seats(pairs: Iterable[str]) -> dict[str, str]:
    split = [pair.partition("=") for pair in pairs]
    if not all(agent for _, _, agent in split):
        raise InputError("--seat takes POWER=AGENT, such as --seat FRANCE=pretrained.")
    if len({power.upper() for power, _, _ in split}) < len(split):
        raise InputError("--seat names the same power twice. Give each power one agent.")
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
    with trial.keeping_replies(), _saving_games(save_games, trial.command) if save_games else nullcontext() as save:
        if not as_json:
            print(f"{agent}: {playing.describe_games(map_name, fog, max_year, seed)}; 95% intervals", flush=True)
        for name in trial.opponents:
            result = trial.play(name, save)
            if not as_json:
                print(f"against {name}: {result}", flush=True)
                playing.print_usage(trial.usage[name])
        report = trial.report()
    if as_json:
        print(json.dumps(report))
        return
    print(playing.describe_temperatures(report))  # a server may refuse one, so it is known only now
    if rating := trial.rating():
        print(f"rating {rating}")
