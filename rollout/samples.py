"""Samples in columns. A sample is one power's turn, and its input is just the board and the press that it saw.

Legal orders, features and prompts are worked out again from those where they are needed, which is cheaper than
moving them between processes. The functions after `Samples` cut them into minibatches and micro-batches.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ..envs.board import MAX_LOCATIONS, Array, empty_boards
from ..envs.compiled import kernel
from ..envs.engine.batch import Engine
from ..envs.press.parley import Briefing
from ..envs.rewards import LEVELS
from ..envs.turns import Turns, spans, without_rows
from ..policies.base import Decisions, Policy, Scores

PRESS_COUNTS = ("messages", "dropped_messages", "promises", "broken_promises", "labels", "honest_labels", "betrayals")
_PRIME = 1_000_003  # the checksum's multiplier
TURN = np.dtype(
    [
        ("view", np.int64),  # index into `Samples.views`
        ("power", np.int64),
        ("sequence", np.int64),  # its trajectory (PPO) or group (GRPO); a sequence's turns are adjacent and in order
        ("version", np.int64),  # of the policy that played it
        ("rows", np.int64),  # 0 marks the position in which a trajectory broke off: it is only there to be valued
        ("choices", np.int64),
        ("tokens", np.int64),  # in a language model's answer, forced ones included
        ("reward", np.float32),  # until the power's next turn (PPO), or until the horizon (GRPO)
        ("levels", np.float32, len(LEVELS)),  # that reward's parts, unweighted
        ("press", np.int16, len(PRESS_COUNTS)),  # of the power's own
        ("value", np.float32),  # the sampler's estimate, or NaN
        ("forecast", np.float32),  # the sampler's estimate of the power's final score, or NaN
        ("score", np.float32),  # that score, in the power's last turn of a game; otherwise 0
        ("marks", np.uint8, MAX_LOCATIONS),  # where units stood after the phase, for a net that has a lookahead
        ("weight", np.float32),  # importance weight from replay
        ("checksum", np.int64),  # of its position and orders, if those were legal when it was recorded; otherwise 0
    ]
)
ROW = np.dtype(
    [
        ("order", np.int32),
        ("credit", np.float32),  # the order's own part of the reward, or NaN
        ("invalid", np.bool_),  # a free answer gave no legal order, and `order` is the default
    ]
)


@dataclass(frozen=True)
class Samples:
    map_name: str
    views: Array  # [views] boards
    turn: Array  # [turns] TURN
    row: Array  # [rows] ROW
    log_prob: Array  # [choices] as the sampler gave them
    written: Array  # [choices] the tokens of free answers and of turns with press; else empty, as the orders tell all
    briefings: tuple[Briefing, ...] = ()  # [turns] in a game with press

    @classmethod
    def empty(cls, map_name: str) -> Self:
        turn, row, log_prob, written = (np.zeros(0, dtype) for dtype in (TURN, ROW, np.float32, np.int32))
        return cls(map_name, empty_boards(0), turn, row, log_prob, written)

    @classmethod
    def record(cls, turns: Turns, decisions: Decisions, sequence: Array, version: int) -> Self:
        """Samples that have yet to get their rewards."""
        turn, row = np.zeros(len(turns), TURN), np.zeros(len(turns.province), ROW)
        turn["forecast"] = decisions.forecast
        turn["view"], turn["power"], turn["sequence"] = turns.view_index, turns.power, sequence
        turn["version"], turn["value"], turn["weight"] = version, decisions.value, 1
        turn["rows"], turn["tokens"] = np.diff(turns.first_row), decisions.tokens
        turn["choices"] = np.bincount(turns.turn_of_row[decisions.choice_row], minlength=len(turns))
        row["order"], row["credit"], row["invalid"] = decisions.orders, np.nan, decisions.invalid
        turn["checksum"] = checksums(turns.views, turn, row) * are_offered(turns, row["order"])
        return cls(turns.map.name, turns.views, turn, row, decisions.log_prob, decisions.written, turns.briefings)

    @classmethod
    def join(cls, parts: Sequence[Self], *, renumber: bool = False) -> Self:
        """With `renumber`, the sequences of different parts stay apart."""
        turn = np.concatenate([part.turn for part in parts])
        lengths = [len(part) for part in parts]
        turn["view"] += np.repeat(np.cumsum([0] + [len(part.views) for part in parts[:-1]]), lengths)
        if renumber:
            turn["sequence"] = np.cumsum(np.concatenate([part.starts for part in parts])) - 1
        views = np.concatenate([part.views for part in parts], dtype=parts[0].views.dtype)
        rows, log_prob = np.concatenate([part.row for part in parts]), np.concatenate([part.log_prob for part in parts])
        written, briefings = np.concatenate([part.written for part in parts]), (part.briefings for part in parts)
        return cls(parts[0].map_name, views, turn, rows, log_prob, written, tuple(itertools.chain(*briefings)))

    def __len__(self) -> int:
        return len(self.turn)

    @property
    def starts(self) -> Array:
        """[turns] whether each is the first of its sequence."""
        starts: Array = np.diff(self.turn["sequence"], prepend=-1) != 0
        return starts

    @property
    def next_value(self) -> Array:
        """[turns] the value of the sequence's next turn, and 0 after its last."""
        return np.where(np.roll(self.starts, -1), 0, np.roll(self.turn["value"], -1))

    def rows_of(self, index: Array) -> Array:
        return spans(self.turn["rows"], index)

    def choices_of(self, index: Array) -> Array:
        return spans(self.turn["choices"], index)

    def take(self, index: Array) -> Self:
        """A copy of these turns, with only the views that they need."""
        turn = self.turn[index]
        used, turn["view"] = np.unique(turn["view"], return_inverse=True)
        choices = self.choices_of(index)
        written = self.written[choices] if len(self.written) else self.written
        rows, briefings = self.row[self.rows_of(index)], self.briefings and tuple(self.briefings[one] for one in index)
        return type(self)(self.map_name, self.views.take(used), turn, rows, self.log_prob[choices], written, briefings)

    def turns(self) -> Turns:
        """The turns as the sampler had them. Either all of the samples were played, or none."""
        turns = Engine(self.map_name).turns_of_views(self.views, self.turn["view"].copy(), self.turn["power"].copy())
        turns = replace(turns, briefings=self.briefings)
        return turns if len(self.row) else without_rows(turns)

    @property
    def orders(self) -> Array:
        return self.row["order"].copy()

    @property
    def answers(self) -> list[Array]:
        """The tokens that each turn chose, where the orders do not tell all."""
        return np.split(self.written, np.cumsum(self.turn["choices"])[:-1]) if len(self.written) else []


