"""A DumbBot that negotiates. It fights one neighbour, makes peace with those that it trusts, and keeps its promises.

Its variants lie, forgive, or break a peace when that pays.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..board import FALL_MOVES, NOBODY, Array, count_by_power, is_movement
from ..notation import order_text
from ..orders import HOLD, MOVE, SUPPORT_MOVE, is_move, is_support, kind_of, make_order, piece_of
from ..press.commitments import Agreement, province_of_order, read_commitments
from ..press.credit import all_reaches
from ..press.deeds import Aim, aim_of, is_same, threatened
from ..press.messages import Draft, Speech, Truth
from ..press.sentences import ALLIANCE, PEACE, Kind, Sentence
from ..rng import Draw, uniform
from ..turns import Player, Turns

_LEAST_TRUST = -0.5  # that it needs in a power to agree to anything
_ALLY_TRUST = 1.0
_GRUDGE = 3  # the centres that a point of trust is worth in the choice of a target


class _Say(NamedTuple):
    recipient: str
    kind: Kind
    about: str
    truth: Truth = "TRUTH"

    def draft(self) -> Draft:
        return Draft(self.recipient, str(Sentence(self.kind, self.about)), self.truth)


class Pledges:
    """What one power has promised and agreed to in this phase, and a plan of orders that keeps to it."""

    def __init__(self, turns: Turns, turn: int) -> None:
        self.map, self.board, self.power = turns.map, turns.views[turns.view_index[turn]], int(turns.power[turn])
        self.name, self.briefing = self.map.powers[self.power], turns.briefings[turn]
        self.options = {int(turns.province[row]): turns.options_of(row).tolist() for row in turns.rows(turn)}
        alliances = [Agreement.between(self.name, ally, ALLIANCE) for ally in self.briefing.allies]
        self.said = read_commitments(self.map, self.board, self.briefing.messages, alliances)
        # It is not bound by what it labelled a lie, and no other power's labels reach it.
        own = [one for one in self.said.statements if one.message.sender == self.name and one.message.truth != "LIE"]
        self._duped = {
            message.recipient
            for message, meant in zip(self.briefing.messages, self.said.understood, strict=True)
            if message.truth == "LIE" and any(one.kind in ("propose", "accept") for one in meant)
        }
        self.promised = {province_of_order(self.map, one.order): one.order for one in own if one.kind == "promise"}
        self.denied = [one.order for one in own if one.kind == "denial"]
        self.partners: set[int] = set()
        self._empty: set[int] = set()
        for agreement in self.said.agreements:
            self._bind(agreement.partner(self.name), agreement.terms)
        for sender, recipient, terms in self.said.offers if self.briefing.is_talking else ():
            if sender == self.name:  # it may yet be accepted
                self._bind(recipient, terms)
        self.plan: dict[int, int] = {}  # by province

    def is_agreed(self, other: str) -> bool:
        agreements = (Agreement.between(self.name, other, terms) for terms in (PEACE, ALLIANCE))
        return other not in self._duped and any(one in self.said.agreements for one in agreements)

    def is_taking_centre(self, unit: int) -> bool:
        """Return whether the plan puts a unit, or keeps it, on a centre that the power does not own."""
        aim = aim_of(self.map, self.plan[unit]) if is_move(kind_of(self.plan[unit])) else None
        place = aim.place if aim else unit
        return bool(self.map.tables["is_centre"][place] and self.board["centre"][place] != self.power)

    def try_to_bind(self, other: str, terms: str) -> bool:
        """Take on an agreement, unless a promise stands against it."""
        before = set(self.partners), set(self._empty)
        self._bind(other, terms)
        if not (is_possible := all(map(self.allows, self.promised.values()))):
            self.partners, self._empty = before
        return is_possible

    def _bind(self, other: str, terms: str) -> None:
        if other in self._duped:
            return
        if terms in (PEACE, ALLIANCE):
            self.partners.add(self.map.power_index(other))
        else:
            self._empty.add(self.map.index[terms])

    def allows(self, order: int) -> bool:
        aim = aim_of(self.map, order)
        if aim and (
            threatened(self.board, aim) & self.partners or (is_move(kind_of(order)) and aim.place in self._empty)
        ):
            return False
        return not any(is_same(self.map, denied, order) for denied in self.denied)

    def adopt(self, orders: list[int]) -> None:
        """Take a planner's orders. A unit whose order would break a pledge supports a friend instead, or holds."""
        planned = dict(zip(self.options, orders, strict=True))
        self.plan = planned | self.promised
        if not is_movement(self.board["phase"]):
            return
        free = [province for province in planned if province not in self.promised]
        pledged = {aim.place for order in self.promised.values() if (aim := aim_of(self.map, order))}
        for province in free:
            aim = aim_of(self.map, order := planned[province])
            if not self.allows(order) or (aim and is_move(kind_of(order)) and aim.place in pledged):
                self.plan[province] = make_order(HOLD, piece_of(order))
        for province in free:
            order = planned[province]
            if self.plan[province] != order or (is_support(kind_of(order)) and not self._backs_the_plan(order)):
                useful = (one for one in self.options[province] if self._backs_the_plan(one) and self.allows(one))
                self.plan[province] = max(useful, key=kind_of, default=make_order(HOLD, piece_of(order)))

    def _backs_the_plan(self, order: int) -> bool:
        aim = aim_of(self.map, order)
        if not (aim and is_support(kind_of(order)) and aim.mover in self.plan):
            return False
        backed = self.plan[aim.mover]
        return aim == aim_of(self.map, backed) if is_move(kind_of(backed)) else aim.place == aim.mover


