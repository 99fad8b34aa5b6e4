"""The `join` command: seats on a server of the `diplomacy` package."""

import json
import os
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from typing import Annotated
from urllib.parse import urlsplit

import typer

from ..envs.errors import InputError
from . import matches

PASSWORD, GAME_PASSWORD = "DETENTE_SERVER_PASSWORD", "DETENTE_GAME_PASSWORD"


def join(
    server: Annotated[str, typer.Argument(metavar="HOST:PORT", help="A server of the diplomacy package.")],
    game: Annotated[str, typer.Option(help="The game's id there.")],
    power: Annotated[list[str], typer.Option(help="Such as FRANCE. Repeat it for more seats.")],
    agent: Annotated[list[str], typer.Option(help="One agent for all seats, or one for each --power.")],
    user: Annotated[str, typer.Option(help="The account of each seat.")] = "detente-{power}",
    press_seconds: Annotated[
        float, typer.Option(min=0, max=1e6, help="How long a seat that talks negotiates before it orders.")
    ] = 10,
    seed: matches.Seed = 0,
    temperature: matches.Temperature = None,
    as_json: matches.AsJson = False,
) -> None:
    """Play one or more powers, with press, in a game on a server of the diplomacy package.

    The account's password is in DETENTE_SERVER_PASSWORD, and the game's, if it has one, in DETENTE_GAME_PASSWORD.
    """
    (host, port), powers = _address(server), [one.strip().upper() for one in power]
    if not (password := os.environ.get(PASSWORD)):
        raise InputError(
            f"Set {PASSWORD} to the account's password. The server makes an account that it does not have."
        )
    if len(set(powers)) < len(powers) or len(agent) not in (1, len(powers)):
        raise InputError("Name each --power once, and give one --agent for all of them or one for each.")

    from ..play.join import Seat, Table, play_seats
    from ..policies.agents import DEFAULT_TEMPERATURE, load_agent

    def say(text: str) -> None:
        typer.echo(f"{datetime.now():%H:%M:%S} {text}", err=as_json)

    table = Table(host, port, game, password, os.environ.get(GAME_PASSWORD) or None, press_seconds)
    names, seats = agent if len(agent) > 1 else agent * len(powers), []
    for number, (own, name) in enumerate(zip(powers, names, strict=True)):
        player = load_agent(
            name, seed + number, temperature=DEFAULT_TEMPERATURE if temperature is None else temperature
        )
        seats.append(Seat(table, own, user.replace("{power}", own.lower()), player, say))
    outcomes = play_seats(seats)
    if as_json:
        print(json.dumps({"game": game, "seats": [asdict(outcome) for outcome in outcomes]}))


def _address(server: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(f"//{server.removeprefix('ws://')}")
        if parts.hostname and parts.port and ":" not in parts.hostname:
            return parts.hostname, parts.port
    raise InputError(f"{server!r} is not HOST:PORT, such as localhost:8432.")
