"""The `shared` architecture with press: heads that choose sentences, and features that tell orders what was said.

The board is encoded once for a turn, whatever its number of rounds. Press enters only through small heads on top, which
start near zero, so that a net that trained without press can go on with it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...conf.policies import NetConfig
from ...envs.board import NOBODY, Array
from ...envs.press.messages import Draft, Speech
from ...envs.press.parley import Briefing
from ...envs.rng import uniform
from ...envs.turns import Turns
from ..base import Decisions, Outputs, Scores
from ..matmul import full_precision
from .shared import Encoded, SharedNet
from .standing import (
    ASKED_FOR,
    BACKED,
    DENIED,
    EMPTY,
    FORMS,
    ORDER_FEATURES,
    PAIR_FEATURES,
    PROMISED,
    RECORD_FEATURES,
    Form,
    Option,
    Standing,
    menus,
    records,
)

_WIDTH = 32
_GAIN = 4  # of the new heads' outputs, so that they learn fast at a step size that leaves the rest intact
_VALUE_SCALE = 0.1
_UNLIKELY = -8  # an order's logit below its unit's best is cut off here
# Orders start out leaning toward what was said. Otherwise a promised support would so seldom meet its move that the
# net could never learn that asking for one pays.
_FIRST_TERMS = {PROMISED: 2.0, DENIED: -2.0, BACKED: 2.0, ASKED_FOR: 0.5}


def _first_logit(form: Form) -> float:
    """There are many sentences about provinces and orders, and together they should not drown silence."""
    is_many = (form.kind, form.about) == ("propose", EMPTY) or form.about == "move"
    return -3.0 * is_many - 2.0 * (form.truth == "LIE")


class Choices(NamedTuple):
    """The choices of some rounds of press, turn after turn."""

    menus: list[list[Option]]
    turn: Array  # [choices]
    option_choice: Array  # [options]
    first_option: Array  # [choices]
    logits: Tensor  # [options]


class PressHeads(nn.Module):
    def __init__(self, config: NetConfig) -> None:
        super().__init__()
        width = config.width
        self.read_order = nn.Linear(ORDER_FEATURES, config.order_width, bias=False)
        self.order_terms = nn.Parameter(torch.tensor([_FIRST_TERMS.get(one, 0.0) for one in range(ORDER_FEATURES)]))
        self.read_record = nn.Linear(RECORD_FEATURES, 1, bias=False)
        self.read_pair = nn.Linear(4 * width + PAIR_FEATURES, _WIDTH)
        self.read_place = nn.Linear(width, _WIDTH, bias=False)
        self.forms = nn.Parameter(0.1 * torch.randn(len(FORMS), _WIDTH))
        self.form_heads = nn.Parameter(torch.zeros(len(FORMS), _WIDTH + 2))
        with torch.no_grad():
            self.read_order.weight.zero_()
            self.read_record.weight.zero_()
            self.read_pair.weight[:, -PAIR_FEATURES:].normal_(std=0.4)
            self.read_place.weight.mul_(0.3)
            self.form_heads[:, -2] = 0.5 / _GAIN  # it speaks of the orders that it likes
            self.form_heads[:, -1] = torch.tensor([_first_logit(form) for form in FORMS]) / _GAIN


class TalkingNet(SharedNet):
    def __init__(self, config: NetConfig) -> None:
        super().__init__(config)
        self.press = PressHeads(config)

    def forward(self, turns: Turns) -> Outputs:
        return self.informed(turns, self.encode(turns))

    def informed(self, turns: Turns, encoded: Encoded) -> Outputs:
        """The outputs once the press is taken into account.

        The value sees only what was known before the first round, or it would be no baseline for that round.
        """
        if not turns.briefings:
            return encoded.outputs
        features = np.zeros((len(turns.options), ORDER_FEATURES), np.float32)
        for turn, briefing in enumerate(turns.briefings):
            if briefing.rounds and not briefing.is_talking and turns.rows(turn):
                own = _options(turns, turn)
                features[own] = _standing(turns, turn, briefing).order_features(turns.options[own])
        told, heads = self._tensor(features), self.press
        record = self._tensor(np.array([records(turns.map, one).sum(axis=0) for one in turns.briefings]))
        with full_precision(told):
            terms = self.order_head((encoded.orders + _GAIN * heads.read_order(told)).relu())
            terms = torch.cat([terms[:, :1] + told @ heads.order_terms[:, None], terms[:, 1:]], dim=1)
            value = encoded.outputs.value + _VALUE_SCALE * heads.read_record(record)[:, 0]
        return encoded.outputs._replace(terms=terms, value=value)

    def choices(self, turns: Turns, encoded: Encoded, rounds: Sequence[Sequence[Briefing]]) -> Choices:
        """`rounds` holds each turn's briefing in each round that it speaks in."""
        listed, turn_of_choice, pairs = list[list[Option]](), [], []
        for turn, briefings in enumerate(rounds):
            for standing in (_standing(turns, turn, briefing) for briefing in briefings):
                own, features = menus(standing, turns.options[_options(turns, turn)]), standing.pair_features()
                listed += own
                turn_of_choice += [turn] * len(own)
                pairs += [features[menu[0].other] for menu in own]
        sizes, turn_of = np.array([len(menu) for menu in listed], int), np.array(turn_of_choice, int)
        option_choice, first = np.repeat(np.arange(len(sizes)), sizes), np.cumsum(sizes) - sizes
        form, other, place, own_order, _ = np.array([one for menu in listed for one in menu], int).reshape(-1, 5).T
        view, heads = turns.view_index[turn_of], self.press

        seats = view[:, None] * len(turns.map.powers) + np.stack([turns.power[turn_of], other[first]], axis=1)
        pair = self._tensor(np.array(pairs, np.float32).reshape(-1, PAIR_FEATURES))
        between = heads.read_pair(torch.cat([encoded.powers[self._tensor(seats)].flatten(1).detach(), pair], dim=1))
        where = encoded.places[self._tensor(view[option_choice] * turns.map.provinces + place.clip(0))].detach()
        hidden = between[self._tensor(option_choice)] + heads.forms[self._tensor(form)]
        hidden = (hidden + heads.read_place(where) * self._tensor(place != NOBODY)[:, None]).relu()

        about = turns.first_option[turns.first_row[turn_of]][option_choice] + own_order.clip(0)
        liking = self._tensor(_liking(turns, encoded.outputs.terms)[about] * (own_order != NOBODY))[:, None]
        inputs = torch.cat([hidden / _WIDTH**0.5, liking, torch.ones_like(liking)], dim=1)
        with full_precision(inputs):
            logits = _GAIN * torch.linalg.vecdot(inputs, heads.form_heads[self._tensor(form)])
        return Choices(listed, turn_of, option_choice, first, logits)


def _standing(turns: Turns, turn: int, briefing: Briefing) -> Standing:
    return Standing(turns.map, turns.views[turns.view_index[turn]], int(turns.power[turn]), briefing)


def _options(turns: Turns, turn: int) -> slice:
    return slice(turns.first_option[turns.first_row[turn]], turns.first_option[turns.first_row[turn + 1]])


def _liking(turns: Turns, terms: Tensor) -> Array:
    """[options] how far each order's logit, before any press, lies below the best of its unit."""
    logits = terms[:, 0].detach().cpu().numpy()
    best = np.repeat(np.maximum.reduceat(logits, turns.first_option[:-1]), np.diff(turns.first_option))
    liking: Array = (logits - best).clip(_UNLIKELY)
    return liking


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
