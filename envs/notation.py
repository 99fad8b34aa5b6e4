"""Orders as the text of the `diplomacy` package, such as `A PAR - BUR`, and back."""

import functools
import re
from collections.abc import Iterable

import diplomacy
import numpy as np

from .board import NOBODY, WINTER, Array, Record, is_fleet, is_retreats, location_of, make_piece
from .maps import GameMap
from .orders import (
    BOUNCED,
    BUILD,
    CONVOY,
    CUT,
    DISBAND,
    DISBANDED,
    DISLODGED,
    DISRUPTED,
    HOLD,
    IN_DOUBT,
    MOVE,
    MOVE_VIA,
    NO_CONVOY,
    NO_ORDER,
    RETREAT,
    SUPPORT_HOLD,
    SUPPORT_MOVE,
    VOID,
    WAIVE,
    destination_of,
    kind_of,
    make_order,
    piece_of,
    target_of,
)

RESULT_FLAGS = {
    "no convoy": NO_CONVOY,
    "bounce": BOUNCED,
    "void": VOID,
    "cut": CUT,
    "disrupted": DISRUPTED,
    "maybe": IN_DOUBT,
    "dislodged": DISLODGED,
    "disband": DISBANDED,
}
_TEMPLATES = {
    HOLD: "{unit} H",
    MOVE: "{unit} - {end}",
    MOVE_VIA: "{unit} - {end} VIA",
    SUPPORT_HOLD: "{unit} S {target}",
    SUPPORT_MOVE: "{unit} S {target} - {end}",
    CONVOY: "{unit} C {target} - {end}",
    RETREAT: "{unit} R {end}",
    DISBAND: "{unit} D",
    BUILD: "{unit} B",
    WAIVE: "WAIVE",
}
_SYNONYMS = {
    word: short
    for short, words in {
        "A": "ARMY",
        "F": "FLEET",
        "H": "HOLD HOLDS",
        "S": "SUPPORT SUPPORTS",
        "C": "CONVOY CONVOYS",
        "R": "RETREAT RETREATS",
        "D": "DISBAND DISBANDS REMOVE",
        "B": "BUILD BUILDS",
        "-": "-> TO \N{EN DASH} \N{EM DASH} \N{RIGHTWARDS ARROW}",
    }.items()
    for word in words.split()
}
_COAST = re.compile(r"\s*(?:/\s*([NSEW]C)\b|\(\s*([NSEW]C)\s*\))")
_WORD = re.compile(r"->|\w+(?:/\w+)?|\S")
_PLACE = r"\w{3}(?:/\w\w)?"
_ORDER = re.compile(
    rf"(?:(?P<letter>[AF]) )?(?P<place>{_PLACE}) (?:(?P<verb>[HDB])"
    rf"|(?P<go>[-R]|R -) (?P<route>(?:{_PLACE} - )*)(?P<end>{_PLACE})(?P<via> VIA(?: C)?)?"
    rf"|(?P<aid>[SC]) (?:(?P<other_letter>[AF]) )?(?P<other>{_PLACE})(?: H| - (?P<other_end>{_PLACE})(?: VIA)?)?)"
)
_PLACE_KEYS = ("place", "end", "other", "other_end")
_MAX_ORDER_LENGTH = 200


def piece_text(game_map: GameMap, piece: int) -> str:
    return f"{'AF'[is_fleet(piece)]} {game_map.locations[location_of(piece)]}"


@functools.lru_cache(maxsize=1 << 17)
def order_text(game_map: GameMap, order: int) -> str:
    order = int(order)
    return _TEMPLATES[kind_of(order)].format(
        unit=piece_text(game_map, piece_of(order)),
        target=piece_text(game_map, target_of(order)),
        end=game_map.locations[destination_of(order)],
    )


def orders_text(game_map: GameMap, phase: int, orders: Iterable[int]) -> list[str]:
    """One power's orders as the package takes them: a kept unit or a waived site needs no order in winter."""
    unsaid = (NO_ORDER, HOLD, WAIVE) if phase == WINTER else (NO_ORDER,)
    return [order_text(game_map, int(order)) for order in orders if kind_of(order) not in unsaid]


