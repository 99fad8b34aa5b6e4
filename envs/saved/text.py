"""Translates a game that is pasted as text into a saved game of the `diplomacy` package.

The text is an order history as webDiplomacy, Backstabbr or a judge prints it, or a list of units and centres. A history
has no positions, so they come from playing its orders. Where it says that a move failed or succeeded, that counts.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ..board import FALL_RETREATS, NOBODY, PHASES_PER_YEAR, WINTER, Array, is_fleet, is_movement
from ..engine.batch import Engine
from ..errors import InputError
from ..grammar import Wording, read_wording, split_orders
from ..notation import order_text, piece_text, read_order
from ..orders import MOVE, MOVE_VIA, destination_of, is_move, kind_of, make_order, piece_of
from ..positions import board_state, order_givers, phase_moment, phase_name, state_board
from ..submission import submit
from ..vocabulary import words

MAX_LINES = 50_000
_LONGEST_LINE = 1000
_SEASONS = {"SPRING": "S", "SUMMER": "S", "FALL": "F", "AUTUMN": "F", "WINTER": "W"}
_STAGES = {  # by the last letter of a phase's name
    "M": "DIPLOMACY MOVEMENT MOVEMENTS MOVES",
    "R": "RETREAT RETREATS SUMMER",
    "A": "ADJUSTMENT ADJUSTMENTS BUILDS DISBANDS REMOVALS PLACEMENT",
}
_HEADING_WORDS = {
    *" ".join([*_STAGES.values(), *_SEASONS]).split(),
    *["ORDER", "ORDERS", "RESULTS", "RESOLUTION", "STATUS", "STARTING", "POSITION", "PHASE", "TURN", "SEASON", "UNIT"],
    *["LARGE", "MAP", "FOR", "OF", "THE", "IN", "AND"],
}
_LISTS = {"ARMIES": "A", "FLEETS": "F", "UNITS": ""} | dict.fromkeys(
    ("CENTRES", "CENTERS", "CENTRE", "CENTER", "SCS"), "C"
)
_LIST_WORDS = ("SUPPLY", "OWNERSHIP", "LOCATIONS", "NONE", "AND", "(", ":", ";", "|", "&")

_SEASON = "|".join(_SEASONS)
_DATE = re.compile(rf"\b(?:({_SEASON})[\s,]*(?:OF )?(\d{{4}})|(\d{{4}})[\s,]*({_SEASON})|([SFW])(\d{{4}})([MRAB]?))\b")
_MAP = re.compile(r"^\W*map *: *(\w+)\s*$", re.IGNORECASE | re.MULTILINE)
_UNIT = re.compile(r"(?:^|[:\-*>•])[ \t]*(?:THE )?(?:A|F|ARMY|FLEET)[ \t]+\w{2}", re.MULTILINE)
_RESULT = re.compile(
    r"(\([^()]*\b(?:fail|bounc|void|no convoy|invalid|cut|dislodged|destroyed|succe)[^()]*\)"
    r"|\b(?:succeeds|succeeded|fails|failed)\b(?:\s*\([^()]*\))?|\bbounce[sd]?\b[^,;]*)",
    re.IGNORECASE,
)
# Backstabbr prints a retreat under its unit's order, without naming the unit again.
_RETREAT_BELOW = re.compile(r"\s*(?:disband\W*|(?:retreats?|moves? to|to|r|-+>?|→)\W.*)", re.IGNORECASE)
_IS_CUT_SHORT = re.compile(r"(?:\w+: |The \w+ (?:Army|Fleet) in ).*(?:[^.)]|[^*]\)|\bSt\.)")
_INVISIBLE = re.compile(
    r"\x1b\[[\d;]*m|[\0\xad\u200b-\u200f\u2060\ufeff]"
)  # a terminal's colours, and marks of no width
_MARKUP = re.compile(  # of a forum, of a mail's quotation and of a list
    r"\[/?(?:[biu]|color[^\]]*|size[^\]]*|quote[^\]]*|list|\*)\]|\*\*|`"
    r"|^(?:[\s>#*•◦▪]|-(?= +(?:The|A|F|Army|Fleet|Build|Destroy)\b))+",
    re.IGNORECASE,
)
_REWRITES = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (r"^(?:The \w+ \w+ in .*(?:can retreat to|destroyed)|Unowned:|Neutral:).*", ""),
        (r"(?<=:).*\bno order (?:processed|received).*|\bdefaults,", ""),
        (r"(?<=disband)Build .*|(?<=[a-z)])The .* destroy\b", ""),  # webDiplomacy may run two sentences together
        (r"\bAustria-Hungary\b", "Austria"),
    )
]


def is_history(start: str) -> bool:
    """Whether a text has a date and a unit, as a pasted game has and most notes about one do not."""
    return all(pattern.search(_INVISIBLE.sub("", start).upper()) for pattern in (_DATE, _UNIT))


def has_game_words(start: str) -> bool:
    return any(pattern.search(_INVISIBLE.sub("", start).upper()) for pattern in (_DATE, _UNIT))


@dataclass
class _Entry:
    """An order, or a unit or centre of a listed position."""

    line: tuple[int, str]
    power: str | None
    text: str
    wording: Wording | None = None
    has_failed: bool | None = None  # if the text says


@contextmanager
def _at(line: tuple[int, str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"line {line[0]} ({line[1].strip()[:60]!r}): {error}") from None


class _Reader:
    """Sorts a text's lines by phase. A phase is known by its `phase_moment`."""

    def __init__(self, text: str) -> None:
        self.engine = Engine(named[1].lower() if (named := _MAP.search(text)) else "standard")
        self.map = self.engine.map
        self.orders = defaultdict[int, list[_Entry]](list)
        self.listed = defaultdict[int, list[_Entry]](list)  # the units and centres that come before a phase's orders
        self._season, self._stage, self._list = "", "M", ""
        self._power: str | None = None
        self._last: _Entry | None = None
        self._is_judge = False
        lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        if len(lines) > MAX_LINES:
            raise InputError(f"it has more than {MAX_LINES:,} lines, which no game does.")
        numbered = enumerate(lines, 1)
        for self._line in numbered:
            with _at(self._line):
                line = _tidy(self._line[1])
                # A judge wraps long lines, and ends each entry with a full stop or a result.
                while self._is_judge and _is_cut_short(line) and (rest := _tidy(next(numbered, (0, ""))[1])):
                    line = _tidy(f"{line} {rest}")
                self._read(line)

    def _moment(self, stage: str) -> int:
        if not self._season:
            raise InputError("No phase is named above it. Begin with a line such as 'Spring 1901'.")
        if stage == "A" and self._season[0] == "S":
            raise InputError("Units are built and removed in winter, and the heading above says spring.")
        return phase_moment(
            self.map, f"W{self._season[1:]}A" if "A" in stage or "W" in self._season else self._season + stage
        )

    def _read(self, line: str) -> None:
        for pattern, replacement in _REWRITES:
            line = pattern.sub(replacement, line)
        if self._read_heading(line.upper()):
            return
        name, rest = re.match(r"(\w*)\s*(?:\([^()]*\))?[\s:|]*(.*)", line).groups()  # type: ignore[union-attr]
        if name.upper() in self.map.powers:
            self._power, self._last, line = name.upper(), None, rest.removeprefix("- ")
        if self._read_list(line):
            return
        for at, piece in enumerate(_RESULT.split(line)):
            if at % 2 == 0:
                self._read_orders(piece)
            elif self._last and re.search("fail|bounc|void|no convoy|invalid|succe", piece, re.IGNORECASE):
                self._last.has_failed = not piece.upper().lstrip("(*").startswith("SUCCE")

    def _read_heading(self, line: str) -> bool:
        date = _DATE.search(line)
        said = set(re.findall(r"[A-Z]+", re.sub(r"\(\S+\.\d+\)", "", line.replace(date[0], " ") if date else line)))
        said |= {date[1] or date[4] or "TURN"} if date else set()
        stage = next((stage for stage, names in _STAGES.items() if said & set(names.split())), None)
        if not said <= _HEADING_WORDS or not (date or stage):
            return False
        if date:
            self._season = (date[5] or _SEASONS[date[1] or date[4]]) + (date[2] or date[3] or date[6])
            self._power, self._list, self._is_judge = None, "", " OF " in date[0]
            stage = stage or (date[7] or "M").replace("B", "A")
        self._stage, self._last = stage or "M", None
        return True

    def _read_list(self, line: str) -> bool:
        """Read a line that only lists units or centres, or says that such a list follows."""
        found = [one for one in words(self.map, line) if not one.text.isdigit() and one.text not in _LIST_WORDS]
        if not found or not all(one.role in ("unit", "place") or one.text in _LISTS for one in found):
            return False
        letter, moment = "", self._moment(self._stage)
        for word in found:
            if word.role == "unit":
                letter = word.text
            elif word.role != "place":
                self._list = _LISTS[word.text]
            else:
                kind, letter = letter or self._list, ""
                if self.orders.get(moment) and kind != "C":
                    raise InputError("It does not say what the unit does. List a position above its phase's orders.")
                if not (kind and self._power):
                    raise InputError("List units as 'France: A Par, F Bre', and centres as 'France: centres Par, Bre'.")
                if not self.orders.get(moment):  # a judge's list of centres below the orders is their result
                    text = word.text[:3] if kind == "C" else f"{kind} {word.text}"
                    self.listed[moment].append(_Entry(self._line, self._power, text))
        return True

    def _read_orders(self, text: str) -> None:
        above = self._last and self._last.wording
        is_retreat = _RETREAT_BELOW.fullmatch(text) and isinstance(read_wording(self.map, text), str)
        if above and is_retreat and self._stage == "M":
            wording = read_wording(self.map, retreat := f"{above.unit.place[:3]} {text}")
            if isinstance(wording, Wording):
                self._add(retreat, wording, "R")
                return
        for entry in split_orders(self.map, text):
            wording = read_wording(self.map, entry)
            if isinstance(wording, str):
                if self._season and self._looks_like_an_order(entry):  # above the first heading, it is a title
                    raise InputError(wording)
            elif wording.verb != "WAIVE":
                implied = {"B": "A", "R": "R", "D": "R" if self._stage == "M" else self._stage}
                self._add(entry, wording, implied.get(wording.verb, self._stage))

    def _add(self, text: str, wording: Wording, stage: str) -> None:
        self._last = _Entry(self._line, self._power, text, wording)
        self.orders[self._moment(stage)].append(self._last)

    def _looks_like_an_order(self, text: str) -> bool:
        """Other lines are passed over, because a paste has menus, mail headers and remarks."""
        signs = {"place": "p", "unit": "u", "verb": "v", "to": "v", "power": ""}
        shape = "".join(signs.get(word.role, "x") for word in words(self.map, text))
        return bool(re.search(r"^up|^u.v|^p.*p|^x?vu?p|^x?pv|^vu?x$|^uxx?p", shape))


