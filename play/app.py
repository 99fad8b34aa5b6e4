"""The game API's routes."""

import asyncio
import secrets
from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import Annotated, Any, NamedTuple, get_args

from fastapi import Depends, FastAPI
from fastapi.responses import HTMLResponse, JSONResponse, StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel

from ..conf.game import MapName
from ..envs.engine.batch import Engine
from ..envs.maps import load_map
from ..envs.saved.games import read_game
from ..policies.agents import turn_in
from ..reports.pages.drawing import Drawing, drawing
from ..reports.pages.records import Frame
from ..reports.pages.replay import game_values, replay_page
from ..reports.pages.templates import render
from . import moves, views
from .game import Game
from .guards import Problem, guard
from .lobby import Lobby
from .readings import Reading, position_state, reading
from .requests import Evaluation, Join, NewGame, Orders, Position, RefusalError, Round
from .roster import Advice, AgentInfo, Candidates, Roster
from .views import view

MAX_STREAMS = 8  # for each seat
_LOOK_SECONDS = 0.2
_LOOKS_PER_COMMENT = 75  # which keeps a quiet connection open


class Streams:
    def __init__(self, lobby: Lobby) -> None:
        self._lobby = lobby
        self._open = Counter[tuple[str, str]]()
        self.is_closing = False

    @contextmanager
    def place(self, game_id: str, power: str) -> Iterator[None]:
        if self._open[game_id, power] >= MAX_STREAMS:
            raise RefusalError(HTTPStatus.TOO_MANY_REQUESTS, f"A seat may have {MAX_STREAMS} streams. Close one.")
        self._open[game_id, power] += 1
        try:
            yield
        finally:
            self._open -= Counter([(game_id, power)])

    async def events(self, game_id: str, power: str) -> AsyncIterator[str]:
        """The view now, and whenever it changes, until the game is over or deleted."""
        seen, sent, looks = None, "", 0
        with suppress(RefusalError):
            while not self.is_closing and not (seen and seen.is_over):
                before, seen, looks = seen, self._lobby.get(game_id), looks + 1
                if (
                    seen is not before
                    and (text := (await asyncio.to_thread(view, seen, power)).model_dump_json()) != sent
                ):
                    yield f"data: {(sent := text)}\n\n"
                elif looks % _LOOKS_PER_COMMENT == 0:
                    yield ":\n\n"
                await asyncio.sleep(_LOOK_SECONDS)


_bearer = HTTPBearer(auto_error=False, description="The token that creating or joining the game gave you.")


class Seat(NamedTuple):
    game: Game
    power: str


class Ticket(BaseModel):
    """A seat. Keep the token: the server stores only its hash."""

    id: str
    power: str
    token: str


