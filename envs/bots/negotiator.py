"""A DumbBot that negotiates. It fights one neighbour, makes peace with those that it trusts, and keeps its promises.

Its variants lie, forgive, or break a peace when that pays.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..board import FALL_MOVES, NOBODY, Array, is_movement
from ..notation import order_text
from ..orders import HOLD, MOVE, SUPPORT_MOVE, is_move, is_support, kind_of, make_order, piece_of
from ..press.commitments import Agreement, Statement, province_of_order
from ..press.deeds import Aim, aim_of, is_same, position_of
from ..press.messages import Draft, Speech, Truth
from ..press.sentences import ALLIANCE, PEACE, Kind, Sentence
from ..rng import Draw, uniform
from ..turns import Player, Turns

_LEAST_TRUST = -0.5  # that it needs in a power to agree to anything
_ALLY_TRUST = 1.0
_GRUDGE = 3  # the centres that a point of trust is worth in the choice of a target


@functools.lru_cache(maxsize=1 << 14)
def _say(recipient: str, kind: Kind, about: str, truth: Truth = "TRUTH") -> Draft:
    return Draft(recipient, str(Sentence(kind, about)), truth)


class Pledges:
    """What one power has promised and agreed to in this phase, and a plan of orders that keeps to it."""

    def __init__(self, turns: Turns, turn: int) -> None:
        self.map, self.board, self.power = turns.map, turns.views[turns.view_index[turn]], int(turns.power[turn])
        self.name, self.briefing = self.map.powers[self.power], turns.briefings[turn]
        self.position, self._turns, self._turn = position_of(self.map, self.board), turns, turn
        self.said = self.briefing.commitments(self.map, self.board, self.name)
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

    @functools.cached_property
    def rows(self) -> dict[int, int]:
        """Each unit's row of the turns, by its province."""
        rows = self._turns.rows(self._turn)
        return dict(zip(self._turns.province[rows.start : rows.stop].tolist(), rows, strict=True))

    def options(self, province: int) -> list[int]:
        options: list[int] = self._turns.options_of(self.rows[province]).tolist()
        return options

    @functools.cached_property
    def requests(self) -> list[Statement]:
        """Those made of this power in the last round."""
        asked = (one for one in self.said.statements if one.kind == "request" and one.message.recipient == self.name)
        return [one for one in asked if one.message.round == self.briefing.round - 1]

    @property
    def is_time_to_ask(self) -> bool:
        """It asks for supports as late as leaves a round for the answer."""
        return bool(self.briefing.round == self.briefing.rounds - 2)

    def is_agreed(self, other: str) -> bool:
        agreements = (Agreement.between(self.name, other, terms) for terms in (PEACE, ALLIANCE))
        return other not in self._duped and any(one in self.said.agreements for one in agreements)

    def is_taking_centre(self, unit: int) -> bool:
        """Return whether the plan puts a unit, or keeps it, on a centre that the power does not own."""
        aim = aim_of(self.map, self.plan[unit]) if is_move(kind_of(self.plan[unit])) else None
        place = aim.place if aim else unit
        return bool(self.map.tables["is_centre"][place] and self.position.centre[place] != self.power)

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
            self.partners.add(self.map.powers.index(other))
        else:
            self._empty.add(self.map.index[terms])

    def allows(self, order: int) -> bool:
        aim = aim_of(self.map, order)
        if aim and (
            self.position.threatened(aim) & self.partners or (is_move(kind_of(order)) and aim.place in self._empty)
        ):
            return False
        return not self.denied or not any(is_same(self.map, denied, order) for denied in self.denied)

    def adopt(self, orders: list[int]) -> None:
        """Take a planner's orders. A unit whose order would break a pledge supports a friend instead, or holds."""
        planned = dict(zip(self.rows, orders, strict=True))
        self.plan = planned | self.promised
        if not self.position.is_movement:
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
                useful = (one for one in self.options(province) if self._backs_the_plan(one) and self.allows(one))
                self.plan[province] = max(useful, key=kind_of, default=make_order(HOLD, piece_of(order)))

    def _backs_the_plan(self, support: int) -> bool:
        aim = aim_of(self.map, support)
        if not (aim and aim.mover in self.plan and is_support(kind_of(support))):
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
    return next((one for one in me.options(unit) if kind_of(one) == kind and aim_of(me.map, one) == aim), 0)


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
        return [Speech(tuple(_talk(self, me))) for me in self._plans(turns)]

    def _plans(self, turns: Turns) -> list[Pledges]:
        """Plan each turn's orders. The planner sees no partner's units, and sees partners' centres as its own."""
        seats, views = [Pledges(turns, turn) for turn in range(len(turns))], turns.views.take(turns.view_index)
        partners = np.array([sum(2 << one for one in me.partners) for me in seats], int) * is_movement(views["phase"])
        units, centres = (partners[:, None] >> views[field] + 1 & 1 == 1 for field in ("owner", "centre"))
        views["owner"][units] = NOBODY
        views["centre"] = np.where(centres, turns.power[:, None], views["centre"])
        orders = self.planner.choose(replace(turns, views=views, view_index=np.arange(len(turns)))).tolist()
        for me, first, end in zip(seats, turns.first_row.tolist(), turns.first_row[1:].tolist(), strict=False):
            if not me.briefing.is_talking or me.requests or me.is_time_to_ask:  # only talk of orders needs a plan
                me.adopt(orders[first:end])
        return seats