def _tidy(line: str) -> str:
    if len(line) > _LONGEST_LINE:
        raise InputError(f"It is longer than {_LONGEST_LINE} characters.")
    line = _INVISIBLE.sub("", unicodedata.normalize("NFKC", line))
    return " ".join(_MARKUP.sub("", line).split())


def _is_cut_short(line: str) -> bool:
    return bool(_IS_CUT_SHORT.fullmatch(line)) and not re.match(r"(?:Subject|From|To|Date|Sent):", line)


def _first_position(read: _Reader, moment: int) -> Array:
    """The listed position. What it leaves out is that of the opening, or the units that the first moves name."""
    boards, listed = read.map.opening.copy(), read.listed.pop(moment, [])
    is_opening = moment == _moment(boards)
    state = board_state(read.map, boards[0])
    boards["year"], boards["phase"] = divmod(moment, PHASES_PER_YEAR)
    state["name"] = phase_name(read.map, boards[0])
    units, centres = [one for one in listed if " " in one.text], [one for one in listed if " " not in one.text]
    if not units and not is_opening and is_movement(boards["phase"][0]):
        named = ((one, one.wording.unit) for one in read.orders[moment] if one.wording and one.power)
        units = [_Entry(one.line, one.power, f"{unit.letter or '?'} {unit.place}") for one, unit in named]
    for key, entries, example in (("units", units, "A Par, F Bre"), ("centers", centres, "centres Par, Bre")):
        if not entries and not is_opening:
            with _at((listed or read.orders[moment])[0].line):
                raise InputError(
                    f"The text begins in {state['name']}, so it must give that position. Under the first heading, "
                    f"add a line such as 'France: {example}' for each power."
                )
        if entries:
            state[key] = {power: [] for power in read.map.powers}
        for entry in entries:
            with _at(entry.line):
                state[key][entry.power] = sorted({*state[key][entry.power], entry.text})
                state_board(read.map, state)
    return state_board(read.map, state)


