"""What a phase's orders did to other powers: attacks and supports."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..board import NOBODY, Array, Record, is_movement, location_of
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


def threatened(board: Record, aim: Aim) -> set[int]:
    """Return the powers, other than the mover's, that have a unit or a centre at the aim's destination."""
    holders = {int(board["owner"][aim.place]), int(board["centre"][aim.place])}
    return set() if aim.mover == aim.place else holders - {NOBODY, int(board["owner"][aim.mover])}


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
        self.owner: list[int] = board["owner"].tolist()
        self.aims: dict[int, Aim] = {}  # by the province of the unit that was ordered
        for province in np.flatnonzero(board["owner"] != NOBODY).tolist() if is_movement(board["phase"]) else ():
            self.orders[province] = self.orders[province] or make_order(HOLD, int(board["piece"][province]))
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
            helpers = {self.owner[other] for other, theirs in self.aims.items() if theirs == aim}
            for victim in sorted(threatened(self.board, aim) - helpers):
                if self.board["centre"][aim.place] == victim or self.destination(aim.place) == aim.place:
                    yield province, victim

    def helps(self) -> Iterator[tuple[int, int]]:
        """Yield the province of each unit that supported or convoyed another power's unit, and that power."""
        for province, aim in self.aims.items():
            helped = self.owner[aim.mover]
            if helped != self.owner[province] and self.destination(aim.mover) == aim.place:
                yield province, helped