def stab(me: Pledges) -> None:
    """Change a fall's plan to take partners' centres: an empty one with one spare unit, and a held one with two."""
    if me.board["phase"] != FALL_MOVES:
        return
    spare = [unit for unit in me.plan if unit not in me.promised and not me.is_taking_centre(unit)]
    for centre in np.flatnonzero(np.isin(me.board["centre"], list(me.partners))).tolist():
        occupier = me.board["owner"][centre]
        movers = [(unit, move) for unit in spare if (move := _option(me, unit, MOVE, Aim(unit, centre)))]
        if occupier == me.power:
            continue
        if movers and occupier == NOBODY:
            orders = dict(movers[:1])
        elif len(movers) > 1:
            (mover, move), (helper, _) = movers[:2]
            orders = {mover: move, helper: _option(me, helper, SUPPORT_MOVE, Aim(mover, centre))}
        else:
            continue
        me.plan |= orders
        spare = [unit for unit in spare if unit not in orders]


def _option(me: Pledges, unit: int, kind: int, aim: Aim) -> int:
    return next((one for one in me.options[unit] if kind_of(one) == kind and aim_of(me.map, one) == aim), 0)


@dataclass(frozen=True)
class Negotiator:
    planner: Player
    lies: bool = False  # it also offers peace to the power that it fights, and promises every support that is asked
    forgives: bool = False  # it holds nothing against anybody
    stabs: bool = False  # it talks honestly, but in a fall it takes the centres that its partners leave open

    def choose(self, turns: Turns) -> Array:
        if not turns.briefings:
            return self.planner.choose(turns)
        plans = self._plans(turns)
        for pledges in plans if self.stabs else ():
            stab(pledges)
        return np.array([order for pledges in plans for order in pledges.plan.values()], np.int32)

    def speak(self, turns: Turns) -> list[Speech]:
        return [Speech(tuple(one.draft() for one in _talk(self, me))) for me in self._plans(turns)]

    def _plans(self, turns: Turns) -> list[Pledges]:
        """Plan each turn's orders. The planner sees no partner's units, and sees partners' centres as its own."""
        seats, views = [Pledges(turns, turn) for turn in range(len(turns))], turns.views.take(turns.view_index)
        for view, pledges in zip(views, seats, strict=True):
            for partner in pledges.partners if is_movement(view["phase"]) else ():
                view["owner"][view["owner"] == partner] = NOBODY
                view["centre"][view["centre"] == partner] = pledges.power
        orders = self.planner.choose(replace(turns, views=views, view_index=np.arange(len(turns))))
        for turn, pledges in enumerate(seats):
            pledges.adopt(orders[turns.rows(turn)].tolist())
        return seats


