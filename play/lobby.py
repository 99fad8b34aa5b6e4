"""The server's games and their seats' tokens. Each game is one file, written before a request is answered."""

import hashlib
import logging
import re
import secrets
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from http import HTTPStatus

from ..envs.errors import InputError
from ..store import documents
from ..store.disk import Disk
from ..store.errors import StoreError
from .game import Game
from .requests import RefusalError

_FILE = re.compile(r"[0-9a-f]{32}\.json")

logger = logging.getLogger(__name__)


class Lobby:
    """Any thread may call it. Readers never wait, since a game is replaced and not changed."""

    def __init__(self, folder: Disk, most_games: int) -> None:
        self._folder, self._most = folder, most_games
        self._games: dict[str, Game] = {}
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._counting = threading.Lock()
        for name in filter(_FILE.fullmatch, folder.names()):
            try:
                # The file's name is the game's id, so that a copy is a game of its own and never touches the original.
                game = Game.model_validate(documents.read(folder, name)).changed(id=name.removesuffix(".json"))
                game.check()
                self._games[game.id] = game
            except (StoreError, ValueError) as error:
                logger.warning("%s is left alone, because it cannot be read: %s", folder.path / name, error)

    def get(self, game_id: str) -> Game:
        if (game := self._games.get(game_id)) is None:
            raise RefusalError(HTTPStatus.NOT_FOUND, "There is no such game.")
        return game

    def seat(self, game_id: str, token: str | None) -> tuple[Game, str]:
        """The game, and the power that the token is for."""
        game = self.get(game_id)
        for power, digest in game.tokens.items():
            if token and secrets.compare_digest(digest, _digest(token)):
                return game, power
        cause = "That token is for no seat of this game." if token else "Send your seat's token."
        raise RefusalError(HTTPStatus.UNAUTHORIZED, f"{cause} The header is `Authorization: Bearer TOKEN`.")

    def add(self, game: Game) -> str:
        """Store a new game, and return its creator's token."""
        token = secrets.token_urlsafe(24)
        with self._counting:
            if len(self._games) >= self._most:
                message = f"The server holds its limit of {self._most} games. Delete one, or raise --max-games."
                raise RefusalError(HTTPStatus.TOO_MANY_REQUESTS, message)
            self._keep(game.changed(tokens={game.creator: _digest(token)}))
        return token

    def join(self, game_id: str, wanted: str | None) -> tuple[str, str]:
        """Take an open seat, and return its power and its token."""
        token = secrets.token_urlsafe(24)
        with self._held(game_id) as game:
            game_map, free = game.engine.map, [power for power in game.humans if power not in game.tokens]
            power = game_map.powers[game_map.power_index(wanted)] if wanted else next(iter(free), "")
            if power not in free:
                raise RefusalError(HTTPStatus.CONFLICT, f"That seat is taken. Open seats: {', '.join(free) or 'none'}.")
            self._keep(game.changed(tokens=game.tokens | {power: _digest(token)}))
        return power, token

    def change(self, game_id: str, move: Callable[[Game], Game]) -> Game:
        with self._held(game_id) as game:
            return self._keep(move(game))

    def delete(self, game_id: str) -> None:
        with self._held(game_id):
            self._folder.remove(f"{game_id}.json")
            del self._games[game_id], self._locks[game_id]

    @contextmanager
    def _held(self, game_id: str) -> Iterator[Game]:
        self.get(game_id)  # so that an unknown id gets no lock
        with self._locks[game_id]:
            yield self.get(game_id)

    def _keep(self, game: Game) -> Game:
        self._folder.write(
            f"{game.id}.json", f'{{"format_version":{documents.FORMAT_VERSION},{game.model_dump_json()[1:]}'.encode()
        )
        self._games[game.id] = game
        return game


@contextmanager
def open_lobby(folder: str, most_games: int) -> Iterator[Lobby]:
    disk = Disk(folder)
    with ExitStack() as stack:
        disk.make_folder("")
        try:
            stack.enter_context(disk.lock())
        except StoreError as error:
            cause = error.__cause__ or "another server is using it"
            raise InputError(f"Cannot keep games in {disk.path}: {cause}. Choose another --games-dir.") from None
        yield Lobby(disk, most_games)


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
