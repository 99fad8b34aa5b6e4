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
from ...envs.press.commitments import province_of_order
from ...envs.press.deeds import Aim, Position, aim_of, aims_of, position_of
from ...envs.press.messages import Draft, Truth
from ...envs.press.parley import Briefing, Memory
from ...envs.press.sentences import ALLIANCE, PEACE, Kind, Sentence

RECORD_FEATURES, PAIR_FEATURES, PLACE_FEATURES = 7, 21, 8
ORDER_FEATURES = 2 * PLACE_FEATURES + 7
PROMISED, LIED_ABOUT, DENIED, PROMISED_OTHERWISE, REQUESTED, BACKED, ASKED_FOR = range(
    2 * PLACE_FEATURES, ORDER_FEATURES
)
AT_A_PARTNER, AT_AN_EMPTY_PLACE = PLACE_FEATURES, PLACE_FEATURES + 6  # of the place that an order aims at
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
        self.said = briefing.commitments(game_map, view, name)
        self.agreed = {(one.partner(name), one.terms) for one in self.said.agreements if name in (one.one, one.other)}
        partners = {other for other, terms in self.agreed if terms in (PEACE, ALLIANCE)}
        self.is_partner = np.array([one in partners for one in game_map.powers])
        self.position, self.records = position_of(game_map, view), records(game_map, briefing)

    def can_keep(self, order: int) -> bool:
        """Whether a promise of this order leaves its earlier promises and its peace with others whole."""
        own = (one for one in self.said.statements if one.kind == "promise" and one.message.sender == self.name)
        if any(one.message.truth != "LIE" and _clashes(self.map, one.order, np.array(order)) for one in own):
            return False
        return not (aim := aim_of(self.map, order)) or not self.is_partner[list(self.position.threatened(aim))].any()

    def pair_features(self) -> Array:
        """[powers, PAIR_FEATURES] for each power: its record, this phase's offers and deals, and mutual threats."""
        briefing, index = self.briefing, self.map.powers.index
        features = np.zeros((len(self.records), PAIR_FEATURES), np.float32)
        features[:, :RECORD_FEATURES], now = self.records, features[:, RECORD_FEATURES:]
        for sender, recipient, terms in self.said.offers:
            is_mine = sender == self.name
            now[index(recipient if is_mine else sender), 2 * is_mine + (terms == ALLIANCE)] = 1
        for message, meant in zip(briefing.messages, self.said.understood, strict=True):
            for one in meant if message.sender != self.name else ():
                now[index(message.sender), 4 + (one.kind == "request") + 2 * (one.kind in ("refuse", "denial"))] = 1
        now[:, 7], now[:, 8:11] = self.is_partner, _threats(self.position)[self.power]
        now[:, 11:] = briefing.round == 0, briefing.round == briefing.rounds - 1, int(self.view["phase"]) > 0
        return features

    def order_features(self, options: Array) -> Array:
        """[options, ORDER_FEATURES] for its legal orders: the unit's place, the aim, and what was said of the order."""
        province, kind = self.map.tables["province"], kind_of(options)
        unit, aim = province[location_of(piece_of(options))], aims_of(self.map, options)[1]
        places, features = self._place_features(), np.zeros((len(options), ORDER_FEATURES), np.float32)
        features[:, :PLACE_FEATURES], features[:, PLACE_FEATURES : 2 * PLACE_FEATURES] = places[unit], places[aim]
        for said in self.said.statements:
            message, is_mine = said.message, said.message.sender == self.name
            for order in self.said.orders_of(said):
                if is_mine and said.kind == "promise":
                    is_lie = message.truth == "LIE"
                    features[options == order, LIED_ABOUT if is_lie else PROMISED] = 1
                    features[_clashes(self.map, order, options) & (not is_lie), PROMISED_OTHERWISE] = 1
                elif is_mine == (said.kind == "denial") and said.kind != "promise":
                    features[options == order, DENIED if is_mine else REQUESTED] = 1
                elif said.kind != "denial" and is_support(kind_of(order)) and (helped := aim_of(self.map, order)):
                    features[_fulfils(helped, kind, unit, aim), ASKED_FOR if is_mine else BACKED] = 1
        return features

    def _place_features(self) -> Array:
        """[places, PLACE_FEATURES] for each province: how its holder stands, who can reach it and what was agreed."""
        view, reach, others = self.view, self.position.units_near, np.arange(len(self.records)) != self.power
        holder = np.where(view["owner"] == NOBODY, view["centre"], view["owner"])
        is_theirs = (holder != NOBODY) & (holder != self.power)
        features = np.zeros((len(holder), PLACE_FEATURES), np.float32)
        features[:, 0] = is_theirs & self.is_partner[holder]
        features[:, 1:3] = is_theirs[:, None] * self.records[holder, :2]
        features[:, 3] = features[:, 0] * (view["owner"] == NOBODY)
        features[:, 4] = reach[others & self.is_partner].max(axis=0, initial=0) / 2
        features[:, 5] = reach[others & ~self.is_partner].max(axis=0, initial=0) / 2
        features[[self.map.index[terms] for _, terms in self.agreed if terms in self.map.index], 6] = 1
        for said in self.said.statements:
            if said.kind == "promise" and said.message.sender != self.name and is_move(kind_of(said.order)):
                features[self.map.tables["province"][destination_of(said.order)], 7] = 1
        return features


