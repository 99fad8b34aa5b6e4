"""Answers without the trie: every token is a choice among the whole vocabulary, and the text is parsed afterwards."""

from collections.abc import Iterable
from dataclasses import dataclass

from .trie import Choice, Tokens


@dataclass(frozen=True)
class Question:
    """A prompt that any tokens may answer."""

    prompt: Tokens
    longest_answer: int
    vocabulary: int
    end_token: int | None
    other_ends: Tokens = ()

    @property
    def ends(self) -> Tokens:
        return self.other_ends if self.end_token is None else (self.end_token, *self.other_ends)

    def begin(self) -> "FreeWalk":
        return FreeWalk(self)

    def follow(self, tokens: Iterable[int]) -> "FreeWalk":
        """The walk that wrote these tokens."""
        walk = self.begin()
        for token in tokens:
            walk.take(token)
        return walk


class FreeWalk:
    """One answer in the making, like `Walk`. No token belongs to one order, so all count toward the turn's first."""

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
