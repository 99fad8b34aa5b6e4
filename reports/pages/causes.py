"""Why each order of a phase came out as it did, in a player's words."""

import numpy as np

from ...envs.board import NOBODY, is_movement, is_retreats
from ...envs.engine.batch import Engine
from ...envs.grammar import listed
from ...envs.notation import piece_text
from ...envs.orders import (
    BOUNCED,
    CONVOY,
    CUT,
    DISLODGED,
    DISRUPTED,
    NO_CONVOY,
    RETREAT,
    VOID,
    destination_of,
    is_move,
    is_support,
    kind_of,
)
from ...envs.press.deeds import Deeds
from ...envs.vocabulary import place_names

_WITHOUT_CULPRIT = {
    BOUNCED: "bounced",
    CUT: "support cut by an attack",
    VOID: "what it was to help did not happen",
    NO_CONVOY | DISRUPTED: "the convoy failed",
    DISLODGED: "dislodged by a stronger attack",
}


def causes(deeds: Deeds, *, fog: bool = False) -> dict[int, str]:
    """Each unit's cause, by the province that it started in. Under fog none names a unit, as orders are secret."""
    if fog:
        flags = enumerate(deeds.results.tolist())
        return {unit: "; ".join(why for flag, why in _WITHOUT_CULPRIT.items() if own & flag) for unit, own in flags}
    if is_retreats(deeds.board["phase"]):
        return _retreat_causes(deeds)
    if not is_movement(deeds.board["phase"]):
        return {}
    battle = _Battle(deeds)
    return {unit: "; ".join(filter(None, (battle.outcome(unit), battle.defence(unit)))) for unit in battle.units}


def _retreat_causes(deeds: Deeds) -> dict[int, str]:
    game_map, board = deeds.map, deeds.board
    orders = {unit: order for unit, order in enumerate(deeds.orders) if kind_of(order) == RETREAT}
    goals = {unit: game_map.tables["province"][destination_of(order)] for unit, order in orders.items()}

    def rivals(unit: int) -> list[str]:
        others = (other for other, goal in goals.items() if goal == goals[unit] and other != unit)
        return [_unit(deeds, board["dislodged_owner"][one], board["dislodged_piece"][one]) for one in others]

    return {unit: f"disbanded, since {listed(rivals(unit))} retreated there too" for unit in goals if rivals(unit)}


def _unit(deeds: Deeds, power: int, piece: int) -> str:
    return f"{deeds.map.powers[power].title()}'s {piece_text(deeds.map, piece)}"


