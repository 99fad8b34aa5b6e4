"""Translates a game record of the Droidippy server into a saved game of the `diplomacy` package.

A record is a list of blocks such as this one. Its orders name only provinces, so the positions say whose they are.

    PHASE 1901 Spring Movement
    POSITIONS
    France: army par
    France: supply par
    ORDERS
    par move bur
"""

import functools
import itertools
import re
from dataclasses import dataclass, field
from typing import Any

from ..board import make_piece
from ..engine.batch import Engine
from ..errors import InputError
from ..maps import load_map
from ..positions import board_state, phase_moment, state_board
from ..submission import submit

MAX_LINES = 1_000_000
_LONGEST_LINE = 300
_MAP = "standard"
_RENAMED = {"GOL": "LYO", "MID": "MAO", "NAT": "NAO", "NRG": "NWG"}

_HEADING = re.compile(r"^[ \t\ufeff]*(PHASE[ \t]+\d|POSITIONS[ \t\r]*$)", re.IGNORECASE | re.MULTILINE)
_PHASE = re.compile(r"PHASE (\d{4}) (SPRING|FALL) (MOVEMENT|RETREAT|ADJUSTMENT)")
_POSITION = re.compile(r"(\w+) ?: ?(SUPPLY|(?:ARMY|FLEET)(?:/DISLODGED)?) (\S+)")
_ORDERS = {
    re.compile(pattern): template
    for pattern, template in {
        r"(?P<unit>\S+) MOVE (?P<end>\S+)": "{unit} {move} {end}",
        r"(?P<unit>\S+) MOVE (?P<end>\S+) VIA CONVOY": "{unit} - {end} VIA",
        r"(?P<unit>\S+) HOLD": "{unit} H",
        r"(?P<unit>\S+) SUPPORT (?P<other>\S+)": "{unit} S {other}",
        r"(?P<unit>\S+) SUPPORT (?P<other>\S+) MOVE (?P<end>\S+)": "{unit} S {other} - {end}",
        r"(?P<unit>\S+) CONVOY (?P<other>\S+) MOVE (?P<end>\S+)": "{unit} C {other} - {end}",
        r"(?P<unit>\S+) DISBAND": "{unit} D",
        r"REMOVE (?P<unit>\S+)": "{unit} D",
        r"BUILD ARMY (?P<site>\S+)": "A {site} B",
        r"BUILD FLEET (?P<site>\S+)": "F {site} B",
    }.items()
}


def is_record(start: str) -> bool:
    """Whether a text begins like a record, even one whose first line is damaged."""
    return not start.lstrip().startswith(("{", "[", '"')) and bool(_HEADING.search(start))


@dataclass
class _Block:
    """One phase. `units`, `dislodged` and `centres` give each province's power, and its unit or centre as text."""

    name: str
    section: str = "PHASE"  # the last heading that was read
    units: dict[str, tuple[str, str]] = field(default_factory=dict)
    dislodged: dict[str, tuple[str, str]] = field(default_factory=dict)
    centres: dict[str, tuple[str, str]] = field(default_factory=dict)
    orders: dict[str, list[str]] = field(default_factory=dict)

    def read(self, line: str) -> None:
        if (self.section, line) in (("PHASE", "POSITIONS"), ("POSITIONS", "ORDERS")):
            self.section = line
        elif self.section == "POSITIONS":
            self._add_position(*_position(line))
        elif self.section == "ORDERS":
            self._add_order(*_order(line))
        else:
            raise InputError("POSITIONS must follow the PHASE line.")

    def _add_position(self, kind: str, province: str, power: str, text: str) -> None:
        if kind == "dislodged" and not self.name.endswith("R"):
            raise InputError("A unit is dislodged outside a retreat phase.")
        if province in (placed := getattr(self, kind)):
            raise InputError(f"This phase already has {' '.join(placed[province])}.")
        placed[province] = power, text

    def _add_order(self, template: str, places: dict[str, str]) -> None:
        """An order for an empty province, or a build in nobody's centre, belongs to no power and is left out."""
        is_retreat = self.name.endswith("R")
        givers = self.centres if "site" in places else self.dislodged if is_retreat else self.units
        if giver := givers.get(_province(places.get("site") or places["unit"])):
            power, unit = giver
            other = places.get("other", "")
            other = self.units[_province(other)][1] if _province(other) in self.units else other
            words = places | {"unit": unit.lstrip("*"), "other": other, "move": "R" if is_retreat else "-"}
            self.orders.setdefault(power, []).append(template.format_map(words))

    def state(self) -> dict[str, Any]:
        units, centres = dict[str, list[str]](), dict[str, list[str]]()
        for power, unit in (*self.units.values(), *self.dislodged.values()):
            units.setdefault(power, []).append(unit)
        for power, centre in self.centres.values():
            centres.setdefault(power, []).append(centre)
        return {"name": self.name, "units": units, "centers": centres}


def _as_played(orders: dict[str, list[str]]) -> dict[str, list[str]]:
    """On Droidippy, an army that asks for a convoy which no fleet offers walks if it can. Here it would hold."""
    game_map = load_map(_MAP)
    offered = {order.partition(" C ")[2] for own in orders.values() for order in own}

    def played(order: str) -> str:
        if (move := order.removesuffix(" VIA")) == order or move in offered or len(move.split()) != 4:
            return order
        letter, start, _, end = move.split()
        piece = make_piece(game_map.index[start], letter == "F")
        return move if end in game_map.index and game_map.tables["can_move"][piece, game_map.index[end]] else order

    return {power: [played(order) for order in own] for power, own in orders.items()}


