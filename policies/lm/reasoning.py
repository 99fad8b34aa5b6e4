"""Reasoning before an answer. Its tokens are choices like any other, and nothing reads them but the model."""

from dataclasses import dataclass, replace

from .free_text import FreeWalk, Question
from .trie import Choice, Tokens, Trie, Walk

OPENING, CLOSING = "<think>", "</think>"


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
    """One answer in the making, like `Walk`. `closing` replaces the token that was chosen to end the reasoning."""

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
    def choices(self) -> list[Choice]:
        shift = len(self._preamble)
        return self._thought.choices + [one._replace(offset=one.offset + shift) for one in self.conclusion.choices]

    @property
    def rest(self) -> Trie | Question:
        """Once the reasoning is over, the task with that reasoning in its prompt."""
        return replace(self._reasoned.task, prompt=self._reasoned.prompt + self._preamble)

    def take(self, token: int) -> None:
        (self._thought if self._thought.allowed else self.conclusion).take(token)

    @property
    def _preamble(self) -> Tokens:
        return (*self._thought.answer[: -1 if self._thought.has_ended else None], *self._reasoned.closing)