@functools.cache
def _place_names(game_map: GameMap) -> tuple[re.Pattern[str], dict[str, str]]:
    """The package's other names for provinces, such as NORTH SEA, and a pattern that finds the longest."""
    places = diplomacy.Map(game_map.name).aliases.items()
    names = {
        name: place for name, place in places if place in game_map.index and name[0].isalpha() and "/" not in place
    }
    names = {name: place for name, place in names.items() if name not in _SYNONYMS and len(name) > 2}
    patterns = (r"[\s.-]+".join(map(re.escape, name.split())) for name in sorted(names, key=len, reverse=True))
    return re.compile(rf"\b(?:{'|'.join(patterns)})\b"), names


def _match(game_map: GameMap, text: str) -> dict[str, str] | None:
    words = [_SYNONYMS.get(word, word) for word in _WORD.findall(text)]
    if words and words[0] in ("B", "D"):
        words = [*words[1:], words[0]]
    match = _ORDER.fullmatch(" ".join(words))
    if not match or any(match[key] and match[key] not in game_map.index for key in _PLACE_KEYS):
        return None
    return match.groupdict()


@functools.lru_cache(maxsize=1 << 17)
def _parts(game_map: GameMap, text: str) -> dict[str, str] | None:
    spelled = _COAST.sub(lambda coast: f"/{coast[1] or coast[2]}", text.upper().strip().rstrip(".").lstrip("*"))
    if parts := _match(game_map, spelled):
        return parts
    pattern, names = _place_names(game_map)
    return _match(game_map, pattern.sub(lambda name: names[" ".join(re.split(r"[\s.-]+", name[0]))], spelled))


def _standing_piece(game_map: GameMap, owners: Array, pieces: Array, letter: str | None, place: str) -> int | None:
    """The piece that a text means. It may leave out the letter and the coast, but not get them wrong."""
    province = game_map.index[place[:3]]
    if owners.item(province) == NOBODY:
        return None
    piece: int = pieces.item(province)
    is_there = game_map.index[place] in (province, location_of(piece))
    return piece if is_there and letter in (None, "AF"[is_fleet(piece)]) else None


def _destination(game_map: GameMap, piece: int, place: str, *, drop_coast: bool, find_coast: bool) -> int:
    """The package drops a coast from some orders of an army, and finds the only one in reach for some of a fleet."""
    tables, location = game_map.tables, game_map.index[place]
    if not is_fleet(piece):
        return game_map.index[place[:3]] if drop_coast else location
    if find_coast and location < game_map.provinces and not tables["can_stand"][make_piece(location, 1)]:
        coasts = np.flatnonzero(tables["can_move"][piece] & (tables["province"] == location))
        if len(coasts) == 1:
            return int(coasts[0])
    return location


def parse_order(game_map: GameMap, board: Record, text: str) -> int:
    """The order that a text gives on this board, in any case and spacing, legal or not.

    NO_ORDER if the text is no order, or names a unit or place that is not there.
    """
    parts = _parts(game_map, text) if len(text) <= _MAX_ORDER_LENGTH else None
    if not parts:
        return NO_ORDER
    if parts["verb"] == "B":
        site = make_piece(game_map.index[parts["place"]], parts["letter"] == "F")
        return make_order(BUILD, site) if parts["letter"] else NO_ORDER
    phase = int(board["phase"])
    retreating = is_retreats(phase)
    prefix = "dislodged_" if retreating else ""
    place = parts["place"] if retreating or phase == WINTER else parts["place"][:3]
    piece = _standing_piece(game_map, board[f"{prefix}owner"], board[f"{prefix}piece"], parts["letter"], place)
    if piece is None:
        return NO_ORDER
    if parts["verb"]:
        return make_order(HOLD if parts["verb"] == "H" else DISBAND, piece)
    if parts["go"]:
        kind = RETREAT if retreating or parts["go"] != "-" else MOVE_VIA if parts["via"] or parts["route"] else MOVE
        end = _destination(game_map, piece, parts["end"], drop_coast=kind == MOVE, find_coast=parts["go"] == "-")
        return make_order(kind, piece, 0, end)
    target = _standing_piece(game_map, board["owner"], board["piece"], parts["other_letter"], parts["other"])
    if target is None or (parts["aid"] == "C" and not parts["other_end"]):
        return NO_ORDER
    if not parts["other_end"]:
        return make_order(SUPPORT_HOLD, piece, target)
    end = _destination(game_map, target, parts["other_end"], drop_coast=parts["aid"] == "S", find_coast=False)
    return make_order(CONVOY if parts["aid"] == "C" else SUPPORT_MOVE, piece, target, end)
