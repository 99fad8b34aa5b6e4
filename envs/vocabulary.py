"""The words that orders are written in: places by any of their names, units, verbs, and the marks around them."""

import difflib
import functools
import itertools
import re
import unicodedata
from typing import Literal, NamedTuple

import diplomacy

from .maps import GameMap

# A `filler` means nothing, and a `remark` may begin a comment. The last two may stand only inside a comment: `other` is
# an unknown word, and `stop` is one that looks like part of the order, such as "not" or a misspelt place.
Role = Literal["place", "unit", "verb", "to", "from", "with", "via", "power", "filler", "remark", "other", "stop"]


class Word(NamedTuple):
    role: Role
    text: str  # for a place, a unit or a verb, in the package's spelling


_VERBS = {
    "H": "H HOLD HOLDS HOLDING STAND STANDS STAYS REMAINS",
    "S": "S SUP SUPP SUPPORT SUPPORTS SUPPORTING",
    "C": "C CONVOY CONVOYS CONVOYING",
    "R": "R RETREAT RETREATS RETREATING",
    "D": "D DISBAND DISBANDS DISBANDING REMOVE REMOVES REMOVING DESTROY DESTROYS DESTROYING",
    "B": "B BUILD BUILDS BUILDING",
    "WAIVE": "WAIVE WAIVES WAIVING WAIVED WAIT",
}
RESULTS = "SUCCEEDS SUCCEEDED SUCCESS RESOLVED FAIL FAILS FAILED BOUNCE BOUNCES BOUNCED CUT VOID DISLODGED DESTROYED"
_ROLES: dict[Role, str] = {
    "to": "- TO INTO M MOVE MOVES MOVING ATTACK ATTACKS ATTACKING GO GOES GOING ONTO TOWARD TOWARDS ENTER ENTERS "
    "MARCH MARCHES MARCHING SAIL SAILS SAILING ADVANCE ADVANCES ADVANCING HEADS HEADING",
    "from": "FROM",
    "with": "WITH",
    "via": "VIA BY THROUGH OVER CONVOYED",
    "filler": "THE AN IS WILL IN AT ON OF MY OUR YOUR ITS NOW UNIT SEA WATER PLEASE ORDER ORDERS POSITION PLACE",
    "remark": f"( [ : | # // / + & BECAUSE FOR SO {RESULTS}",
    "stop": "; < ~~ NOT NO NEVER CANNOT IF UNLESS OR AND THEN INSTEAD",
}
_KEYWORDS = {
    **{word: Word(role, word) for role, words in _ROLES.items() for word in words.split()},
    **{word: Word("verb", verb) for verb, words in _VERBS.items() for word in words.split()},
    **{word: Word("unit", word[0]) for word in ("A", "ARMY", "F", "FLEET")},
}
_SIDE = r"([NSEW])(?:ORTH|OUTH|AST|EST)?(?:ERN)?"
_RESPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"^(?:[^\w~]*(?:\d+|[SFW]\d+[MRA]|SPRING|FALL|AUTUMN|WINTER)\b)+|^\s*\+", " "),  # a list's mark, or a date
        (r"(?<=\w)['\N{RIGHT SINGLE QUOTATION MARK}]S\b|_", " "),
        (r"[\N{LEFTWARDS ARROW}\N{LEFTWARDS DOUBLE ARROW}\N{LONG LEFTWARDS ARROW}]", "<"),
        (r"\b(SUPPORTS?|HEADS|HEADING) FOR\b", r"\1"),
        (r"!=|[\N{NOT EQUAL TO}\N{CROSS MARK}\N{BALLOT X}\N{HEAVY BALLOT X}\N{NO ENTRY SIGN}]", " NOT "),
        (r"[>=\N{HYPHEN}-\N{HORIZONTAL BAR}\N{MINUS SIGN}\u2190-\u21ff\u2794-\u27ff]", "-"),
        (r"DO NOT USE BUILD(?: ORDERS?)?|\bNO BUILDS?\b", "WAIVE"),
        (r"\b(?:VIA|BY|OVER) LAND\b|\b(?:NO|WITHOUT) CONVOY\b", " "),
        (r"\((?=\s*(?:VIA|BY)\b)", " "),
        (rf"\(\s*/?{_SIDE}\.?\s*(?:C|COAST)?\.?\s*\)|/\s*{_SIDE}\s*(?:C|COAST)?\b", r" \1\2C "),
        (rf"\b{_SIDE}[\s.-]+COAST\b", r"\1C"),
        (r"\bSAINT\b", "ST"),
    )
]
_TOKEN = re.compile(r"\w+|//|~~|[-(\[#:|;/+&<]")
COASTS = ("NC", "SC", "EC", "WC")
_KIND_OF_SEA = re.compile(r"\b(?:SEA|OCEAN|GULF|BAY|BIGHT|STRAITS?|OF)\b")
_SHORTENED = {
    "MEDITERRANEAN": ("MED",),
    "ATLANTIC": ("ATL",),
    "EASTERN": ("EAST", "E"),
    "WESTERN": ("WEST", "W"),
    "NORTH": ("N",),
}
_LONGEST_NAME = 5  # tokens, hyphens included
_NEAR = 0.8  # how alike a word and a name must be for the one to be a misspelling of the other


