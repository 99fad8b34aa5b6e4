"""`detente replay`: a saved game as one HTML file."""

import itertools
from pathlib import Path
from typing import Annotated

import typer

from ..envs.errors import InputError
from .pages import check_page, default_page, signature, write_file


def replay(
    file: Annotated[Path, typer.Argument(help="Saved games: JSON, one game or several, gzipped or not.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The page to write.", show_default="NAME.html, or NAME-game-N.html"),
    ] = None,
    game: Annotated[int, typer.Option(min=1, max=10**9, help="Which of the file's games, from 1.")] = 1,
    agent: Annotated[
        str | None, typer.Option(help="A board net, such as pretrained, whose values of each position are charted.")
    ] = None,
) -> None:
    """Turn a saved game into a page with the map, the orders, the centres and the press."""
    from ..envs.saved.games import read_games
    from ..reports.pages.replay import replay_page

    name = file.name.removesuffix(".gz").removesuffix(".json").removesuffix(".jsonl")
    if output:
        check_page(output)
        if output.exists() and file.exists() and output.samefile(file):
            raise InputError(f"{output} is the saved game itself. Give -o another name.")
    games, count, chosen = read_games(file), 0, None
    for found in itertools.islice(games, game):
        count, chosen = count + 1, found
    if chosen is None or count < game:
        raise InputError(f"{file} has no game {game}: it holds {count}.")
    values = None
    if agent:
        from ..policies.agents import load_player
        from ..reports.pages.values import game_values

        if (values := game_values(load_player(agent), chosen)) is None:
            raise InputError(f"{agent} forecasts no final scores. Give a board net that does, such as pretrained.")
    page = replay_page(chosen, name if game == 1 else f"{name}, game {game}", values)
    signed = b"" if output else signature(page)
    output = output or default_page(name if game == 1 else f"{name}-game-{game}", signed)
    write_file(output, page + signed)
    print(f"Wrote {output}: {len(chosen.phases)} phases on the {chosen.map.name} map.")
    try:
        if next(games, None):
            print(f"The file holds more games. For the next, add --game {game + 1}.")
    except InputError as error:
        print(f"The next game cannot be read. {error}")
