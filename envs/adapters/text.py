"""The game as text, for trainers of language models: prompts out, replies in, rewards back."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import Field

from ...conf.game import MAX_PRESS_ROUNDS
from ..board import Array
from ..errors import InputError
from ..press.messages import Speech
from ..press.phase import Phase, new_parleys
from ..rewards import LEVELS, VALIDITY, potential_with_press, validity
from ..submission import read_turn
from ..text import chat
from ..text.reasoning import Reply
from ..text.replies import orders_in
from ..text.speech import speech_in
from .games import GameSettings, as_player, checked_settings

Prompts = dict[str, list[dict[str, str]]]  # by power: a system message and a user message
Rewards = dict[str, dict[str, float]]  # by power and level


class TextSettings(GameSettings):
    press_rounds: int = Field(0, ge=0, le=MAX_PRESS_ROUNDS)
    """Rounds of messages before each movement phase."""


class TextEnv:
    """One game. The caller writes for `powers`, by default all of them, and `opponents` plays the rest.

    A step is a round of press or a phase's orders. The game is over when there are no more prompts.
    """

    def __init__(self, powers: Sequence[str] | None = None, opponents: Any = "dumbbot", **settings: Any) -> None:
        game = checked_settings(TextSettings, settings)
        self._engine = game.new_engine(game.press_rounds)
        self._reward, self._opponent, names = game.reward, as_player(opponents, game.map), self._engine.map.powers
        if isinstance(powers, str) or (powers is not None and not len(powers)):
            raise InputError(f"powers is a list of at least one power, such as [{names[0]!r}].")
        own = [self._engine.map.power_index(power) for power in powers or names]
        self._seats = np.isin(np.arange(len(names)), own)[None]
        self.powers = [name for name, is_own in zip(names, self._seats[0], strict=True) if is_own]
        self._asked: list[str] = []

    def reset(self, seed: int | None = None) -> Prompts:
        boards = self._engine.reset(np.random.default_rng(seed).integers(2**63, size=1))
        self._begin(Phase(self._engine, boards, new_parleys(1)))
        self._paid = self._potentials()
        return self._prompts()

    def step(self, replies: Mapping[str, str]) -> tuple[Prompts, Rewards]:
        """Play one reply to each of the last prompts. Every one of `powers` gets rewards, whether asked or not."""
        if not self._asked:
            raise InputError("No game is in progress. Call reset.")
        if replies.keys() != set(self._asked) or not all(isinstance(text, str) for text in replies.values()):
            raise InputError(f"This step takes one string for each of {', '.join(self._asked)}, and no other.")
        answers = [chat.answer_of(Reply(replies[power])) for power in self._asked]
        earned = np.zeros_like(self._paid)
        if self._round < self._rounds:
            self._talk(answers, [not replies[power].strip() for power in self._asked])
        else:
            earned[self._turns.power, VALIDITY] = self._order(answers)
        prompts, now = self._prompts(), self._potentials()
        earned, self._paid = earned + now - self._paid, now
        levels = (dict(zip(LEVELS, own, strict=True)) for own in earned[self._seats[0]].tolist())
        return prompts, dict(zip(self.powers, levels, strict=True))

    def _begin(self, phase: Phase) -> None:
        self._phase, self._round = phase, 0
        self._has_misspoken = np.zeros(len(self._seats[0]), bool)  # by power: a reply to a round was unusable
        self._rounds = phase.rounds if phase.has_press[0] else 0

    def _talk(self, answers: Sequence[Reply], are_blank: Sequence[bool]) -> None:
        self._phase.talk([(self._opponent, ~self._seats)], self._round)
        for power, answer, is_blank in zip(self._turns.power.tolist(), answers, are_blank, strict=True):
            speech = speech_in(answer)
            self._has_misspoken[power] |= speech is None and not is_blank
            self._phase.post(0, power, speech or Speech(), self._round)
        self._round += 1

    def _order(self, answers: Sequence[Reply]) -> Array:
        """Play the phase, and return each turn's validity. An unusable round makes its whole turn invalid."""
        turns = self._turns
        read = [read_turn(turns, turn, orders_in(turns.map, one) or ()) for turn, one in enumerate(answers)]
        orders, invalid = map(np.concatenate, zip(*read, strict=True))
        invalid |= self._has_misspoken[turns.power[turns.turn_of_row]]
        self._phase.ask([(self._opponent, ~self._seats)])
        self._phase.orders[0, turns.province] = orders
        self._phase.adjudicate()
        self._begin(Phase(self._engine, self._phase.boards, self._phase.parleys))
        return validity(self._engine, turns, invalid)

    def _prompts(self) -> Prompts:
        """Return the caller's next prompts, after playing any phases in which it has no order to give."""
        while True:
            phase = self._phase
            _, turns = phase.turns(self._seats, self._round)
            if len(turns) or phase.boards["done"][0]:
                break
            phase.play([(self._opponent, ~self._seats)])
            self._begin(Phase(self._engine, phase.boards, phase.parleys))
        self._turns, self._asked = turns, [turns.map.powers[power] for power in turns.power]
        system = chat.instructions(turns)
        return {
            power: [{"role": "system", "content": system}, {"role": "user", "content": chat.prompt(turns, turn)}]
            for turn, power in enumerate(self._asked)
        }

    def _potentials(self) -> Array:
        """Return each power's potential at each level of the reward, as [powers, levels]."""
        levels: Array = potential_with_press(self._reward, self._engine, self._phase.boards, self._phase.parleys)[0]
        return levels
