"""The `units` and `local` formats: facts about a unit and its neighbours stand on the line where its order is written.

    A Bur: near Gas backed held Mun Par -> Mun

Each word describes the name that follows it, and none recommends a move. An order names the place that it is aimed at,
and then how: a small model need only copy a name from the line, and a support repeats the name of an earlier move.

In `units` a line follows the lines before it. In a movement phase of `local` each line directly follows the prompt,
and reports the earlier orders near its unit. All the answers of a group then share their facts, which are most of the
tokens.

    A Ruh: backed prize Bel near Bur prize Hol prize Kie backed held Mun entering Mun from Bur -> Mun support Bur
"""

from collections.abc import Sequence

import numpy as np

from ..board import NOBODY, WINTER, Record, is_fleet, is_movement, is_retreats, location_of, make_piece
from ..maps import FAR, GameMap
from ..orders import (
    BUILD,
    CONVOY,
    DISBAND,
    HOLD,
    MOVE_VIA,
    SUPPORT_HOLD,
    SUPPORT_MOVE,
    WAIVE,
    destination_of,
    is_move,
    kind_of,
    piece_of,
    target_of,
)
from ..press.credit import all_reaches
from ..press.parley import Briefing
from ..turns import Turns
from .prompt import ally_text

FORMATS = ("units", "local")
INSTRUCTIONS = "You play Diplomacy."
ARROW = " ->"  # which ends each note
_SEASONS = ("Spring", "Spring retreats", "Fall", "Fall retreats", "Winter")
_HOW = {MOVE_VIA: " via", SUPPORT_HOLD: " support", SUPPORT_MOVE: " support {}", CONVOY: " convoy {}"}


def heading(turns: Turns, turn: int) -> str:
    """Return the prompt, which is short because the facts are on the answer's lines. With press it lists neighbours."""
    view, power = turns.views[turns.view_index[turn]], turns.power[turn]
    quota, phase = turns.quota[turn], view["phase"]
    task = f", build {quota}" if quota > 0 else f", disband {-quota}" if quota else ""
    text = f"{_SEASONS[phase]}{task}, {turns.map.powers[power].title()}{ally_text(turns, turn, ' with {}')}"
    if not (turns.briefings and turns.briefings[turn].rounds):
        return text
    reaches = all_reaches(turns.map, view)
    others = [other for other in np.flatnonzero((reaches & reaches[power]).any(axis=1)) if other != power]
    return f"{text}\nBorders: {' '.join(turns.map.powers[other].title() for other in others)}"


def unit_notes(turns: Turns, turn: int) -> list[str]:
    """Return the start of each line of the answer: the facts about one unit or build site, up to its order."""
    view = turns.views[turns.view_index[turn]]
    places = _Places(turns.map, view, turns.power[turn], turns.briefings[turn] if turns.briefings else None)
    provinces = turns.province[turns.rows(turn)].tolist()
    if turns.quota[turn] > 0:
        return [places.site_note(province) for province in provinces]
    pieces = view["dislodged_piece" if is_retreats(view["phase"]) else "piece"][provinces]
    return [places.unit_note(piece) for piece in pieces.tolist()]


def local_areas(turns: Turns, turn: int) -> list[frozenset[int]]:
    """The provinces that each unit stands in or can reach. Outside movement `local` is `units`, and there are none."""
    view, reaches = turns.views[turns.view_index[turn]], turns.map.tables["can_reach"]
    provinces = turns.province[turns.rows(turn)].tolist() if is_movement(view["phase"]) else []
    return [frozenset([one, *np.flatnonzero(reaches[view["piece"][one]]).tolist()]) for one in provinces]


def order_reports(game_map: GameMap, order: int) -> list[tuple[frozenset[int], str]]:
    """The phrases that report a movement order, each with its provinces. A unit reads those that touch its area."""

    def phrase(verb: str, *places: int) -> tuple[frozenset[int], str]:
        names = " from ".join(place_name(game_map, place) for place in places)
        return frozenset(game_map.tables["province"][list(places)].tolist()), f" {verb} {names}"

    kind, own, target = kind_of(order), location_of(piece_of(order)), location_of(target_of(order))
    if is_move(kind):
        return [phrase("landing" if kind == MOVE_VIA else "entering", destination_of(order), own)]
    if kind == HOLD:
        return [phrase("staying", own)]
    aided = [target] if kind == SUPPORT_HOLD else [destination_of(order), target]
    return [phrase("staying", own), phrase("carrying" if kind == CONVOY else "helping", *aided)]


def answer_so_far(prompt: str, turns: Turns, turn: int, earlier: Sequence[int]) -> str:
    """The text that the model sees between the prompt and a row's order, given the turn's `earlier` orders."""
    game_map, phase, notes = turns.map, turns.views["phase"][turns.view_index[turn]], unit_notes(turns, turn)
    if prompt == "local" and (areas := local_areas(turns, turn)):
        reports = (report for order in earlier for report in order_reports(game_map, order))
        near = "".join(text for provinces, text in reports if provinces & areas[len(earlier)])
        return notes[len(earlier)].removesuffix(ARROW) + near + ARROW
    lines = (f"{note}{aimed_text(game_map, phase, order)}\n" for note, order in zip(notes, earlier, strict=False))
    return "".join(lines) + notes[len(earlier)]