@functools.lru_cache(maxsize=1 << 10)
def _threats(position: Position) -> Array:
    """[powers, others, 3] the other's threat to the power's centres, the reverse, and an empty centre in reach."""
    board, reach = position.board, position.units_near
    holdings = board["centre"] == np.arange(len(reach))[:, None]
    threats = np.minimum(reach @ holdings.T / _OFTEN, 2)
    return np.stack([threats.T, threats, np.minimum(reach @ (holdings & (board["owner"] == NOBODY)).T, 1)], axis=2)


def _clashes(game_map: GameMap, promised: int, options: Array) -> Array:
    """[options] the promised unit's other orders, and friends' orders to which a coherent net would fit one."""
    (mover, aim), unit = aims_of(game_map, options), province_of_order(game_map, promised)
    end = aims_of(game_map, np.array(promised))[1] if is_move(kind_of(promised)) else unit
    counts_on_another = np.where(mover == unit, aim != end, (aim == unit) & (end == unit))
    found: Array = np.where(piece_of(options) == piece_of(promised), options != promised, counts_on_another)
    return found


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
_SILENT_ON_TERMS, _SILENT_ON_ORDERS, _REQUEST = 0, 1, _NUMBER[Form("request", "support")]
_OF_MOVES, _AS_ASKED = ([_NUMBER[form] for form in FORMS if form.about == about] for about in ("move", "as asked"))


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
    powers, briefing = standing.map.powers, standing.briefing
    writers = {message.sender for message in briefing.messages}
    is_near, legal = standing.position.are_neighbours[standing.power], options.tolist()
    found = [
        list(listed)
        for other in map(powers.index, briefing.living)
        if is_near[other] or powers[other] in writers
        for listed in (_terms(standing, other), _orders(standing, other, legal))
    ]
    return [menu for menu in found if len(menu) > 1]


@functools.cache
def _bargain(game_map: GameMap, other: int, kind: Kind, terms: str) -> Option:
    place = game_map.index.get(terms, NOBODY)
    return Option(_NUMBER[Form(kind, terms if place == NOBODY else EMPTY)], other, place)


def _terms(standing: Standing, other: int) -> Iterator[Option]:
    game_map, name, offers = standing.map, standing.map.powers[other], standing.said.offers
    yield Option(_SILENT_ON_TERMS, other)
    offered = [terms for sender, recipient, terms in offers if sender == name and recipient == standing.name]
    yield from [_bargain(game_map, other, kind, terms) for terms in offered for kind in _ANSWERS]
    if (name, ALLIANCE) in standing.agreed:
        yield _bargain(game_map, other, "refuse", ALLIANCE)
    elif standing.briefing.round + 1 < standing.briefing.rounds or not standing.briefing.round:
        for terms in (PEACE, ALLIANCE, *standing.position.empty_between(standing.power, other)):
            if not (terms in offered or (name, terms) in standing.agreed or (standing.name, name, terms) in offers):
                yield _bargain(game_map, other, "propose", terms)


def _orders(standing: Standing, other: int, legal: list[int]) -> Iterator[Option]:
    """It may answer the last round's requests, and ask support for, or promise, a move that the other could support."""
    game_map, position, briefing = standing.map, standing.position, standing.briefing
    yield Option(_SILENT_ON_ORDERS, other)
    for message, kind, order in standing.said.statements:
        is_new = message.sender == game_map.powers[other] and message.round == briefing.round - 1
        if is_new and kind == "request" and order in legal:
            place = aim.place if (aim := aim_of(game_map, order)) else NOBODY
            forms = _AS_ASKED if standing.can_keep(order) else _AS_ASKED[1:]
            yield from (Option(form, other, place, legal.index(order), order) for form in forms)
    if briefing.round + 1 == briefing.rounds or not standing.is_partner[other]:
        return
    theirs = [piece for piece, owner in zip(position.piece, position.owner, strict=True) if owner == other]
    can_reach, near = game_map.tables["can_reach"], position.units_near[other].tolist()
    for own, move in enumerate(legal):
        if kind_of(move) != MOVE or not (aim := aim_of(game_map, move)) or not near[place := aim.place]:
            continue
        if other not in (position.owner[place], position.centre[place]):
            supports = [make_order(SUPPORT_MOVE, one, piece_of(move), place) for one in theirs if can_reach[one, place]]
            yield from (Option(_REQUEST, other, place, own, support) for support in supports)
            yield from (Option(form, other, place, own, move) for form in _OF_MOVES)
