"""Reads an order's text without looking at a board, and finds where one order ends and the next begins.

It takes what the `diplomacy` package takes, what webDiplomacy and Backstabbr print, and plain English. Every word of an
order is understood, or the order is refused. A remark may follow it, if that is marked as one and holds no order.
"""

import functools
import re
from typing import NamedTuple

from .maps import GameMap
from .vocabulary import RESULTS, Word, nearest_place, place_names, places_called, words

MAX_ORDER_LENGTH = 300
TWO_ORDERS = (
    "What follows the order may be another. Give each order a line of its own, and leave orders out of remarks."
)

_EXAMPLES = "Orders look like A PAR - BUR, Marseilles supports Paris to Burgundy, or F BRE H."
# Patterns see each word as one character. A verb is its first letter, and the other roles are these.
_SIGNS = {"to": "-", "from": "<", "with": "+", "via": "v", "place": "p", "unit": "u", "other": "o", "stop": "x"}
_PATH = r"(?P<via>vC?|C(?=-))?(?:(?:-p)*-|p*-?)(?P<end>p)(?P<via_after>v[Cp-]*)?"  # with any seas on the way
_FORMS = [
    (verb, re.compile(form))
    for verb, form in (
        ("WAIVE", r"[Bu]*W[WBu]*(?P<unit>p)?"),
        ("H", r"(?P<unit>p)H"),
        ("B", r"(?P<unit>p)B"),
        ("D", r"(?P<unit>p)R?D"),
        ("R", r"(?P<unit>p)R-?(?P<end>p)"),
        ("-", rf"(?P<unit>p){_PATH}"),
        ("S", r"(?P<unit>p)S(?:H-?)?(?P<other>p)H?"),
        ("S", rf"(?P<unit>p)S-?(?P<other>p){_PATH}"),
        ("C", rf"(?P<unit>p)C-?(?P<other>p){_PATH}"),
    )
]
_PUNCTUATION = ("(", "[", ":", "|")  # which may begin a remark, or stand inside an order
# These find what may be an order in a remark, even a misspelt one: at its start, and anywhere in it.
_BEGINS_ORDER = re.compile(
    r"up[-HSCRDB]|u?p(?:[HDB]$|[-SCR]-?u?[px]|[ox]?u?p$)"  # the unit comes first
    r"|[HDB]u*p$|[DB]u+p|-u?p-p|[SC]u?p.*[+<]u?p|Wu?B?$"  # the verb does
)
_MENTIONS_ORDER = re.compile(r"(?<!-)p(?=[HSCRDB]|-u?[px])|(?<=^u)p")
_JOINING = ("OR", "AND", "THEN", "ALSO", "PLUS", "WHILE")
_HELPING = re.compile(r"[SC]$|HELP|BACK|ASSIST")
_BRACKETS = r"\([^()\n]*\)|\[[^\[\]\n]*\]"
_GOES_ON = r",[ \t]*(?:(?:via|by|to|into|from|moving)\b|[-\N{RIGHTWARDS ARROW}](?!\s*[AF]\s))"
_ENTRY = re.compile(
    rf"(?:{_BRACKETS}|(?:#|//).*|\bSt\.|\b[AF]\.|{_GOES_ON}|\.(?!\s)|(?!\s(?:and|then)\s)[^\n,;.&])+",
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
    is_exact: bool = True  # no remark follows it
    mentioned: frozenset[str] = frozenset()  # where units stand that the remark may order: "(stops A MUN - BUR)"


def split_orders(game_map: GameMap, text: str) -> list[str]:
    """Each order in a list or a paste, as it was written. Headings, and results or remarks alone, are left out."""
    entries = (re.sub(r"^\s*(?:(?:and|then)\s+)+", "", entry).strip() for entry in _ENTRY.findall(text))
    return [
        part for entry in entries if entry and not _is_heading(game_map, entry) for part in _at_bars(game_map, entry)
    ]


def _at_bars(game_map: GameMap, text: str) -> list[str]:
    """Split a text at each `|` that another order follows. Any other divides a table's cells, or begins a remark."""
    first, *cells = text.split("|")
    parts = [first]
    for cell in cells:
        begins = max(len(parts[-1]), len(cell)) <= MAX_ORDER_LENGTH and _BEGINS_ORDER.match(
            _signs(words(game_map, cell))
        )
        if begins and isinstance(read_wording(game_map, parts[-1]), Wording):
            parts.append(cell)
        else:
            parts[-1] += f"|{cell}"
    return [part.strip() for part in parts]


def _is_heading(game_map: GameMap, text: str) -> bool:
    if len(text) > MAX_ORDER_LENGTH or not isinstance(read_wording(game_map, text), str):
        return False
    signs = _signs(words(game_map, text))
    if _BEGINS_ORDER.match(signs) or re.search("up[-HSCRDB]", signs):
        return False
    found = [word for word in words(game_map, _HEADING.sub(" ", re.sub(_BRACKETS, "", text))) if word.role != "power"]
    return not found or text.startswith(("#", "//")) or found[0].text in RESULTS.split()


@functools.lru_cache(maxsize=1 << 17)
def read_wording(game_map: GameMap, text: str) -> Wording | str:
    """What the text says, or a sentence on why it is no order. The text may end in a remark or a result."""
    if len(text) > MAX_ORDER_LENGTH:
        return f"An order may have {MAX_ORDER_LENGTH} characters."
    found = words(game_map, text)
    for cut in range(1, len(found) + 1):
        order, rest = found[:cut], found[cut:]
        if _may_follow(rest) and (wording := _read(game_map, order)) and not _goes_on(wording, rest):
            return _with_remark(game_map, wording, rest) if rest else _on_the_map(game_map, wording)
    return _complaint(game_map, found)


def _sign(word: Word) -> str:
    return word.text[0] if word.role == "verb" else _SIGNS.get(word.role, "")


def _signs(found: list[Word]) -> str:
    """Return the words as one character each, which is the form that this file's patterns match."""
    return "".join(map(_sign, found))


def _may_follow(rest: list[Word]) -> bool:
    """Whether the words are none, or a remark. That begins with a mark, or with "to" as in "to guard the east"."""
    return not rest or rest[0].role == "remark" or (rest[0].role == "to" and bool(re.match("-u?o", _signs(rest))))


def _goes_on(wording: Wording, rest: list[Word]) -> bool:
    """Whether what looks like a remark may be the rest of the order, as in "A MAR S A PAR (to BUR)"."""
    signs = _signs(rest)
    if wording.verb != "S" or wording.end or not rest:
        return wording.verb == "-" and bool(re.fullmatch("v[Cp-]*", signs))
    is_end = signs == "p" and rest[0].text not in ("(", "[")
    return is_end or rest[0].role == "to" or bool(re.search("^-x|^<|(?<!p)-u?p", signs))


def _with_remark(game_map: GameMap, wording: Wording, remark: list[Word]) -> Wording | str:
    """Return the order with what its remark mentions, or the error if the remark gives another order.

    A remark may repeat the order, reject another for its unit, or say which move it helps.
    """
    remark = [word for word in remark[1:] if _sign(word) and word.text not in _JOINING]
    signs, again = _signs(remark), _read(game_map, remark)
    if again and _places(again) == _places(wording):
        return _on_the_map(game_map, wording._replace(is_exact=False))
    if _BEGINS_ORDER.match(signs):
        return TWO_ORDERS
    mentioned = {remark[match.start()].text[:3] for match in _MENTIONS_ORDER.finditer(signs)}
    if mentioned and (remark[0].text == "NOT" or signs.startswith(f"p{wording.verb}o")):
        mentioned.discard(wording.unit.place[:3])
    if mentioned and wording.other and _HELPING.match(remark[0].text):
        mentioned.discard(wording.other.place[:3])
    return _on_the_map(game_map, wording._replace(is_exact=False, mentioned=frozenset(mentioned)))


def _places(wording: Wording) -> tuple[str | None, ...]:
    return wording.verb, wording.unit.place, wording.other.place if wording.other else None, wording.end


def _read(game_map: GameMap, found: list[Word]) -> Wording | None:
    """The order that all these words give, if they give one."""
    if any(word.role == "remark" and word.text not in _PUNCTUATION for word in found):
        return None
    items = _in_order(_items([word for word in found if _sign(word)]))
    shape = "".join(sign for sign, _ in items)
    verb, match = next(((verb, match) for verb, form in _FORMS if (match := form.fullmatch(shape))), ("", None))
    if not match or verb == "WAIVE":
        return match and Wording(verb)
    at = {key: match.start(key) for key in ("unit", "other", "end") if key in match.re.groupindex}
    named = {key: items[index][1] for key, index in at.items()}
    if "end" not in at:
        return Wording(verb, named["unit"], named.get("other"))
    if named["end"].letter and shape[at["end"] - 1] != "-":  # "A MUN A BER" lacks its verb
        return None
    route = [(index, one) for index, (sign, one) in enumerate(items) if sign == "p" and index not in at.values()]
    if route:  # only an army has a route, and only seas are on it
        mover = "other" if "other" in at else "unit"
        are_seas = all(game_map.tables["sea"][game_map.index[one.place[:3]]] for _, one in route)
        if not are_seas or named[mover].letter == "F" or any(one.letter and "v" not in shape[:n] for n, one in route):
            return None
        named[mover] = named[mover]._replace(letter="A")
    is_by_sea = verb == "-" and (route or match["via"] or match["via_after"])
    return Wording("VIA" if is_by_sea else verb, named["unit"], named.get("other"), named["end"].place)


def _items(found: list[Word]) -> list[tuple[str, Named]]:
    """Pair each word's sign with its place. "A PAR" is one item, and a place that is said twice over counts once."""
    items, letter = list[tuple[str, Named]](), None
    for word, following in zip(found, [*found[1:], None], strict=False):
        last = max((index for index, (sign, _) in enumerate(items) if sign == "p"), default=-1)
        since = "".join(sign for sign, _ in items[last + 1 :])
        if word.role == "unit":
            if following and following.role in ("place", "unit", "from"):
                letter = word.text
            elif last >= 0 and since in ("", "B"):  # "the Paris army", "Paris builds an army"
                items[last] = "p", items[last][1]._replace(letter=word.text)
            else:
                items.append(("u", Named("")))
        elif word.role != "place":
            items.append((_sign(word), Named("")))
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
    """Return a sentence on why the words are no order."""
    for before, word in zip([None, *found], found, strict=False):
        is_due = before is None or before.role in ("to", "unit", "from") or before.text in ("S", "C", "R")
        if word.role not in ("stop", "other") or not word.text.isalpha():
            continue
        if len(meant := places_called(game_map, [word.text])) > 1 and is_due:
            return f"{word.text.title()} could be {listed(meant, 'or')}."
        if (is_due or word is found[-1]) and (near := nearest_place(game_map, word.text, 0.6 if is_due else 0.8)):
            return f"There is no place called {word.text.title()}. Did you mean {place_names(game_map)[near]} ({near})?"
        if is_due and before:
            return f"There is no place called {word.text.title()}."
    if unknown := next((word.text for word in found if word.role in ("other", "stop")), None):
        return f"{unknown.lower()!r} is not understood here. Put any remark in brackets. {_EXAMPLES}"
    places = [word for word in found if word.role == "place"]
    if len(places) == 1 and all(word.role != "verb" for word in found):
        return f"It does not say what the unit in {place_names(game_map)[places[0].text[:3]]} does. {_EXAMPLES}"
    return f"This cannot be read as one order. {_EXAMPLES}"


def listed(names: list[str], last: str = "and") -> str:
    """Join names as in "Paris, Brest and Marseilles"."""
    return f"{', '.join(names[:-1])} {last} {names[-1]}" if len(names) > 1 else "".join(names)
