"""A message, and who may read it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

GLOBAL = "GLOBAL"  # the recipient of a public message, as the `diplomacy` package names it
PUBLIC_NAMES = (GLOBAL, "ALL", "EVERYONE")
MAX_CHARACTERS = 1000  # a longer message is cut
MAX_PER_ROUND = 24  # a power's further messages are dropped

_NICKNAMES = {
    "AUSTRIA": "AUSTRIAN, AUSTRIA-HUNGARY, AUSTRIA HUNGARY, AUSTRO-HUNGARIAN, HABSBURG",
    "ENGLAND": "ENGLISH, UK, U.K, GB, BRITAIN, GREAT BRITAIN, BRITISH, UNITED KINGDOM",
    "FRANCE": "FRENCH",
    "GERMANY": "GERMAN, KAISER",
    "ITALY": "ITALIAN",
    "RUSSIA": "RUSSIAN, TSAR, CZAR",
    "TURKEY": "TURKISH, TURK, OTTOMAN, SULTAN, T\u00dcRKIYE",
    GLOBAL: "ALL, EVERYONE, EVERYBODY, PUBLIC, ALL POWERS, ALL PLAYERS",
}
_MEANT = {name: power for power, names in _NICKNAMES.items() for name in names.split(", ")}

Truth = Literal["TRUTH", "LIE"]


@dataclass(frozen=True)
class Message:
    sender: str
    recipient: str  # a power, or GLOBAL
    text: str
    truth: Truth | None = None  # the sender's own label, which no other power ever sees
    round: int = 0  # the messages of one round are written without sight of each other
    is_in_turn: bool = field(default=False, compare=False)  # from a record without rounds: it saw all earlier ones


@dataclass(frozen=True)
class Draft:
    """A message as a player hands it in. The game names the sender and checks the recipient."""

    recipient: str
    text: str
    truth: Truth | None = None


@dataclass(frozen=True)
class Speech:
    """All that a power says in one round, and what it tells only itself."""

    drafts: tuple[Draft, ...] = ()
    goals: str | None = None  # replaces its goals
    note: str | None = None  # joins its diary
    relationships: tuple[tuple[str, str], ...] = ()  # powers, each with one of `memory.RELATIONSHIPS`


def deliver(drafts: Iterable[Draft], sender: str, living: Iterable[str], round_number: int) -> list[Message]:
    """The drafts that have a text and a recipient. One to an unknown or eliminated power is dropped."""
    others = [name for name in living if name != sender]
    return [
        Message(sender, recipient, text, draft.truth, round_number)
        for draft in drafts
        if (recipient := recipient_named(draft.recipient, others)) and (text := _storable(draft.text))
    ][:MAX_PER_ROUND]


def recipient_named(name: str, powers: Sequence[str]) -> str | None:
    """Return the one of `powers`, or GLOBAL, that is meant by a name such as `england`, `ENG` or `the UK`."""
    if name in powers:
        return name
    name = name.strip(" \t\r\n.").upper().removeprefix("THE ").removesuffix(" EMPIRE")
    names = name, _MEANT.get(name), _MEANT.get(name.removesuffix("S"))
    meant = [power for power in (*powers, GLOBAL) if power in names or (power != GLOBAL and power[:3] == name)]
    return meant[0] if len(meant) == 1 else None


def _storable(text: str) -> str:
    """JSON can hold half of a surrogate pair, but no file or tokenizer can."""
    return text.strip()[:MAX_CHARACTERS].encode(errors="replace").decode()


def seen_by(messages: Iterable[Message], power: str) -> tuple[Message, ...]:
    """What a power sent, received or heard in public, with only its own truth labels."""
    return tuple(
        message if message.sender == power else replace(message, truth=None)
        for message in messages
        if message.sender == power or message.recipient in (power, GLOBAL)
    )
