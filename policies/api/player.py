"""An API model as a player. It talks and orders in free text, and an unusable reply means silence or holds."""

from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ...conf.api import ApiModel
from ...envs.board import Array
from ...envs.notation import order_text
from ...envs.press.messages import Speech
from ...envs.press.muted import Muted
from ...envs.submission import read_turn
from ...envs.text.press_prompt import FREE_PRESS_INSTRUCTIONS, press_text
from ...envs.text.prompt import FREE_INSTRUCTIONS, turn_text
from ...envs.text.reasoning import Reply, without_reasoning
from ...envs.text.replies import orders_in
from ...envs.text.speech import speech_in
from ...envs.turns import Player, Turns
from .client import ApiClient, rough_tokens

USAGE = ("requests", "tokens", "retries", "failed", "over_budget", "unusable", "invalid_orders", "cut_off")
_DIARY_TOKENS, _PRESS_TOKENS = 512, 4096
_LONGEST_REPLY = 1 << 16  # characters that are read, after any reasoning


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
        instructions = f"{FREE_INSTRUCTIONS} {FREE_PRESS_INSTRUCTIONS}" if turns.briefings else FREE_INSTRUCTIONS
        prompts = [_prompt(turns, turn) for turn in range(len(turns))]
        with ThreadPoolExecutor(self.client.settings.concurrency) as pool:
            replies = pool.map(lambda prompt: self.client.ask(instructions, prompt), prompts)
            answers = [without_reasoning(reply or Reply("")) for reply in replies]
        return [
            one._replace(text=one.text[:_LONGEST_REPLY], is_cut=one.is_cut or len(one.text) > _LONGEST_REPLY)
            for one in answers
        ]


def _prompt(turns: Turns, turn: int) -> str:
    legal = (
        ", ".join(order_text(turns.map, order) for order in turns.options_of(row).tolist()) for row in turns.rows(turn)
    )
    parts = [turn_text(turns, turn), "Your legal orders:", *legal]
    if turns.briefings:
        briefing = turns.briefings[turn]
        parts.append(press_text(turns.map, turns.power[turn], briefing, rough_tokens, _DIARY_TOKENS, _PRESS_TOKENS))
    return "\n".join(parts)


def take_usage(players: Iterable[Player]) -> dict[str, int]:
    """What the API models among these have done since it was last taken, as `api_requests` and so on."""
    heard = (player.player if isinstance(player, Muted) else player for player in players)
    clients = {player.client for player in heard if isinstance(player, ApiPlayer)}
    total = sum((client.usage for client in clients), Counter[str]())
    for client in clients:
        client.usage.clear()
    return {f"api_{name}": total[name] for name in USAGE} if clients else {}
