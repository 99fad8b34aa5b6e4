"""Plays one phase of a batch of games: its rounds of press, if it has any, then its orders and their adjudication."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np

from ..board import Array, Record, count_by_power, is_movement
from ..engine.batch import Engine
from ..history import History
from ..positions import phase_name
from ..rng import one_way
from ..turns import Player, Turns
from .credit import conduct_flags, in_hand, phase_credit
from .deeds import Deeds
from .messages import Message, Speech, deliver
from .parley import Parley
from .review import Review, hidden_from_each, review

Seating: TypeAlias = Sequence[tuple[Player, Array]]  # each player, and its [games, powers] seats


@runtime_checkable
class Speaker(Protocol):
    """A player that talks. One without this method is silent."""

    def speak(self, turns: Turns) -> Sequence[Speech]:
        """Return what each turn's power says in this round, given its briefing."""


class Minutes(NamedTuple):
    """What was said in one game's movement phase, and what came of it."""

    messages: tuple[Message, ...]
    dropped: tuple[str, ...]  # the sender of each message that could not be delivered
    review: Review


def new_parleys(games: int) -> Array:
    """Return an array of empty `Parley` objects, which can be indexed and copied just as boards are."""
    return np.full(games, Parley(), object)


def is_alive(boards: Array, powers: int) -> Array:
    """Return [games, powers] whether each power has a unit or a centre."""
    alive: Array = count_by_power(boards["centre"], powers) + count_by_power(boards["owner"], powers) > 0
    return alive


