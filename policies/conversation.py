"""One power's press in a `diplomacy.Game`, which has no rounds: each time that the power speaks, a round begins."""

import copy
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import diplomacy
import numpy as np

from ..envs.board import Array
from ..envs.engine.batch import Engine
from ..envs.errors import InputError
from ..envs.positions import state_board
from ..envs.press.messages import GLOBAL, Message, Speech
from ..envs.press.phase import Phase, new_parleys
from ..envs.submission import submit
from ..envs.turns import Turns


def package_message(message: Message, phase: str, time_sent: int | None = None) -> diplomacy.Message:
    parties = {"sender": message.sender, "recipient": message.recipient}
    return diplomacy.Message(**parties, phase=phase, message=message.text, time_sent=time_sent)


def without_others_press(game: Any, power: str) -> Any:
    """A local game holds everyone's private messages. This shallow copy has only those that one power may read."""
    if not (game.messages or any(game.message_history.values())):
        return game
    seen = copy.copy(game)
    seen.messages, seen.message_history = game.messages.copy(), game.message_history.copy()
    for phase, messages in game.message_history.items():
        seen.message_history.put(phase, messages.copy())
    for messages in (seen.messages, *seen.message_history.values()):
        for time, one in list(messages.items()):
            if not {one.sender, one.recipient} & {power, GLOBAL}:
                messages.remove(time)
    return seen


class Conversation:
    """Keeps only what the game's record lacks: where each round began, and the power's private labels and notes."""

    def __init__(self, map_name: str, power: str, seed: int) -> None:
        self._engine, self._power, self._seed = Engine(map_name, press_rounds=1), power, seed
        self._rounds = defaultdict[str, list[tuple[int, Speech]]](list)  # by phase: the messages seen, and its speech

    def brief(self, game: Any, turn: Turns, rounds: int = 0) -> Turns:
        """Give the turn its briefing, for the next of at least `rounds` rounds, or with 0 for its orders."""
        game_map, parleys = turn.map, new_parleys(1)
        for name, state in game.state_history.items():
            with suppress(InputError):  # a position that cannot be has nothing to tell
                if str(name).endswith("M"):
                    messages = game.message_history.get(name) or {}
                    phase = self._phase(state_board(game_map, state), parleys, str(name), messages.values())
                    texts = {power: own or () for power, own in game.order_history.get(name, {}).items()}
                    phase.orders[0] = submit(game_map, phase.boards[0], texts)[0]
                    phase.adjudicate()
        spoken = self._forget_other_games(game)
        phase = self._phase(turn.views.copy(), parleys, game.current_short_phase, game.messages.values())
        phase.rounds = max(rounds, spoken + 1) if rounds else max(spoken, 1)
        (briefing,) = phase.brief(np.zeros(1, int), turn, spoken if rounds else phase.rounds).briefings
        return replace(turn, briefings=(replace(briefing, seed=self._seed),))

    def note(self, game: Any, speech: Speech) -> None:
        """End a round in which the power said this."""
        self._rounds[game.current_short_phase].append((len(self._heard(game.messages.values())), speech))

    def _forget_other_games(self, game: Any) -> int:
        """Keep and count the phase's rounds that this game has had. A copy with the same id may have had more."""
        rounds, heard = self._rounds[game.current_short_phase], self._heard(game.messages.values())
        for number, (seen, speech) in enumerate(rounds):
            if seen > len(heard) or (speech.drafts and all(one.sender != self._power for one in heard[seen:])):
                del rounds[number:]
        return len(rounds)

    def _heard(self, entries: Iterable[diplomacy.Message]) -> list[diplomacy.Message]:
        """A local game holds everyone's private messages, and a server's holds its own announcements too."""
        powers = self._engine.map.powers
        press = (one for one in entries if one.sender in powers and one.recipient in (*powers, GLOBAL))
        return [
            one for one in press if one.sender != one.recipient and {one.sender, one.recipient} & {self._power, GLOBAL}
        ]

    def _phase(self, boards: Array, parleys: Array, name: str, entries: Iterable[diplomacy.Message]) -> Phase:
        """A phase with its press. A message belongs to the round before the one in which the power first saw it."""
        phase, rounds = Phase(self._engine, boards, parleys), self._rounds[name]
        labels = {(self._power, one.recipient, one.text): one.truth for _, speech in rounds for one in speech.drafts}
        messages = []
        for number, one in enumerate(self._heard(entries)):
            said = one.sender, one.recipient, one.message.encode(errors="replace").decode()
            messages.append(Message(*said, labels.get(said), sum(seen <= number for seen, _ in rounds) - 1, True))
        parleys[0] = replace(parleys[0], messages=tuple(messages))
        for _, speech in rounds:
            phase.post(0, self._engine.map.power_index(self._power), replace(speech, drafts=()), 0)
        return phase
