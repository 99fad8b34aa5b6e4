"""The game API on Uvicorn, or as a Ray Serve application."""

import logging
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import Any

import uvicorn
from fastapi import FastAPI

from ..envs.errors import InputError
from .app import LOOPBACK, make_app
from .lobby import open_lobby
from .roster import Roster


@dataclass(frozen=True)
class Settings:
    agents: tuple[str, ...]
    temperature: float
    games_dir: str
    max_games: int
    host: str
    port: int

    @property
    def url_host(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host


@contextmanager
def open_app(settings: Settings, say: Callable[[str], None] = print) -> Iterator[FastAPI]:
    with open_lobby(settings.games_dir, settings.max_games) as lobby:
        roster = Roster(settings.agents, settings.temperature)
        if roster.champion:
            say(f"The champion is that of {roster.champion}.")
        say(f"Agents: {', '.join(agent.name for agent in roster.agents)}")
        yield make_app(lobby, roster, LOOPBACK if settings.url_host in LOOPBACK else None)


def run_alone(settings: Settings) -> None:
    with _listener(settings) as listener, open_app(settings) as app:

        class Server(uvicorn.Server):
            def handle_exit(self, sig: int, frame: FrameType | None) -> None:
                app.state.streams.is_closing = True  # or it would wait for them for ever
                super().handle_exit(sig, frame)

        _announce(settings, listener.getsockname()[1])
        Server(uvicorn.Config(app, log_level="warning")).run([listener])


@contextmanager
def on_ray_serve(settings: Settings) -> Iterator[None]:
    """Serve on the cluster that this process has joined. The one replica is on this node, with the games' files."""
    import ray
    from ray import serve

    from ..serving.replicas import listen_on_loopback_if_local

    with _listener(settings) as listener, open_app(settings):  # Serve would bury their errors in its logs
        port = listener.getsockname()[1]
    held = ExitStack()
    logging.getLogger("ray.serve").setLevel(logging.WARNING)

    def build() -> FastAPI:
        listen_on_loopback_if_local()
        return held.enter_context(open_app(settings, lambda _: None))

    logs = {"log_level": "WARNING", "enable_access_log": False}
    options: Any = {"num_cpus": 0, "label_selector": {"ray.io/node-id": ray.get_runtime_context().get_node_id()}}
    serve.start(proxy_location="HeadOnly", http_options={"host": settings.host, "port": port}, logging_config=logs)
    deployment = serve.deployment(
        serve.ingress(build)(), name="Play", max_ongoing_requests=1024, ray_actor_options=options
    )
    try:
        serve.run(deployment.bind(), name="detente-play", logging_config=logs)
        _announce(settings, port)
        yield
    finally:
        serve.delete("detente-play")


def _listener(settings: Settings) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        return socket.create_server((settings.host, settings.port), family=family, backlog=1024)
    except OSError as error:
        raise InputError(
            f"Cannot listen at {settings.url_host}:{settings.port}: {error.strerror}. Change --port or --host."
        ) from None


def _announce(settings: Settings, port: int) -> None:
    url = f"http://{settings.url_host}:{port}"
    print(f"Play at {url}/ and read about the API at {url}/docs. Ctrl-C stops the server.", flush=True)
