"""What a phase's messages bind their senders to."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..board import BOARD, FALL_MOVES, FIRST_YEAR, WINTER, Record, is_movement, is_retreats, location_of
from ..engine.batch import Engine
from ..maps import GameMap
from ..notation import order_text, parse_order
from ..orders import BUILD, CONVOY, DISBAND, NO_ORDER, RETREAT, is_support, kind_of, piece_of, target_of
from ..positions import order_givers
from .actions import meant_orders
from .claims import ANY_PROPOSAL, ANY_PROVINCE, LAST_ASKED, Claim
from .daide import daide_claims, is_daide
from .english import english_claims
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
    alternatives: dict[Statement, tuple[int, ...]] = field(default_factory=dict)
    """For a statement that spelled no order out, such as "I will support you to RUM": each order it could mean."""
    understood: list[list[Sentence]] = field(default_factory=list)  # by message

    def orders_of(self, statement: Statement) -> tuple[int, ...]:
        return self.alternatives.get(statement, (statement.order,))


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
    reader = _Reader(game_map, board, Commitments(agreements=dict.fromkeys(alliances)))
    for message in messages:
        reader.read(message)
    return reader.found


def understand(
    game_map: GameMap, board: Record, messages: Iterable[Message], alliances: Iterable[Agreement] = ()
) -> list[tuple[Sentence, ...]]:
    """Return how each of a phase's messages was understood, as structured sentences. With none it binds nobody."""
    return [tuple(own) for own in read_commitments(game_map, board, messages, alliances).understood]


