"""A talking net's sentences as masked choices: drawn in a round of press, and scored with the turn's orders."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from ...envs.board import Array
from ...envs.press.messages import Draft, Speech
from ...envs.rng import uniform
from ...envs.turns import Turns
from ..base import Decisions, Scores
from .talking import Choices


def speech_scores(choices: Choices, turns: Turns, picks: Array, temperature: float) -> Scores:
    """`picks` are [choices] places in their menus. A sentence counts toward its turn's first row."""
    logits, rows = choices.logits / (temperature or 1), turns.first_row[choices.turn]
    option_choice = torch.from_numpy(choices.option_choice).to(logits.device)
    chosen = torch.from_numpy(choices.first_option + picks).to(logits.device)
    return Scores.from_logits(logits, option_choice, chosen, rows, logits.new_zeros(0))


def say(choices: Choices, turns: Turns, value: Array, temperature: float) -> Decisions:
    """Draw one round's sentences by the Gumbel-max trick, from each turn's own seed."""
    turn = choices.turn[choices.option_choice]
    chance = uniform(turns.seed[turn], np.arange(len(turn)) - np.searchsorted(turn, turn))
    noisy = choices.logits.cpu().numpy() - temperature * np.log(-np.log(chance.clip(1e-12, 1 - 1e-12)))
    spans = zip(choices.first_option, choices.menus, strict=True)
    picks = np.array([noisy[first : first + len(menu)].argmax() for first, menu in spans], np.int64)
    drafts: list[list[Draft]] = [[] for _ in range(len(turns))]
    for own, menu, pick in zip(choices.turn, choices.menus, picks, strict=True):
        drafts[own] += filter(None, [menu[pick].draft(turns.map)])
    scores, orders = speech_scores(choices, turns, picks, temperature), np.zeros(len(turns.province), np.int32)
    said, tokens = tuple(Speech(tuple(own)) for own in drafts), np.zeros(len(turns), np.int64)
    return Decisions(
        orders, scores.choice_row, scores.log_prob.cpu().numpy(), value, tokens, picks.astype(np.int32), said=said
    )


def with_speech(
    ordered: Scores, choices: Choices, turns: Turns, written: Sequence[Array], temperature: float
) -> Scores:
    """Put each turn's sentences, which are the first of what it has `written`, before its orders."""
    counts = np.bincount(choices.turn, minlength=len(turns))
    picks = np.concatenate([own[:count] for own, count in zip(written, counts, strict=True)]).astype(np.int64)
    spoken = speech_scores(choices, turns, picks, temperature)
    rows = np.concatenate([spoken.choice_row, ordered.choice_row])
    in_order = np.argsort(rows, kind="stable")
    return replace(
        ordered,
        choice_row=rows[in_order],
        log_prob=torch.cat([spoken.log_prob, ordered.log_prob])[in_order],
        entropy=torch.cat([spoken.entropy, ordered.entropy])[in_order],
        option_log_prob=torch.cat([spoken.option_log_prob, ordered.option_log_prob]),
    )