def press_metrics(counts: Array) -> dict[str, float | None]:
    """Return the totals of [turns, `PRESS_COUNTS`], and their rates. A rate with nothing to count is None."""
    totals: dict[str, int] = dict(zip(PRESS_COUNTS, counts.sum(axis=0).tolist(), strict=True))
    rates = {
        "promises_kept_rate": (totals["promises"] - totals["broken_promises"], totals["promises"]),
        "honest_label_rate": (totals["honest_labels"], totals["labels"]),
        "betrayal_rate": (totals["betrayals"], len(counts)),
    }
    return {**totals, **{name: part / whole if whole else None for name, (part, whole) in rates.items()}}


class MicroBatch(NamedTuple):
    """The samples that a policy scores in one pass."""

    among: Array  # where its turns are among all the samples
    samples: Samples
    turns: Turns

    def score(self, policy: Policy, member: str) -> Scores:
        return policy.score(member, self.turns, self.samples.orders, self.samples.answers)


def micro_batch_of(samples: Samples, index: Array) -> MicroBatch:
    taken = samples.take(index)
    return MicroBatch(index, taken, taken.turns())


def micro_batches(policy: Policy, samples: Samples, index: Array, most: int) -> Iterator[MicroBatch]:
    """The turns in `index`, at most `most` at a time, and fewer where the policy packs them to a budget."""
    for start in range(0, len(index), most):
        whole = micro_batch_of(samples, index[start : start + most])
        packs = policy.packs(whole.turns, whole.samples.turn["tokens"])
        yield from [whole] if len(packs) == 1 else (micro_batch_of(samples, whole.among[pack]) for pack in packs)


def minibatches(samples: Samples, size: int, rng: np.random.Generator) -> list[Array]:
    """Shuffle the turns into parts of equal size, because a short last one would take a full step on few turns."""
    return np.array_split(shuffle_by_view(samples, rng), max(round(len(samples) / size), 1))


def shuffle_by_view(samples: Samples, rng: np.random.Generator) -> Array:
    """A random order in which turns on one board stay together, so that they share its encoding or its prompt."""
    return np.argsort(rng.permutation(len(samples.views))[samples.turn["view"]], kind="stable")


def are_offered(turns: Turns, orders: Array) -> Array:
    """[turns] whether each row's order is among its options."""
    offered = np.ones(len(turns), bool)
    if len(orders):
        is_given = turns.options == np.repeat(orders, np.diff(turns.first_option))
        offered[turns.turn_of_row[~np.logical_or.reduceat(is_given, turns.first_option[:-1])]] = False
    return offered


def checksums(views: Array, turn: Array, row: Array) -> Array:
    """[turns] a checksum, never 0, of each turn's orders and position. Each turn's view must exist.

    Orders are checked for legality as they are recorded. While the checksum fits, replay need not check them again.
    """
    return _checksums(views, turn["view"].copy(), turn["power"].copy(), turn["rows"].copy(), row["order"].copy())


@kernel
def _checksums(views: Array, view: Array, power: Array, rows: Array, orders: Array) -> Array:
    sums, first = np.empty(len(view), np.int64), 0
    for turn in range(len(view)):
        board = views[view[turn]]
        total = (board["phase"] * _PRIME + power[turn]) * _PRIME + rows[turn]
        for at in range(MAX_LOCATIONS):
            standing = board["piece"][at] + (board["owner"][at] << 10) + (board["centre"][at] << 15)
            dislodged = board["dislodged_piece"][at] + (board["dislodged_owner"][at] << 10)
            closed = np.int64(board["retreats"][at]) + (np.int64(board["hidden"][at]) << 16)
            total = total * _PRIME + standing + (dislodged << 20) + (closed << 35)
        for order in orders[first : first + rows[turn]]:
            total = total * _PRIME + order
        sums[turn], first = total or 1, first + rows[turn]
    return sums
