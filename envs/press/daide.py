"""Reads DAIDE press, the bots' language: `PRP (XDO ((FRA AMY PAR) MTO PIC))` and the answers to it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeAlias

from .messages import Message
from .sentences import ALLIANCE, PEACE, Claim, Kind

_Tree: TypeAlias = list["str | _Tree"]

_IS_DAIDE = re.compile(r"\s*(?:PRP|INS|YES|REJ|FCT|FRM|SND|HUH|BWX|CCL|TRY|QRY|SUG|THK|IDK)\s*\([\sA-Z\d()]*", re.I)
_DEEPEST = 16  # brackets; a deeper message is not read
_WORDS = {
    **{"AMY": "A", "FLT": "F", "HLD": "H", "MTO": "-", "CTO": "-", "SUP": "S", "CVY": "C"},
    **{"RTO": "R", "DSB": "D", "REM": "D", "BLD": "B", "ECH": "ENG", "GOB": "BOT", "GOL": "LYO"},
    **{f"{side}CS": f"/{side}C" for side in "NSEW"},
}


def is_daide(text: str) -> bool:
    return bool(_IS_DAIDE.fullmatch(text))


def daide_claims(message: Message) -> list[Claim]:
    """Return what a message says. Alternatives (`ORR`), conditions (`IFF`) and later turns (`FOR`) bind nobody."""
    stack: list[_Tree] = [[]]
    for token in re.findall(r"\w+|[()]", message.text.upper()):
        if token == "(":
            branch: _Tree = []
            stack[-1].append(branch)
            stack.append(branch)
        elif token == ")":
            stack.pop()
        else:
            stack[-1].append(token)
        if not 0 < len(stack) <= _DEEPEST:
            return []
    return list(_press(stack[0], {message.sender[:3], message.recipient[:3]}, message.sender[:3]))


def _press(tree: str | _Tree, pair: set[str], sender: str) -> Iterator[Claim]:
    match tree:
        case ["SND", *_, press]:
            yield from _press(press, pair, sender)
        case ["FRM", [author, *_], _, press] if author == sender:  # another's message, passed on, binds nobody
            yield from _press(press, pair, sender)
        case ["PRP" | "INS", arrangement]:
            for claim in _arranged(arrangement, pair, "propose"):
                if claim.kind == "promise":
                    yield replace(claim, kind="request")
                yield claim if claim.kind in ("propose", "refuse") else replace(claim, stage="offered")
        case ["YES", ["PRP" | "INS", arrangement]]:
            for claim in _arranged(arrangement, pair, "accept"):
                yield claim
                if claim.kind in ("promise", "denial"):
                    yield replace(claim, stage="taken up")
        case ["REJ", ["PRP" | "INS", arrangement]]:
            claims = _arranged(arrangement, pair, "accept")
            yield from (replace(claim, kind="refuse") for claim in claims if claim.kind == "accept")
        case ["CCL", press]:
            for claim in _press(press, pair, sender):
                if claim.kind in ("promise", "denial", "propose", "accept"):
                    yield Claim("refuse" if claim.kind in ("propose", "accept") else "withdrawal", claim.about)
        case ["FCT", arrangement]:
            yield from (claim for claim in _arranged(arrangement, pair, "accept") if claim.kind != "accept")


def _arranged(tree: str | _Tree, pair: set[str], kind: Kind) -> Iterator[Claim]:
    """Yield an arrangement's orders as promises and denials, and its terms as claims of `kind`."""
    match tree:
        case ["AND", *parts]:
            yield from (claim for part in parts for claim in _arranged(part, pair, kind))
        case ["XDO", order]:
            yield Claim("promise", _order_text(order))
        case ["NOT", ["XDO", order]]:
            yield Claim("denial", _order_text(order))
        case ["PCE", powers] if pair <= set(_words(powers)):
            yield Claim(kind, PEACE)
        case ["ALY", powers, *_] if pair <= set(_words(powers)):
            yield Claim(kind, ALLIANCE)
        case ["NOT", ["ALY", powers, *_]] if pair <= set(_words(powers)):
            yield Claim("refuse", ALLIANCE)
        case ["DMZ", powers, places] if pair <= set(_words(powers)):
            yield from (Claim(kind, _WORDS.get(place, place)) for place in _words(places))


def _words(tree: str | _Tree) -> list[str]:
    return [tree] if isinstance(tree, str) else [word for branch in tree for word in _words(branch)]


def _order_text(order: str | _Tree) -> str:
    """Translate an order word by word, leaving out each unit's power and a convoy's route."""
    words = _words(order)
    words = words[: words.index("VIA") + 1] if "VIA" in words else words
    kept = [word for word, following in zip(words, [*words[1:], ""], strict=False) if following not in ("AMY", "FLT")]
    return " ".join(_WORDS.get(word, word) for word in kept).replace(" /", "/")