def make_app(lobby: Lobby, roster: Roster, hosts: Collection[str] | None) -> FastAPI:
    """Routes that do work are plain functions, which FastAPI runs in threads."""
    refused: Any = {"4XX": {"model": Problem}, "5XX": {"model": Problem}}
    app = FastAPI(title="Détente's game API", version="1", docs_url=None, redoc_url=None, responses=refused)
    streams = app.state.streams = Streams(lobby)
    guard(app, hosts)

    async def seated(game_id: str, bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]) -> Seat:
        return Seat(*lobby.seat(game_id, bearer.credentials if bearer else None))

    async def streaming(seat: Annotated[Seat, Depends(seated)]) -> AsyncIterator[Seat]:
        with streams.place(seat.game.id, seat.power):
            yield seat

    Seated = Annotated[Seat, Depends(seated)]

    @app.get("/", include_in_schema=False)
    def page() -> HTMLResponse:
        return HTMLResponse(render("detente.play", "play.html", title="Play"))

    @app.get("/docs", include_in_schema=False)
    def docs() -> HTMLResponse:
        """FastAPI's own would load its scripts from elsewhere."""
        return HTMLResponse(render("detente.play", "docs.html", title="Game API", spec=app.openapi()))

    @app.get("/health/live")
    @app.get("/health/ready")
    async def health() -> dict[str, str]:
        """The agents are loaded before the server listens."""
        return {"status": "ok"}

    @app.get("/api/agents")
    async def list_agents() -> list[AgentInfo]:
        """The agents that a client may choose. The first is the default."""
        return roster.agents

    @app.get("/api/maps")
    def list_maps() -> dict[str, list[str]]:
        """Each map's powers."""
        return {name: list(load_map(name).powers) for name in get_args(MapName)}

    @app.get("/api/maps/{name}")
    def read_map(name: MapName) -> Drawing:
        """A map's picture."""
        return drawing(name)

    @app.post("/api/games", status_code=HTTPStatus.CREATED)
    def create_game(request: NewGame) -> Ticket:
        """Start a game and take a seat. Its id is the invitation to its open seats."""
        game = moves.start(request, secrets.token_hex(16), secrets.randbits(63), roster)
        return Ticket(id=game.id, power=game.creator, token=lobby.add(game))

    @app.get("/api/games/{game_id}")
    def read_game_summary(game_id: str) -> views.Summary:
        """The settings, the phase and the open seats."""
        return views.summary(lobby.get(game_id))

    @app.post("/api/games/{game_id}/join")
    def join_game(game_id: str, request: Join) -> Ticket:
        """Take an open seat."""
        power, token = lobby.join(game_id, request.power)
        return Ticket(id=game_id, power=power, token=token)

    @app.delete("/api/games/{game_id}", status_code=HTTPStatus.NO_CONTENT)
    def delete_game(seat: Seated) -> None:
        """Only its creator may."""
        if seat.power != seat.game.creator:
            raise RefusalError(HTTPStatus.FORBIDDEN, f"Only {seat.game.creator}, who created this game, may delete it.")
        lobby.delete(seat.game.id)

    @app.get("/api/games/{game_id}/view")
    def read_view(seat: Seated) -> views.View:
        """All that your seat may see, with its legal orders."""
        return views.view(*seat)

    @app.get("/api/games/{game_id}/events", response_class=StreamingResponse)
    async def stream_views(seat: Annotated[Seat, Depends(streaming)]) -> StreamingResponse:
        """Server-sent events: your view now, and again whenever it changes, until the game is over."""
        events = streams.events(seat.game.id, seat.power)
        return StreamingResponse(events, media_type="text/event-stream", headers={"Cache-Control": "no-store"})

    @app.post("/api/games/{game_id}/orders")
    def submit_orders(seat: Seated, request: Orders) -> views.View:
        """If yours are the last, the agents order and the game goes on before this returns."""
        game = lobby.change(seat.game.id, lambda game: moves.order(game, seat.power, request, roster))
        return views.view(game, seat.power)

    @app.post("/api/games/{game_id}/press")
    def submit_press(seat: Seated, request: Round) -> views.View:
        """Speak in this round. An empty list passes."""
        game = lobby.change(seat.game.id, lambda game: moves.speak(game, seat.power, request, roster))
        return views.view(game, seat.power)

    @app.post("/api/games/{game_id}/check")
    def check_texts(seat: Seated, request: Evaluation) -> Reading:
        """How orders and messages would be read, and what is wrong with each order. It hands nothing in."""
        moves.check_turn(seat.game, seat.power, request.phase)
        return reading(seat.game, seat.power, request)

    @app.get("/api/games/{game_id}/conversation")
    def read_conversation(seat: Seated) -> list[Frame]:
        """The press and the deals of every past phase, as your seat saw them."""
        return views.conversation(*seat)

    @app.get("/api/games/{game_id}/sentences")
    def list_sentences(seat: Seated) -> dict[str, list[str]]:
        """By recipient, the sentences that the negotiating bot understands and whose promises are checked."""
        return views.sentences(*seat)

    @app.get("/api/games/{game_id}/hint")
    def read_hint(seat: Seated, agent: str | None = None) -> Advice:
        """What an agent would order in your seat, knowing only what you know."""
        name, turn = roster.checked(agent), seat.game.turn(seat.power, seat.game.press_rounds)
        found = [] if seat.game.is_over else roster.advise(name, turn)
        return found[0] if found else Advice(agent=name, orders=[], probabilities={})

    @app.get("/api/games/{game_id}/advice")
    def read_advice(seat: Seated, agent: str | None = None) -> Candidates:
        """The turns that an agent would consider in your seat, with their probabilities and values."""
        name, turn = roster.checked(agent), seat.game.turn(seat.power, seat.game.press_rounds)
        if seat.game.is_over:
            return Candidates(agent=name, candidates=[], values=None)
        return roster.candidates(name, turn)

    @app.get("/api/games/{game_id}/saved")
    def read_saved_game(seat: Seated) -> JSONResponse:
        """The game so far in the `diplomacy` package's format, with the press that you may read."""
        return JSONResponse(views.saved_game(*seat))

    @app.get("/api/games/{game_id}/replay", response_class=HTMLResponse)
    def read_replay(seat: Seated) -> HTMLResponse:
        """The same as one self-contained page. On the standard map it has the values of `pretrained`."""
        game = read_game(views.saved_game(*seat), "The game")
        with roster.borrowed("pretrained") as player:
            values = game_values(player, game) if game.map.name == "standard" else None
        return HTMLResponse(replay_page(game, f"Your game as {seat.power.title()}", values))

    @app.post("/api/orders")
    def ask_agent(request: Position) -> Advice:
        """An agent's orders in any position."""
        name, engine = roster.checked(request.agent), Engine(request.map)
        found = roster.advise(name, turn_in(engine, position_state(request), request.power, request.seed))
        return found[0] if found else Advice(agent=name, orders=[], probabilities={})

    return app