class _Battle:
    """A movement phase after its adjudication. A unit is known by the province that it started in."""

    def __init__(self, deeds: Deeds) -> None:
        self.deeds, self.aims, self.owner, self.results = deeds, deeds.aims, deeds.owner, deeds.results.tolist()
        self.units = [unit for unit, owner in enumerate(self.owner) if owner != NOBODY]
        self.kinds = {unit: kind_of(deeds.orders[unit]) for unit in self.units}
        after = np.array([deeds.board])
        Engine(deeds.map.name).step(after, np.array([deeds.orders], np.int32))
        self.may_retreat = after["dislodged_owner"][0] != NOBODY

    def outcome(self, unit: int) -> str | None:
        """What came of the unit's own order."""
        result = self.results[unit]
        if is_move(self.kinds[unit]):
            return self._convoy_failure(unit) if result & (NO_CONVOY | DISRUPTED) else self._move(unit)
        if result & VOID:
            return self._void(unit)
        if result & CUT:
            cutters = [other for other in self._attackers(unit) if self.owner[other] != self.owner[unit]]
            cutters = [one for one in cutters if one != self.aims[unit].place or not self.results[one]] or cutters
            return f"support cut from {listed([self._place(one) for one in cutters])}" if cutters else "support cut"
        if result & (NO_CONVOY | DISRUPTED):
            return self._convoy_failure(self.aims[unit].mover)
        return None

    def defence(self, unit: int) -> str | None:
        """What came of the attacks on the unit."""
        attackers = [other for other in self._attackers(unit) if self.owner[other] != self.owner[unit]]
        if self.results[unit] & DISLODGED:
            winners = [other for other in attackers if not self.results[other]]
            fate = "" if self.may_retreat[unit] else ", and disbanded with nowhere to retreat"
            odds = f" ({self._force(winners[0])} against {self._resistance(unit, winners[0])})" if winners else ""
            return f"dislodged by {self._names(winners)}{odds}{fate}"
        is_quiet = not attackers or is_move(self.kinds[unit]) or self.results[unit] & CUT
        return None if is_quiet else f"held against {self._names(attackers)}"

    def _move(self, unit: int) -> str | None:
        goal, force = self.aims[unit].place, self._force(unit)
        if not self.results[unit] & BOUNCED:
            if self.results[unit] or not self.results[goal] & DISLODGED:
                return None
            return f"dislodged {self._names([goal])} ({force} against {self._resistance(goal, unit)})"
        rivals = {other: self._force(other) for other in self._attackers(goal) if other != unit}
        if winners := [other for other in rivals if not self.results[other]]:
            return f"lost {self._place(goal)} to {self._names(winners)} ({force} against {rivals[winners[0]]})"
        has_left = is_move(self.kinds.get(goal, 0)) and not self.results[goal] and self.aims[goal].place != unit
        if self.owner[goal] != NOBODY and not has_left:
            if self.owner[goal] == self.owner[unit]:
                return f"bounced with {self._names([goal])}: a power cannot dislodge its own unit"
            rivals[goal] = self._resistance(goal, unit)
        if equals := [other for other, theirs in rivals.items() if theirs >= force]:
            return f"bounced with {self._names(equals)} ({force} against {max(rivals.values())})"
        return f"bounced with {self._names(list(rivals))}"

    def _void(self, unit: int) -> str:
        mover, goal = self.aims[unit]
        if self.deeds.destination(mover) != goal:
            if goal == mover:
                return f"{self._names([mover])} was ordered to move, so it could not be supported in place"
            return f"{self._names([mover])} was not ordered to {self._place(goal)}"
        if self.owner[goal] == self.owner[unit] and goal != mover and is_support(self.kinds[unit]):
            return "a power cannot help to dislodge its own unit"
        return f"{self._names([mover])} took another {'route' if self.kinds[unit] == CONVOY else 'route or coast'}"

    def _convoy_failure(self, army: int) -> str:
        fleets = [one for one, aim in self.aims.items() if self.kinds[one] == CONVOY and aim == self.aims.get(army)]
        if sunk := [fleet for fleet in fleets if self.results[fleet] & DISLODGED]:
            return f"the convoy broke, with {self._names(sunk)} dislodged"
        return "the convoy was not complete, or was attacked" if fleets else "no fleet was ordered to convoy the army"

    def _attackers(self, place: int) -> list[int]:
        movers = (unit for unit, aim in self.aims.items() if aim == (unit, place) and is_move(self.kinds[unit]))
        return [unit for unit in movers if not self.results[unit] & (NO_CONVOY | DISRUPTED | VOID)]

    def _force(self, unit: int) -> int:
        """The unit and the supports that counted for it, wherever it tried to be."""
        backers = (one for one, aim in self.aims.items() if aim == (unit, self.deeds.destination(unit)))
        return 1 + sum(is_support(self.kinds[one]) and not self.results[one] for one in backers)

    def _resistance(self, unit: int, attacker: int) -> int:
        """A unit that tried to leave defends alone, unless it met its attacker head to head."""
        return self._force(unit) if self.deeds.destination(unit) in (unit, attacker) else 1

    def _names(self, units: list[int]) -> str:
        return listed([_unit(self.deeds, self.owner[unit], self.deeds.board["piece"][unit]) for unit in units])

    def _place(self, province: int) -> str:
        return place_names(self.deeds.map)[self.deeds.map.locations[province]]
