"""A DumbBot that negotiates: it picks one neighbour to fight, makes peace with those it trusts, and trades supports.

By default it never lies. Its trust is its memory's, so it fights whoever has attacked or deceived it. It keeps no
state of its own, and with nobody to agree with it is the DumbBot that it is made from.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..board import NOBODY, Array, count_by_power, is_movement
from ..notation import order_text
from ..orders import SUPPORT_MOVE, is_move, is_support, kind_of, make_order, piece_of
from ..press.commitments import province_of_order
from ..press.credit import all_reaches
from ..press.deeds import aim_of
from ..press.messages import Draft, Speech, Truth
from ..press.sentences import ALLIANCE, PEACE, Kind, Sentence
from ..rng import uniform
from ..turns import Player, Turns
from .pledges import Pledges
from .stabs import stab

_LEAST_TRUST = -0.5  # for any agreement
_ALLY_TRUST = 1.0
_GRUDGE = 3  # the centres that a point of trust is worth in the choice of a target
_TARGET_DRAW = 1 << 22  # counters for the game's seed that nothing else uses


class _Say(NamedTuple):
    recipient: str
    kind: Kind
    about: str
    truth: Truth = "TRUTH"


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
        return [
            Speech(
                tuple(Draft(one.recipient, str(Sentence(one.kind, one.about)), one.truth) for one in _talk(self, me))
            )
            for me in self._plans(turns)
        ]

    def _plans(self, turns: Turns) -> list[Pledges]:
        """The planner sees a board without its partners' units, on which their centres are its own."""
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
    """The neighbour that is weakest and least trusted. Each game breaks ties in its own, lasting way."""
    centres = count_by_power(me.board["centre"][None], len(me.map.powers))[0]
    whims = uniform(
        np.full(len(centres), me.briefing.seed, np.uint64),
        _TARGET_DRAW + me.power * len(centres) + np.arange(len(centres)),
    )
    appeal = centres + _GRUDGE * np.array(trust) + whims
    return min(neighbours, key=lambda other: appeal[other], default=NOBODY)


def _answer_requests(me: Pledges) -> Iterator[_Say]:
    """It supports a partner with any unit that is neither taking a centre nor supporting one of its own."""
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
    """For each move that a rival could stop, it asks one partner, and tells it the move."""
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