def aimed_text(game_map: GameMap, phase: int, order: int) -> str:
    """An order as it follows its unit's note. A hold names the unit's own place."""
    kind, piece, target = kind_of(order), piece_of(order), location_of(target_of(order))
    if kind == BUILD:
        coast = game_map.locations[location_of(piece)][3:].lower()
        return f" {'fleet' if is_fleet(piece) else 'army'}{coast}"
    if kind in (DISBAND, WAIVE) or phase == WINTER:
        return {DISBAND: " disband", WAIVE: " nothing", HOLD: " keep"}[kind]
    aim = location_of(piece) if kind == HOLD else target if kind == SUPPORT_HOLD else destination_of(order)
    return f" {place_name(game_map, aim)}{_HOW.get(kind, '').format(place_name(game_map, target))}"


def place_name(game_map: GameMap, location: int) -> str:
    """Return a location as `Bur`, which is one token where `BUR` is two."""
    return game_map.locations[location].capitalize()


class _Places:
    """Describes the provinces of one view from one power's side. A prize is a centre that the power does not own.

    The notes name no powers, so they mark as spared each place that the power has agreed not to enter.
    """

    def __init__(self, game_map: GameMap, view: Record, power: int, briefing: Briefing | None) -> None:
        self._map, self._view, self._power, tables = game_map, view, power, game_map.tables
        occupied = np.flatnonzero(view["owner"] != NOBODY)
        reach = np.zeros((len(game_map.powers), len(view["owner"])), int)
        np.add.at(reach, view["owner"][occupied], tables["can_reach"][view["piece"][occupied]])
        name, partners, self._is_spared = game_map.powers[power], list[int](), np.zeros(len(view["owner"]), bool)
        for one in briefing.commitments(game_map, view, name).agreements if briefing and briefing.rounds else ():
            if one.terms in game_map.index:
                self._is_spared[tables["province"][game_map.index[one.terms]]] = True
            else:
                partners.append(game_map.power_index(one.partner(name)))
        self._is_spared |= np.isin(view["owner"], partners) | np.isin(view["centre"], partners)
        self._friends, self._threat = reach[power], np.delete(reach, [power, *partners], axis=0).max(axis=0, initial=0)
        self._is_prize = (tables["is_centre"] != 0) & (view["centre"] != power) & ~self._is_spared
        self._distance = tables["distance"][:, self._is_prize].min(axis=1, initial=FAR)  # by piece

    def unit_note(self, piece: int) -> str:
        tables, is_standing = self._map.tables, not is_retreats(self._view["phase"])
        ends = tables["moves"][piece, : tables["move_count"][piece]].tolist()
        own = self._place(location_of(piece), self._distance[piece], is_own=True)
        neighbours = (
            self._place(end, self._distance[make_piece(end, is_fleet(piece))], self._distance[piece], is_standing)
            for end in ends
        )
        return f"{'AF'[is_fleet(piece)]} {own}: {' '.join(neighbours)}{ARROW}"

    def site_note(self, province: int) -> str:
        tables = self._map.tables
        borders = tables["borders"][province, : tables["border_count"][province]].tolist()
        neighbours = (self._place(one, self._distance[2 * one : 2 * one + 2].min()) for one in borders)
        return f"Build {self._place(province, FAR, is_own=True)}: {' '.join(neighbours)}{ARROW}"

    def _place(
        self, location: int, distance: int, before: int = 0, is_reached: bool = False, *, is_own: bool = False
    ) -> str:
        """Return a place's name after the words that describe it.

        `distance` is from the place to the nearest prize, and `before` is from where the unit stands. `is_reached` says
        that the unit itself is among the friends who can reach the place.
        """
        province = self._map.tables["province"][location]
        owner, threat = self._view["owner"][province], self._threat[province]
        is_prize, is_ours = self._is_prize[province], self._view["centre"][province] == self._power
        is_occupied = owner == self._power and not is_own
        backed = "backed " if self._friends[province] > is_reached else ""
        if self._view["hidden"][province]:
            words = "fog"
        elif self._is_spared[province]:
            words = "spared"
        elif owner not in (NOBODY, self._power):
            words = f"{backed}{'held' if is_prize or is_ours else 'enemy'}"
        elif is_occupied and (is_prize or is_ours) and threat > 1:
            words = "besieged"
        elif is_prize:
            words = "taken" if is_occupied else f"{backed or 'contested '}prize" if threat else "prize"
        elif is_ours and threat and not is_occupied:
            words = "exposed"
        else:
            words = "nearer" if 1 < distance < before else "near" if distance == 1 and not is_own else ""
        return f"{words} {place_name(self._map, location)}".lstrip()