def _moment(boards: Array) -> int:
    return int(boards["year"][0]) * PHASES_PER_YEAR + int(boards["phase"][0])


def _order(read: _Reader, boards: Array, entry: _Entry) -> tuple[str, int, str]:
    """Return who gives an order, in which province, and its text in the package's spelling."""
    assert entry.wording
    game_map, board, (verb, unit, *_) = read.map, boards[0], entry.wording
    province, name = game_map.index[unit.place[:3]], phase_name(game_map, board)
    try:
        read_order(game_map, board, entry.text if verb == "B" else f"{unit.letter or ''} {unit.place[:3]} H")
    except InputError as error:
        raise InputError(f"{error} That is so in {name} by the orders before it. Is one missing or mistyped?") from None
    giver = order_givers(board)[province]
    power = entry.power if verb == "B" and entry.power else None if giver == NOBODY else game_map.powers[giver]
    if power is None or entry.power not in (None, power):
        raise InputError(f"In {name}, {unit.place} is {power or 'nobody'}'s. Is the power's name above it right?")
    try:
        order = read_order(game_map, board, entry.text)
    except InputError:  # it supports or convoys a unit that is not there, which a player may do
        return power, province, entry.text
    piece, end = piece_of(order), destination_of(order)
    if verb in ("B", "-", "R") and not entry.has_failed:
        place = game_map.locations[game_map.index[unit.place] if verb == "B" else end]
        coasts = [one for one in game_map.locations if one.startswith(f"{place}/")]
        if coasts and is_fleet(piece) and (verb == "B" or game_map.tables["can_reach"][piece, end]):
            raise InputError(f"Say which coast: {' or '.join(coasts)}.")
    if kind_of(order) == MOVE and not is_fleet(piece) and not game_map.tables["can_move"][piece, end]:
        order = make_order(MOVE_VIA, piece, 0, end)
    return power, province, order_text(game_map, order)