@functools.cache
def place_names(game_map: GameMap) -> dict[str, str]:
    """Each location's full name, such as `Gulf of Lyon` or `Spain (north coast)`."""
    full = {
        place: name.title().replace(" Of ", " of ") for name, place in diplomacy.Map(game_map.name).loc_name.items()
    }
    return {place: re.sub(r"\(.*", lambda coast: coast[0].lower(), full[place]) for place in game_map.locations}


@functools.cache
def _names(game_map: GameMap) -> dict[str, Word]:
    """Places and powers by every name that the package has for them. It writes OF in a name as a backslash."""
    source, names = diplomacy.Map(game_map.name), dict[str, Word]()
    for name, meant in (source.aliases | source.unclear).items():
        spelled = " ".join(name.replace("\\", "OF").replace("/", " ").split())
        if meant in game_map.index or meant in game_map.powers:
            names[spelled] = Word("place" if meant in game_map.index else "power", meant)
    names |= {place.replace("/", ""): Word("place", place) for place in game_map.locations}
    return {name: word for name, word in names.items() if name not in _KEYWORDS}


@functools.cache
def _order_names(game_map: GameMap) -> dict[str, Word]:
    """The package's names, and those short names of seas, such as `EASTERN MED`, that fit only one place."""
    short: dict[str, Word] = {}
    for place, name in place_names(game_map).items():
        if "/" in place or not game_map.tables["sea"][game_map.index[place]]:
            continue
        full = name.upper().replace("-", " ")
        for parts in (full.split(), _KIND_OF_SEA.sub("", full).split()):
            if len(places_called(game_map, parts)) == 1:
                spellings = itertools.product(*((part, *_SHORTENED.get(part, ())) for part in parts))
                short |= {" ".join(spelling): Word("place", place) for spelling in spellings}
    return short | _names(game_map)


def places_called(game_map: GameMap, parts: list[str]) -> list[str]:
    """Return the full name of each province that has, for each of `parts`, a word that begins with it in capitals."""
    names = (name for place, name in place_names(game_map).items() if "/" not in place)
    return [name for name in names if all(re.search(rf"\b{re.escape(part)}", name.upper()) for part in parts)]


@functools.cache
def place_codes(game_map: GameMap) -> dict[str, str]:
    """Each location by every name that it has, in capitals and without punctuation, as in `MID ATLANTIC OCEAN`."""
    return {name: word.text for name, word in _names(game_map).items() if word.role == "place"}


@functools.cache
def name_pattern(game_map: GameMap) -> tuple[re.Pattern[str], dict[str, str]]:
    """A pattern that finds the longest name of a province in running text in capitals, and each name's code."""
    names = {name: place for name, place in place_codes(game_map).items() if len(name) > 2 and "/" not in place}
    patterns = (r"[\s.-]+".join(map(re.escape, name.split())) for name in sorted(names, key=len, reverse=True))
    return re.compile(rf"\b(?:{'|'.join(patterns)})\b"), names


def words(game_map: GameMap, text: str) -> list[Word]:
    """The words of a text, without its fillers. A name of several words is one, and so is a place with its coast."""
    text = unicodedata.normalize("NFKC", text).upper()
    for pattern, replacement in _RESPELLINGS:
        text = pattern.sub(replacement, text)
    tokens, found = _TOKEN.findall(text), list[Word]()
    while tokens:
        word, length = _first_word(game_map, tokens)
        tokens = tokens[length:]
        if word.text in COASTS and tokens[:1] == ["OF"] and tokens[1:]:  # the north coast of Spain
            place, length = _first_word(game_map, tokens[1:])
            found, tokens = [*found, place], tokens[1 + length :]
        if word.text in COASTS and len(found) > 1 and found[-1].text == "-":  # SPA-NC
            found.pop()
        if word.text in COASTS and found and found[-1].role == "place":
            province = found.pop().text[:3]
            word = _names(game_map).get(f"{province} {word.text}", Word("place", f"{province}/{word.text}"))
        if word.role != "filler" and not (word.role == "to" and found and found[-1].role == "to"):
            found.append(word)
    return found


def _first_word(game_map: GameMap, tokens: list[str]) -> tuple[Word, int]:
    """The longest name that the tokens begin with, or else their first word, and how many tokens that is."""
    names = _order_names(game_map)
    for length in range(min(len(tokens), _LONGEST_NAME), 0, -1):
        name = " ".join(token for token in tokens[:length] if token != "-")
        if name in names and "-" not in (tokens[0], tokens[length - 1]):
            return names[name], length
    token = tokens[0]
    if token in _KEYWORDS:
        return _KEYWORDS[token], 1
    is_suspect = len(token) in (1, 3) or token in COASTS or nearest_place(game_map, token)
    return Word("stop" if is_suspect else "other", token), 1


@functools.lru_cache(maxsize=1 << 12)
def nearest_place(game_map: GameMap, word: str, likeness: float = _NEAR) -> str | None:
    """The place whose name a word in capitals resembles most, if any."""
    places = place_codes(game_map)
    return next((places[name] for name in difflib.get_close_matches(word, places, 1, likeness)), None)


def find_place(game_map: GameMap, text: str) -> str | None:
    """The location that a text names and nothing more, such as `SPA/NC` for "Spain (north coast)"."""
    found = words(game_map, text[:100])
    return found[0].text if len(found) == 1 and found[0].text in game_map.index else None