def _province(place: str) -> str:
    return place.partition("/")[0]


@functools.lru_cache(maxsize=1 << 12)
def _position(line: str) -> tuple[str, str, str, str]:
    """Return the field of `_Block` that a line adds to, and its province, power and text."""
    if not (match := _POSITION.fullmatch(line)):
        raise InputError("Expected ORDERS, or a position such as 'France: army par'.")
    game_map, kind, place = load_map(_MAP), match[2], _RENAMED.get(match[3], match[3])
    if place not in game_map.index:
        raise InputError(f"{place.lower()!r} is not a place on the {_MAP} map.")
    power = game_map.powers[game_map.power_index(match[1])]
    if kind == "SUPPLY":
        state_board(game_map, {"name": "S1901M", "units": {}, "centers": {power: [place[:3]]}})  # refuses a non-centre
        return "centres", place[:3], power, place[:3]
    unit = f"{kind[0]} {place}"
    state_board(game_map, {"name": "S1901M", "units": {power: [unit]}, "centers": {}})  # refuses an army at sea
    return ("dislodged", place[:3], power, f"*{unit}") if "/" in kind else ("units", place[:3], power, unit)


@functools.lru_cache(maxsize=1 << 14)
def _order(line: str) -> tuple[str, dict[str, str]]:
    """Return an order's template, and the places that it names. An unknown place only makes the order illegal."""
    for pattern, template in _ORDERS.items():
        if match := pattern.fullmatch(line):
            return template, {role: _RENAMED.get(name, name) for role, name in match.groupdict().items()}
    raise InputError("Expected a PHASE line, or an order such as 'par move bur'.")


def _begin(line: str, last: _Block | None) -> _Block:
    if last and last.section != "ORDERS":
        raise InputError(f"The phase before it, {last.name}, has no ORDERS line.")
    if not (match := _PHASE.fullmatch(line)) or match.group(2, 3) == ("SPRING", "ADJUSTMENT"):
        raise InputError("Expected a phase such as 'PHASE 1901 Spring Movement'.")
    name = f"W{match[1]}A" if match[3] == "ADJUSTMENT" else f"{match[2][0]}{match[1]}{match[3][0]}"
    if last and phase_moment(load_map(_MAP), name) < phase_moment(load_map(_MAP), last.name):
        raise InputError(f"It comes after {last.name}. A record holds one game, with its phases in order.")
    return _Block(name)


def _blocks(text: str) -> list[_Block]:
    if text.count("\n") + text.count("\r") - text.count("\r\n") > MAX_LINES:
        raise InputError(f"it has more than {MAX_LINES:,} lines, which no Droidippy record does.")
    blocks, lines = list[_Block](), text.replace("\r\n", "\n").replace("\r", "\n").rstrip().split("\n")
    for number, written in enumerate(lines, 1):
        try:
            if len(written) > _LONGEST_LINE:
                raise InputError(f"It is longer than {_LONGEST_LINE} characters.")
            if not (line := " ".join(written.lstrip("\ufeff").upper().split())):
                continue
            if line.startswith("PHASE") or not blocks:
                blocks.append(_begin(line, blocks[-1] if blocks else None))
            else:
                blocks[-1].read(line)
        except InputError as error:
            raise InputError(f"line {number} ({written.strip()[:60]!r}): {error}") from None
    if not blocks or blocks[-1].section != "ORDERS":
        raise InputError(f"it ends at line {len(lines)}, before an ORDERS line. It may have been cut short.")
    return blocks


def _retreats(moves: _Block, retreats: _Block) -> dict[str, dict[str, list[str]]]:
    """Return where each dislodged unit may go. A record does not say, so the moves before are played again.

    If they lead to another position than the record's, nothing is listed, which leaves every empty neighbour open.
    """
    engine = Engine(_MAP)
    boards = state_board(engine.map, moves.state())
    engine.step(boards, submit(engine.map, boards[0], moves.orders)[0][None])
    after, ways = board_state(engine.map, boards[0]), dict[str, dict[str, list[str]]]()
    standing = {(power, unit) for power, own in after["units"].items() for unit in own if unit[0] != "*"}
    if standing == set(retreats.units.values()):
        for power, unit in retreats.dislodged.values():
            ways.setdefault(power, {})[unit[1:]] = after["retreats"][power].get(unit[1:], [])
    return ways


def saved_game(text: str) -> dict[str, Any]:
    """Return a record as the package would save it. The message of an InputError follows the file's name."""
    blocks = _blocks(text)
    for block in blocks:
        block.orders = _as_played(block.orders)
    phases: list[dict[str, Any]] = [{"state": block.state(), "orders": block.orders} for block in blocks]
    for (before, block), phase in zip(itertools.pairwise(blocks), phases[1:], strict=True):
        if block.dislodged and before.name == f"{block.name[:-1]}M":
            phase["state"]["retreats"] = _retreats(before, block)
    return {"map": _MAP, "phases": phases}
