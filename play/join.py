"""A seat on a server of the `diplomacy` package, played through that package's own client.

A seat asks twice a second whether its game has changed, and then fetches the server's own copy of it. It does not
follow the client's running copy, which breaks when a server restarts from an older backup.
"""

import asyncio
import json
import logging
import queue
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.pool import AsyncResult, ThreadPool
from typing import Any, TypeVar

from diplomacy.client.connection import connect
from diplomacy.utils.exceptions import GameFinishedException, ResponseException, TokenException
from tornado.httpclient import HTTPClientError
from tornado.websocket import WebSocketError

from ..envs.errors import InputError
from ..envs.maps import load_map
from ..envs.notation import is_waiver, parse_order
from ..envs.positions import state_board
from ..envs.submission import as_offered
from ..policies.agents import Agent, load_agent

T = TypeVar("T")
POLL_SECONDS = 0.5
PATIENCE_SECONDS = 1800  # for a server that was lost to come back
PRESS_ROUNDS = 3
_LATE_ROUNDS = 8  # in which a seat that is ready still answers, so that two models cannot talk for ever
_LOST = (OSError, TokenException, HTTPClientError, WebSocketError)


@dataclass(frozen=True)
class Table:
    """The game that seats join."""

    host: str
    port: int
    game: str
    password: str  # of the seats' accounts
    game_password: str | None = None
    press_seconds: float = 10


@dataclass
class Outcome:
    power: str
    user: str
    ended: str = ""  # `completed`, `canceled`, `eliminated` or `removed`
    phases: int = 0  # in which the server took the agent's own orders
    messages: int = 0
    refused_orders: int = 0
    rejoined: int = 0


class _NoGames(dict[str, Any]):
    """In place of a channel's running games, so that its client asks the server each time and changes no copy."""

    def __contains__(self, _: object) -> bool:
        return False