class Phase:
    """The current phase of each game. It changes `boards` and `parleys` in place. Only movement phases have press."""

    def __init__(self, engine: Engine, boards: Array, parleys: Array) -> None:
        self.engine, self.boards, self.parleys, self.rounds = engine, boards, parleys, engine.press_rounds
        self.orders = engine.blank_orders(len(boards))
        self.minutes: dict[int, Minutes] = {}  # by game, once the phase is adjudicated
        self.keeps_history = np.zeros(len(boards), bool)
        self.has_press = is_movement(boards["phase"]) & ~boards["done"] & (self.rounds > 0)

    def play(self, seating: Seating) -> Array:
        """Play the whole phase, and return the orders' [games, provinces] result flags."""
        for round_number in range(self.rounds):
            self.talk(seating, round_number)
        self.ask(seating)
        return self.adjudicate()

    def talk(self, seating: Seating, round_number: int) -> None:
        """Play one round of press. Messages arrive in the next round, so the players' order changes nothing."""
        for player, seats in seating:
            if isinstance(player, Speaker) and (talking := seats & self.has_press[:, None]).any():
                game, turns = self._turns_of(player, talking, round_number)
                said = player.speak(turns) if len(turns) else ()
                for one, power, speech in zip(game.tolist(), turns.power.tolist(), said, strict=True):
                    self.post(one, power, speech, round_number)

    def post(self, game: int, power: int, speech: Speech, round_number: int) -> None:
        """Send a power's messages, and write its private notes in its memory."""
        game_map, parley = self.engine.map, self.parleys[game]
        if speech.goals or speech.note or speech.relationships:
            memory = parley.all_memories(game_map)[power]
            told = memory.told(game_map, phase_name(game_map, self.boards[game]), speech)
            parley = parley.with_memory(game_map, power, told)
        if speech.drafts:
            sender = game_map.powers[power]
            sent = deliver(speech.drafts, sender, self._living(game), round_number)
            messages = tuple(sorted([*parley.messages, *sent], key=attrgetter("round", "sender")))
            dropped = parley.dropped + (sender,) * (len(speech.drafts) - len(sent))
            parley = replace(parley, messages=messages, dropped=dropped)
        self.parleys[game] = parley

    def ask(self, seating: Seating) -> None:
        """Ask each player for its seats' orders, and put them in `orders`."""
        for player, seats in seating:
            self.engine.place(player, *self._turns_of(player, seats, self.rounds), self.orders)

    def _turns_of(self, player: Player, seats: Array, round_number: int) -> tuple[Array, Turns]:
        """Return `turns`. A player that needs them gets its games' histories, which are kept from then on."""
        game, turns = self.turns(seats, round_number)
        if not getattr(player, "needs_history", False):
            return game, turns
        for one in np.flatnonzero(seats.any(axis=1)):
            self.parleys[one] = replace(self.parleys[one], history=self.parleys[one].history or History())
        self.keeps_history |= seats.any(axis=1)
        seen = (
            self.parleys[one].history.seen_by(self.engine, power) for one, power in zip(game, turns.power, strict=True)
        )
        return game, replace(turns, histories=tuple(seen))

    def turns(self, seats: Array, round_number: int) -> tuple[Array, Turns]:
        """Return what `Engine.turns` does, with the press that each power knows at the start of a round."""
        game, turns = self.engine.turns(self.boards, seats)
        return game, self.brief(game, turns, round_number)

    def brief(self, game: Array, turns: Turns, round_number: int) -> Turns:
        if not self.rounds:
            return turns
        rounds = (self.has_press[game] * self.rounds).tolist()
        seeds = one_way(self.boards["seed"][game], turns.power).tolist()  # turns draw from higher counters
        briefings = (
            self.parleys[one].briefing(turns.map, power, self._living(one), min(round_number, last), last, seed)
            for one, power, last, seed in zip(game.tolist(), turns.power.tolist(), rounds, seeds, strict=True)
        )
        return replace(turns, briefings=tuple(briefings))

    def adjudicate(self) -> Array:
        """Play `orders`, hold each game's press against them, and return their [games, provinces] result flags."""
        talked = np.flatnonzero(self.has_press)
        remembered = np.flatnonzero(self.keeps_history)
        before, earlier = self.boards.take(talked), self.boards.take(remembered)
        results = self.engine.step(self.boards, self.orders)
        vars(self).pop("_all_living", None)
        for game, board in zip(remembered.tolist(), earlier, strict=True):
            history = self.parleys[game].history.after(board, self.orders[game], results[game])
            self.parleys[game] = replace(self.parleys[game], history=history)
        for game, board in zip(talked.tolist(), before, strict=True):
            parley = self.parleys[game]
            deeds = Deeds(self.engine.map, board, self.orders[game], results[game])
            verdicts = review(deeds, parley.messages, parley.alliances, hidden_from_each(self.engine, board))
            self.minutes[game] = Minutes(parley.messages, parley.dropped, verdicts)
            self.parleys[game] = self._settle(parley, verdicts, self.boards[game])
        return results

    def messages(self, game: int) -> tuple[Message, ...]:
        """All that was said in a game, once the phase is adjudicated."""
        return self.minutes[game].messages if game in self.minutes else ()

    def _living(self, game: int) -> list[str]:
        """Return the powers that are still in a game. Everyone knows them, even under fog."""
        return self._all_living[game]

    @functools.cached_property
    def _all_living(self) -> list[list[str]]:
        powers = self.engine.map.powers
        return [list(itertools.compress(powers, own)) for own in is_alive(self.boards, len(powers)).tolist()]

    def _settle(self, parley: Parley, verdicts: Review, after: Record) -> Parley:
        """Return the parley for the next phase, with the memories, alliances and rewards that this one led to."""
        game_map, before = self.engine.map, verdicts.deeds.board
        name, memories = phase_name(game_map, before), zip(parley.all_memories(game_map), game_map.powers, strict=True)
        peaks = np.maximum(np.array(parley.peaks or 0), in_hand(game_map, before))
        now = in_hand(game_map, after)
        lies, false_labels, favours = conduct_flags(verdicts)
        return Parley(
            memories=tuple(memory.after(verdicts, power, name) for memory, power in memories),
            alliances=verdicts.alliances,
            credit=tuple((np.array(parley.credit or 0) + phase_credit(verdicts, now > peaks)).tolist()),
            peaks=tuple(map(tuple, np.maximum(peaks, now).tolist())),
            lies=tuple((np.array(parley.lies or 0) + lies).tolist()),
            false_labels=tuple((np.array(parley.false_labels or 0) + false_labels).tolist()),
            favours=tuple((np.array(parley.favours or 0) + favours).tolist()),
            history=parley.history,
        )


@dataclass(frozen=True)
class Muted:
    """Plays as another player does, and hears the same press, but sends none: it has no `speak`."""

    player: Player

    @property
    def needs_history(self) -> bool:
        return getattr(self.player, "needs_history", False)

    def choose(self, turns: Turns) -> Array:
        return self.player.choose(turns)
