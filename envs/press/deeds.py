"""Which powers can reach each other on a board, and what a phase's orders did to others: attacks and supports."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..board import BOARD, NOBODY, Array, Record, is_movement, location_of
from ..maps import GameMap
from ..orders import (
    CONVOY,
    HOLD,
    ILLEGAL,
    MOVE,
    NO_ORDER,
    SUPPORT_HOLD,
    SUPPORT_MOVE,
    destination_of,
    is_move,
    is_support,
    kind_of,
    make_order,
    piece_of,
    target_of,
)


class Aim(NamedTuple):
    """What a move, a support or a convoy is for: which unit is to end up where."""

    mover: int  # the province of that unit
    place: int


@functools.lru_cache(maxsize=1 << 16)
def aim_of(game_map: GameMap, order: int) -> Aim | None:
    province, kind = game_map.tables["province"], kind_of(order)
    if not (is_move(kind) or kind in (SUPPORT_HOLD, SUPPORT_MOVE, CONVOY)):
        return None
    mover = int(province[location_of(piece_of(order) if is_move(kind) else target_of(order))])
    return Aim(mover, mover if kind == SUPPORT_HOLD else int(province[destination_of(order)]))


def aims_of(game_map: GameMap, orders: Array) -> tuple[Array, Array]:
    """Return each order's mover and place, as `aim_of` does. For a hold, both are the unit's own province."""
    province, kind = game_map.tables["province"], kind_of(orders)
    helps = is_support(kind) | (kind == CONVOY)
    mover = province[location_of(np.where(helps, target_of(orders), piece_of(orders)))]
    return mover, np.where(is_move(kind) | (helps & (kind != SUPPORT_HOLD)), province[destination_of(orders)], mover)


class Position:
    """A board as plain lists, which Python reads far faster than a record. Every power and round shares one."""

    def __init__(self, game_map: GameMap, board: bytes) -> None:
        self.map, self.board = game_map, np.frombuffer(board, BOARD)[0]
        self.owner: list[int] = self.board["owner"].tolist()
        self.centre: list[int] = self.board["centre"].tolist()
        self.piece: list[int] = self.board["piece"].tolist()
        self.is_movement = bool(is_movement(int(self.board["phase"])))

    @functools.cached_property
    def units_near(self) -> Array:
        """[powers, provinces] how many of each power's units can move there without a convoy."""
        occupied = np.flatnonzero(self.board["owner"] != NOBODY)
        is_own = self.board["owner"][occupied] == np.arange(len(self.map.powers))[:, None]
        counts: Array = is_own.astype(np.float32) @ self.map.tables["can_reach"][self.board["piece"][occupied]]
        return counts

    @functools.cached_property
    def reaches(self) -> Array:
        """[powers, provinces] where each power has a unit or a centre, or can move to without a convoy."""
        powers = np.arange(len(self.map.powers))[:, None]
        near: Array = (self.units_near > 0) | (self.board["owner"] == powers) | (self.board["centre"] == powers)
        return near

    @functools.cached_property
    def are_neighbours(self) -> list[list[bool]]:
        """[powers][powers] whether their `reaches` overlap."""
        overlap: list[list[bool]] = (self.reaches @ self.reaches.T).tolist()
        return overlap

    @functools.cached_property
    def _empty_near(self) -> list[set[int]]:
        return [set(np.flatnonzero(own).tolist()) for own in self.units_near * (self.board["owner"] == NOBODY)]

    def empty_between(self, one: int, other: int) -> list[str]:
        """Return the names of the empty provinces that units of both powers can move to."""
        return [self.map.locations[place] for place in sorted(self._empty_near[one] & self._empty_near[other])]

    def threatened(self, aim: Aim) -> set[int]:
        """Return the powers, other than the mover's, that have a unit or a centre at the aim's destination."""
        mover, place = aim
        return set() if mover == place else {self.owner[place], self.centre[place]} - {NOBODY, self.owner[mover]}


_position = functools.lru_cache(maxsize=1 << 10)(Position)
_TELLING = np.zeros(BOARD.itemsize, np.uint8)  # masks out a board's seed, and the padding between its fields
for _name, (_type, _offset, *_) in (BOARD.fields or {}).items():
    _TELLING[_offset : _offset + _type.itemsize] = 255 * (_name != "seed")


def position_of(game_map: GameMap, board: Record) -> Position:
    """Return a board's `Position`, which its views and its copies share."""
    return _position(game_map, (np.frombuffer(board.tobytes(), np.uint8) & _TELLING).tobytes())


def is_same(game_map: GameMap, said: int, given: int) -> bool:
    """Return whether the order given is the one that was said, though `VIA` or a support's coast was left out."""
    if kind_of(said) == kind_of(given) == SUPPORT_MOVE:
        return piece_of(said) == piece_of(given) and aim_of(game_map, said) == aim_of(game_map, given)
    plain = [make_order(MOVE, piece_of(one), 0, destination_of(one)) for one in (said, given) if is_move(kind_of(one))]
    return plain[0] == plain[1] if len(plain) == 2 else said == given


class Deeds:
    """A phase as it was played. `orders` and `results` are [provinces]; a unit without a legal order held."""

    def __init__(self, game_map: GameMap, board: Record, orders: Array, results: Array) -> None:
        self.map, self.board, self.results = game_map, board, results
        self.orders: list[int] = np.where(results & ILLEGAL, NO_ORDER, orders).tolist()
        self.position = position_of(game_map, board)
        self.owner = self.position.owner
        self.aims: dict[int, Aim] = {}  # by the province of the unit that was ordered
        for province in np.flatnonzero(board["owner"] != NOBODY).tolist() if self.position.is_movement else ():
            self.orders[province] = self.orders[province] or make_order(HOLD, self.position.piece[province])
            if aim := aim_of(game_map, self.orders[province]):
                self.aims[province] = aim

    def destination(self, province: int) -> int:
        """Return the province that the unit in this province tried to move to or stay in."""
        return self.aims[province].place if is_move(kind_of(self.orders[province])) else province

    def attacks(self) -> Iterator[tuple[int, int]]:
        """Yield the province of each unit that attacked or helped an attack, and the power attacked.

        It is no attack to follow a unit that is leaving a place that is not its power's centre, or to go where the
        power itself supports or convoys the move.
        """
        for province, aim in self.aims.items():
            for victim in sorted(self.position.threatened(aim)):
                is_held = self.position.centre[aim.place] == victim or self.destination(aim.place) == aim.place
                if is_held and not any(self.owner[unit] == victim and aim == own for unit, own in self.aims.items()):
                    yield province, victim

    def helps(self) -> Iterator[tuple[int, int]]:
        """Yield the province of each unit that supported or convoyed another power's unit, and that power."""
        for province, aim in self.aims.items():
            helped = self.owner[aim.mover]
            if helped != self.owner[province] and self.destination(aim.mover) == aim.place:
                yield province, helped
