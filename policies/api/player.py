"""An API model as a player. It talks and orders in free text, and is told why when a reply is of no use."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ...conf.api import ApiModel
from ...conf.plugins import PluginError, blamed_on, load_plugin
from ...envs.grammar import MAX_ORDER_LENGTH
from ...envs.order_errors import check_orders
from ...envs.positions import phase_name
from ...envs.press.messages import Speech
from ...envs.press.phase import Muted
from ...envs.submission import read_turn
from ...envs.text import chat
from ...envs.text.chat import Chat
from ...envs.text.prompt import quoted
from ...envs.text.reasoning import Reply
from ...envs.text.replies import orders_in
from ...envs.text.speech import speech_in
from ...envs.turns import Player, Turns
from ..base import Decisions, Talker
from ..process import side_by_side
from .client import ApiClient, Question
from .store import ReplyStore, default_path, digest

if TYPE_CHECKING:
    from ..lm.exported import Prompt

USAGE = (
    *("requests", "tokens", "retries", "failed", "over_budget"),
    *("asked_again", "unusable", "invalid_orders", "cut_off"),
)
TRIES = 3  # replies of no use, after which the model holds or is silent
_MOST_PROBLEMS = 5  # illegal orders that are explained to the model
_ORDERS_REMINDER = "Your last reply could not be read. Give your orders one per line, between <orders> and </orders>."
_SPEECH_REMINDER = "Your last reply could not be read. Put only your messages between <messages> and </messages>."
_CUT_REMINDER = " It was cut off at the limit on tokens, so be brief."

logger = logging.getLogger(__name__)


class ApiPlayer(Talker):
    """Plays an API model. Its methods raise InputError if the service fails or the budget is spent."""

    def __init__(self, settings: ApiModel, client: ApiClient | None = None) -> None:
        self.settings, self.client = settings, client or ApiClient(settings)
        self.needs_history = bool(settings.history)
        self._prompt = load_plugin(settings.prompt) if settings.prompt else None
        self._exported = None
        if settings.export:
            from ..lm.exported import ExportedModel  # which imports Transformers

            self._exported = ExportedModel(settings.export)

    def sample(self, turns: Turns) -> Decisions:
        orders, invalid = np.zeros(len(turns.province), np.int32), np.zeros(len(turns.province), bool)

        def read(turn: int, asked: Chat, reply: Reply) -> str | None:
            texts, rows = self._orders_in(turns, asked, reply), turns.rows(turn)
            orders[rows], invalid[rows] = read_turn(turns, turn, texts or ())
            if texts is None:
                return "Your last reply could not be read." if asked.read else _ORDERS_REMINDER
            return _why_illegal(turns, turn, texts) if invalid[rows].all() else None

        def play_export(turn: int) -> None:
            def ask(prompts: Sequence["Prompt"]) -> list[str]:
                about = _about(turns, turn) | {"attempt": 0}
                questions = [Question(one.user, one.seed, 0, about) for one in prompts]
                return [reply.text for reply in self.client.ask(prompts[0].system, questions)]

            assert self._exported
            orders[turns.rows(turn)], invalid[turns.rows(turn)] = self._exported.play(turns.take(np.array([turn])), ask)

        if self._exported:
            side_by_side(play_export, range(len(turns)), self.settings.concurrency)
        else:
            self._ask(turns, read)
        self.client.count(orders=len(orders), invalid_orders=int(invalid.sum()))
        return Decisions.given(turns, orders, invalid)

    def say(self, turns: Turns) -> Decisions:
        said, invalid = [Speech()] * len(turns), np.zeros(len(turns.province), bool)

        def read(turn: int, _: Chat, reply: Reply) -> str | None:
            said[turn] = (speech := speech_in(reply)) or Speech()
            invalid[turns.rows(turn)] = not speech
            return None if speech else _SPEECH_REMINDER

        if not self._exported:
            self._ask(turns, read)
        return Decisions.given(turns, np.zeros(len(invalid), np.int32), invalid, tuple(said))

    def _ask(self, turns: Turns, read: Callable[[int, Chat, Reply], str | None]) -> None:
        """Ask about each turn until `read` has no complaint, which is otherwise added to the end of the prompt."""

        def ask(turn: int) -> None:
            asked, prefix = self._chat(turns, turn)
            about, ending = _about(turns, turn), ""
            for attempt in range(TRIES):
                question = Question(asked.user + ending, int(turns.seed[turn]), prefix, about | {"attempt": attempt})
                (reply,) = self.client.ask(asked.system, [question])
                self.client.count(asked_again=int(attempt > 0))
                if not (complaint := read(turn, asked, chat.answer_of(reply))):
                    return
                ending = f"\n{complaint}{_CUT_REMINDER if reply.is_cut else ''}"
            self.client.count(unusable=1)

        side_by_side(ask, range(len(turns)), self.settings.concurrency)

    def _chat(self, turns: Turns, turn: int) -> tuple[Chat, int]:
        """Return the turn's chat, and the length of its text's start if the phase's other rounds share that."""
        name = self.settings.prompt
        with blamed_on(name) if name else nullcontext():
            asked, prefix = (self._prompt or chat.position)(turns, turn), 0
        if isinstance(asked, str):
            start = chat.history(turns, turn, self.settings.history) + asked
            asked = Chat(chat.instructions(turns), start + chat.press(turns, turn))
            prefix = len(start) if turns.briefings and turns.briefings[turn].rounds else 0
        elif not (isinstance(asked, Chat) and isinstance(asked.system, str) and isinstance(asked.user, str)):
            raise PluginError(f"{name} must return text or a Chat of two texts, not {asked!r:.80}.")
        return asked._replace(system="\n\n".join(filter(None, (asked.system, self.settings.system)))), prefix

    def _orders_in(self, turns: Turns, asked: Chat, reply: Reply) -> list[str] | None:
        if not asked.read:
            return orders_in(turns.map, reply)
        with blamed_on(str(self.settings.prompt), "failed to read a reply"):
            texts = asked.read(reply.text)
            if not (texts is None or (isinstance(texts, list) and all(isinstance(text, str) for text in texts))):
                raise TypeError(f"`read` must return a list of orders as text, or None, not {texts!r:.80}")
        return texts


def _about(turns: Turns, turn: int) -> dict[str, object]:
    """Where a question belongs. `round` is that of the press, from 0, and None for orders."""
    is_talking = turns.briefings and turns.briefings[turn].is_talking
    return {
        "phase": phase_name(turns.map, turns.views[turns.view_index[turn]]),
        "power": turns.map.powers[turns.power[turn]],
        "round": turns.briefings[turn].round if is_talking else None,
    }


def _why_illegal(turns: Turns, turn: int, texts: list[str]) -> str:
    alone = turns.take(np.array([turn]))
    alone = replace(alone, views=alone.views[alone.view_index], view_index=np.zeros_like(alone.view_index))
    checked = [one for text in texts[:_MOST_PROBLEMS] for one in check_orders(alone, [text[:MAX_ORDER_LENGTH]])]
    problems = [f"{quoted(one.text)}: {one.problem}" for one in checked if one.problem]
    return "\n".join(["Your last reply had no legal order.", *problems[:_MOST_PROBLEMS], "Give legal orders."])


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
