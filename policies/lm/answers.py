"""A language model's answers, and how they become a batch's decisions.

A *task* is a prompt with the answers that it allows: a `Trie` of legal orders, a `Question` that any text may answer,
or either of those after private reasoning (`Reasoned`). A *walk* is one answer to a task, written token by token.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from ...envs.board import Array
from ...envs.press.messages import Draft, Speech
from ...envs.submission import read_turn
from ...envs.text.chat import answer_of
from ...envs.text.reasoning import Reply
from ...envs.text.replies import orders_in, read_block
from ...envs.text.speech import speech_in
from ...envs.turns import Turns
from ..base import Decisions
from .trie import Choice, Tokens, Trie, Walk

_UNREADABLE = Speech((Draft("", ""),))  # which the game drops and counts


@dataclass(frozen=True)
class Question:
    """A prompt that any tokens may answer."""

    prompt: Tokens
    longest_answer: int
    vocabulary: int
    ends: Tokens  # any of these tokens ends the answer, and the first is the one that a teacher's answer gets

    def begin(self) -> "FreeWalk":
        return FreeWalk(self)

    def follow(self, tokens: Iterable[int]) -> "FreeWalk":
        """The walk that wrote these tokens."""
        walk = self.begin()
        for token in tokens:
            walk.take(token)
        return walk


class FreeWalk:
    """A free-text answer as it is written. Each token is a choice among the vocabulary, in the turn's first row."""

    unseen = range(0)

    def __init__(self, question: Question) -> None:
        self.question = question
        self.answer: list[int] = []
        self.choices: list[Choice] = []

    @property
    def has_ended(self) -> bool:
        """Whether the model ended it, and not the limit."""
        return bool(self.answer) and self.answer[-1] in self.question.ends

    @property
    def allowed(self) -> range:
        is_over = len(self.answer) == self.question.longest_answer or self.has_ended
        return range(0 if is_over else self.question.vocabulary)

    def take(self, token: int) -> None:
        if token not in self.allowed:
            raise ValueError(f"Token {token} is outside the vocabulary, or follows the end of the answer.")
        self.choices.append(Choice(0, len(self.answer), self.allowed, token))
        self.answer.append(token)


@dataclass(frozen=True)
class Reasoned:
    """Free tokens until one of the question's end tokens or its limit, then `closing`, then the answer to `task`."""

    question: Question
    closing: Tokens
    task: Trie | Question

    @property
    def prompt(self) -> Tokens:
        return self.question.prompt

    @property
    def longest_answer(self) -> int:
        return self.question.longest_answer + len(self.closing) + self.task.longest_answer

    def begin(self) -> "ReasonedWalk":
        return ReasonedWalk(self)


class ReasonedWalk:
    """Reasoning and its answer as they are written. `closing` replaces the token that ended the reasoning."""

    def __init__(self, reasoned: Reasoned) -> None:
        self._reasoned, self._thought = reasoned, reasoned.question.begin()
        self.conclusion: Walk | FreeWalk = reasoned.task.begin()

    @property
    def allowed(self) -> Tokens | range:
        return self._thought.allowed or self.conclusion.allowed

    @property
    def answer(self) -> list[int]:
        return self._thought.answer if self._thought.allowed else [*self._preamble, *self.conclusion.answer]

    @property
    def unseen(self) -> range:
        return range(0) if self._thought.allowed else _shifted(self.conclusion.unseen, len(self._preamble))

    @property
    def choices(self) -> list[Choice]:
        shift, own = len(self._preamble), self.conclusion.choices
        shifted = [one._replace(offset=one.offset + shift, unseen=_shifted(one.unseen, shift)) for one in own]
        return self._thought.choices + shifted

    def take(self, token: int) -> None:
        (self._thought if self._thought.allowed else self.conclusion).take(token)

    @property
    def _preamble(self) -> Tokens:
        return (*self._thought.answer[: -1 if self._thought.has_ended else None], *self._reasoned.closing)


def _shifted(offsets: range, shift: int) -> range:
    return range(offsets.start + shift, offsets.stop + shift)


Task: TypeAlias = Trie | Question | Reasoned  # a prompt, and what may answer it
AnyWalk: TypeAlias = Walk | FreeWalk | ReasonedWalk


def context(walk: AnyWalk) -> list[int]:
    """The tokens that the model is shown between the prompt and the walk's next choice."""
    return walk.answer[: walk.unseen.start] + walk.answer[walk.unseen.stop :]


class Answer(NamedTuple):
    """A finished answer, with its log-probabilities and the turn's value."""

    walk: AnyWalk
    log_probs: Sequence[float]  # one for each choice
    value: float


def choice_rows(turns: Turns, walks: Sequence[Sequence[AnyWalk]]) -> Array:
    """The row of each choice, counted through the batch, from each turn's walks."""
    rows = [
        turns.first_row[turn] + choice.row for turn, own in enumerate(walks) for walk in own for choice in walk.choices
    ]
    return np.array(rows, np.int64)


def decisions(turns: Turns, answers: Sequence[Answer], decode: Callable[[Sequence[int]], str]) -> Decisions:
    walks, said = [answer.walk for answer in answers], []
    orders, invalid = np.zeros(len(turns.province), np.int32), np.zeros(len(turns.province), bool)
    for turn, whole in enumerate(walks):
        rows, walk = turns.rows(turn), whole.conclusion if isinstance(whole, ReasonedWalk) else whole
        if turns.briefings and turns.briefings[turn].is_talking:
            speech = speech_in(_reply(walk, decode))
            said.append(speech or _UNREADABLE)
            invalid[rows] = speech is None
        elif isinstance(walk, Walk):
            orders[rows] = walk.orders
        else:
            reply = _reply(walk, decode)
            texts = None if read_block(reply.text) is None else orders_in(turns.map, reply)  # it must use the block
            orders[rows], is_default = read_turn(turns, turn, texts or ())
            invalid[rows] = is_default | (texts is None)
    kept = [walk for walk in walks if turns.briefings or not isinstance(walk, Walk)]
    return Decisions(
        orders=orders,
        choice_row=choice_rows(turns, [[walk] for walk in walks]),
        log_prob=np.array([log_prob for answer in answers for log_prob in answer.log_probs], np.float32),
        value=np.array([answer.value for answer in answers], np.float32),
        tokens=np.array([len(walk.answer) for walk in walks], np.int64),
        written=np.array([choice.token for walk in kept for choice in walk.choices], np.int32),
        invalid=invalid,
        said=tuple(said),
    )


def _reply(walk: Walk | FreeWalk, decode: Callable[[Sequence[int]], str]) -> Reply:
    is_cut = isinstance(walk, FreeWalk) and not walk.allowed and not walk.has_ended
    return answer_of(Reply(decode(walk.answer), is_cut))


def retrace(tasks: Sequence[Task], chosen: Iterable[int]) -> list[AnyWalk]:
    """Rebuild the answers to a turn's tasks (its rounds of press, then its orders) from the tokens chosen."""
    walks, tokens = [task.begin() for task in tasks], iter(chosen)
    for walk in walks:
        while walk.allowed and (token := next(tokens, None)) is not None:
            walk.take(token)
    if next(tokens, None) is not None:
        raise ValueError("A token follows the end of the answer.")
    return walks
