"""What an order's text says, before any board is looked at, and where one order ends and the next begins.

It takes what the `diplomacy` package takes, what webDiplomacy and Backstabbr print, and plain English.
"""

import functools
import re
from typing import NamedTuple

from .maps import GameMap
from .vocabulary import RESULTS, Word, nearest_place, place_names, words

MAX_ORDER_LENGTH = 300

_EXAMPLES = "Orders look like A PAR - BUR, Marseilles supports Paris to Burgundy, or F BRE H."
_SIGNS = {"to": "-", "from": "<", "with": "+", "via": "v", "place": "p"}
# Each word is one character here: a verb is its letter, and the other roles are as in `_SIGNS`.
_FORMS = [
    (verb, re.compile(form))
    for verb, form in (
        ("H", r"(?P<unit>p)H"),
        ("B", r"(?P<unit>p)B"),
        ("D", r"(?P<unit>p)R?D"),
        ("R", r"(?P<unit>p)R-?(?P<end>p)"),
        ("-", r"(?P<unit>p)(?:(?P<via>vC?|C(?=-))?(?P<route>(?:-?p)*?)-?(?P<end>p))(?P<via_after>v[Cp-]*)?"),
        ("S", r"(?P<unit>p)S(?:H-?)?(?P<other>p)H?"),
        ("S", r"(?P<unit>p)S-?(?P<other>p)-?(?P<end>p)(?:v[Cp-]*)?"),
        ("C", r"(?P<unit>p)C-?(?P<other>p)(?:-?p)*?-?(?P<end>p)(?:vC?)?"),
    )
]
_BRACKETS = r"\([^()\n]*\)|\[[^\[\]\n]*\]"
_ENTRY = re.compile(
    rf"(?:{_BRACKETS}|(?:#|//).*|\bSt\.|\b[AF]\.|,\s*(?:via|by)\b|\.(?!\s)|(?!\s(?:and|then)\s)[^\n,;.&])+",
    re.IGNORECASE,
)
_HEADINGS = "SPRING SUMMER FALL AUTUMN WINTER ORDERS DIPLOMACY MOVEMENT RETREATS BUILDS ADJUSTMENTS"
_HEADING = re.compile(rf"(?:\W|\d|\b[SFW]\d+[MRA]\b|\b(?:{_HEADINGS.replace(' ', '|')})\b)+", re.IGNORECASE)


class Named(NamedTuple):
    """A place in an order, with the letter of the unit there if the text gives it."""

    place: str
    letter: str | None = None


class Wording(NamedTuple):
    """An order as it is written. Its verb is `WAIVE`, `VIA`, or the package's sign: one of `H - S C R D B`."""

    verb: str
    unit: Named = Named("")
    other: Named | None = None  # the unit that is supported or convoyed
    end: str | None = None
    is_exact: bool = True  # no word had to be skipped as a remark


def split_orders(game_map: GameMap, text: str) -> list[str]:
    """Each order in a list or a paste, as it was written. Headings and lone results are left out."""
    entries = (re.sub(r"^\s*(?:(?:and|then)\s+)+", "", entry).strip() for entry in _ENTRY.findall(text))
    return [entry for entry in entries if entry and not _is_heading(game_map, entry)]


def _is_heading(game_map: GameMap, text: str) -> bool:
    if len(text) > MAX_ORDER_LENGTH:
        return False
    found = [word for word in words(game_map, _HEADING.sub(" ", re.sub(_BRACKETS, "", text))) if word.role != "power"]
    if text.startswith(("#", "//")) or (found and found[0].text in RESULTS.split()):
        return True
    return not found and isinstance(read_wording(game_map, text), str)


@functools.lru_cache(maxsize=1 << 17)
def read_wording(game_map: GameMap, text: str) -> Wording | str:
    """What the text says, or a sentence on why it is no order. The text may end in a remark or a result."""
    if len(text) > MAX_ORDER_LENGTH:
        return f"An order may have {MAX_ORDER_LENGTH} characters."
    found = words(game_map, text)
    if any(word.text == "WAIVE" for word in found) and all(word.role != "stop" for word in found):
        return Wording("WAIVE")
    cuts = [cut for cut, word in enumerate(found) if word.role in ("remark", "other")]
    readings = [(cut, wording) for cut in [*cuts, len(found)] if (wording := _read(game_map, found[:cut]))]
    # What follows `A MAR S A PAR` may be the move that is supported, so a later reading is preferred to that one.
    readings.sort(key=lambda one: one[1].verb == "S" and not one[1].end and not _is_aside(found[one[0] :]))
    if not readings:
        return _complaint(game_map, found)
    cut, wording = readings[0]
    skipped = [word for word in found[:cut] if word.role == "other"] + found[cut:]
    return _on_the_map(game_map, wording._replace(is_exact=not skipped))


