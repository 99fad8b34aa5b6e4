"""Positions and orders that reach the hard parts of the rules, which uniform play seldom does.

Orders are texts, drawn from the package's own list of legal orders, so nothing here depends on our adjudicator.
"""

from collections.abc import Mapping
from random import Random
from typing import TypeAlias

from detente.envs.board import FALL_MOVES, FIRST_YEAR, LAST_YEAR, SPRING_MOVES, WINTER, Array, empty_boards, make_piece
from detente.envs.maps import GameMap

Legal: TypeAlias = Mapping[str, list[str]]  # by province
Plan: TypeAlias = dict[str, str]  # by province


def crowded_position(game_map: GameMap, rng: Random) -> Array:
    """One board with a few powers' units packed together, often around seas or a province with two coasts."""
    tables, boards = game_map.tables, empty_boards(1)
    board, provinces = boards[0], range(game_map.provinces)
    seas = [province for province in provinces if tables["sea"][province]]
    split = tables["province"][game_map.provinces : len(game_map.locations)].tolist()
    region = [rng.choice(rng.choice([seas, seas, split, provinces]) or provinces)]
    for _ in range(rng.randint(15, 70)):
        near = rng.choice(region)
        for _ in range(3 if near in seas else 1):
            step = int(tables["borders"][near, rng.randrange(tables["border_count"][near])])
            region += [step] * (step not in region)
        if len(region) >= rng.randint(12, 50):
            break
    powers = rng.sample(range(len(game_map.powers)), min(rng.randint(2, 4), len(game_map.powers)))
    crowding, fleets = rng.uniform(0.7, 1.0), rng.uniform(0.3, 0.7)
    for province in region:
        if rng.random() < crowding:
            places = [place for place in range(len(game_map.locations)) if tables["province"][place] == province]
            pieces = [make_piece(place, fleet) for place in places for fleet in (0, 1)]
            pieces = [piece for piece in pieces if tables["can_stand"][piece]]
            board["owner"][province] = rng.choice(powers)
            board["piece"][province] = rng.choices(pieces, [fleets if p & 1 else 1 - fleets for p in pieces])[0]
    claimed, giant = rng.choice([0.0, 0.2, 0.4, 0.4, 0.6, 0.9]), rng.choice([0.0, 0.0, 0.5])
    for province in provinces:
        if tables["is_centre"][province] and rng.random() < claimed:
            home = tables["home"][province]
            owner = home if home in powers and rng.random() < 0.7 else rng.choice(powers)
            board["centre"][province] = powers[0] if rng.random() < giant else owner
    board["phase"] = rng.choices([SPRING_MOVES, FALL_MOVES, WINTER], [6, 3, 1])[0]
    board["year"] = LAST_YEAR if rng.random() < 0.01 and board["phase"] != WINTER else FIRST_YEAR
    return boards


def _end(order: str) -> str:
    return order.removesuffix(" VIA").rsplit(" ", 1)[1][:3]


