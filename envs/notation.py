"""Orders as the text of the `diplomacy` package, such as `A PAR - BUR`, and back from any text that `grammar` reads."""

import functools
from collections.abc import Iterable

import numpy as np

from .board import NOBODY, WINTER, Record, is_fleet, is_movement, is_retreats, location_of, make_piece
from .errors import InputError
from .grammar import TWO_ORDERS, Named, Wording, read_wording
from .maps import GameMap
from .orders import (
    BOUNCED,
    BUILD,
    CONVOY,
    CUT,
    DISBAND,
    DISBANDED,
    DISLODGED,
    DISRUPTED,
    HOLD,
    IN_DOUBT,
    MOVE,
    MOVE_VIA,
    NO_CONVOY,
    NO_ORDER,
    RETREAT,
    SUPPORT_HOLD,
    SUPPORT_MOVE,
    VOID,
    WAIVE,
    destination_of,
    kind_of,
    make_order,
    piece_of,
    target_of,
)
from .vocabulary import place_names

RESULT_FLAGS = {
    "no convoy": NO_CONVOY,
    "bounce": BOUNCED,
    "void": VOID,
    "cut": CUT,
    "disrupted": DISRUPTED,
    "maybe": IN_DOUBT,
    "dislodged": DISLODGED,
    "disband": DISBANDED,
}
_TEMPLATES = {
    HOLD: "{unit} H",
    MOVE: "{unit} - {end}",
    MOVE_VIA: "{unit} - {end} VIA",
    SUPPORT_HOLD: "{unit} S {target}",
    SUPPORT_MOVE: "{unit} S {target} - {end}",
    CONVOY: "{unit} C {target} - {end}",
    RETREAT: "{unit} R {end}",
    DISBAND: "{unit} D",
    BUILD: "{unit} B",
    WAIVE: "WAIVE",
}


def piece_text(game_map: GameMap, piece: int) -> str:
    return f"{'AF'[is_fleet(piece)]} {game_map.locations[location_of(piece)]}"


@functools.lru_cache(maxsize=1 << 17)
def order_text(game_map: GameMap, order: int) -> str:
    order = int(order)
    return _TEMPLATES[kind_of(order)].format(
        unit=piece_text(game_map, piece_of(order)),
        target=piece_text(game_map, target_of(order)),
        end=game_map.locations[destination_of(order)],
    )


def orders_text(game_map: GameMap, phase: int, orders: Iterable[int]) -> list[str]:
    """One power's orders as the package takes them: a kept unit or a waived site needs no order in winter."""
    unsaid = (NO_ORDER, HOLD, WAIVE) if phase == WINTER else (NO_ORDER,)
    return [order_text(game_map, int(order)) for order in orders if kind_of(order) not in unsaid]


def parse_order(game_map: GameMap, board: Record, text: str, *, remarks: bool = True) -> int:
    """The order that a text gives on this board, legal or not, or NO_ORDER where `read_order` would raise.

    Without `remarks`, a text that says anything besides its order gives none.
    """
    wording = read_wording(game_map, text)
    if isinstance(wording, str) or not (remarks or wording.is_exact):
        return NO_ORDER
    try:
        return read_order(game_map, board, text)
    except InputError:
        return NO_ORDER


def is_waiver(game_map: GameMap, text: str) -> bool:
    wording = read_wording(game_map, text)
    return isinstance(wording, Wording) and wording.verb == "WAIVE" and not wording.mentioned


def read_order(game_map: GameMap, board: Record, text: str) -> int:
    """The order that a text gives on this board, legal or not. A waiver names no site, so it is NO_ORDER.

    Raises InputError, with the cause, if the text is no order or names a unit or a place that is not there.
    """
    wording = read_wording(game_map, text)
    if isinstance(wording, str):
        raise InputError(wording)
    if wording.mentioned and _remark_orders_own_unit(game_map, board, wording):
        raise InputError(TWO_ORDERS)
    verb, unit, other, end, *_ = wording
    if verb == "WAIVE":
        return NO_ORDER
    if verb == "B":
        if not unit.letter:
            raise InputError(
                f"Say what to build, as in A {unit.place[:3]} B for an army or F {unit.place} B for a fleet."
            )
        return make_order(BUILD, make_piece(game_map.index[unit.place], unit.letter == "F"))
    retreating = is_retreats(board["phase"])
    if is_movement(board["phase"]):  # the package then corrects the coast of the unit that is ordered
        unit = unit._replace(place=unit.place[:3])
    piece = _standing_piece(game_map, board, unit, is_dislodged=retreating)
    if not (other or end):
        return make_order(HOLD if verb == "H" else DISBAND, piece)
    target = _standing_piece(game_map, board, other, is_dislodged=False) if other else 0
    if not end:
        return make_order(SUPPORT_HOLD, piece, target)
    if other:
        goal = _destination(game_map, target, end, drop_coast=verb == "S", find_coast=False)
        return make_order(CONVOY if verb == "C" else SUPPORT_MOVE, piece, target, goal)
    kind = RETREAT if retreating or verb == "R" else MOVE_VIA if verb == "VIA" else MOVE
    return make_order(
        kind, piece, 0, _destination(game_map, piece, end, drop_coast=kind == MOVE, find_coast=verb != "R")
    )


def _remark_orders_own_unit(game_map: GameMap, board: Record, wording: Wording) -> bool:
    """A remark may say what another power's unit does. After a build or a waiver, the power is not known."""
    if wording.verb in ("B", "WAIVE"):
        return True
    owners = board["dislodged_owner" if is_retreats(board["phase"]) else "owner"]
    power = owners[game_map.index[wording.unit.place[:3]]]
    return power != NOBODY and any(owners[game_map.index[place]] == power for place in wording.mentioned)


def _standing_piece(game_map: GameMap, board: Record, unit: Named, *, is_dislodged: bool) -> int:
    """The piece that a text means. It may leave out the letter and the coast, but not get them wrong."""
    province, prefix = game_map.index[unit.place[:3]], "dislodged_" if is_dislodged else ""
    name = place_names(game_map)[unit.place[:3]]
    if board[f"{prefix}owner"].item(province) == NOBODY:
        lack = "You see no" if board["hidden"][province] else "There is no"
        raise InputError(f"{lack} {'dislodged ' if is_dislodged else ''}unit in {name}.")
    piece: int = board[f"{prefix}piece"].item(province)
    if unit.letter not in (None, "AF"[is_fleet(piece)]):
        raise InputError(
            f"The unit in {name} is {'a fleet, not an army' if is_fleet(piece) else 'an army, not a fleet'}."
        )
    if game_map.index[unit.place] not in (province, location_of(piece)):
        raise InputError(f"The unit in {name} is {piece_text(game_map, piece)}, which is not on that coast.")
    return piece


def _destination(game_map: GameMap, piece: int, place: str, *, drop_coast: bool, find_coast: bool) -> int:
    """The package drops a coast from some orders of an army, and finds the only one in reach for some of a fleet."""
    tables, location = game_map.tables, game_map.index[place]
    if not is_fleet(piece):
        return game_map.index[place[:3]] if drop_coast else location
    if find_coast and location < game_map.provinces and not tables["can_stand"][make_piece(location, 1)]:
        coasts = np.flatnonzero(tables["can_move"][piece] & (tables["province"] == location))
        if len(coasts) == 1:
            return int(coasts[0])
    return location
