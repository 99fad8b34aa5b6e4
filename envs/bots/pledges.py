"""What one power has bound itself to in a phase, and a plan that keeps to it."""

from ..board import is_movement
from ..orders import HOLD, is_move, is_support, kind_of, make_order, piece_of
from ..press.commitments import Agreement, province_of_order, read_commitments
from ..press.deeds import aim_of, is_same, threatened
from ..press.sentences import ALLIANCE, PEACE
from ..turns import Turns


class Pledges:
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