class Campaign:
    """Draws coordinated orders for one movement phase."""

    def __init__(self, legal: Legal, rng: Random) -> None:
        self.rng, self.legal = rng, legal
        self.unit = {place: " ".join(orders[0].split()[:2]) for place, orders in legal.items()}
        self.by_verb: dict[str, dict[str, list[str]]] = {verb: {place: [] for place in legal} for verb in "H-SCV"}
        for place, orders in legal.items():
            verb = len(self.unit[place]) + 1
            for order in orders:
                self.by_verb["V" if order.endswith(" VIA") else order[verb]][place].append(order)
        self.plan: Plan = {}

    def draw(self) -> Plan:
        rng, self.plan = self.rng, {}
        places = rng.sample(list(self.legal), len(self.legal))
        sailing, moving = rng.choice([0.1, 0.5, 1.0]), rng.uniform(0.2, 0.7)
        voyages = [voyage for place in places if rng.random() < sailing for voyage in self._sail(place)]
        carriers = [fleet for _, fleets in voyages for fleet in fleets]
        for end, fleets in voyages:
            if fleets and rng.random() < 0.8:
                self._entangle(end, rng.choice(fleets if rng.random() < 0.7 else carriers))
        for place in places:
            if place not in self.plan and rng.random() < moving:
                self._attack(place)
        staying = [unit for place, unit in self.unit.items() if place not in self.plan or " C " in self.plan[place]]
        moves = {order.removesuffix(" VIA") for order in self.plan.values()}
        moves |= {move[:-3] for move in moves if move[-3] == "/"}
        for place in places:
            if place not in self.plan:
                self._support(place, moves if rng.random() < 0.7 else moves.union(staying))
        return self.plan

    def _sail(self, place: str, to: str = "") -> list[tuple[str, list[str]]]:
        """Convoy the army, perhaps swapping with another. Returns each destination, with the fleets ordered."""
        rng = self.rng
        crossings = [order for order in self.by_verb["V"][place] if not to or _end(order) == to]
        if place in self.plan or not crossings:
            return []
        order = max(rng.choices(crossings, k=4), key=lambda order: self.unit.get(_end(order), "")[:1])  # onto a fleet
        move, end, loyalty = order.removesuffix(" VIA"), _end(order), rng.choice([0.6, 1.0, 1.0])
        free = [sea for sea in self.legal if sea not in self.plan and f"F {sea} C {move}" in self.by_verb["C"][sea]]
        direct = [sea for sea in free if {place, end} <= set(map(_end, self.by_verb["-"][sea]))]
        fleets = [sea for sea in (direct if direct and rng.random() < 0.6 else free) if rng.random() < loyalty]
        if not fleets and rng.random() < 0.9:
            return []
        self.plan[place] = rng.choice([order, order, move])
        self.plan |= {sea: f"F {sea} C {move}" for sea in fleets}
        swaps = end in self.legal and not to and rng.random() < 0.2
        return [(end, fleets), *(self._sail(end, place) if swaps else [])]

    def _entangle(self, end: str, sea: str) -> None:
        """Attack a convoying fleet, and make its fate hang on the unit that the army lands on."""
        rng = self.rng
        near = [place for place in self.legal if f"{self.unit[place]} - {sea}" in self.by_verb["-"][place]]
        near = [place for place in rng.sample(near, len(near)) if place not in self.plan]
        near.sort(key=lambda place: place == end and rng.random() < 0.8)
        attackers = rng.choice([1, 1, 1, 2])
        attacks = {place: f"{self.unit[place]} - {sea}" for place in near[:attackers]}
        self.plan |= attacks
        for place in near[attackers:]:
            if place == end or rng.random() < 0.7:
                self._support(place, {f"F {sea}"} if rng.random() < 0.25 else set(attacks.values()))

    def _attack(self, place: str) -> None:
        rng, moves = self.rng, self.by_verb["-"][place]
        if not moves:
            return
        order = max(rng.choices(moves, k=2), key=lambda order: _end(order) in self.legal)
        self.plan[place], end = order, _end(order)
        if end in self.legal and end not in self.plan:
            back = [move for move in self.by_verb["-"][end] if _end(move) == place]
            if back and rng.random() < 0.25:
                self.plan[end] = rng.choice(back)
            elif rng.random() < 0.2:  # columns and rings
                self._attack(end)

    def _support(self, place: str, wanted: set[str]) -> None:
        start = len(self.unit[place]) + 3
        matching = [order for order in self.by_verb["S"][place] if order[start:] in wanted]
        self.plan[place] = self.rng.choice(matching if matching and self.rng.random() < 0.9 else self.legal[place])


def retreats_or_adjustments(legal: Legal, rng: Random) -> Plan:
    """Retreats often meet, and powers order too many builds or disbands, or too few."""
    diligence, crowded = rng.choice([0.0, 0.3, 0.7, 1.0, 1.0]), set()
    plan = {}
    for place, orders in legal.items():
        if rng.random() < diligence or (" R " in orders[-1] and rng.random() < 0.8):
            plan[place] = max(rng.choices(orders, k=3), key=lambda order: " R " in order and _end(order) in crowded)
            crowded.add(plan[place].rsplit(" ", 1)[-1][:3])
    return plan


def blunder(game_map: GameMap, rng: Random, unit: str, units: list[str], verbs: str) -> str:
    """A well-formed order for the unit that pays no heed to the rules. It names places nearby, so many are close."""
    tables = game_map.tables

    def near(place: str) -> str:
        province = game_map.index[place[:3]]
        for _ in range(rng.choice([1, 1, 1, 2, 2, 3])):
            province = tables["borders"][province, rng.randrange(tables["border_count"][province])]
        name = game_map.locations[province]
        return rng.choice([name, *(coast for coast in game_map.locations[game_map.provinces :] if coast[:3] == name)])

    place = near(unit[2:])
    other = next((other for other in units if other[2:5] == place[:3]), f"{rng.choice('AF')} {place}")
    if rng.random() < 0.1:
        other = f"{rng.choice([other[0], other[0], 'A', 'F'])} {rng.choice([place, place[:3]])}"
    if rng.random() < 0.1 or verbs[0] == "B":
        coasts = [name for name in game_map.locations if name[:3] == unit[2:5]]
        unit = f"{rng.choice('AF')} {rng.choice(coasts)}"
    return {
        "-": f"{unit} - {place}",
        "V": f"{unit} - {place} VIA",
        "S": f"{unit} S {other} - {near(other[2:])}",
        "s": f"{unit} S {other}",
        "C": f"{unit} C {other} - {near(other[2:])}",
        "R": f"{unit} R {place}",
    }.get(verb := rng.choice(verbs), f"{unit} {verb}")
