"""The trie of a turn's legal orders: one line per row, each order in its one tokenisation.

A line ends in a newline, so none is a prefix of another: `A LON - BEL` parts from `A LON - BEL VIA` there. Only the
tokens at branches are choices. The others are forced, and have no probability and no loss.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

from ...envs.board import WINTER
from ...envs.turns import quota_after, within_quota

Tokens: TypeAlias = tuple[int, ...]


class Line(NamedTuple):
    """An order; or a part of a message, whose order is NO_ORDER."""

    order: int
    tokens: Tokens
    then: tuple["Line", ...] = ()  # what may follow in the same row; lines share these, so the trie stays small
    reports: tuple[tuple[frozenset[int], Tokens], ...] = ()  # what later rows with these provinces in their area read

    def report(self, area: frozenset[int]) -> list[int]:
        return [token for provinces, tokens in self.reports if provinces & area for token in tokens]


def _longest(lines: Sequence[Line]) -> int:
    rests = {id(line.then): line.then for line in lines if line.then}
    after = {key: _longest(rest) for key, rest in rests.items()}
    return max(len(line.tokens) + after.get(id(line.then), 0) for line in lines)


@dataclass(frozen=True)
class Trie:
    """A prompt and every legal answer to it.

    If it has `areas`, a row does not see the rows before it. It sees its note, the reports of the earlier lines in its
    area, and the `cue`.
    """

    prompt: Tokens
    phase: int
    quota: int
    rows: tuple[tuple[Line, ...], ...]
    notes: tuple[Tokens, ...] = ()  # by row: forced tokens that come before its line
    areas: tuple[frozenset[int], ...] = ()  # by row: provinces
    cue: Tokens = ()

    @cached_property
    def longest_rows(self) -> list[int]:
        """An upper bound on the tokens of each row's note and line."""
        lengths = [len(self.note(row)) + _longest(lines) for row, lines in enumerate(self.rows)]
        for row, area in enumerate(self.areas):
            lengths[row] += sum(max(len(line.report(area)) for line in lines) for lines in self.rows[:row])
        return lengths

    @property
    def longest_answer(self) -> int:
        return sum(self.longest_rows)

    def open_lines(self, row: int, quota: int) -> Sequence[Line]:
        """The lines of a row that leave the turn a legal ending, given what remains of the quota."""
        if self.phase != WINTER:
            return self.rows[row]
        return [line for line in self.rows[row] if within_quota(line.order, self.phase, quota, len(self.rows) - row)]

    def note(self, row: int, earlier: Sequence[Line] = ()) -> Tokens:
        """The forced tokens before a row's line, given the lines of the rows before it."""
        reports = (token for line in earlier for token in line.report(self.areas[row])) if self.areas else ()
        return (*self.notes[row], *reports, *self.cue) if self.notes else ()

    def begin(self) -> "Walk":
        return Walk(self)

    def follow(self, tokens: Sequence[int]) -> "Walk":
        """The walk that wrote these tokens. Any that follow the last line are ignored."""
        walk = self.begin()
        while walk.allowed and len(walk.answer) < len(tokens):
            walk.take(tokens[len(walk.answer)])
        if walk.allowed or walk.answer != list(tokens[: len(walk.answer)]):
            raise ValueError(f"The tokens {list(tokens)} are not a whole answer from the trie of legal orders.")
        return walk


class Choice(NamedTuple):
    row: int  # within the turn
    offset: int  # the answer's tokens before it
    allowed: Sequence[int]
    token: int
    unseen: range = range(0)  # the offsets of those tokens that the model is not shown


class Walk:
    """An answer as it is written. It skips forced tokens, so `allowed` has two or more, or is empty at the end."""

    def __init__(self, trie: Trie) -> None:
        self.trie = trie
        self.answer: list[int] = []
        self.unseen = range(0)  # as in the next `Choice`
        self.choices: list[Choice] = []
        self.allowed: Tokens = ()
        self._quota, self._lines = trie.quota, list[Line]()
        self._start_row()
        self._run_to_branch()

    @property
    def orders(self) -> list[int]:
        return [line.order for line in self._lines]

    def take(self, token: int) -> None:
        if token not in self.allowed:
            raise ValueError(f"Token {token} leaves the trie of legal orders, which allows {self.allowed}.")
        row = len(self._lines) if self._live[0].order else 0  # messages count toward the first
        self.choices.append(Choice(row, len(self.answer), self.allowed, token, self.unseen))
        self._append(token)
        self._run_to_branch()

    def _run_to_branch(self) -> None:
        while True:
            self.allowed = tuple(sorted({line.tokens[self._depth] for line in self._live}))
            if len(self.allowed) != 1:
                return
            self._append(self.allowed[0])

    def _append(self, token: int) -> None:
        self.answer.append(token)
        self._live: Sequence[Line] = [line for line in self._live if line.tokens[self._depth] == token]
        self._depth: int = self._depth + 1
        if any(len(line.tokens) == self._depth for line in self._live):
            if len(self._live) > 1:
                raise ValueError(f"Row {len(self._lines)} has an order whose tokens begin another's.")
            if self._live[0].then:
                self._live, self._depth = self._live[0].then, 0
                return
            self._lines.append(self._live[0])
            self._quota = int(quota_after(self._live[0].order, self._quota))
            self._start_row()

    def _start_row(self) -> None:
        row, self._depth, self._live = len(self._lines), 0, ()
        if row < len(self.trie.rows):
            self.unseen = range(len(self.answer) if self.trie.areas else 0)
            self.answer += self.trie.note(row, self._lines)
            self._live = self.trie.open_lines(row, self._quota)
            if not self._live:
                raise ValueError(f"Row {row} has no order within the quota.")


def _ordered_lines(trie: Trie, orders: Sequence[int]) -> Iterator[tuple[Line, Sequence[Line]]]:
    """For each row, the line of its order and the lines that were open."""
    quota = trie.quota
    for row, order in zip(range(len(trie.rows)), orders, strict=True):
        lines = trie.open_lines(row, quota)
        line = next((line for line in lines if line.order == order), None)
        if line is None:
            raise ValueError(f"Order {order} is not open to row {row} of its turn.")
        yield line, lines
        quota = int(quota_after(order, quota))


def walk_orders(trie: Trie, orders: Sequence[int]) -> Walk:
    """The walk that gives these orders, one for each row."""
    lines = [line for line, _ in _ordered_lines(trie, orders)]
    return trie.follow(
        [token for row, one in enumerate(lines) for token in (*trie.note(row, lines[:row]), *one.tokens)]
    )


def branch_weights(trie: Trie, orders: Sequence[int], weights: Sequence[Sequence[float]]) -> Iterator[list[float]]:
    """For each choice of that walk, sum the [rows, lines] `weights` behind each token that it allows."""
    for row, (chosen, live) in enumerate(_ordered_lines(trie, orders)):
        weight = {line.order: own for line, own in zip(trie.rows[row], weights[row], strict=True)}
        for depth, token in enumerate(chosen.tokens):
            behind: dict[int, list[Line]] = defaultdict(list)
            for line in live:
                behind[line.tokens[depth]].append(line)
            if len(behind) > 1:
                yield [sum(weight[line.order] for line in behind[one]) for one in sorted(behind)]
            live = behind[token]
