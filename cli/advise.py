"""`detente advise`: an agent's candidate turns in one phase of a saved game."""

import itertools
import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ..envs.errors import InputError
from . import playing

_SHOWN = 10


def advise(
    file: Annotated[Path, typer.Argument(help="Saved games: JSON, one game or several, gzipped or not.")],
    power: Annotated[str, typer.Option(help="Such as FRANCE.")],
    phase: Annotated[str | None, typer.Option(help="Such as F1903M.", show_default="the last")] = None,
    agent: Annotated[str, typer.Option(help=playing.AGENT_HELP)] = "search:pretrained",
    game: Annotated[int, typer.Option(min=1, max=10**9, help="Which of the file's games, from 1.")] = 1,
    seed: playing.Seed = 0,
    temperature: playing.Temperature = None,
    as_json: playing.AsJson = False,
) -> None:
    """Show the turns that an agent considers for a power, with their probabilities and expected final scores."""
    import numpy as np

    from ..envs.engine.batch import Engine
    from ..envs.positions import phase_moment
    from ..envs.saved.games import read_games
    from ..league.matches import evaluation_seeds
    from ..league.recorded import positions
    from ..policies.search import advice

    if (saved := next(itertools.islice(read_games(file), game - 1, None), None)) is None:
        raise InputError(f"{file} has no game {game}.")
    played = list(positions(saved))
    moment = phase_moment(saved.map, phase) if phase else None
    if not (found := [one for one in played if moment in (None, phase_moment(saved.map, one[0].name))]):
        raise InputError(
            f"The game has no phase {phase} to order in. It has: {' '.join(one.name for one, _ in played)}"
        )
    (chosen, boards), seat = found[-1], saved.map.power_index(power)
    boards["seed"] = evaluation_seeds(1, seed)
    _, turns = Engine(saved.map.name).turns(boards, np.arange(len(saved.map.powers))[None] == seat)
    if not len(turns):
        raise InputError(f"{saved.map.powers[seat]} has no order to give in {chosen.name}.")
    given = advice.advise(playing.load_players([agent], temperature)[0][agent], turns)
    if as_json:
        print(json.dumps({"agent": agent, "phase": chosen.name, "power": saved.map.powers[seat], **asdict(given)}))
        return
    print(f"{saved.map.powers[seat]} in {chosen.name}, by {agent}\nChance  Value  Orders")
    for one in given.candidates[:_SHOWN]:
        value = "" if one.value is None else f"{one.value:.3f}"
        print(f"{one.probability:6.0%} {value:>6}  {', '.join(one.orders) or 'none'}")
    if given.values:
        print("Expected final scores:", ", ".join(f"{name} {value:.2f}" for name, value in given.values.items()))