def _play(read: _Reader, boards: Array, entries: list[_Entry]) -> dict[str, list[str]]:
    """Play a phase in place, and return its orders by power."""
    given: dict[int, tuple[str, _Entry]] = {}
    texts: dict[str, list[str]] = {}
    for entry in entries:
        with _at(entry.line):
            power, province, text = _order(read, boards, entry)
            if province not in given:
                given[province] = text, entry
                texts.setdefault(power, []).append(text)
            elif given[province][0] != text:
                raise InputError(f"Line {given[province][1].line[0]} gives that unit another order in the same phase.")
    before, orders = boards.copy(), submit(read.map, boards[0], texts)[0]
    results = read.engine.step(boards, orders[None])[0]
    if is_movement(before["phase"][0]):
        moved = {at for at in given if is_move(kind_of(orders[at])) and not results[at]}
        stated = {at: entry for at, (_, entry) in given.items() if is_move(kind_of(orders[at]))}
        if differing := {at for at, entry in stated.items() if entry.has_failed == (at in moved)}:
            with _at(stated[min(differing)].line):
                boards[:] = _after_moves(read, before, {at: destination_of(orders[at]) for at in moved ^ differing})
    return texts


def _after_moves(read: _Reader, before: Array, ends: dict[int, int]) -> Array:
    """The position when just these units move, for a judge whose rules gave other results than ours."""
    board, entered = before[0], {read.map.tables["province"][end] for end in ends.values()}
    state = board_state(read.map, board)
    state["name"], state["units"] = f"{state['name'][:-1]}R", {power: [] for power in read.map.powers}
    for province in range(read.map.provinces):
        if (owner := board["owner"][province]) != NOBODY:
            unit = piece_text(read.map, board["piece"][province])
            unit = (
                f"{unit[0]} {read.map.locations[ends[province]]}"
                if province in ends
                else "*" * (province in entered) + unit
            )
            state["units"][read.map.powers[owner]].append(unit)
    boards = state_board(read.map, state)
    if (boards["dislodged_owner"] == NOBODY).all():
        read.engine.step(boards, read.engine.blank_orders(1))
    return boards


