"""`detente play`: the page and the game API."""

import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from . import matches


def play(
    agents: Annotated[
        list[str] | None,
        typer.Option(
            "--agent",
            help=f"AGENT or NAME=AGENT, to offer beside pretrained and the bots. May be repeated. {matches.AGENT_HELP}",
            show_default="the newest champion under runs/",
        ),
    ] = None,
    temperature: Annotated[float, typer.Option(min=0, help="For trained agents.")] = 0.5,
    host: Annotated[str, typer.Option(help="Anyone who can reach this address can start games.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="With 0, any free one.")] = 8000,
    games_dir: Annotated[Path, typer.Option(help="Where games are kept.")] = Path("~/.detente/games"),
    max_games: Annotated[int, typer.Option(min=1, help="The most that are kept, finished or not.")] = 500,
    ray_serve: Annotated[bool, typer.Option("--ray-serve", help="Deploy on RAY_ADDRESS, or on a local Ray.")] = False,
) -> None:
    """Play against agents in a browser, or through the game API."""
    from ..play.servers import Settings, on_ray_serve, run_alone

    settings = Settings(tuple(agents or ()), temperature, str(games_dir.expanduser().absolute()), max_games, host, port)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        if not ray_serve:
            return run_alone(settings)
        from ..cluster.local import connect

        with connect(), on_ray_serve(settings):
            signal.signal(signal.SIGTERM, signal.default_int_handler)  # Ray has put in its own
            while True:
                signal.pause()
