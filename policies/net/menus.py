"""What the net may say in a round. For each power in contact it makes two choices: on terms, and on orders."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...envs.board import NOBODY, Array
from ...envs.maps import GameMap
from ...envs.notation import order_text
from ...envs.orders import MOVE, SUPPORT_MOVE, destination_of, kind_of, make_order, piece_of
from ...envs.press.credit import all_reaches
from ...envs.press.deeds import aim_of
from ...envs.press.messages import Draft, Truth
from ...envs.press.sentences import ALLIANCE, PEACE, Kind, Sentence
from .standing import Standing

EMPTY = "empty"  # stands for the terms that a province stay empty
_ANSWERS: tuple[Kind, ...] = ("accept", "refuse")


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
