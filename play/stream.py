"""A seat's view as server-sent events."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus

from .errors import RefusalError
from .lobby import Lobby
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
