"""Which legal orders a phrase such as "support you to RUM" could mean. People seldom name every unit."""

import re
from collections.abc import Sequence

from ..board import Record, is_fleet, location_of
from ..maps import GameMap
from ..notation import parse_order
from ..orders import (
    BUILD,
    CONVOY,
    HOLD,
    MOVE,
    MOVE_VIA,
    NO_ORDER,
    RETREAT,
    SUPPORT_HOLD,
    SUPPORT_MOVE,
    destination_of,
    kind_of,
    piece_of,
)
from .deeds import aim_of, is_same
from .wording import PLACE

_LONGEST_ORDER = 14  # words
_MOVES, _SUPPORTS = (MOVE, MOVE_VIA, RETREAT), (SUPPORT_HOLD, SUPPORT_MOVE)
_STAYS = (HOLD, *_SUPPORTS, CONVOY)


def _unit(name: str) -> str:
    return rf"(?:(?:army|fleet|a|f) )?(?P<{name}>{PLACE})"


_SUBJECT = rf"(?:(?:{_unit('unit')}|(?P<type>army|fleet)) )?"
_OBJECT = rf"(?: {_unit('object')}| (?P<object_type>army|fleet))?"
_WITH = rf"(?: (?:from|with|using) {_unit('source')})?"
_HELPED = rf"(?: (?:to )?hold| for| of)?(?: (?P<whose>me|you)| power)?(?: (?:from )?{_unit('mover')}| army| fleet)?"
_GOAL = rf"(?: move| take)?(?: (?:to|-|in|on|at|against))? (?P<place>{PLACE})"
_TOWARD = rf"(?: (?:to|-|in|on|against))? (?P<place>{PLACE})"
_PHRASES = [
    (re.compile(rf"{_SUBJECT}{pattern}(?= |$)"), kinds)
    for pattern, kinds in (
        (rf"move{_OBJECT}(?: from (?P<start>{PLACE}))?{_TOWARD}(?! away| out){_WITH}", _MOVES),
        (rf"take(?: (?:power|you|me))?(?: in| on| at)? (?P<place>{PLACE}){_WITH}", _MOVES),
        (rf"(?:in|to) (?P<place>{PLACE}){_WITH}", _MOVES),
        (rf"(?:hold|stay)(?: in| at)?{_OBJECT}(?! (?:to|-|out|away|off|back)\b)", _STAYS),
        (rf"keep {_unit('object')} (?:in place|where it is|home)", _STAYS),
        (rf"keep (?:army|fleet) (?P<object>{PLACE})(?! (?:out|away|from|off)\b)", _STAYS),
        (rf"(?:support|help|s){_HELPED}(?:{_GOAL})?(?: hold)?{_WITH}", _SUPPORTS),
        (rf"convoy{_HELPED}{_GOAL}{_WITH}", (MOVE_VIA, CONVOY)),
        (rf"build{_OBJECT}(?: in| at)? (?P<start>{PLACE})", (BUILD,)),
    )
]
_ORDERING = re.compile(r"^(?:(?:order|move|with|use|have) )+")


def meant_orders(
    game_map: GameMap, board: Record, words: str, legal: Sequence[int], parties: tuple[int, int], *, is_loose: bool
) -> tuple[tuple[int, ...], bool]:
    """Return the `legal` orders that the words could mean, and whether the words spelled one order out.

    The words come from `wording.simplified`, and may run on past the order. `parties` are the speaker and the hearer.
    """
    spelled, length = _spelled_order(game_map, board, words)
    is_legal = any(is_same(game_map, spelled, one) for one in legal)
    phrase = words.removeprefix("order ").removeprefix("use ")
    for pattern, kinds in _PHRASES:
        # Whichever reading takes in more words counts, and on a tie the spelled order, if it can be given.
        if (match := pattern.match(phrase)) and len(phrase) - match.end() + is_legal <= len(words) - length:
            slots = {name: value for name, value in match.groupdict().items() if value}
            names_unit = slots.keys() & {"unit", "object", "start", "source"}
            if not names_unit and not (is_loose and slots.keys() & {"place", "mover"}):
                return (), False
            fitting = [one for one in legal if kind_of(one) in kinds and _fits(game_map, board, one, slots, parties)]
            return tuple(sorted(fitting, key=kind_of)), False
    return ((spelled,) if is_legal else ()), True


def _spelled_order(game_map: GameMap, board: Record, words: str) -> tuple[int, int]:
    """Return the longest order that the words begin with, and the number of characters up to its end."""
    bare = _ORDERING.sub("", words)
    parts = bare.split()[:_LONGEST_ORDER]
    for count in range(len(parts), 1, -1):
        text = " ".join(parts[:count])
        if (order := parse_order(game_map, board, text, remarks=False)) != NO_ORDER:
            return order, len(words) - len(bare) + len(text)
    return NO_ORDER, 0


def _fits(game_map: GameMap, board: Record, order: int, slots: dict[str, str], parties: tuple[int, int]) -> bool:
    province = game_map.tables["province"]
    named = {name: game_map.index.get(text[:3]) for name, text in slots.items() if text[0].isupper()}
    unit, aim = province[location_of(piece_of(order))], aim_of(game_map, order)
    mover, place = aim or (unit, province[destination_of(order)])
    letter = slots.get("type") or slots.get("object_type")
    if "mover" in named and "place" not in named:  # "support BUL" is a hold, but "support you BUL" may be a move
        named["place"] = named.pop("mover") if "whose" in slots else named["mover"]
    coast = game_map.index.get(slots.get("place", ""), 0)
    return bool(
        all(named.get(name, unit) == unit for name in ("unit", "object", "start"))
        and named.get("source", unit) in (unit, mover)
        and named.get("mover", mover) == mover
        and named.get("place", place) == place
        and (not letter or (letter == "fleet") == is_fleet(piece_of(order)))
        and ("whose" not in slots or board["owner"][mover] == parties[slots["whose"] == "you"])
        and (kind_of(order) != MOVE or coast < game_map.provinces or destination_of(order) == coast)
    )
