"""Reads one clause of English: whose orders it gives, as in "I will", and which legal orders it could mean.

People seldom name every unit, so a phrase such as "support you to RUM" may fit several.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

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
from .sentences import Claim, Kind
from .wording import NAMED_UNIT, PLACE

_UNIT = rf"(?:{NAMED_UNIT}|army|fleet)"
_ADVERB = (
    "also|just|now|still|definitely|certainly|indeed|already|therefore|gladly|happily|simply"
    "|absolutely|actually|fully|instead"
)
FILLER = re.compile(
    rf"(?:(?:{_ADVERB}|yes|yeah|ok|okay|sure|well|great|fine|first|second|finally|meanwhile|fyi|btw|rest assured"
    r"|(?:just )?to (?:confirm|be clear)|as (?:agreed|promised|planned|discussed|requested)|for my part|for now"
    r"|(?:for |in )?(?:this|the) (?:turn|phase|season|spring|fall|autumn)|you have my word|confirm(?:ed|ing) that"
    r"|i (?:can |am )?(?:confirm(?:ing)?|promise|assure you|guarantee|swear)(?: you)?(?: that)?"
    r"(?= (?:i|army|fleet|a|f|[A-Z]+) )"
    r")(?: |$))*"
)
_WILL = (
    rf"(?:(?:{_ADVERB}|will|shall|am|are|is|be|do|not|never|try(?:ing)? to|plan(?:s|ning)?(?: to| on)?"
    r"|intend(?:s|ing)? to|proceed(?:ing)? (?:to|with)"
    r"|(?:promise|pledge|agree|commit(?:s|ted|ting)?)(?: not)? to|confirm(?:s|ing)?|can confirm"
    r"|ha(?:ve|s) no (?:\w+ )?(?:intention|plan)s? (?:of|to))(?: |$))"
)
_PLANS = r"(?:(?:planned|final|confirmed|intended|spring|fall|own|current) |move )?(?:order|move|plans?|intention)"
_WHEN = r"(?: (?:for |in )?(?:this |the )?(?:turn|phase|season|spring|fall|autumn|\w?19\d\d\w?))*"
_FOR_ME = r".*\b(?:(?:support|convoy|help|for) me|please)\b"
# A lead, such as "I will" or "could you", says whose orders follow. The first that matches a clause counts. Each has
# the kind of claim that it opens, and whether the orders after it may leave their unit unnamed.
_LEADS: list[tuple[re.Pattern[str], Kind, bool]] = [
    (re.compile(pattern), kind, is_loose)  # type: ignore[misc]
    for pattern, kind, is_loose in (
        (
            # "Will you move to Burgundy?" only asks what the other means to do.
            rf"(?:(?:could|can) you|(?:would|will) you(?= (?:mind|kindly|consider|be willing)\b|{_FOR_ME})"
            rf"|do you(?= mind| think you can{_FOR_ME})|please|i (?:need|want|would like|ask) you to"
            r"|i (?:ask|request|suggest|propose)(?: that)? you|i (?:need|request|would appreciate) your(?= support))"
            r"(?: (?:please|kindly|also|consider|mind|(?:be willing|be able|try) to|think you can))*(?: |$)",
            "request",
            True,
        ),
        (r"(?=(?:support|convoy) me\b|(?:move|take|support|hold|convoy) .* please$)", "request", True),
        (rf"(?:here (?:are|is) )?my {_PLANS}{_WHEN}(?: are| is| will be)?(?: to)?(?: |$)", "promise", True),
        (r"(?:i )?(?:can )?confirm(?:ing)? (?=me (?:to|from) )", "promise", True),
        (r"confirm(?:ed|ing)(?: order| move)?(?: |$)", "promise", False),
        (rf"(?=me to {PLACE} is)", "promise", True),  # "My move to Greece is ..."
        (rf"i {_WILL}*", "promise", True),
        (rf"we (?=will|shall)(?!.* (?:both|together)\b){_WILL}+", "promise", True),
        (rf"(?:the )?{_PLANS}(?: here)? (?:are|is)(?: to)? ", "promise", False),
        (rf"(?:we|power) (?=will|shall|are|is|confirm|commit){_WILL}+", "promise", False),
        (rf"(?P<unit>{_UNIT}) (?=will|is|shall){_WILL}+", "promise", True),
        (rf"(?=(?:.* )?{PLACE} (?:is )?(?:ordered|confirmed|locked in)$)", "promise", False),
    )
]
_DOING = "order|move|take|support|help|hold|stay|keep|leave|convoy|build|disband|use"
VERB = re.compile(rf"(?:(?:try to|also) )?(?:{_DOING}) ")
_ACTS = re.compile(rf"{VERB.pattern}|(?:{_UNIT}|have|in|avoid|refrain|me(?= to| from)) ")
_STAY_OUT = re.compile(
    rf"^(?:(?:stay|keep) (?P<unit>{_UNIT} )?(?:out of|away from|clear of) "
    rf"|leave (?={PLACE} (?:alone|empty|open|clear|to you))"
    rf"|(?:avoid|refrain from) (?:(?:any )?(?:move to|take) )?(?={PLACE}))"
)
_NO_MOVES = re.compile(rf"no (?:move to ({PLACE})|({PLACE}) move)( from me)?(?: this \w+)?")
BARE_ORDER = re.compile(
    rf"(?:move )?{_UNIT} (?:h|hold(?:(?: in)? {PLACE})?"
    rf"|(?:-|to|move|take|s|support|c|convoy)(?: (?:{_UNIT}|-|to|h|hold|you|via))+)"
    r"(?: (?:this \w+|as \w+|north|south|east|west))*"
)

_LONGEST_ORDER = 14  # words
_MOVES, _SUPPORTS = (MOVE, MOVE_VIA, RETREAT), (SUPPORT_HOLD, SUPPORT_MOVE)
_STAYS = (HOLD, *_SUPPORTS, CONVOY)

_TYPE = r"(?:(?:army|fleet|a|f) )?"
_SUBJECT = rf"(?:(?:{_TYPE}(?P<unit>{PLACE})|(?P<type>army|fleet)) )?"
_OBJECT = rf"(?: {_TYPE}(?P<object>{PLACE})| (?P<object_type>army|fleet))?"
_WITH = rf"(?: (?:from|with|using) {_TYPE}(?P<source>{PLACE}))?"
_MOVER = rf"(?: (?:from )?{_TYPE}(?P<mover>{PLACE})| army| fleet)?"
_HELPED = rf"(?: (?:to )?hold| for| of)?(?: (?P<whose>me|you)| power)?{_MOVER}"
_GOAL = rf"(?: move| take)?(?: (?:to|-|in|on|at|against))? (?P<place>{PLACE})"
_TOWARD = rf"(?: (?:to|-|in|on|against))? (?P<place>{PLACE})"
# Each way to word an order, with the kinds of order that it may mean.
_PHRASES = [
    (re.compile(rf"{_SUBJECT}{pattern}(?= |$)"), kinds)
    for pattern, kinds in (
        (rf"move{_OBJECT}(?: from (?P<start>{PLACE}))?{_TOWARD}(?! away| out){_WITH}", _MOVES),
        (rf"take(?: (?:power|you|me))?(?: in| on| at)? (?P<place>{PLACE}){_WITH}", _MOVES),
        (rf"(?:in|to) (?P<place>{PLACE}){_WITH}", _MOVES),
        (rf"(?:hold|stay)(?: in| at)?{_OBJECT}(?! (?:to|-|out|away|off|back)\b)", _STAYS),
        (rf"keep {_TYPE}(?P<object>{PLACE}) (?:in place|where it is|home)", _STAYS),
        (rf"keep (?:army|fleet) (?P<object>{PLACE})(?! (?:out|away|from|off)\b)", _STAYS),
        (rf"(?:support|help|s){_HELPED}(?:{_GOAL})?(?: hold)?{_WITH}", _SUPPORTS),
        (rf"convoy{_HELPED}{_GOAL}{_WITH}", (MOVE_VIA, CONVOY)),
        (rf"build{_OBJECT}(?: in| at)? (?P<start>{PLACE})", (BUILD,)),
    )
]
_ORDERING = re.compile(r"^(?:(?:order|move|with|use|have) )+")


def read_lead(clause: str, *, has_subject: bool = False) -> tuple[Claim, str] | None:
    """Return the kind of claim that a clause opens, and the rest of the clause.

    `has_subject` says that the sender has spoken of itself, so that "will not move" needs no "I".
    """
    clause = f"i {clause}" if has_subject and re.match(r"(?:will|am|not) (?!you)", clause) else clause
    if (absent := _NO_MOVES.fullmatch(clause)) and (has_subject or absent[3]):
        return Claim("denial", "", "loose"), f"move to {absent[1] or absent[2]}"
    for pattern, kind, is_loose in _LEADS:
        if match := pattern.match(clause):
            is_denial = kind == "promise" and re.search(r"\b(?:not|never|no)\b", match[0])
            rest = " ".join(filter(None, (match.groupdict().get("unit"), clause[match.end() :])))
            return Claim("denial" if is_denial else kind, "", "loose" if is_loose else "names a unit"), rest
    return None


def continued(clause: str, run: list[Claim]) -> list[Claim]:
    """Return the claim in a clause that only adds to the order before it: "and GAL", or "supported by Serbia"."""
    places = re.findall(PLACE, run[-1].about) if run else []
    if places and re.fullmatch(rf"(?:to )?{PLACE}(?: this \w+)?", clause):
        return [replace(run[-1], about=re.sub(rf"{PLACE}(?!.*{PLACE}).*", re.findall(PLACE, clause)[0], run[-1].about))]
    if places and (helper := re.match(rf"helper ({NAMED_UNIT})", clause)):
        goal = re.findall(PLACE, re.sub(r" (?:from|with|using) (?!.* to ).*", "", run[-1].about))[-1:]
        whose = "" if re.search(r"\b(?:support|s)\b", run[-1].about) else "you " if run[-1].kind == "request" else "me "
        return [replace(run[-1], about=f"{helper[1]} support {whose}to {place}") for place in goal]
    return []


def governed(clause: str, lead: Claim) -> list[Claim]:
    """Return the claim in a clause that follows a lead such as "I will", which says whose order it is."""
    if not (_ACTS.match(clause) and re.search(PLACE, clause)):
        return []
    if not _STAY_OUT.match(clause):
        return [replace(lead, about=re.sub(r"^me (?=to|from)", "move ", re.sub(r"^(?:try to|also) ", "", clause)))]
    denial = replace(lead, kind="denial", about=_STAY_OUT.sub(lambda own: f"move {own['unit'] or ''}to ", clause))
    return [denial] if lead.kind == "promise" else []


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
    """Return whether an order agrees with all that a phrase names. `slots` are the groups of one of `_PHRASES`."""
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