def _retreats_due(read: _Reader, boards: Array, moment: int, gone: set[int]) -> None:
    """Keep in a retreat phase only the orders of units that can retreat. A fall's other disbands are the winter's."""
    waiting = boards["dislodged_owner"][0] if _moment(boards) == moment else None
    for entry in read.orders.pop(moment, []):
        assert entry.wording
        province = read.map.index[entry.wording.unit.place[:3]]
        if waiting is not None and waiting[province] != NOBODY:
            read.orders[moment].append(entry)
        elif entry.wording.verb == "D" and province not in gone and moment % PHASES_PER_YEAR == FALL_RETREATS:
            read.orders[moment - FALL_RETREATS + WINTER].append(entry)
        elif province not in gone:
            with _at(entry.line):
                raise InputError(f"By the orders before it, no unit was dislodged from {entry.wording.unit.place}.")


def saved_game(text: str) -> dict[str, Any]:
    """Return a text as the package would save its game. The message of an InputError follows the file's name."""
    read, phases = _Reader(text), list[dict[str, Any]]()

    def left() -> dict[int, _Entry]:
        return {moment: own[0] for entries in (read.listed, read.orders) for moment, own in entries.items() if own}

    if not left():
        raise InputError("it is not JSON, and as text it has no orders and no units. Is it a saved game?")
    boards = _first_position(read, min(left()))
    while left():
        boards["done"], boards["winner"] = False, NOBODY  # only the text says when a game is over
        state, moment, due = board_state(read.map, boards[0]), _moment(boards), min(left())
        with _at(left()[due].line):
            if due < moment:
                raise InputError("By the orders before it, nobody has a unit to retreat, build or remove then.")
            if due > moment and is_movement(boards["phase"][0]):
                raise InputError(f"The text has no orders for {state['name']}, which comes before it.")
        for entry in read.listed.pop(moment, []):
            if entry.text not in state["units" if " " in entry.text else "centers"][entry.power]:
                with _at(entry.line):
                    raise InputError(f"By the orders before it, {entry.power} has no {entry.text} in {state['name']}.")
        if not left():
            break
        before = boards.copy()[0]
        phases.append({"state": state, "orders": _play(read, boards, read.orders.pop(moment, []))})
        if is_movement(before["phase"]):
            # A dislodged unit with nowhere to go is removed at once, though a site may print its disband.
            now = boards["owner"][0]
            gone = {at for at, owner in enumerate(before["owner"]) if NOBODY != owner != now[at] != NOBODY}
            _retreats_due(read, boards, moment + 1, gone)
    return {"map": read.map.name, "phases": [*phases, {"state": board_state(read.map, boards[0])}]}
