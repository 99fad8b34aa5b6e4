"""Turns as chats for other trainers: the prompt that an API model gets, and the answer that a player gave."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..envs.board import Array
from ..envs.engine.batch import Engine
from ..envs.errors import InputError
from ..envs.notation import orders_text
from ..envs.positions import COMPLETED, phase_name, state_board
from ..envs.press.messages import GLOBAL, Message
from ..envs.press.phase import Muted, Phase, Speaker, new_parleys
from ..envs.rng import Games, game_seeds
from ..envs.saved.games import read_games
from ..envs.submission import read_turn
from ..envs.text import chat
from ..envs.text.replies import SILENCE, address, label, write_block
from ..envs.turns import Player, Turns
from ..policies.base import Decisions, Talker

_GAMES_AT_ONCE = 16


class _Watched(Talker):
    """Plays a language model, and keeps the turns of its last answer in which a default replaced what it wrote."""

    def __init__(self, model: Talker) -> None:
        self._model, self.needs_history, self.failed = model, getattr(model, "needs_history", False), set[int]()

    def sample(self, turns: Turns) -> Decisions:
        return self._watch(turns, self._model.sample(turns))

    def say(self, turns: Turns) -> Decisions:
        return self._watch(turns, self._model.say(turns))

    def _watch(self, turns: Turns, decisions: Decisions) -> Decisions:
        self.failed = set(turns.turn_of_row[np.flatnonzero(decisions.invalid)].tolist())
        return decisions


def played_chats(engine: Engine, player: Player, games: int, seed: int) -> Iterator[dict[str, Any] | None]:
    """Every turn and round of press of a player in all the seats, or None for one that a language model failed at."""
    rounds = engine.press_rounds if isinstance(player, Speaker) else 0
    player = player.player if isinstance(player, Muted) else player
    player = _Watched(player) if isinstance(player, Talker) else player

    def checked(turns: Turns, turn: int, game: int, answer: str) -> dict[str, Any] | None:
        return None if isinstance(player, _Watched) and turn in player.failed else _chat(turns, turn, game, answer)

    seeds = game_seeds(games, Games.DEMONSTRATIONS, seed)
    for first in range(0, games, _GAMES_AT_ONCE):
        boards = engine.reset(seeds[first : first + _GAMES_AT_ONCE])
        numbers, parleys = first + 1 + np.arange(len(boards)), new_parleys(len(boards))
        while len(boards):
            phase, seats = Phase(engine, boards, parleys), np.ones((len(boards), len(engine.map.powers)), bool)
            for round_number in range(rounds):
                game, turns = phase.turns(seats & phase.has_press[:, None], round_number)
                phase.talk([(player, seats)], round_number)
                for turn, one in enumerate(game):
                    own = engine.map.powers[turns.power[turn]], round_number
                    said = [message for message in parleys[one].messages if (message.sender, message.round) == own]
                    yield checked(turns, turn, numbers[one], _messages_block(said))
            phase.ask([(player, seats)])
            game, turns = phase.turns(seats, engine.press_rounds)
            for turn, one in enumerate(game):
                orders = phase.orders[one, turns.province[turns.rows(turn)]]
                yield checked(turns, turn, numbers[one], _orders_block(turns, turn, orders))
            phase.adjudicate()
            going = np.flatnonzero(~boards["done"])
            boards, parleys, numbers = boards.take(going), parleys[going], numbers[going]


def saved_chats(files: Iterable[Path]) -> Iterator[dict[str, Any] | None]:
    """The turn of each power that gave orders, or None in place of one with a missing or illegal order."""
    for number, (file, game) in enumerate(((one, game) for one in files for game in read_games(one)), 1):
        engine = Engine(game.map.name, fog=game.fog)
        for phase in (phase for phase in game.phases if phase.orders and phase.name != COMPLETED):
            try:
                _, turns = engine.turns(state_board(game.map, phase.state))
            except InputError as error:
                raise InputError(f"{file}, phase {phase.name}: {error}") from None
            for turn, power in enumerate(turns.power):
                if texts := phase.orders.get(game.map.powers[power]):
                    orders, invalid = read_turn(turns, turn, texts)
                    yield None if invalid.any() else _chat(turns, turn, number, _orders_block(turns, turn, orders))


def _orders_block(turns: Turns, turn: int, orders: Array) -> str:
    return write_block(orders_text(turns.map, turns.views["phase"][turns.view_index[turn]], orders))


def _messages_block(messages: Sequence[Message]) -> str:
    lines = [
        f"{address('All' if one.recipient == GLOBAL else one.recipient)} {' '.join(one.text.split())}"
        + (label(one.truth) if one.truth else "")
        for one in messages
    ]
    return "\n".join(["<messages>", *(lines or [SILENCE]), "</messages>"])


def _chat(turns: Turns, turn: int, game: int, answer: str) -> dict[str, Any]:
    texts = {"system": chat.instructions(turns), "user": chat.prompt(turns, turn), "assistant": answer}
    return {
        "messages": [{"role": role, "content": text} for role, text in texts.items()],
        "game": int(game),
        "phase": phase_name(turns.map, turns.views[turns.view_index[turn]]),
        "power": turns.map.powers[turns.power[turn]],
    }
