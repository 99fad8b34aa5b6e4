"""Where a power stands with the others in a phase, and what a talking net may say to each of them in a round."""

import functools
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...envs.board import NOBODY, Array, Record, location_of
from ...envs.maps import GameMap
from ...envs.notation import order_text
from ...envs.orders import HOLD, MOVE, SUPPORT_MOVE, destination_of, is_move, is_support, kind_of, make_order, piece_of
from ...envs.press.commitments import Agreement, read_commitments
from ...envs.press.credit import all_reaches
from ...envs.press.deeds import Aim, aim_of
from ...envs.press.messages import Draft, Truth
from ...envs.press.parley import Briefing, Memory
from ...envs.press.sentences import ALLIANCE, PEACE, Kind, Sentence

RECORD_FEATURES, PAIR_FEATURES, PLACE_FEATURES = 7, 21, 8
ORDER_FEATURES = 2 * PLACE_FEATURES + 7
PROMISED, LIED_ABOUT, DENIED, PROMISED_OTHERWISE, REQUESTED, BACKED, ASKED_FOR = range(
    2 * PLACE_FEATURES, ORDER_FEATURES
)
EMPTY = "empty"  # stands for the terms that a province stay empty
_ANSWERS: tuple[Kind, ...] = ("accept", "refuse")
_EVENTS = ("kept a promise", "broke a promise", "kept an agreement", "betrayed you", "helped you")
_OFTEN = 3  # counts are divided by this


def records(game_map: GameMap, briefing: Briefing) -> Array:
    """[powers, RECORD_FEATURES] how each power has treated this one in past phases, such as promises broken."""
    return _records(game_map, briefing.memory, briefing.allies)


@functools.lru_cache(maxsize=1 << 12)
def _records(game_map: GameMap, memory: Memory, allies: tuple[str, ...]) -> Array:
    counts = Counter(entry for _, entry in memory.diary) + Counter(dict(memory.earlier))
    rows = [
        [trust / 2, name in allies, *(min(counts[f"{name.title()} {one}"] / _OFTEN, 1) for one in _EVENTS)]
        for name, trust in zip(game_map.powers, memory.trust, strict=True)
    ]
    return np.array(rows, np.float32)