def _talk(bot: Negotiator, me: Pledges) -> Iterator[_Say]:
    powers, trust = me.map.powers, [max(one, 0) if bot.forgives else one for one in me.briefing.memory.trust]
    reaches = all_reaches(me.map, me.board)
    is_near = (reaches & reaches[me.power]).any(axis=1).tolist()
    living = map(me.map.power_index, me.briefing.living)
    neighbours = [other for other in living if is_near[other]]
    target = _target(me, neighbours, trust)
    welcome = {name for other, name in enumerate(powers) if other != target and trust[other] > _LEAST_TRUST}
    for sender, recipient, terms in me.said.offers:
        if recipient != me.name:
            continue
        if bot.lies and sender not in welcome and terms != ALLIANCE:
            yield _Say(sender, "accept", terms, "LIE")
        else:
            is_wanted = sender in welcome and (terms != ALLIANCE or trust[powers.index(sender)] > 0)
            yield _Say(sender, "accept" if is_wanted and me.try_to_bind(sender, terms) else "refuse", terms)
    if me.briefing.round == 0:
        yield from (_Say(ally, "refuse", ALLIANCE) for ally in me.briefing.allies if ally not in welcome)
        for other in neighbours:
            if powers[other] in welcome and other not in me.partners:
                me.try_to_bind(powers[other], PEACE)
                yield _Say(powers[other], "propose", PEACE)
                if trust[other] >= _ALLY_TRUST:
                    yield _Say(powers[other], "propose", ALLIANCE)
            elif bot.lies and powers[other] not in welcome:
                yield _Say(powers[other], "propose", PEACE, "LIE")
    for answer in _answer_requests(me):
        yield answer._replace(kind="promise", truth="LIE") if bot.lies and answer.kind == "denial" else answer
    if me.briefing.round == me.briefing.rounds - 2:  # as late as leaves a round for the answer
        yield from _ask_for_support(me, reaches)


def _target(me: Pledges, neighbours: list[int], trust: list[float]) -> int:
    """Return the neighbour to fight: the weakest and least trusted. Ties break the same way for a whole game."""
    centres = count_by_power(me.board["centre"][None], len(me.map.powers))[0]
    tie_breaks = uniform(
        np.full(len(centres), me.briefing.seed, np.uint64),
        Draw.NEGOTIATORS_TARGET + me.power * len(centres) + np.arange(len(centres)),
    )
    appeal = centres + _GRUDGE * np.array(trust) + tie_breaks
    return min(neighbours, key=lambda other: appeal[other], default=NOBODY)


def _answer_requests(me: Pledges) -> Iterator[_Say]:
    """Promise a partner the support of any unit that is neither taking a centre nor supporting one of its own."""
    for request in me.said.statements:
        message = request.message
        if request.kind != "request" or message.recipient != me.name or message.round != me.briefing.round - 1:
            continue
        supports = [one for one in me.said.orders_of(request) if is_support(kind_of(one))]
        open_to_it = [one for one in supports if province_of_order(me.map, one) not in me.promised]
        if granted := [one for one in open_to_it if _can_spare(me, one, message.sender)]:
            me.promised[province_of_order(me.map, granted[0])] = granted[0]
            yield _Say(message.sender, "promise", order_text(me.map, granted[0]))
        elif open_to_it:
            me.denied.append(open_to_it[0])
            yield _Say(message.sender, "denial", order_text(me.map, open_to_it[0]))


def _can_spare(me: Pledges, support: int, asker: str) -> bool:
    province, aim = province_of_order(me.map, support), aim_of(me.map, support)
    planned = me.plan[province]
    is_taking = is_move(kind_of(planned)) and me.is_taking_centre(province)
    is_for_partner = aim and me.map.powers[me.board["owner"][aim.mover]] == asker and me.is_agreed(asker)
    is_spare = not is_taking and not is_support(kind_of(planned))
    return bool(is_for_partner and is_spare and support in me.options[province] and me.allows(support))


def _ask_for_support(me: Pledges, reaches: Array) -> Iterator[_Say]:
    """For each move that a rival could stop, promise the move to one partner and ask for its support."""
    tables, owner = me.map.tables, me.board["owner"]
    rivals = set(range(len(me.map.powers))) - me.partners - {me.power}
    contested = np.logical_or.reduce(reaches[list(rivals)])
    helpers = [int(place) for place in np.flatnonzero(owner != NOBODY) if owner[place] in me.partners]
    for province, order in me.plan.items():
        aim = aim_of(me.map, order)
        if not (aim and is_move(kind_of(order)) and contested[aim.place] and me.allows(order)):
            continue
        able = [place for place in helpers if tables["can_reach"][me.board["piece"][place], aim.place]]
        if able and province not in me.promised:
            helpers.remove(able[0])
            support = make_order(SUPPORT_MOVE, int(me.board["piece"][able[0]]), piece_of(order), aim.place)
            me.promised[province] = order
            yield _Say(me.map.powers[owner[able[0]]], "promise", order_text(me.map, order))
            yield _Say(me.map.powers[owner[able[0]]], "request", order_text(me.map, support))