def _is_aside(rest: list[Word]) -> bool:
    return len(rest) > 1 and rest[0].role == "remark" and rest[1].role != "to"


def _read(game_map: GameMap, found: list[Word]) -> Wording | None:
    if any(word.role == "stop" for word in found):
        return None
    items = _in_order(_items(found))
    shape = "".join(sign for sign, _ in items)
    # A last "to" begins a remark, as in "A PAR - BUR to guard the east", unless it could begin a supported move.
    shape = shape if re.search("S.*-$", shape) and shape.count("p") < 3 else shape.removesuffix("-")
    for verb, form in _FORMS:
        if not (match := form.fullmatch(shape)):
            continue
        named = {key: items[match.start(key)][1] for key in ("unit", "other", "end") if key in form.groupindex}
        if verb == "-":
            route = [one.place[:3] for sign, one in items[slice(*match.span("route"))] if sign == "p"]
            if not all(game_map.tables["sea"][game_map.index[place]] for place in route):
                return None
            verb = "VIA" if route or match["via"] or match["via_after"] else verb
        return Wording(verb, named["unit"], named.get("other"), named["end"].place if "end" in named else None)
    return None


def _items(found: list[Word]) -> list[tuple[str, Named]]:
    """Each word's sign. A unit's letter joins its place, and a place that is said twice over counts once."""
    items, letter = list[tuple[str, Named]](), None
    kept = [word for word in found if word.role not in ("power", "remark", "other")]
    for word, following in zip(kept, [*kept[1:], None], strict=False):
        last = max((index for index, (sign, _) in enumerate(items) if sign == "p"), default=-1)
        since = "".join(sign for sign, _ in items[last + 1 :])
        if word.role == "unit":
            if following and following.role in ("place", "unit", "from"):
                letter = word.text
            elif last >= 0 and since in ("", "B"):  # "the Paris army", "Paris builds an army"
                items[last] = "p", items[last][1]._replace(letter=word.text)
        elif word.role != "place":
            items.append((_SIGNS.get(word.role, word.text), Named("")))
        elif last >= 0 and since in ("", "<", "-<") and items[last][1].place == word.text:
            del items[last + 1 :]
        else:
            items, letter = [*items, ("p", Named(word.text, letter))], None
    return items


def _in_order(items: list[tuple[str, Named]]) -> list[tuple[str, Named]]:
    """Put the ordered unit first, then its verb, and a move's start before its end."""

    def moved(pattern: str, *groups: int) -> list[tuple[str, Named]]:
        match = re.fullmatch(pattern, "".join(sign for sign, _ in items))
        return [item for group in groups for item in items[slice(*match.span(group))]] if match else items

    items = moved(r"-?(.*)\+(p)(.*)", 2, 1, 3)  # support Paris with Marseilles
    items = moved(r"-?([SC]<?p.*)<(p)", 2, 1)  # support Paris to Burgundy from Marseilles
    items = moved(r"(.*?)(-?p)<(p)(v.*|)", 1, 3, 2, 4)  # to Galicia from Vienna
    items = moved(r"(.*?)-?<(p.*)", 1, 2)  # from Vienna to Galicia
    items = moved(r"-(p.*)", 1)  # move Paris to Burgundy
    return moved(r"([HBDR]|[SC](?!p-))(p)(.*)", 2, 1, 3)  # build an army in Paris


def _on_the_map(game_map: GameMap, wording: Wording) -> Wording | str:
    for place in (wording.unit.place, wording.other and wording.other.place, wording.end):
        if place and place not in game_map.index:
            coasts = [one for one in game_map.locations if one.startswith(place[:4])]
            return f"{place_names(game_map)[place[:3]]} has {f'only {listed(coasts)}' if coasts else 'no named coast'}."
    return wording


def _complaint(game_map: GameMap, found: list[Word]) -> str:
    for before, word in zip([None, *found], found, strict=False):
        is_due = before is None or before.role in ("to", "unit", "from") or before.text in ("S", "C", "R")
        if word.role not in ("stop", "other") or not word.text.isalpha():
            continue
        if near := nearest_place(game_map, word.text, 0.6 if is_due else 0.8):
            return f"There is no place called {word.text.title()}. Did you mean {place_names(game_map)[near]} ({near})?"
        if is_due and before:
            return f"There is no place called {word.text.title()}."
    places = [word for word in found if word.role == "place"]
    if len(places) == 1 and all(word.role != "verb" for word in found):
        return f"It does not say what the unit in {place_names(game_map)[places[0].text[:3]]} does. {_EXAMPLES}"
    return f"This cannot be read as one order. {_EXAMPLES}"


def listed(names: list[str], last: str = "and") -> str:
    """Such as "Paris, Brest and Marseilles"."""
    return f"{', '.join(names[:-1])} {last} {names[-1]}" if len(names) > 1 else "".join(names)
