"""Structured press: fixed English sentences whose meaning the game knows. They count inside free text too."""

import functools
import re
from dataclasses import dataclass
from typing import Literal

Kind = Literal["promise", "denial", "request", "withdrawal", "propose", "accept", "refuse"]
PEACE, ALLIANCE = "peace", "an alliance"

_FORMS: dict[Kind, str] = {
    "promise": "I will order {}.",
    "denial": "I will not order {}.",
    "request": "Could you order {}?",
    "withdrawal": "I take back what I said about {}.",
    "propose": "I propose {}.",
    "accept": "I accept {}.",
    "refuse": "I refuse {}.",
}
ORDER_KINDS: tuple[Kind, ...] = ("promise", "denial", "request", "withdrawal")
_PATTERNS = {
    kind: re.compile(rf"{form.partition('{')[0]}(.+?)[{'.?' if kind == 'request' else '.!'}]*", re.IGNORECASE)
    for kind, form in _FORMS.items()
}
_EMPTY = re.compile(r"that (\w{3}) stays? empty", re.IGNORECASE)
_BREAK = re.compile(r"(?<=[.!?])(?<!\b[Ss][Tt]\.)\s+|[\r\n]+|~N~")  # webDiplomacy's records write a newline as ~N~

ANY_PROVINCE = "a DMZ"  # the terms of an answer that does not say which province is to stay empty
ANY_PROPOSAL = "your proposal"  # the terms of a bare "I accept." or "I refuse."
LAST_ASKED = "that"  # the terms of a bare "Yes." or "No."


@dataclass(frozen=True)
class Sentence:
    kind: Kind
    about: str  # an order as it was typed; or the terms: PEACE, ALLIANCE, or a province that is to stay empty

    def __str__(self) -> str:
        is_province = self.kind not in ORDER_KINDS and self.about not in (PEACE, ALLIANCE)
        return _FORMS[self.kind].format(f"that {self.about} stay empty" if is_province else self.about)


@dataclass(frozen=True)
class Claim:
    """One thing that a message says. `about` is the words of an order, or the terms of an agreement."""

    kind: Kind
    about: str
    wording: Literal["exact", "any of", "names a unit", "loose"] = "exact"
    """Exact words are one whole order, and "any of" is such orders joined by "or". The others may run on past the
    order, and loose ones may leave the unit to be worked out."""
    stage: Literal["said", "offered", "taken up"] = "said"
    """An order that its own power offers binds that power only once the other side takes it up."""


@functools.lru_cache(maxsize=1 << 14)
def sentences(text: str) -> tuple[Sentence, ...]:
    """Find the structured sentences in a text. Only whole ones count, so a quoted or conditional promise is none."""
    return tuple(filter(None, (_read(" ".join(part.split())) for part in _BREAK.split(text))))


def _read(text: str) -> Sentence | None:
    for kind, pattern in _PATTERNS.items():
        if not (match := pattern.fullmatch(text)):
            continue
        if kind in ORDER_KINDS:
            return Sentence(kind, match[1])
        if match[1].lower() in (PEACE, ALLIANCE):
            return Sentence(kind, match[1].lower())
        if empty := _EMPTY.fullmatch(match[1]):
            return Sentence(kind, empty[1].upper())
    return None
