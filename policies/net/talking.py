"""The `shared` architecture with press: heads that choose sentences, and features that tell orders what was said.

The board is encoded once for a turn, whatever its number of rounds. Press enters only through small heads on top, which
start near zero, so that a net that trained without press can go on with it.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...conf.policies import NetConfig
from ...envs.board import NOBODY, Array
from ...envs.press.deeds import Position, position_of
from ...envs.press.messages import Draft, Speech
from ...envs.press.parley import Briefing
from ...envs.rng import uniform
from ...envs.turns import Turns
from ..base import Decisions, Outputs, Scores
from ..matmul import full_precision
from .shared import Encoded, SharedNet
from .standing import (
    ASKED_FOR,
    AT_A_PARTNER,
    AT_AN_EMPTY_PLACE,
    BACKED,
    DENIED,
    EMPTY,
    FORMS,
    ORDER_FEATURES,
    PAIR_FEATURES,
    PROMISED,
    PROMISED_OTHERWISE,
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
_FIRST_TERMS = {PROMISED: 8.0, PROMISED_OTHERWISE: -12.0, DENIED: -6.0, BACKED: 2.0, ASKED_FOR: 0.5}
_FIRST_TERMS |= {AT_A_PARTNER: -6.0, AT_AN_EMPTY_PLACE: -6.0}


def _first_logit(form: Form) -> float:
    """There are many sentences about provinces and orders, and together they should not drown silence."""
    is_many = (form.kind, form.about) == ("propose", EMPTY) or form.about == "move"
    return -3.0 * is_many - 2.0 * (form.truth == "LIE")


class Choices(NamedTuple):
    """The choices of some rounds of press, turn after turn."""

    options: Array  # [options, 5] the fields of each `Option`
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
        self._last: tuple[object, Encoded] | None = None

    def encode(self, turns: Turns) -> Encoded:
        """Without gradients, a phase's rounds and its orders share one pass over their boards."""
        if torch.is_grad_enabled() or not turns.briefings or self.places.is_cuda:
            return super().encode(turns)
        arrays = [turns.views, turns.view_index, turns.power, turns.options]
        key = (
            turns.map,
            [one.tobytes() for one in [*arrays, *(one.detach().cpu().numpy() for one in self.parameters())]],
        )
        if (last := self._last) is None or last[0] != key:
            last = self._last = key, super().encode(turns)
        return last[1]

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
                features[_options(turns, turn)] = _order_features(*_seat(turns, turn), replace(briefing, earlier=()))
        told, heads = self._tensor(features), self.press
        record = self._tensor(np.array([records(turns.map, one).sum(axis=0) for one in turns.briefings]))
        with full_precision(told):
            terms = self.order_head((encoded.orders + _GAIN * heads.read_order(told)).relu())
            terms = torch.cat([terms[:, :1] + told @ heads.order_terms[:, None], terms[:, 1:]], dim=1)
            terms = self.with_penalties(terms)
            value = encoded.outputs.value + _VALUE_SCALE * heads.read_record(record)[:, 0]
        return encoded.outputs._replace(terms=terms, value=value)

    def choices(self, turns: Turns, encoded: Encoded, rounds: Sequence[Sequence[Briefing]]) -> Choices:
        """`rounds` holds each turn's briefing in each round that it speaks in."""
        seats = [_seat(turns, turn) for turn in range(len(turns))]
        listed = [_menus(*seat, briefing) for seat, own in zip(seats, rounds, strict=True) for briefing in own]
        nothing = np.zeros((0, len(Option._fields)), int), np.zeros(0, int), np.zeros((0, PAIR_FEATURES), np.float32)
        options, sizes, pairs = map(np.concatenate, zip(nothing, *listed, strict=True))
        turn_of = np.arange(len(turns)).repeat([len(own) for own in rounds]).repeat([len(one[1]) for one in listed])
        option_choice, first = np.repeat(np.arange(len(sizes)), sizes), np.cumsum(sizes) - sizes
        form, other, place, own_order, _ = options.T
        view, heads = turns.view_index[turn_of], self.press

        both = view[:, None] * len(turns.map.powers) + np.stack([turns.power[turn_of], other[first]], axis=1)
        pair = self._tensor(pairs)
        between = heads.read_pair(torch.cat([encoded.powers[self._tensor(both)].flatten(1).detach(), pair], dim=1))
        where = encoded.places[self._tensor(view[option_choice] * turns.map.provinces + place.clip(0))].detach()
        hidden = between[self._tensor(option_choice)] + heads.forms[self._tensor(form)]
        hidden = (hidden + heads.read_place(where) * self._tensor(place != NOBODY)[:, None]).relu()

        about = turns.first_option[turns.first_row[turn_of]][option_choice] + own_order.clip(0)
        liking = self._tensor(_liking(turns, encoded.outputs.terms)[about] * (own_order != NOBODY))[:, None]
        inputs = torch.cat([hidden / _WIDTH**0.5, liking, torch.ones_like(liking)], dim=1)
        with full_precision(inputs):
            logits = _GAIN * torch.linalg.vecdot(inputs, heads.form_heads[self._tensor(form)])
        return Choices(options, turn_of, option_choice, first, logits)


