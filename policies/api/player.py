"""An API model as a player. It talks and orders in free text, and an unusable reply means silence or holds."""

from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ...conf.api import ApiModel
from ...envs.board import Array
from ...envs.press.messages import Speech
from ...envs.press.muted import Muted
from ...envs.submission import read_turn
from ...envs.text import chat
from ...envs.text.reasoning import Reply
from ...envs.text.replies import orders_in
from ...envs.text.speech import speech_in
from ...envs.turns import Player, Turns
from .client import ApiClient

USAGE = ("requests", "tokens", "retries", "failed", "over_budget", "unusable", "invalid_orders", "cut_off")


class ApiPlayer:
    def __init__(self, settings: ApiModel) -> None:
        self.client = ApiClient(settings)

    def choose(self, turns: Turns) -> Array:
        orders = np.zeros(len(turns.province), np.int32)
        for turn, reply in enumerate(self._ask(turns)):
            texts = orders_in(turns.map, reply)
            orders[turns.rows(turn)], invalid = read_turn(turns, turn, texts or ())
            if texts is None or invalid.all():
                self.client.count("unusable")
            for _ in range(invalid.sum()):
                self.client.count("invalid_orders")
        return orders

    def speak(self, turns: Turns) -> list[Speech]:
        said = [speech_in(reply) for reply in self._ask(turns)]
        for _ in range(said.count(None)):
            self.client.count("unusable")
        return [speech or Speech() for speech in said]

    def _ask(self, turns: Turns) -> list[Reply]:
        instructions, prompts = chat.instructions(turns), [chat.prompt(turns, turn) for turn in range(len(turns))]
        with ThreadPoolExecutor(self.client.settings.concurrency) as pool:
            replies = pool.map(lambda prompt: self.client.ask(instructions, prompt), prompts)
            return [chat.answer_of(reply or Reply("")) for reply in replies]


def take_usage(players: Iterable[Player]) -> dict[str, int]:
    """What the API models among these have done since it was last taken, as `api_requests` and so on."""
    heard = (player.player if isinstance(player, Muted) else player for player in players)
    clients = {player.client for player in heard if isinstance(player, ApiPlayer)}
    total = sum((client.usage for client in clients), Counter[str]())
    for client in clients:
        client.usage.clear()
    return {f"api_{name}": total[name] for name in USAGE} if clients else {}