class _Reader:
    """Reads a phase's messages in the order in which they were sent."""

    def __init__(self, game_map: GameMap, board: Record, found: Commitments) -> None:
        self.map, self.board, self.found = game_map, board, found
        self._messages: list[Message] = []
        self._offered: dict[tuple[str, str, Claim], int] = {}  # the number of the message that offered each order
        self._position = board.tobytes()
        self._legal: dict[str, list[int]] = {}

    def read(self, message: Message) -> None:
        number = len(self._messages)
        self._messages.append(message)
        self.found.understood.append([])
        for claim in self._claims(message):
            if claim.stage == "offered":
                self._offered[message.sender, message.recipient, replace(claim, stage="taken up")] = number
            elif claim.stage == "taken up":
                if (offer := self._offered.pop((message.recipient, message.sender, claim), None)) is not None:
                    self._state(offer, claim)
            elif claim.kind in ORDER_KINDS:
                self._state(number, claim)
            elif message.recipient == GLOBAL:
                continue
            elif claim.about in (PEACE, ALLIANCE) or claim.about in self.map.index:
                self._bargain(claim.kind, claim.about)
            elif claim.kind != "propose" and claim.about in (ANY_PROPOSAL, ANY_PROVINCE, LAST_ASKED):
                self._answer(claim)

    def _claims(self, message: Message) -> Sequence[Claim]:
        exact, is_structured = _exact_claims(message.text)
        if not is_structured and is_daide(message.text):
            return daide_claims(message)
        if is_structured and (exact[0].kind not in ORDER_KINDS or self._parsed(exact[0].about)):
            return exact  # bots write nothing else, so they never wait for the reader of English
        phase, year = self.board["phase"], int(self.board["year"]) - FIRST_YEAR + self.map.first_year
        season = "winter" if phase == WINTER else "fall" if phase >= FALL_MOVES else "spring"
        return list(dict.fromkeys([*exact, *english_claims(self.map, message.text, message.sender, season, year)]))

    def _parsed(self, text: str) -> int:
        return _parsed(self.map, self._position, text)

    def _state(self, number: int, claim: Claim) -> None:
        message = self._messages[number]
        commander = message.recipient if claim.kind == "request" else message.sender
        if claim.wording == "exact":
            order = _order_of(self.map, self.board, commander, self._parsed(claim.about))
            self._add(number, claim.kind, (order,) if order else (), is_spelled=True)
        elif commander != GLOBAL:
            hearer = len(self.map.powers) if message.recipient == GLOBAL else self.map.power_index(message.recipient)
            parties, is_loose = (self.map.power_index(message.sender), hearer), claim.wording == "loose"
            legal = self._legal_orders(commander)
            orders, is_spelled = meant_orders(self.map, self.board, claim.about, legal, parties, is_loose=is_loose)
            self._add(number, claim.kind, orders, is_spelled=is_spelled)

    def _add(self, number: int, kind: Kind, orders: tuple[int, ...], *, is_spelled: bool) -> None:
        sentence = Sentence(kind, " or ".join([order_text(self.map, order) for order in orders]))
        if orders and sentence not in self.found.understood[number]:
            self.found.understood[number].append(sentence)
            self.found.statements.append(Statement(self._messages[number], kind, orders[0]))
            if not is_spelled:
                self.found.alternatives[self.found.statements[-1]] = orders

    def _legal_orders(self, power: str) -> list[int]:
        if power not in self._legal:
            seat = np.array([0]), np.array([self.map.power_index(power)])
            engine = Engine(self.map.name)
            engine.map = self.map  # with a saved game's rules
            self._legal[power] = engine.turns_of_views(np.array([self.board]), *seat).options.tolist()
        return self._legal[power]

    def _bargain(self, kind: Kind, terms: str) -> None:
        found, message = self.found, self._messages[-1]
        found.understood[-1].append(Sentence(kind, terms))
        theirs = message.recipient, message.sender, terms
        agreement, is_answer = Agreement.between(*theirs), theirs in found.offers
        found.offers.pop(theirs, None)
        if kind == "refuse":
            if terms == ALLIANCE:
                found.agreements.pop(agreement, None)
        elif is_answer:
            found.agreements[agreement] = None
        elif kind == "propose" and agreement not in found.agreements:
            found.offers[message.sender, message.recipient, terms] = None

    def _answer(self, claim: Claim) -> None:
        """ "I accept." answers every open proposal, and "Yes." only what the other side said last."""
        reply, found = self._messages[-1], self.found
        pair = reply.recipient, reply.sender
        heard = [
            number
            for number, one in enumerate(self._messages)
            if (one.sender, one.recipient) == pair and (reply.is_in_turn or one.round < reply.round)
        ]
        last = heard[-1:] if reply.is_in_turn else [n for n in heard if self._round(n) == self._round(heard[-1])]
        asked = [one for n in (last if claim.about == LAST_ASKED else heard) for one in found.understood[n]]
        proposed = [one.about for one in asked if one.kind == "propose" and (*pair, one.about) in found.offers]
        for terms in dict.fromkeys(proposed):
            if claim.about != ANY_PROVINCE or terms in self.map.index:
                self._bargain(claim.kind, terms)
        names_orders = any(one.kind in ("promise", "denial") for one in found.understood[-1])
        if names_orders or claim.about == ANY_PROVINCE or (proposed and claim.about == ANY_PROPOSAL):
            return
        said_last = [self._messages[n] for n in last]
        kind: Kind = "promise" if claim.kind == "accept" else "denial"
        for request in [one for one in found.statements if one.kind == "request" and one.message in said_last]:
            is_spelled = request not in found.alternatives
            self._add(len(self._messages) - 1, kind, found.orders_of(request), is_spelled=is_spelled)

    def _round(self, number: int) -> int:
        return self._messages[number].round


@functools.lru_cache(maxsize=1 << 14)
def _exact_claims(text: str) -> tuple[tuple[Claim, ...], bool]:
    """Those of the structured sentences in a text, and whether it is one such sentence and nothing else."""
    found = sentences(text)
    return tuple(Claim(one.kind, one.about) for one in found), len(found) == 1 and str(found[0]) == text


@functools.lru_cache(maxsize=1 << 12)
def _parsed(game_map: GameMap, position: bytes, text: str) -> int:
    """Both sides read each message again in every round."""
    return parse_order(game_map, np.frombuffer(position, BOARD)[0], text, remarks=False)


def _order_of(game_map: GameMap, board: Record, power: str, order: int) -> int:
    """NO_ORDER unless it is the power's to give in this phase: winter's talk of spring moves binds nobody."""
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
