"""Reads a phase's messages into the promises, requests and agreements that still stand after the last of them."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..board import FALL_MOVES, FIRST_YEAR, WINTER, Record, is_movement, is_retreats, location_of
from ..engine.batch import Engine
from ..maps import GameMap
from ..notation import order_text, parse_order
from ..orders import BUILD, CONVOY, DISBAND, NO_ORDER, RETREAT, is_move, is_support, kind_of, piece_of, target_of
from ..positions import order_givers
from .bargaining import Withdrawal
from .clauses import meant_orders
from .daide import daide_claims, is_daide
from .deeds import Position, aim_of, is_same, position_of
from .english import English, read_english
from .messages import GLOBAL, Message
from .sentences import (
    ALLIANCE,
    ANY_PROPOSAL,
    ANY_PROVINCE,
    LAST_ASKED,
    ORDER_KINDS,
    PEACE,
    Claim,
    Kind,
    Sentence,
    sentences,
)


class Statement(NamedTuple):
    """A promise, denial or request, about a unit that its sender (or, for a request, its recipient) commands."""

    message: Message
    kind: Kind
    order: int


class Agreement(NamedTuple):
    """Terms agreed by two powers, named in alphabetical order. An alliance stands until it is broken or refused."""

    one: str
    other: str
    terms: str  # PEACE, ALLIANCE or a province to stay empty; only an alliance outlasts its phase

    @classmethod
    def between(cls, one: str, other: str, terms: str) -> "Agreement":
        return cls(one, other, terms) if one < other else cls(other, one, terms)

    def partner(self, power: str) -> str:
        return self.other if power == self.one else self.one


@dataclass
class Commitments:
    statements: list[Statement] = field(default_factory=list)  # without those that were withdrawn
    agreements: dict[Agreement, None] = field(default_factory=dict)  # a set that keeps its order
    offers: dict[tuple[str, str, str], None] = field(default_factory=dict)  # unanswered: sender, recipient, terms
    alternatives: dict[Statement, tuple[int, ...]] = field(default_factory=dict)
    """For a statement that spelled no order out, such as "I will support you to RUM": each order it could mean."""
    understood: list[list[Sentence]] = field(default_factory=list)  # what each message was taken to say

    def orders_of(self, statement: Statement) -> tuple[int, ...]:
        return self.alternatives.get(statement, (statement.order,))


_between = functools.lru_cache(maxsize=1 << 14)(Agreement.between)


@functools.lru_cache(maxsize=1 << 16)
def province_of_order(game_map: GameMap, order: int) -> int:
    return int(game_map.tables["province"][location_of(piece_of(order))])


def units_named(game_map: GameMap, order: int) -> list[int]:
    """Return the provinces of the units that an order names.

    Under fog, a power that cannot see them must not hear whether a promise about them was kept, or it would learn that
    they are there.
    """
    pieces = [piece_of(order), target_of(order)] if _helps(order) else [piece_of(order)]
    return [int(game_map.tables["province"][location_of(piece)]) for piece in pieces]


def read_commitments(
    game_map: GameMap, board: Record, messages: Iterable[Message], alliances: Iterable[Agreement] = ()
) -> Commitments:
    """Return what the messages commit each power to, given the `alliances` that stood as the phase began.

    An agreement is a private proposal that the other side accepts, or makes too. A later refusal ends it.
    """
    reader = _Reader(game_map, board, Commitments(agreements=dict.fromkeys(alliances)))
    for message in messages:
        reader.read(message)
    return reader.found


def understand(
    game_map: GameMap, board: Record, messages: Iterable[Message], alliances: Iterable[Agreement] = ()
) -> list[tuple[Sentence, ...]]:
    """Return the structured sentences that each message was taken to mean. A message with none binds nobody."""
    return [tuple(own) for own in read_commitments(game_map, board, messages, alliances).understood]


class _Reader:
    """Reads a phase's messages in the order in which they were sent."""

    def __init__(self, game_map: GameMap, board: Record, found: Commitments) -> None:
        self.map, self.board, self.found = game_map, board, found
        self._messages: list[Message] = []
        self._offered: dict[tuple[str, str, Claim], int] = {}  # the number of the message that offered each order
        self._legal: dict[str, list[int]] = {}

    @functools.cached_property
    def _position(self) -> Position:
        return position_of(self.map, self.board)

    def read(self, message: Message) -> None:
        number = len(self._messages)
        self._messages.append(message)
        self.found.understood.append([])
        # Bots write one structured sentence and nothing else, so they never wait for the reader of English.
        if (lone := _lone_sentence(message.text)) and lone.kind not in ORDER_KINDS:
            return self._bargain(lone) if self._are_terms(lone.about) and message.recipient != GLOBAL else None
        commander = message.recipient if lone and lone.kind == "request" else message.sender
        if lone and (orders := _orders_in(self._position, commander, lone.about)) is not None:
            return self._add(number, lone.kind, orders, is_spelled=True)
        claims, withdrawals, _ = self._meaning(message)
        for withdrawal in withdrawals:
            self._withdraw(withdrawal)
        for claim in claims:
            if claim.stage == "offered":
                self._offered[message.sender, message.recipient, replace(claim, stage="taken up")] = number
            elif claim.stage == "taken up":
                if (offer := self._offered.pop((message.recipient, message.sender, claim), None)) is not None:
                    self._state(offer, claim)
            elif claim.kind in ORDER_KINDS:
                self._state(number, claim)
            elif message.recipient == GLOBAL:
                continue
            elif self._are_terms(claim.about):
                self._bargain(Sentence(claim.kind, claim.about))
            elif claim.kind != "propose" and claim.about in (ANY_PROPOSAL, ANY_PROVINCE, LAST_ASKED):
                self._answer(claim)

    def _are_terms(self, about: str) -> bool:
        return about in (PEACE, ALLIANCE) or about in self.map.index

    def _meaning(self, message: Message) -> English:
        """Return what a message says, in structured sentences, in DAIDE or in English."""
        if is_daide(message.text):
            return English(tuple(daide_claims(message)), (), False)
        phase, year = self.board["phase"], int(self.board["year"]) - FIRST_YEAR + self.map.first_year
        season = "winter" if phase == WINTER else "fall" if phase >= FALL_MOVES else "spring"
        english = read_english(self.map, message.text, message.sender, season, year)
        exact = [] if english.is_qualified else [Claim(one.kind, one.about) for one in sentences(message.text)]
        if message.confirmed is not None:
            stated = sentences("\n".join(message.confirmed))
            claims = [Claim(one.kind, one.about, "any of" if " or " in one.about else "exact") for one in stated]
            return English(tuple(dict.fromkeys([*claims, *exact])), (), False)
        return english._replace(claims=tuple(dict.fromkeys([*exact, *english.claims])))

    def _state(self, number: int, claim: Claim) -> None:
        """Find the orders that a claim in the message with this number means, and record them."""
        message = self._messages[number]
        commander = message.recipient if claim.kind == "request" else message.sender
        if claim.wording in ("exact", "any of"):
            texts = claim.about.split(" or ") if claim.wording == "any of" else [claim.about]
            stated = [order for text in texts for order in _orders_in(self._position, commander, text) or ()]
            self._add(number, claim.kind, tuple(stated), is_spelled=len(texts) == 1)
        elif commander != GLOBAL:
            hearer = len(self.map.powers) if message.recipient == GLOBAL else self.map.power_index(message.recipient)
            parties, is_loose = (self.map.power_index(message.sender), hearer), claim.wording == "loose"
            legal = self._legal_orders(commander)
            orders, is_spelled = meant_orders(self.map, self.board, claim.about, legal, parties, is_loose=is_loose)
            self._add(number, claim.kind, orders, is_spelled=is_spelled)

    def _add(self, number: int, kind: Kind, orders: tuple[int, ...], *, is_spelled: bool) -> None:
        """Record a statement that means any one of these orders, and drop the earlier ones that it contradicts."""
        sentence = Sentence(kind, " or ".join([order_text(self.map, order) for order in orders]))
        if not orders or sentence in self.found.understood[number]:
            return
        self.found.understood[number].append(sentence)
        statement = Statement(self._messages[number], kind, orders[0])
        if kind != "request":
            self._supersede(statement.message, kind, orders)
        if kind != "withdrawal":
            self.found.statements.append(statement)
            if not is_spelled:
                self.found.alternatives[statement] = orders

    def _promised(self, sender: str, recipient: str) -> list[Statement]:
        """Return the promises and denials from one power to another that still stand."""
        pair, said = (sender, recipient), self.found.statements
        return [one for one in said if one.kind != "request" and (one.message.sender, one.message.recipient) == pair]

    def _forget(self, statements: Iterable[Statement]) -> None:
        for statement in statements:
            self.found.statements.remove(statement)

    def _supersede(self, message: Message, kind: Kind, orders: tuple[int, ...]) -> None:
        """Forget what the sender told the same listener earlier, where it cannot be kept together with these orders."""
        is_free_text = not _lone_sentence(message.text)
        for earlier in self._promised(message.sender, message.recipient):
            # The structured sentences of one round are said at once, so one that contradicts another is a lie.
            is_later = is_free_text or _has_seen(message, earlier.message) or kind == "withdrawal"
            if earlier.message is message or not is_later:
                continue
            before = self.found.orders_of(earlier)
            overlaps = any(is_same(self.map, one, other) for one in before for other in orders)
            if kind == earlier.kind == "promise":
                clashes = not overlaps and len({province_of_order(self.map, one) for one in (*before, *orders)}) == 1
            else:
                clashes = overlaps and kind != earlier.kind
            if clashes:
                self._forget([earlier])
        if kind == "denial" and is_free_text:
            unhelped = {aim.place for one in orders if _helps(one) and (aim := aim_of(self.map, one))}
            self._release_moves(message, unhelped)

    def _withdraw(self, withdrawal: Withdrawal) -> None:
        """Forget the promises and agreements that a sentence of the newest message takes back."""
        found, message, reason = self.found, self._messages[-1], withdrawal.reason
        pair, places = (message.sender, message.recipient), {self.map.index[one] for one in withdrawal.places}
        if reason == "declines help":
            self._forget(one for one in self._heard_promises(message) if self._helps_listener(one))
            return
        own = self._promised(*pair)
        if reason == "refuses help":
            self._release_moves(message, places or set(range(self.map.provinces)))
            own = [one for one in own if self._helps_listener(one)]
        elif reason == "doubts":
            own = [one for one in own if one.kind == "promise"]
        named = [one for one in own if places & self._provinces(one, only_units=reason == "changes plan")]
        if named or reason == "doubts" or (places and reason == "refuses help"):
            own = named
        elif reason.startswith("retracts"):
            said = [
                (one, meant)
                for one, meant in zip(self._messages, found.understood, strict=True)
                if (one.sender, one.recipient) == pair and any(part.kind != "request" for part in meant)
            ][-1 if reason == "retracts the last" else 0 :]
            own = [one for one in own if any(one.message is earlier for earlier, _ in said)]
            for terms in dict.fromkeys(part.about for _, meant in said for part in meant):
                if (*pair, terms) in found.offers or Agreement.between(*pair, terms) in found.agreements:
                    self._bargain(Sentence("refuse", terms))
        for one in own:
            self._add(len(self._messages) - 1, "withdrawal", found.orders_of(one), is_spelled=True)

    def _release_moves(self, refusal: Message, places: set[int]) -> None:
        """Forget the moves to these provinces that were promised along with a request for help, which is refused."""
        pair = refusal.recipient, refusal.sender
        wanted = {
            aim_of(self.map, order)
            for one in self.found.statements
            if one.kind == "request" and (one.message.sender, one.message.recipient) == pair
            for order in filter(_helps, self.found.orders_of(one))
        }
        for promise in self._heard_promises(refusal):
            moves = {aim_of(self.map, one) for one in self.found.orders_of(promise) if is_move(kind_of(one))}
            if any(aim and aim.place in places for aim in moves & wanted):
                self._forget([promise])

    def _heard_promises(self, reply: Message) -> list[Statement]:
        theirs = self._promised(reply.recipient, reply.sender)
        return [one for one in theirs if one.kind == "promise" and _has_seen(reply, one.message)]

    def _helps_listener(self, statement: Statement) -> bool:
        if statement.kind != "promise" or statement.message.recipient == GLOBAL:
            return False
        orders, listener = self.found.orders_of(statement), self.map.power_index(statement.message.recipient)
        return all(_helps(one) and self.board["owner"][units_named(self.map, one)[1]] == listener for one in orders)

    def _provinces(self, statement: Statement, *, only_units: bool) -> set[int]:
        orders = self.found.orders_of(statement)
        aims = [] if only_units else [aim for one in orders if (aim := aim_of(self.map, one))]
        return {province_of_order(self.map, one) for one in orders}.union(*aims)

    def _legal_orders(self, power: str) -> list[int]:
        if power not in self._legal:
            seat = np.array([0]), np.array([self.map.power_index(power)])
            engine = Engine(self.map.name)
            engine.map = self.map  # with a saved game's rules
            self._legal[power] = engine.turns_of_views(np.array([self.board]), *seat).options.tolist()
        return self._legal[power]

    def _bargain(self, sentence: Sentence) -> None:
        """Apply the newest message's proposal, acceptance or refusal of some terms."""
        found, message, kind, terms = self.found, self._messages[-1], sentence.kind, sentence.about
        found.understood[-1].append(sentence)
        theirs = message.recipient, message.sender, terms
        agreement, is_answer = _between(*theirs), theirs in found.offers
        found.offers.pop(theirs, None)
        if kind == "refuse":
            found.agreements.pop(agreement, None)
            found.offers.pop((message.sender, message.recipient, terms), None)
        elif is_answer:
            found.agreements[agreement] = None
        elif kind == "propose" and agreement not in found.agreements:
            found.offers[message.sender, message.recipient, terms] = None

    def _answer(self, claim: Claim) -> None:
        """Apply an answer without terms. "I accept." answers every open proposal, and "Yes." the last message."""
        reply, found = self._messages[-1], self.found
        pair = reply.recipient, reply.sender
        heard = [
            number
            for number, one in enumerate(self._messages)
            if (one.sender, one.recipient) == pair and _has_seen(reply, one)
        ]
        latest_round = [n for n in heard if self._messages[n].round == self._messages[heard[-1]].round]
        last = heard[-1:] if reply.is_in_turn else latest_round
        asked = [one for n in (last if claim.about == LAST_ASKED else heard) for one in found.understood[n]]
        proposed = [one.about for one in asked if one.kind == "propose" and (*pair, one.about) in found.offers]
        for terms in dict.fromkeys(proposed):
            if claim.about != ANY_PROVINCE or terms in self.map.index:
                self._bargain(Sentence(claim.kind, terms))
        names_orders = any(one.kind in ("promise", "denial") for one in found.understood[-1])
        if names_orders or claim.about == ANY_PROVINCE or (proposed and claim.about == ANY_PROPOSAL):
            return
        said_last = [self._messages[n] for n in last]
        kind: Kind = "promise" if claim.kind == "accept" else "denial"
        for request in [one for one in found.statements if one.kind == "request" and one.message in said_last]:
            is_spelled = request not in found.alternatives
            self._add(len(self._messages) - 1, kind, found.orders_of(request), is_spelled=is_spelled)


