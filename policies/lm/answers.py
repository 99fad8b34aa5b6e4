"""From a sampler's answers, constrained or free, to a batch's decisions."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from envs.board import Array
from envs.submission import read_turn
from envs.turns import Turns
from policies.base import Decisions
from policies.lm.free_text import FreeWalk, Question, read_block
from policies.lm.trie import Trie, Walk

Task: TypeAlias = Trie | Question  # a prompt, and what may answer it
AnyWalk: TypeAlias = Walk | FreeWalk


class Answer(NamedTuple):
    """A finished walk as a sampler reports it."""

    walk: AnyWalk
    log_probs: Sequence[float]  # one for each choice
    value: float


def choice_rows(turns: Turns, walks: Sequence[AnyWalk]) -> Array:
    """The row of each choice, counted through the batch."""
    rows = [turns.first_row[turn] + choice.row for turn, walk in enumerate(walks) for choice in walk.choices]
    return np.array(rows, np.int64)


def decisions(turns: Turns, answers: Sequence[Answer], decode: Callable[[Sequence[int]], str]) -> Decisions:
    walks = [answer.walk for answer in answers]
    orders, invalid = np.zeros(len(turns.province), np.int32), np.zeros(len(turns.province), bool)
    for turn, walk in enumerate(walks):
        rows = turns.rows(turn)
        if isinstance(walk, Walk):
            orders[rows] = walk.orders
        else:
            texts = read_block(decode(walk.answer))
            orders[rows], is_default = read_turn(turns, turn, texts or ())
            invalid[rows] = is_default | (texts is None)
    return Decisions(
        orders=orders,
        choice_row=choice_rows(turns, walks),
        log_prob=np.array([log_prob for answer in answers for log_prob in answer.log_probs], np.float32),
        value=np.array([answer.value for answer in answers], np.float32),
        tokens=np.array([len(walk.answer) for walk in walks], np.int64),
        written=np.array([token for walk in walks if isinstance(walk, FreeWalk) for token in walk.answer], np.int32),
        invalid=invalid,
    )
