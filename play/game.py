"""A hosted game as plain data. It is never changed in place, so a request that fails leaves it as it was."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import BaseModel

from ..conf.game import Year
from ..envs.board import WINTER, Array, is_movement
from ..envs.engine.batch import Engine
from ..envs.errors import InputError
from ..envs.history import History, recall
from ..envs.notation import orders_text
from ..envs.order_errors import check_orders
from ..envs.positions import COMPLETED, state_board
from ..envs.press.messages import GLOBAL, Draft
from ..envs.press.parley import Parley
from ..envs.press.phase import Phase, is_alive, new_parleys
from ..envs.saved.games import SavedPhase
from ..envs.turns import Turns
from .requests import HUMAN, Seed


class _Position(BaseModel):
    name: str
    units: dict[str, list[str]]
    centers: dict[str, list[str]]
    retreats: dict[str, dict[str, list[str]]]


class Game(BaseModel, frozen=True):
    id: str
    map: str
    fog: bool
    press_rounds: int
    max_year: Year
    seed: Seed
    seeded: bool  # by its creator
    creator: str  # a power
    seats: dict[str, str]  # by power: an agent's name, or HUMAN
    tokens: dict[str, str]  # by power: the SHA-256 of its token, once the seat is taken
    position: dict[str, Any]  # as `board_state` gives it
    history: tuple[SavedPhase, ...] = ()
    winner: str | None = None
    parley: Parley = Parley()
    round: int = 0  # of press, in this phase
    drafts: dict[str, tuple[Draft, ...]] = {}  # by human seat, in this round
    orders: dict[str, list[str]] = {}  # by human seat, in this phase

    def check(self) -> None:
        """Raise ValueError unless this game, read from a file, can be played on."""
        powers = set(self.engine.map.powers)
        for state in (self.position, *(phase.state for phase in self.history)):
            state_board(self.engine.map, _Position.model_validate(state).model_dump())
        named = {self.creator, *self.tokens, *self.drafts, *self.orders}
        if set(self.seats) != powers or not named <= set(self.humans):
            raise ValueError("Its seats are not those of its map and its players.")
        messages = [*self.parley.messages, *(message for phase in self.history for message in phase.messages)]
        named = {power for phase in self.history for power in phase.orders} | {one.sender for one in messages}
        named |= {one.recipient for one in messages} - {GLOBAL}
        if not named <= powers or len(self.parley.memories) not in (0, len(powers)):
            raise ValueError("Its orders or its press are not of its map's powers.")

    def changed(self, **changes: Any) -> "Game":
        """A copy with these changes. Unlike `model_copy`, it keeps no cached property that they outdate."""
        game = Game.model_construct(**{name: getattr(self, name) for name in Game.model_fields} | changes)
        if changes.keys() <= {"parley", "round", "drafts", "orders"}:  # recalling a long game takes a while
            vars(game)["recalled"] = self.recalled
        return game

    @cached_property
    def engine(self) -> Engine:
        return Engine(self.map, fog=self.fog, max_year=self.max_year, press_rounds=self.press_rounds)

    @cached_property
    def recalled(self) -> tuple[Array, History]:
        """An array of the one board, which remembers the earlier phases, and those phases."""
        boards = state_board(self.engine.map, self.position)
        boards["seed"] = self.seed
        past = recall(self.engine.map, boards, ((phase.state, phase.orders) for phase in self.history))
        return boards, replace(past, game=self.id)

    @property
    def boards(self) -> Array:
        return self.recalled[0]

    @property
    def phase(self) -> str:
        return str(self.position["name"])

    @cached_property
    def living(self) -> list[str]:
        powers = self.engine.map.powers
        return [powers[power] for power in np.flatnonzero(is_alive(self.boards, len(powers)))]

    @property
    def humans(self) -> list[str]:
        return [power for power, player in self.seats.items() if player == HUMAN]

    @property
    def is_over(self) -> bool:
        """A game also ends when no human is left in it, since some agents cost money."""
        return self.phase == COMPLETED or not set(self.humans) & set(self.living)

    @property
    def is_talking(self) -> bool:
        return not self.is_over and bool(is_movement(self.boards["phase"][0])) and self.round < self.press_rounds

    @cached_property
    def waiting_for(self) -> list[str]:
        """The humans who have yet to speak or order."""
        if self.is_over:
            return []
        acting = [
            self.engine.map.powers[power] for power in self.engine.turns(self.boards, self.mask(self.humans))[1].power
        ]
        return [power for power in acting if power not in self.orders and power not in self.drafts]

    def mask(self, powers: list[str]) -> Array:
        return np.isin([self.engine.map.powers], powers)

    def open_phase(self) -> Phase:
        """The current phase, on a copy of the board, so that playing it leaves this game as it is."""
        parleys = new_parleys(1)
        parleys[0] = replace(self.parley, history=self.recalled[1])
        return Phase(self.engine, self.boards.copy(), parleys)

    def turn(self, power: str) -> Turns:
        """The power's turn as a batch, which is empty if it has nothing to order."""
        return self.open_phase().turns(self.mask([power]), self.round)[1]

    def agents_turns(self, powers: list[str]) -> Turns:
        """The turns on which an agent orders for these powers, once the talks are over, with what each has seen."""
        _, turns = self.open_phase().turns(self.mask(powers), self.press_rounds)
        return replace(turns, histories=tuple(self.recalled[1].seen_by(self.engine, power) for power in turns.power))


def legal_orders(turn: Turns) -> dict[str, list[str]]:
    """The legal orders by province, in a batch of one turn or of none."""
    return {
        turn.map.locations[province]: sorted(orders_text(turn.map, turn.views["phase"][0], turn.options_of(row)))
        for row, province in enumerate(turn.province)
    }


def checked_orders(turn: Turns, texts: Iterable[str]) -> list[str]:
    """The orders in the package's spelling. One bad order refuses them all, and the error gives the cause of each."""
    checked, given = check_orders(turn, texts), dict[str, str]()
    if problems := [f"{one.text!r} is not a legal order. {one.problem}" for one in checked if one.problem]:
        raise InputError(" ".join(problems))
    for order in (one.order for one in checked if one.order):
        if (province := order[2:5]) in given:
            raise InputError(f"{given[province]!r} and {order!r} are both for {province}.")
        given[province] = order
    if turn.views["phase"][0] == WINTER and len(given) > abs(quota := int(turn.quota[0])):
        raise InputError(f"You may {'build' if quota > 0 else 'disband'} only {abs(quota)}, not {len(given)}.")
    return list(given.values())