def _seat(turns: Turns, turn: int) -> tuple[Position, int, bytes]:
    """A turn's position, power and legal orders, as a cache's key. The learner needs again what the sampler found."""
    position = position_of(turns.map, turns.views[turns.view_index[turn]])
    return position, int(turns.power[turn]), turns.options[_options(turns, turn)].tobytes()


@functools.lru_cache(maxsize=1 << 12)
def _menus(position: Position, power: int, legal: bytes, briefing: Briefing) -> tuple[Array, Array, Array]:
    """A round's options as in `Choices`, the size of each menu, and the features of the power that each is for."""
    standing = Standing(position.map, position.board, power, briefing)
    listed = menus(standing, np.frombuffer(legal, np.int32))
    options = np.fromiter(itertools.chain.from_iterable(itertools.chain(*listed)), int).reshape(-1, len(Option._fields))
    sizes = np.array([len(menu) for menu in listed], int)
    return options, sizes, standing.pair_features()[[menu[0].other for menu in listed]]


@functools.lru_cache(maxsize=1 << 11)
def _order_features(position: Position, power: int, legal: bytes, briefing: Briefing) -> Array:
    return Standing(position.map, position.board, power, briefing).order_features(np.frombuffer(legal, np.int32))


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
    # Sorted by choice and then by falling logit, each choice's best option comes first.
    picks = np.lexsort((-noisy, choices.option_choice))[choices.first_option] - choices.first_option
    drafts: list[list[Draft]] = [[] for _ in range(len(turns))]
    for own, option in zip(choices.turn.tolist(), choices.options[choices.first_option + picks].tolist(), strict=True):
        drafts[own] += filter(None, [Option(*option).draft(turns.map)])
    scores, orders = speech_scores(choices, turns, picks, temperature), np.zeros(len(turns.province), np.int32)
    said, tokens = tuple(Speech(tuple(own)) for own in drafts), np.zeros(len(turns), np.int64)
    return Decisions(
        orders, scores.choice_row, scores.log_prob.cpu().numpy(), value, tokens, picks.astype(np.int32), said=said
    )


def _as_taught(turns: Turns, turn: int) -> Iterator[int]:
    """For each menu, the first option that another player really sent in that round, or else silence."""
    last, name = turns.briefings[turn], turns.map.powers[turns.power[turn]]
    for briefing in last.earlier:
        own = [one for one in last.messages if (one.sender, one.round) == (name, briefing.round)]
        sent = {Draft(one.recipient, one.text, one.truth or "TRUTH") for one in own}
        options, sizes, _ = _menus(*_seat(turns, turn), briefing)
        for menu in np.split(options, sizes.cumsum())[:-1]:
            yield next((at for at, one in enumerate(menu.tolist()) if Option(*one).draft(turns.map) in sent), 0)


def with_speech(
    ordered: Scores, choices: Choices, turns: Turns, written: Sequence[Array], temperature: float
) -> Scores:
    """Put each turn's sentences before its orders. They are the first of what it has `written`, or a teacher's."""
    written = written or [np.fromiter(_as_taught(turns, turn), int) for turn in range(len(turns))]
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
        option_choice=None,
    )
