"""An API model as a player. It talks and orders in free text, and is asked again when a reply cannot be read."""

import functools
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import TypeVar

import numpy as np

from ...conf.api import ApiModel
from ...envs.board import Array
from ...envs.press.messages import Speech
from ...envs.press.phase import Muted
from ...envs.submission import read_turn
from ...envs.text import chat
from ...envs.text.reasoning import Reply
from ...envs.text.replies import orders_in
from ...envs.text.speech import speech_in
from ...envs.turns import Player, Turns
from .client import ApiClient, Question
from .store import ReplyStore, default_path, digest

T = TypeVar("T")
USAGE = (
    *("requests", "tokens", "retries", "failed", "over_budget"),
    *("asked_again", "unusable", "invalid_orders", "cut_off"),
)
_TRIES = 3  # replies that cannot be read, after which the model holds or is silent
_ORDERS_REMINDER = "Your last reply could not be read. Give your orders one per line, between <orders> and </orders>."
_SPEECH_REMINDER = "Your last reply could not be read. Put only your messages between <messages> and </messages>."

logger = logging.getLogger(__name__)


class ApiPlayer:
    """Plays an API model. Its methods raise InputError if the service fails or the budget is spent."""

    def __init__(self, settings: ApiModel) -> None:
        self.client = ApiClient(settings)

    def choose(self, turns: Turns) -> Array:
        orders = np.zeros(len(turns.province), np.int32)
        for turn, texts in enumerate(self._ask(turns, functools.partial(orders_in, turns.map), _ORDERS_REMINDER)):
            orders[turns.rows(turn)], invalid = read_turn(turns, turn, texts or ())
            self.client.count(unusable=int(texts is None or invalid.all()), invalid_orders=int(invalid.sum()))
        return orders

    def speak(self, turns: Turns) -> list[Speech]:
        said = self._ask(turns, speech_in, _SPEECH_REMINDER)
        self.client.count(unusable=said.count(None))
        return [speech or Speech() for speech in said]

    def _ask(self, turns: Turns, read: Callable[[Reply], T | None], reminder: str) -> list[T | None]:
        found: list[T | None] = [None] * len(turns)
        for attempt in range(_TRIES):
            unread, ending = [turn for turn, one in enumerate(found) if one is None], f"\n{reminder}" if attempt else ""
            questions = [Question(chat.prompt(turns, turn) + ending, int(turns.seed[turn])) for turn in unread]
            for turn, reply in zip(unread, self.client.ask(chat.instructions(turns), questions), strict=True):
                found[turn] = read(chat.answer_of(reply))
            self.client.count(asked_again=len(unread) if attempt else 0)
        return found


def clients_of(players: Iterable[Player]) -> list[ApiClient]:
    heard = (player.player if isinstance(player, Muted) else player for player in players)
    return list(dict.fromkeys(player.client for player in heard if isinstance(player, ApiPlayer)))


def take_usage(players: Iterable[Player]) -> dict[str, int]:
    """What the API models among these have done since it was last taken, as `api_requests` and so on."""
    clients = clients_of(players)
    total = sum((client.take_usage() for client in clients), Counter[str]())
    return {f"api_{name}": total[name] for name in USAGE} if clients else {}


@contextmanager
def keeping_replies(clients: Iterable[ApiClient], command: str) -> Iterator[None]:
    """Keep these models' replies until the block ends without an error, and give them back to the same `command`.

    A command that has finished leaves none, because the model behind a name and a URL may change.
    """
    if not (clients := list(clients)):
        yield
        return
    with closing(ReplyStore(default_path(digest(command, [client.identity for client in clients])))) as store:
        if store.count:
            logger.warning("Going on from %d kept replies. To start afresh, delete %s", store.count, store.path)
        for client in clients:
            client.store = store
        has_finished = False
        try:
            yield
            has_finished = True
        finally:
            for client in clients:
                client.store = None
            if has_finished or not store.count:
                store.path.unlink(missing_ok=True)
            else:
                logger.warning("%d replies are kept. Run the same command to go on from them.", store.count)
