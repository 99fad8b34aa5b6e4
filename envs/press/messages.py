"""A message, and who may read it."""

import functools
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

GLOBAL = "GLOBAL"  # the recipient of a public message, as the `diplomacy` package names it
PUBLIC_NAMES = (GLOBAL, "ALL", "EVERYONE")
MAX_CHARACTERS = 1000  # in one message
MAX_PER_ROUND = 24  # messages from one power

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

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Message:
    sender: str
    recipient: str  # a power, or GLOBAL
    text: str
    truth: Truth | None = None  # the sender's own label, which no other power ever sees
    round: int = 0  # the messages of one round are written without sight of each other
    is_in_turn: bool = field(default=False, compare=False)  # its record has no rounds, so it saw all earlier ones
    confirmed: tuple[str, ...] | None = None
    """The structured sentences that its writer confirmed as the meaning of its English. Only these and the structured
    sentences in its text count. None means that nobody could be asked, so the English counts as it is read."""

    @functools.cached_property
    def unlabelled(self) -> "Message":
        return Message(self.sender, self.recipient, self.text, None, self.round, self.is_in_turn, self.confirmed)


@dataclass(frozen=True)
class Draft:
    """A message as a player hands it in. The game names the sender and checks the recipient."""

    recipient: str
    text: str
    truth: Truth | None = None
    confirmed: tuple[str, ...] | None = None  # as in `Message`

    def sent(self, sender: str, round_number: int) -> Message:
        return Message(sender, self.recipient, self.text, self.truth, round_number, confirmed=self.confirmed)


@dataclass(frozen=True)
class Speech:
    """All that a power says in one round, and what it tells only itself."""

    drafts: tuple[Draft, ...] = ()
    goals: str | None = None  # replaces its goals
    note: str | None = None  # joins its diary
    relationships: tuple[tuple[str, str], ...] = ()  # powers, each with one of `parley.RELATIONSHIPS`


def deliver(drafts: Iterable[Draft], sender: str, living: Iterable[str], round_number: int) -> list[Message]:
    """Return the drafts that can be sent whole. The others are refused, and the caller counts them.

    No message is ever shortened, because the start of a sentence can say the opposite of the whole.
    """
    others, sent = [name for name in living if name != sender], list[Message]()
    for draft in drafts:
        recipient, text = recipient_named(draft.recipient, others), _storable(draft.text)
        if not recipient or not text:
            _warn_once("has no text" if recipient else "is addressed to no other living power")
        elif len(text) > MAX_CHARACTERS:
            logger.warning("A message from %s was not sent: it has over %d characters.", sender, MAX_CHARACTERS)
        elif len(sent) == MAX_PER_ROUND:
            logger.warning("A message from %s was not sent: a round allows each power %d.", sender, MAX_PER_ROUND)
        else:
            sent.append(Message(sender, recipient, text, draft.truth, round_number, confirmed=draft.confirmed))
    return sent


@functools.cache
def _warn_once(cause: str) -> None:
    """Log each cause only once, because an untrained model makes these mistakes in most turns."""
    logger.warning("A message that %s was not sent. Further such cases are not logged.", cause)


def recipient_named(name: str, powers: Sequence[str]) -> str | None:
    """Return the one of `powers`, or GLOBAL, that is meant by a name such as `england`, `ENG` or `the UK`."""
    if name in powers:
        return name
    name = name.strip(" \t\r\n.").upper().removeprefix("THE ").removesuffix(" EMPIRE")
    names = name, _MEANT.get(name), _MEANT.get(name.removesuffix("S"))
    meant = [power for power in (*powers, GLOBAL) if power in names or (power != GLOBAL and power[:3] == name)]
    return meant[0] if len(meant) == 1 else None


def _storable(text: str) -> str:
    """Strip a text and replace any lone surrogate, which JSON can hold but no file or tokenizer can."""
    return text.strip().encode(errors="replace").decode()


def seen_by(messages: Iterable[Message], power: str) -> tuple[Message, ...]:
    """Return the messages that a power sent, received or heard in public, with only its own truth labels."""
    heard = (one for one in messages if one.sender == power or one.recipient == power or one.recipient == GLOBAL)
    return tuple([one if one.sender == power else one.unlabelled for one in heard])
