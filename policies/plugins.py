"""Users' agents, as players of batches of turns."""

from collections.abc import Iterator
from typing import Any

import diplomacy
import numpy as np
from cachetools import LRUCache

from ..conf.plugins import PluginError, blamed_on, load_plugin
from ..envs.board import Array
from ..envs.history import History, package_game
from ..envs.notation import order_text
from ..envs.press.messages import Draft, Speech
from ..envs.submission import read_turn, submit
from ..envs.turns import Player, Turns, quota_after, within_quota
from .conversation import package_message

_MOST_INSTANCES = 8192  # seats in play at once; the one that has waited longest is forgotten


def plugin_player(name: str) -> Player:
    """Load a user's class or factory, whose instances have `choose(turns)` or `orders(game, power)`."""
    factory = load_plugin(name)
    with blamed_on(name, "could not be called without arguments"):
        instance = factory()
    if hasattr(instance, "choose"):
        return (TalkingBatchPlugin if hasattr(instance, "speak") else BatchPlugin)(name, instance)
    if hasattr(instance, "orders"):
        return (TalkingPlugin if hasattr(instance, "speak") else GamePlugin)(name, factory)
    raise PluginError(f"{name} is no agent: its instances have neither orders(game, power) nor choose(turns).")


class GamePlugin:
    """Each game and seat gets an instance of its own, and each call a new `diplomacy.Game` with its history."""

    needs_history = True

    def __init__(self, name: str, factory: Any) -> None:
        self._name, self._factory = name, factory
        self._instances = LRUCache[tuple[str, str], Any](_MOST_INSTANCES)

    def choose(self, turns: Turns) -> Array:
        orders = np.zeros(len(turns.province), np.int32)
        for turn, (game, power) in enumerate(_games(turns)):
            view = turns.views[turns.view_index[turn]]
            phase, texts = game.get_current_phase(), self.orders(game, power, game.game_id)
            if illegal := submit(turns.map, view, {power: texts})[1].get(power):
                raise PluginError(f"{self._name} gave illegal orders as {power} in {phase}: {illegal!r:.200}.")
            orders[turns.rows(turn)] = read_turn(turns, turn, texts)[0]
        return orders

    def orders(self, game: Any, power: str, game_id: str) -> list[str]:
        texts = self._call("orders", game, power, game_id)
        if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
            raise PluginError(f"{self._name} must return a list of orders as text, not {texts!r:.80}.")
        return list(texts)

    def _call(self, method: str, game: Any, power: str, game_id: str) -> Any:
        with blamed_on(self._name, f"failed as {power} in {game.get_current_phase()}"):
            if (game_id, power) not in self._instances:
                self._instances[game_id, power] = self._factory()
            return getattr(self._instances[game_id, power], method)(game, power)


class TalkingPlugin(GamePlugin):
    """Its instances also have `speak(game, power)`, which is called once in each round of press."""

    def speak(self, turns: Turns) -> list[Speech]:
        return [self.speech(game, power) for game, power in _games(turns)]

    def speech(self, game: Any, power: str) -> Speech:
        said, drafts = self._call("speak", game, power, game.game_id), []
        for one in said if isinstance(said, list | tuple) else [said]:
            match one:
                case diplomacy.Message(recipient=str(recipient), message=str(text)) | [str(recipient), str(text)]:
                    drafts.append(Draft(recipient, text))
                case _:
                    raise PluginError(
                        f"{self._name} must speak in a list of Message or (recipient, text), not {said!r:.80}."
                    )
        return Speech(tuple(drafts))


def _games(turns: Turns) -> Iterator[tuple[Any, str]]:
    """Each turn's power, and its game with the messages that it has sent and heard in this phase."""
    for turn, history in enumerate(turns.histories or [History() for _ in range(len(turns))]):
        game = package_game(turns.map, turns.views[turns.view_index[turn]], history)
        if turns.briefings:
            game.remove_rule("NO_PRESS")
            for number, message in enumerate(turns.briefings[turn].messages, 1):
                game.add_message(package_message(message, game.current_short_phase, number))
        yield game, turns.map.powers[turns.power[turn]]


class BatchPlugin:
    """One instance plays every game. Its orders are checked, because the engine would take a bad one for a hold."""

    def __init__(self, name: str, player: Any) -> None:
        self._name, self._player, self.needs_history = name, player, getattr(player, "needs_history", False)

    def choose(self, turns: Turns) -> Array:
        with blamed_on(self._name):
            orders = np.asarray(self._player.choose(turns))
        if orders.shape != turns.province.shape or orders.dtype.kind not in "iu":
            raise PluginError(
                f"{self._name} must choose {len(turns.province)} orders as integers, not {orders.shape} {orders.dtype}."
            )
        is_given = turns.options == np.repeat(orders, np.diff(turns.first_option))
        for row in np.flatnonzero(~np.logical_or.reduceat(is_given, turns.first_option[:-1])):
            place = turns.map.locations[turns.province[row]]
            raise PluginError(f"{self._name} chose {orders[row]} for {place}, which is not among that row's options.")
        for turn in np.flatnonzero(turns.quota):
            self._check_quota(turns, turn, orders[turns.rows(turn)].tolist())
        return orders.astype(np.int32)

    def _check_quota(self, turns: Turns, turn: int, orders: list[int]) -> None:
        quota, phase = turns.quota[turn], turns.views["phase"][turns.view_index[turn]]
        for given, order in enumerate(orders):
            if not within_quota(order, phase, quota, len(orders) - given):
                text = order_text(turns.map, order)
                raise PluginError(f"{self._name} chose {text}, which breaks the winter's quota of {turns.quota[turn]}.")
            quota = quota_after(order, quota)


class TalkingBatchPlugin(BatchPlugin):
    def speak(self, turns: Turns) -> list[Speech]:
        with blamed_on(self._name):
            said = list(self._player.speak(turns))
        if len(said) != len(turns) or not all(isinstance(one, Speech) for one in said):
            raise PluginError(f"{self._name} must give a Speech for each of {len(turns)} turns, not {said!r:.80}.")
        return said
