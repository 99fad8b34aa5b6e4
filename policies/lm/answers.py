"""From a sampler's answers, constrained or free, to a batch's decisions."""

from collections.abc import Callable, Iterable, Sequence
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
from .free_text import FreeWalk, Question
from .reasoning import Reasoned, ReasonedWalk
from .trie import Trie, Walk

Task: TypeAlias = Trie | Question | Reasoned  # a prompt, and what may answer it
AnyWalk: TypeAlias = Walk | FreeWalk | ReasonedWalk
_UNREADABLE = Speech((Draft("", ""),))  # which the game drops and counts


class Answer(NamedTuple):
    """A finished walk as a sampler reports it."""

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
    """The walks of a turn's segments, from the tokens that it chose in them."""
    walks, tokens = [task.begin() for task in tasks], iter(chosen)
    for walk in walks:
        while walk.allowed and (token := next(tokens, None)) is not None:
            walk.take(token)
    if next(tokens, None) is not None:
        raise ValueError("A token follows the end of the answer.")
    return walks