class Seat:
    def __init__(self, table: Table, power: str, user: str, agent: Agent, say: Callable[[str], None]) -> None:
        self._table, self._agent, self._say = table, agent, say
        self.outcome = Outcome(power, user)
        self._stand_in = load_agent("dumbbot")
        self._thinker = ThreadPool(1)  # whose thread, unlike an executor's, does not hold up Ctrl-C
        self._thought: AsyncResult[Any] | None = None
        self._rounds = Counter[str]()  # of press, by phase
        self._ordered: set[str] = set()
        self._heard_at: float | None = None  # when the seat last had its place on the server
        self._phase = "-"

    def play(self) -> Outcome:
        """Play until the game ends for this seat. A lost connection's callbacks end with its own event loop."""
        table, is_lost = self._table, False
        with self._thinker:
            while not self.outcome.ended:
                try:
                    socket.create_connection((table.host, table.port), 10).close()  # the client would try for a minute
                    is_lost = False
                    asyncio.run(self._session())
                except _LOST as error:
                    cause = str(error) or type(error).__name__
                    if self._heard_at is None or time.monotonic() - self._heard_at > PATIENCE_SECONDS:
                        raise InputError(
                            f"No diplomacy server answers at {table.host}:{table.port} ({cause})."
                        ) from None
                    if not is_lost:
                        self._log(f"lost the server ({cause}), and will join again")
                    is_lost = True
                    time.sleep(POLL_SECONDS)
        self._log(f"is done: {self.outcome.ended}")
        return self.outcome

    def _log(self, text: str) -> None:
        self._say(f"{self._phase} {self.outcome.power} {text}")

    async def _session(self) -> None:
        connection = await connect(self._table.host, self._table.port)
        following = asyncio.create_task(self._follow(connection))
        try:
            while not (await asyncio.wait([following], timeout=POLL_SECONDS))[0]:
                if not connection.is_reconnecting.is_set() or connection.connection_count > 1:
                    raise ConnectionError("the connection closed")
            self.outcome.ended = following.result()
        except TokenException:
            raise
        except ResponseException as error:
            what = f"{self.outcome.user} as {self.outcome.power} in game {self._table.game}"
            raise InputError(f"The server refused {what}: {error.message!r}") from None
        finally:
            if connection.connection:
                connection.connection.close()

    async def _follow(self, connection: Any) -> str:
        """Sign in, take the seat, and play each phase as it comes. Returns why that ended."""
        self._channel = await connection.authenticate(self.outcome.user, self._table.password)
        self._channel.game_id_to_instances = _NoGames()
        playing: asyncio.Task[None] | None = None
        seen, is_seated = None, False
        while True:
            if not (found := await self._channel.get_games_info(games=[self._table.game])):
                raise InputError(f"The server has no game {self._table.game!r}.")
            info, self._changed_at = found[0], found[0].timestamp
            if info.status in ("completed", "canceled"):
                return str(info.status)
            load_map(info.map_name)  # refuses a map that no agent plays, before the seat is taken
            if is_seated and self.outcome.power not in info.controlled_powers:
                return "removed"
            if "POWER_CHOICE" not in info.rules and len(info.controlled_powers) == 1 and not is_seated:
                (self.outcome.power,) = info.controlled_powers  # the power that the server dealt this user before
            try:
                if playing and playing.done():
                    ended, playing, seen = playing, None, None
                    ended.result()
                if (info.phase, info.status) != seen:
                    if playing:
                        playing.cancel()
                    game = await self._fetch()
                    seen, self._phase = (game.current_short_phase, game.status), game.current_short_phase
                    if not is_seated:
                        self._log(f"has joined game {self._table.game} as {self.outcome.user}. It is {game.status}")
                        self.outcome.rejoined += self._heard_at is not None
                    playing, is_seated = asyncio.create_task(self._play_phase(game)), True
                    # Or asyncio would print the server's refusal of a task whose game has just ended.
                    playing.add_done_callback(lambda task: task.cancelled() or task.exception())
            except GameFinishedException:
                pass
            except ResponseException as error:
                if error.message.endswith("is eliminated."):
                    return "eliminated"
                if isinstance(error, TokenException) or not is_seated:
                    raise
                self._log(f"was refused: {error.message!r}")  # as when the phase has just ended
            self._heard_at = time.monotonic()
            await asyncio.sleep(POLL_SECONDS)

    async def _fetch(self) -> Any:
        """The game as the server has it. Joining again is the one request that shows a power its own orders."""
        table = self._table
        game = await self._channel.join_game(
            game_id=table.game, power_name=self.outcome.power, registration_password=table.game_password
        )
        self.outcome.power = game.role
        for name in game.powers.keys() - {game.role}:
            game.powers[name].adjust = []  # the server hides the others' moves, but not their retreats and builds
        return game

    async def _play_phase(self, game: Any) -> None:
        """Talk, order and answer, until this task is cancelled."""
        phase, power = game.current_short_phase, game.role
        talks = phase.endswith("M") and not game.no_press
        # A request to wait that crossed the end of the last phase holds up this one, even with nothing to order.
        if game.is_game_active and (game.get_orderable_locations(power) or not game.power.does_not_wait()):
            if not game.power.order_is_set:
                # The server removes a player who has no orders at the deadline, and the agent may be slow.
                await game.set_orders(orders=self._stand_in.orders(game, power), wait=True)
                self._log("holds the phase open, with dumbbot's orders until the agent's are ready")
            if talks:
                game = await self._negotiate(game)
            await self._order(game)
            while talks and self._rounds[phase] < PRESS_ROUNDS + _LATE_ROUNDS:
                heard, changed_at = _received(game), self._changed_at
                game = await self._fetch_in(phase)
                if _received(game) > heard:
                    await game.wait()
                    await self._speak(game)
                    await self._order(game)
                while self._changed_at == changed_at:
                    await asyncio.sleep(POLL_SECONDS)
        await asyncio.Event().wait()

    async def _fetch_in(self, phase: str) -> Any:
        game = await self._fetch()
        if game.current_short_phase != phase:
            await asyncio.Event().wait()  # `_follow` is about to see that too
        return game

    async def _negotiate(self, game: Any) -> Any:
        """Speak in rounds, for `press_seconds` or half of the time to the deadline. Returns the game after them."""
        phase, left = game.current_short_phase, float("inf")
        if game.deadline:
            plan = (await game.query_schedule()).schedule
            left = (plan.time_added + plan.delay - plan.current_time) * plan.time_unit
        started, seconds = time.monotonic(), min(self._table.press_seconds, left / 2)
        while self._rounds[phase] < PRESS_ROUNDS and time.monotonic() - started < left / 2:
            await self._speak(game)
            if game.messages:  # it has sent or received something, so answers may be on their way
                await asyncio.sleep(seconds / PRESS_ROUNDS)
                game = await self._fetch_in(phase)
        return game

    async def _speak(self, game: Any) -> None:
        self._rounds[game.current_short_phase] += 1
        for message in await self._think(lambda: self._agent.speak(game, game.role, PRESS_ROUNDS)):
            if game.public_press and not message.is_global():
                self._log(f"may not write to {message.recipient} alone in this game")
            else:
                await game.send_game_message(message=message)
                self.outcome.messages += 1
                self._log(f"wrote to {message.recipient}: {json.dumps(message.message)}")

    async def _order(self, game: Any) -> None:
        """Send the agent's orders, read them back, and tell the server that it need not wait."""
        phase, power = game.current_short_phase, game.role
        orders = await self._think(lambda: self._agent.orders(game, power))
        for _ in range(2):
            await game.set_orders(orders=orders, wait=True)
            taken = (await self._fetch_in(phase)).get_orders(power)
            if not (dropped := _dropped(game, orders, taken)):
                break
        self._ordered.add(phase)
        self.outcome.phases = len(self._ordered)
        self.outcome.refused_orders += len(dropped)
        self._log(f"ordered, and the server has: {', '.join(taken) or 'nothing'}")
        if dropped:
            self._log(f"had these orders dropped by the server, twice: {json.dumps(dropped)}")
        await game.no_wait()

    async def _think(self, work: Callable[[], T]) -> T:
        """Call the agent in its thread, so that the seat keeps its deadlines. An earlier call must end first."""
        while self._thought and not self._thought.ready():
            await asyncio.sleep(POLL_SECONDS / 20)
        thought = self._thought = self._thinker.apply_async(work)
        while not thought.ready():
            await asyncio.sleep(POLL_SECONDS / 20)
        return thought.get()


def _received(game: Any) -> int:
    return sum(message.sender != game.role for message in game.messages.values())


def _dropped(game: Any, sent: Sequence[str], taken: Sequence[str]) -> list[str]:
    """The orders that the server does not have. It drops illegal ones in silence, and may respell the others."""
    game_map = load_map(game.map_name)
    board = state_board(game_map, game.get_state())[0]
    codes = [parse_order(game_map, board, text) for text in taken]
    missing = (text for text in sent if not as_offered(game_map, parse_order(game_map, board, text), codes))
    return [text for text in missing if text not in taken and not is_waiver(game_map, text)]


def play_seats(seats: Sequence[Seat]) -> list[Outcome]:
    """Play the seats side by side until all are done. The first error ends the call."""
    logging.getLogger("diplomacy").setLevel(logging.CRITICAL)  # the client prints what the seats report themselves
    endings = queue.Queue[BaseException | None]()

    def play(seat: Seat) -> None:
        try:
            seat.play()
        except BaseException as error:
            endings.put(error)
        else:
            endings.put(None)

    for seat in seats:
        threading.Thread(target=play, args=(seat,), daemon=True).start()
    for _ in seats:
        if error := endings.get():
            raise error
    return [seat.outcome for seat in seats]
