"""Answers without the trie: every token is a choice among the whole vocabulary, and orders are parsed afterwards."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from policies.lm.trie import Choice, Tokens

_TAG = re.compile(r"<\s*(?:(/)\s*)?orders\s*>", re.IGNORECASE)
_ENTRY = re.compile(r"[A-Za-z](?:.*[A-Za-z](?:(?<=\([NSEWnsew][Cc])\))?)?")  # no list marks, but a coast's bracket


@dataclass(frozen=True)
class Question:
    """A prompt that any tokens may answer."""

    prompt: Tokens
    longest_answer: int
    vocabulary: int
    end_token: int | None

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
    def allowed(self) -> range:
        is_over = len(self.answer) == self.question.longest_answer or self.answer[-1:] == [self.question.end_token]
        return range(0 if is_over else self.question.vocabulary)

    def take(self, token: int) -> None:
        if token not in self.allowed:
            raise ValueError(f"Token {token} is outside the vocabulary, or follows the end of the answer.")
        self.choices.append(Choice(0, len(self.answer), self.allowed, token))
        self.answer.append(token)


def write_block(texts: Sequence[str]) -> str:
    return "\n".join(["<orders>", *texts, "</orders>"])


def read_block(text: str) -> list[str] | None:
    """The entries of a text's last closed `<orders>` block, or else of its last open one. None if it has neither."""
    pieces = _TAG.split(text)  # text, then the slash or None of each tag and the text after it
    slashes, bodies = [*pieces[1::2], None], pieces[2::2]
    blocks = [(bool(slashes[tag + 1]), tag, body) for tag, body in enumerate(bodies) if not slashes[tag]]
    if not blocks:
        return None
    return [found[0] for entry in re.split(r"[\n;,]", max(blocks)[2]) if (found := _ENTRY.search(entry))]