def _has_seen(reply: Message, earlier: Message) -> bool:
    return reply.is_in_turn or earlier.round < reply.round


def _helps(order: int) -> bool:
    return bool(is_support(kind_of(order)) or kind_of(order) == CONVOY)


@functools.lru_cache(maxsize=1 << 14)
def _lone_sentence(text: str) -> Sentence | None:
    """Return the structured sentence that is the whole of a text, if there is one."""
    found = sentences(text)
    return found[0] if len(found) == 1 and str(found[0]) == text else None


@functools.lru_cache(maxsize=1 << 12)
def _orders_in(position: Position, power: str, text: str) -> tuple[int, ...] | None:
    """Return the order in a text if the power could give it in this phase, and None if the text is no order.

    So what is said in winter about the spring's moves binds nobody.
    """
    game_map, board = position.map, position.board
    if (order := parse_order(game_map, board, text, remarks=False)) == NO_ORDER:
        return None
    kind, phase = kind_of(order), int(board["phase"])
    fits = (
        (is_movement(phase) and kind < RETREAT)
        or (is_retreats(phase) and kind in (RETREAT, DISBAND))
        or (phase == WINTER and kind in (BUILD, DISBAND))
    )
    giver = order_givers(board)[province_of_order(game_map, order)]
    return (order,) if fits and power != GLOBAL and giver == game_map.power_index(power) else ()
