"""Compares a phase's messages with its orders, to find which promises were kept and which agreements held."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..board import Array, Record, is_movement
from ..engine.batch import Engine
from ..orders import is_move, kind_of
from .commitments import Agreement, Statement, province_of_order, read_commitments
from .deeds import Deeds, aim_of, is_same
from .messages import GLOBAL, Message
from .sentences import ALLIANCE, PEACE


class Promise(NamedTuple):
    """A promise or a denial."""

    statement: Statement
    kept: bool


class Deed(NamedTuple):
    """One power's order that concerns another."""

    power: str
    other: str
    province: int  # of the unit that was ordered


@dataclass(frozen=True)
class Review:
    deeds: Deeds
    promises: list[Promise]
    agreements: dict[Agreement, list[Deed]]  # each with the orders that broke it
    attacks: list[Deed]  # those that the power attacked did not ask for
    helps: list[Deed]
    granted: list[Deed]  # the helps that were requested
    betrayals: list[Deed]  # at most one for each power and victim
    hidden: Array | None = None  # [powers, provinces] what fog hid from each power as the phase began

    @property
    def alliances(self) -> tuple[Agreement, ...]:
        """Return the alliances that go on. A breach in fog ends none, or its victim would learn of it."""
        return tuple(
            one
            for one, breaches in self.agreements.items()
            if one.terms == ALLIANCE and all(map(self._is_unseen, breaches))
        )

    def _is_unseen(self, deed: Deed) -> bool:
        return self.hidden is not None and bool(self.hidden[self.deeds.map.power_index(deed.other), deed.province])

    def labels(self) -> list[tuple[Message, bool]]:
        """Return each labelled message with a promise, and whether its label was honest: LIE only if it was broken."""
        kept: dict[Message, bool] = {}
        for (message, _, _), was_kept in self.promises:
            kept[message] = kept.get(message, True) and was_kept
        return [(one, (one.truth == "TRUTH") == was_kept) for one, was_kept in kept.items() if one.truth]


def hidden_from_each(engine: Engine, board: Record) -> Array | None:
    """Return the [powers, provinces] that fog hides on a board, or None in a game without fog."""
    if not engine.fog:
        return None
    powers = np.arange(len(engine.map.powers))
    hidden: Array = engine.views(np.array([board]), np.zeros_like(powers), powers)[0]["hidden"]
    return hidden


def review(
    deeds: Deeds, messages: Sequence[Message], alliances: Iterable[Agreement] = (), hidden: Array | None = None
) -> Review:
    """Compare a phase's messages with its orders. `hidden` comes from `hidden_from_each`."""
    game_map = deeds.map
    found = read_commitments(game_map, deeds.board, messages, alliances)

    def place(statement: Statement) -> int:
        return province_of_order(game_map, statement.order)

    def was_given(statement: Statement) -> bool:
        return is_same(game_map, statement.order, deeds.orders[place(statement)])

    def named(pairs: Iterable[tuple[int, int]]) -> list[Deed]:
        return [Deed(game_map.powers[deeds.owner[unit]], game_map.powers[other], unit) for unit, other in pairs]

    asked, promises = set(), []
    for said in found.statements:
        given = list(filter(was_given, (said._replace(order=order) for order in found.orders_of(said))))
        if said.kind == "request":
            asked |= {Deed(said.message.recipient, said.message.sender, place(one)) for one in given}
        elif hidden is None or said not in found.alternatives:  # under fog, a guessed unit would give itself away
            promises.append(Promise((given or [said])[0], bool(given) == (said.kind == "promise")))
    attacks, helps = [deed for deed in named(deeds.attacks()) if deed not in asked], named(deeds.helps())
    agreements = {
        one: [deed for deed in _breaches(deeds, one, attacks) if deed not in asked] for one in found.agreements
    }

    betrayals = [deed for breaches in agreements.values() for deed in breaches]
    for statement in (one for one, kept in promises if not kept and is_movement(deeds.board["phase"])):
        deed = Deed(statement.message.sender, statement.message.recipient, place(statement))
        aim = aim_of(game_map, statement.order) if statement.kind == "promise" else None
        if deed in attacks or (aim and game_map.powers[deeds.owner[aim.mover]] == deed.other):
            betrayals.append(deed)  # the unit attacked the one it had reassured, or withheld the help it had promised
        elif deed.other == GLOBAL:
            betrayals += [one for one in attacks if one.province == deed.province]
    distinct = list({(deed.power, deed.other): deed for deed in reversed(betrayals)}.values())[::-1]
    granted = [deed for deed in helps if deed in asked]
    return Review(deeds, promises, agreements, attacks, helps, granted, distinct, hidden)


def _breaches(deeds: Deeds, agreement: Agreement, attacks: list[Deed]) -> list[Deed]:
    pair = {agreement.one, agreement.other}
    if agreement.terms in (PEACE, ALLIANCE):
        return [deed for deed in attacks if {deed.power, deed.other} == pair]
    empty, powers = deeds.map.index[agreement.terms], deeds.map.powers
    return [
        Deed(powers[deeds.owner[unit]], agreement.partner(powers[deeds.owner[unit]]), unit)
        for unit, aim in deeds.aims.items()
        if is_move(kind_of(deeds.orders[unit])) and aim.place == empty and powers[deeds.owner[unit]] in pair
    ]