class Standing:
    """One power's reading of the press that it has heard, on its view of the board."""

    def __init__(self, game_map: GameMap, view: Record, power: int, briefing: Briefing) -> None:
        self.map, self.view, self.power, self.briefing = game_map, view, power, briefing
        self.name = name = game_map.powers[power]
        alliances = [Agreement.between(name, ally, ALLIANCE) for ally in briefing.allies]
        self.said = read_commitments(game_map, view, briefing.messages, alliances)
        self.agreed = {(one.partner(name), one.terms) for one in self.said.agreements if name in (one.one, one.other)}
        self.is_partner = np.array([bool({(one, PEACE), (one, ALLIANCE)} & self.agreed) for one in game_map.powers])
        occupied = np.flatnonzero(view["owner"] != NOBODY)
        is_own = view["owner"][occupied] == np.arange(len(game_map.powers))[:, None]
        self.reach = is_own.astype(np.float32) @ game_map.tables["can_reach"][view["piece"][occupied]]
        self.records = records(game_map, briefing)

    def pair_features(self) -> Array:
        """[powers, PAIR_FEATURES] for each power: its record, this phase's offers and deals, and mutual threats."""
        view, briefing, index = self.view, self.briefing, self.map.powers.index
        features = np.zeros((len(self.reach), PAIR_FEATURES), np.float32)
        features[:, :RECORD_FEATURES], now = self.records, features[:, RECORD_FEATURES:]
        for sender, recipient, terms in self.said.offers:
            is_mine = sender == self.name
            now[index(recipient if is_mine else sender), 2 * is_mine + (terms == ALLIANCE)] = 1
        for message, meant in zip(briefing.messages, self.said.understood, strict=True):
            for kind in (one.kind for one in meant if message.sender != self.name):
                now[index(message.sender), 4 + (kind == "request") + 2 * (kind in ("refuse", "denial"))] = 1
        holdings = view["centre"] == np.arange(len(self.reach))[:, None]
        now[:, 7] = self.is_partner
        now[:, 8] = np.minimum(self.reach @ holdings[self.power] / _OFTEN, 2)  # their threat to the power's centres
        now[:, 9] = np.minimum(holdings @ self.reach[self.power] / _OFTEN, 2)  # and its threat to theirs
        now[:, 10] = np.minimum((holdings & (view["owner"] == NOBODY)) @ self.reach[self.power], 1)
        now[:, 11:] = briefing.round == 0, briefing.round == briefing.rounds - 1, view["phase"] > 0
        return features

    def order_features(self, options: Array) -> Array:
        """[options, ORDER_FEATURES] for its legal orders: the unit's place, the aim, and what was said of the order."""
        province, kind = self.map.tables["province"], kind_of(options)
        aims = [aim_of(self.map, order) for order in options.tolist()]
        unit = province[location_of(piece_of(options))]
        aim = np.array([own if one is None else one.place for own, one in zip(unit, aims, strict=True)], int)
        places, features = self._place_features(), np.zeros((len(options), ORDER_FEATURES), np.float32)
        features[:, :PLACE_FEATURES], features[:, PLACE_FEATURES : 2 * PLACE_FEATURES] = places[unit], places[aim]
        for said in self.said.statements:
            message, is_mine = said.message, said.message.sender == self.name
            for order in self.said.orders_of(said):
                if is_mine and said.kind == "promise":
                    is_lie = message.truth == "LIE"
                    features[options == order, LIED_ABOUT if is_lie else PROMISED] = 1
                    is_other = (piece_of(options) == piece_of(order)) & (options != order) & (not is_lie)
                    features[is_other, PROMISED_OTHERWISE] = 1
                elif is_mine == (said.kind == "denial") and said.kind != "promise":
                    features[options == order, DENIED if is_mine else REQUESTED] = 1
                elif said.kind != "denial" and is_support(kind_of(order)) and (helped := aim_of(self.map, order)):
                    features[_fulfils(helped, kind, unit, aim), ASKED_FOR if is_mine else BACKED] = 1
        return features

    def _place_features(self) -> Array:
        """[places, PLACE_FEATURES] for each province: how its holder stands, who can reach it and what was agreed."""
        view, others = self.view, np.arange(len(self.reach)) != self.power
        holder = np.where(view["owner"] == NOBODY, view["centre"], view["owner"])
        is_theirs = (holder != NOBODY) & (holder != self.power)
        features = np.zeros((len(holder), PLACE_FEATURES), np.float32)
        features[:, 0] = is_theirs & self.is_partner[holder]
        features[:, 1:3] = is_theirs[:, None] * self.records[holder, :2]
        features[:, 3] = features[:, 0] * (view["owner"] == NOBODY)
        features[:, 4] = self.reach[others & self.is_partner].max(axis=0, initial=0) / 2
        features[:, 5] = self.reach[others & ~self.is_partner].max(axis=0, initial=0) / 2
        features[[self.map.index[terms] for _, terms in self.agreed if terms in self.map.index], 6] = 1
        for said in self.said.statements:
            if said.kind == "promise" and said.message.sender != self.name and is_move(kind_of(said.order)):
                features[self.map.tables["province"][destination_of(said.order)], 7] = 1
        return features


def _fulfils(helped: Aim, kind: Array, unit: Array, aim: Array) -> Array:
    """[options] whether each is what a support with this aim counts on."""
    acts = is_move(kind) if helped.mover != helped.place else kind == HOLD
    found: Array = acts & (unit == helped.mover) & (aim == helped.place)
    return found


class Form(NamedTuple):
    """A kind of sentence. The net has an embedding for each."""

    kind: Kind | None  # None is silence
    about: str
    truth: Truth = "TRUTH"


FORMS = (
    Form(None, "terms"),
    Form(None, "orders"),
    *(Form(kind, terms) for kind in ("propose", *_ANSWERS) for terms in (PEACE, ALLIANCE, EMPTY)),
    Form("request", "support"),
    Form("promise", "move"),
    Form("promise", "move", "LIE"),
    Form("promise", "as asked"),
    Form("promise", "as asked", "LIE"),
    Form("denial", "as asked"),
)
_NUMBER = {form: number for number, form in enumerate(FORMS)}