def _talk(bot: Negotiator, me: Pledges) -> Iterator[Draft]:
    powers, trust = me.map.powers, [max(one, 0) if bot.forgives else one for one in me.briefing.memory.trust]
    is_near = me.position.are_neighbours[me.power]
    neighbours = [other for other in map(powers.index, me.briefing.living) if is_near[other]]
    target = _target(me, neighbours, trust)
    welcome = {name for other, name in enumerate(powers) if other != target and trust[other] > _LEAST_TRUST}
    for sender, recipient, terms in me.said.offers:
        if recipient != me.name:
            continue
        if bot.lies and sender not in welcome and terms != ALLIANCE:
            yield _say(sender, "accept", terms, "LIE")
        else:
            is_wanted = sender in welcome and (terms != ALLIANCE or trust[powers.index(sender)] > 0)
            yield _say(sender, "accept" if is_wanted and me.try_to_bind(sender, terms) else "refuse", terms)
    if me.briefing.round == 0:
        yield from (_say(ally, "refuse", ALLIANCE) for ally in me.briefing.allies if ally not in welcome)
        for other in neighbours:
            if powers[other] in welcome and other not in me.partners:
                me.try_to_bind(powers[other], PEACE)
                yield _say(powers[other], "propose", PEACE)
                if trust[other] >= _ALLY_TRUST:
                    yield _say(powers[other], "propose", ALLIANCE)
            elif bot.lies and powers[other] not in welcome:
                yield _say(powers[other], "propose", PEACE, "LIE")
    yield from _answer_requests(me, lies=bot.lies)
    if me.is_time_to_ask:
        yield from _ask_for_support(me)


def _target(me: Pledges, neighbours: list[int], trust: list[float]) -> int:
    """Return the neighbour to fight: the weakest and least trusted. Ties break the same way for a whole game."""
    centres, tie_breaks = me.position.centre, _tie_breaks(me.briefing.seed, me.power, len(trust))
    return min(neighbours, key=lambda one: centres.count(one) + _GRUDGE * trust[one] + tie_breaks[one], default=NOBODY)


@functools.lru_cache(maxsize=1 << 12)
def _tie_breaks(seed: int, power: int, powers: int) -> list[float]:
    counters = Draw.NEGOTIATORS_TARGET + power * powers + np.arange(powers)
    draws: list[float] = uniform(np.full(powers, seed, np.uint64), counters).tolist()
    return draws


def _answer_requests(me: Pledges, *, lies: bool) -> Iterator[Draft]:
    """Promise a partner the support of any unit that is neither taking a centre nor supporting one of its own."""
    for request in me.requests:
        message = request.message
        supports = [one for one in me.said.orders_of(request) if is_support(kind_of(one))]
        open_to_it = [one for one in supports if province_of_order(me.map, one) not in me.promised]
        if granted := [one for one in open_to_it if _can_spare(me, one, message.sender)]:
            me.promised[province_of_order(me.map, granted[0])] = granted[0]
            yield _say(message.sender, "promise", order_text(me.map, granted[0]))
        elif open_to_it:
            me.denied.append(open_to_it[0])
            text = order_text(me.map, open_to_it[0])
            yield _say(message.sender, "promise", text, "LIE") if lies else _say(message.sender, "denial", text)


def _can_spare(me: Pledges, support: int, asker: str) -> bool:
    province, aim = province_of_order(me.map, support), aim_of(me.map, support)
    planned = me.plan[province]
    is_taking = is_move(kind_of(planned)) and me.is_taking_centre(province)
    is_for_partner = aim and me.map.powers[me.position.owner[aim.mover]] == asker and me.is_agreed(asker)
    is_spare = not is_taking and not is_support(kind_of(planned))
    return bool(is_for_partner and is_spare and support in me.options(province) and me.allows(support))


def _ask_for_support(me: Pledges) -> Iterator[Draft]:
    """For each move that a rival could stop, promise the move to one partner and ask for its support."""
    can_reach, owner, piece = me.map.tables["can_reach"], me.position.owner, me.position.piece
    rivals = set(range(len(me.map.powers))) - me.partners - {me.power}
    contested = np.logical_or.reduce(me.position.reaches[list(rivals)])
    helpers = [place for place, power in enumerate(owner) if power in me.partners]
    for province, order in me.plan.items():
        aim = aim_of(me.map, order)
        if not (aim and is_move(kind_of(order)) and contested[aim.place] and me.allows(order)):
            continue
        able = [place for place in helpers if can_reach[piece[place], aim.place]]
        if able and province not in me.promised:
            helpers.remove(able[0])
            support = make_order(SUPPORT_MOVE, piece[able[0]], piece_of(order), aim.place)
            me.promised[province] = order
            yield _say(me.map.powers[owner[able[0]]], "promise", order_text(me.map, order))
            yield _say(me.map.powers[owner[able[0]]], "request", order_text(me.map, support))
