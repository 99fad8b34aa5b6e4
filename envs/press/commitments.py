"""What a phase's messages bind their senders to."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ..board import WINTER, Record, is_movement, is_retreats, location_of
from ..maps import GameMap
from ..notation import parse_order
from ..orders import BUILD, CONVOY, DISBAND, NO_ORDER, RETREAT, is_support, kind_of, piece_of, target_of
from ..positions import order_givers
from .messages import GLOBAL, Message
from .sentences import ALLIANCE, ORDER_KINDS, PEACE, Kind, Sentence, sentences


class Statement(NamedTuple):
    """A promise, denial or request, about a unit that its sender (or, for a request, its recipient) commands."""

    message: Message
    kind: Kind
    order: int


class Agreement(NamedTuple):
    """Between two powers, in alphabetical order. An alliance stands until it is broken or refused."""

    one: str
    other: str
    terms: str  # as `Sentence.about`; all but an alliance last one phase

    @classmethod
    def between(cls, one: str, other: str, terms: str) -> "Agreement":
        return cls(min(one, other), max(one, other), terms)

    def partner(self, power: str) -> str:
        return self.other if power == self.one else self.one


@dataclass
class Commitments:
    statements: list[Statement] = field(default_factory=list)
    agreements: dict[Agreement, None] = field(default_factory=dict)  # a set that keeps its order
    offers: dict[tuple[str, str, str], None] = field(default_factory=dict)  # unanswered: sender, recipient, terms


def province_of_order(game_map: GameMap, order: int) -> int:
    return int(game_map.tables["province"][location_of(piece_of(order))])


def units_named(game_map: GameMap, order: int) -> list[int]:
    """Their provinces. Under fog, even the verdict on a promise would tell that they are there."""
    helps = is_support(kind_of(order)) or kind_of(order) == CONVOY
    pieces = [piece_of(order), target_of(order)] if helps else [piece_of(order)]
    return [int(game_map.tables["province"][location_of(piece)]) for piece in pieces]


def read_commitments(
    game_map: GameMap, board: Record, messages: Iterable[Message], alliances: Iterable[Agreement] = ()
) -> Commitments:
    """An agreement is a private proposal that the other side accepts, or makes too. A refusal withdraws an alliance."""
    found = Commitments(agreements=dict.fromkeys(alliances))
    for message, sentence in _sentences(messages):
        if sentence.kind in ORDER_KINDS:
            commander = message.recipient if sentence.kind == "request" else message.sender
            if order := _order_of(game_map, board, commander, sentence.about):
                found.statements.append(Statement(message, sentence.kind, order))
        elif message.recipient != GLOBAL and _are_terms(game_map, sentence.about):
            _bargain(found, message, sentence)
    return found


def _sentences(messages: Iterable[Message]) -> Iterator[tuple[Message, Sentence]]:
    return ((message, sentence) for message in messages for sentence in dict.fromkeys(sentences(message.text)))


def _are_terms(game_map: GameMap, terms: str) -> bool:
    return terms in (PEACE, ALLIANCE) or terms in game_map.index


def _bargain(found: Commitments, message: Message, sentence: Sentence) -> None:
    theirs = message.recipient, message.sender, sentence.about
    agreement, is_answer = Agreement.between(*theirs), theirs in found.offers
    found.offers.pop(theirs, None)
    if sentence.kind == "refuse":
        if sentence.about == ALLIANCE:
            found.agreements.pop(agreement, None)
    elif is_answer:
        found.agreements[agreement] = None
    elif sentence.kind == "propose" and agreement not in found.agreements:
        found.offers[message.sender, message.recipient, sentence.about] = None


def _order_of(game_map: GameMap, board: Record, power: str, text: str) -> int:
    """NO_ORDER unless it is the power's to give in this phase: winter's talk of spring moves binds nobody."""
    order = parse_order(game_map, board, text)
    if order == NO_ORDER or power == GLOBAL:
        return NO_ORDER
    kind, phase = kind_of(order), board["phase"]
    fits = (
        (is_movement(phase) and kind < RETREAT)
        or (is_retreats(phase) and kind in (RETREAT, DISBAND))
        or (phase == WINTER and kind in (BUILD, DISBAND))
    )
    is_theirs = order_givers(board)[province_of_order(game_map, order)] == game_map.power_index(power)
    return order if fits and is_theirs else NO_ORDER