class Option(NamedTuple):
    form: int
    other: int  # the power that is told
    place: int = NOBODY  # the province that it is about
    own: int = NOBODY  # the turn's legal order that it is about, as an index among them
    order: int = 0  # the order that it names

    def draft(self, game_map: GameMap) -> Draft | None:
        kind, about, truth = FORMS[self.form]
        if kind is None:
            return None
        about = order_text(game_map, self.order) if self.order else about
        sentence = Sentence(kind, game_map.locations[self.place] if about == EMPTY else about)
        return Draft(game_map.powers[self.other], str(sentence), truth)


def menus(standing: Standing, options: Array) -> list[list[Option]]:
    """The options of each choice in a round, silence first. `options` are the turn's legal orders."""
    game_map, briefing = standing.map, standing.briefing
    writers, reaches = {message.sender for message in briefing.messages}, all_reaches(game_map, standing.view)
    contact = (reaches & reaches[standing.power]).any(axis=1)
    others = [game_map.powers.index(name) for name in briefing.living]
    found = [
        list(listed)
        for other in others
        if contact[other] or game_map.powers[other] in writers
        for listed in (_terms(standing, other), _orders(standing, other, options))
    ]
    return [menu for menu in found if len(menu) > 1]


def _terms(standing: Standing, other: int) -> Iterator[Option]:
    game_map, name, offers = standing.map, standing.map.powers[other], standing.said.offers

    def option(kind: Kind, terms: str) -> Option:
        place = game_map.index.get(terms, NOBODY)
        return Option(_NUMBER[Form(kind, terms if place == NOBODY else EMPTY)], other, place)

    yield Option(_NUMBER[Form(None, "terms")], other)
    offered = [terms for *pair, terms in offers if pair == [name, standing.name]]
    yield from (option(kind, terms) for terms in offered for kind in _ANSWERS)
    if (name, ALLIANCE) in standing.agreed:
        yield option("refuse", ALLIANCE)
    elif standing.briefing.round + 1 < standing.briefing.rounds or not standing.briefing.round:
        between = np.flatnonzero(standing.reach[standing.power] * standing.reach[other] * (standing.view["owner"] < 0))
        for terms in (PEACE, ALLIANCE, *(game_map.locations[place] for place in between)):
            if terms not in offered and (name, terms) not in standing.agreed:
                yield from [] if (standing.name, name, terms) in offers else [option("propose", terms)]


def _orders(standing: Standing, other: int, options: Array) -> Iterator[Option]:
    """It may answer the last round's requests, and ask support for, or promise, a move that the other could support."""
    game_map, view, briefing = standing.map, standing.view, standing.briefing
    yield Option(_NUMBER[Form(None, "orders")], other)
    for said in standing.said.statements:
        is_new = said.message.sender == game_map.powers[other] and said.message.round == briefing.round - 1
        for own in np.flatnonzero(options == said.order).tolist() if is_new and said.kind == "request" else ():
            place = aim.place if (aim := aim_of(game_map, said.order)) else NOBODY
            for form in (one for one in FORMS if one.about == "as asked"):
                yield Option(_NUMBER[form], other, place, own, said.order)
    if not standing.is_partner[other] or briefing.round + 1 == briefing.rounds:
        return
    province, theirs = game_map.tables["province"], view["piece"][view["owner"] == other].tolist()
    ends = province[destination_of(options)]
    is_open = (kind_of(options) == MOVE) & (standing.reach[other, ends] > 0)
    for own in np.flatnonzero(is_open & (view["owner"][ends] != other) & (view["centre"][ends] != other)).tolist():
        move, place = int(options[own]), int(ends[own])
        for piece in (one for one in theirs if game_map.tables["can_reach"][one, place]):
            support = int(make_order(SUPPORT_MOVE, piece, piece_of(move), place))
            yield Option(_NUMBER[Form("request", "support")], other, place, own, support)
        yield from (Option(_NUMBER[form], other, place, own, move) for form in FORMS if form.about == "move")
