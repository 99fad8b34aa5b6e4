"""The game API: its routes, its event streams, and the checks and error responses that every request shares."""

import asyncio
import logging
import math
import secrets
from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import Annotated, Any, NamedTuple, get_args

from anyio.to_thread import current_default_thread_limiter
from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..conf.game import MapName
from ..envs.engine.batch import Engine
from ..envs.errors import InputError
from ..envs.maps import load_map
from ..envs.saved.games import read_game
from ..league.grading import review_game
from ..policies.agents import turn_in
from ..reports.pages.drawing import Drawing, drawing
from ..reports.pages.records import Frame
from ..reports.pages.replay import game_values, replay_page
from ..reports.pages.templates import render
from ..store.errors import StoreError
from . import moves, views
from .game import Game
from .lobby import Lobby
from .requests import MAX_BODY_BYTES, Evaluation, Join, NewGame, Orders, Position, RefusalError, Round
from .roster import Advice, AgentInfo, Candidates, Roster

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
MAX_STREAMS = 8  # for each seat
_POLL_SECONDS = 0.2
_POLLS_PER_COMMENT = 75  # which keeps a quiet connection open


logger = logging.getLogger(__name__)
_bearer = HTTPBearer(auto_error=False, description="The token that creating or joining the game gave you.")


class Streams:
    """The open streams of server-sent events, each of which polls its game."""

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
        seen, sent, polls = None, "", 0
        with suppress(RefusalError):
            while not self.is_closing and not (seen and seen.is_over):
                before, seen, polls = seen, self._lobby.get(game_id), polls + 1
                text = sent if seen is before else (await asyncio.to_thread(views.view, seen, power)).model_dump_json()
                if text != sent:
                    yield f"data: {(sent := text)}\n\n"
                elif polls % _POLLS_PER_COMMENT == 0:
                    yield ":\n\n"
                await asyncio.sleep(_POLL_SECONDS)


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
        """The agents that a client may choose. The first is the default, or with press the first that talks."""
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
    def check_texts(seat: Seated, request: Evaluation) -> moves.Reading:
        """How orders and messages would be read, and what is wrong with each order. It hands nothing in."""
        moves.check_turn(seat.game, seat.power, request.phase)
        return moves.reading(seat.game, seat.power, request, roster)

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
        name, turn = roster.checked(agent), seat.game.agents_turns([seat.power])
        found = [] if seat.game.is_over else roster.advise(name, turn)
        return found[0] if found else Advice(agent=name, orders=[], probabilities={})

    @app.get("/api/games/{game_id}/advice")
    def read_advice(seat: Seated, agent: str | None = None) -> Candidates:
        """The turns that an agent would consider in your seat, with their probabilities and values."""
        name, turn = roster.checked(agent), seat.game.agents_turns([seat.power])
        if seat.game.is_over:
            return Candidates(agent=name, candidates=[], values=None)
        return roster.candidates(name, turn)

    @app.get("/api/games/{game_id}/saved")
    def read_saved_game(seat: Seated) -> JSONResponse:
        """The game so far in the `diplomacy` package's format, with the press that you may read."""
        return JSONResponse(views.saved_game(*seat))

    @app.get("/api/games/{game_id}/replay", response_class=HTMLResponse)
    def read_replay(seat: Seated, review: bool = False) -> HTMLResponse:
        """The same as one self-contained page. On the standard map it has the values of `pretrained`, which with
        `review` also grades every turn."""
        game, title = read_game(views.saved_game(*seat), "The game"), f"Your game as {seat.power.title()}"
        if review:
            if game.map.name != "standard":
                raise InputError("Only a game on the standard map can be reviewed, since `pretrained` knows no other.")
            graded = review_game(game, "pretrained")
            return HTMLResponse(replay_page(game, title, graded.values, graded.turns))
        with roster.borrowed("pretrained") as player:
            values = game_values(player, game) if game.map.name == "standard" else None
        return HTMLResponse(replay_page(game, title, values))

    @app.post("/api/orders")
    def ask_agent(request: Position) -> Advice:
        """An agent's orders in any position."""
        name, engine = roster.checked(request.agent), Engine(request.map)
        found = roster.advise(name, turn_in(engine, moves.position_state(request), request.power, request.seed))
        return found[0] if found else Advice(agent=name, orders=[], probabilities={})

    return app


class Problem(BaseModel):
    """Why a request was refused. Nothing has changed."""

    detail: str


def guard(app: FastAPI, hosts: Collection[str] | None) -> None:
    """Add the checks on requests. `hosts` are the names allowed, which prevents DNS rebinding."""
    app.add_middleware(_RequestChecks, hosts=hosts)
    for kind in (RefusalError, InputError, RequestValidationError, StoreError):
        app.add_exception_handler(kind, _explain)


class _RequestChecks:
    """Middleware that refuses an unknown `Host` header, and a body that is too large."""

    def __init__(self, app: ASGIApp, hosts: Collection[str] | None) -> None:
        self._app, self._hosts = app, hosts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # With the default of 40 threads, 40 requests that wait for a slow API model would stall every other game.
        current_default_thread_limiter().total_tokens = math.inf
        size = 0

        async def limited() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > MAX_BODY_BYTES:
                raise HTTPException(
                    HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"A request may have {MAX_BODY_BYTES:,} bytes."
                )
            return message

        if scope["type"] == "http" and self._hosts:
            host = Headers(scope=scope).get("host", "").lower()
            if host not in self._hosts and host.rpartition(":")[0] not in self._hosts:
                refusal = _problem(HTTPStatus.BAD_REQUEST, f"This server answers only to {', '.join(self._hosts)}.")
                return await refusal(scope, receive, send)
        await self._app(scope, limited, send)


async def _explain(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RefusalError):
        challenge = {"WWW-Authenticate": "Bearer"} if error.status == HTTPStatus.UNAUTHORIZED else None
        return _problem(error.status, str(error), challenge)
    if isinstance(error, StoreError):
        logger.error("%s", error)
        return _problem(HTTPStatus.INSUFFICIENT_STORAGE, "The server cannot save the game. Its log says why.")
    if not isinstance(error, RequestValidationError):
        return _problem(HTTPStatus.UNPROCESSABLE_ENTITY, str(error))
    first = error.errors()[0]
    if first["type"] == "json_invalid" or tuple(first["loc"]) == ("body",):
        return _problem(HTTPStatus.UNPROCESSABLE_ENTITY, "The body must be a JSON object, sent as application/json.")
    return _problem(
        HTTPStatus.UNPROCESSABLE_ENTITY, f"{'.'.join(str(key)[:40] for key in first['loc'][1:])}: {first['msg']}."
    )


def _problem(status: HTTPStatus, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status, headers)
