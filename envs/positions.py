"""A board as the `diplomacy` package's state dictionary, and back."""

import functools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from .board import FIRST_YEAR, NOBODY, PHASES_PER_YEAR, WINTER, Array, Record, empty_boards, is_retreats, make_piece
from .errors import InputError
from .maps import GameMap
from .notation import piece_text

COMPLETED = "COMPLETED"

_PHASES = ("SM", "SR", "FM", "FR", "WA")
_PHASE_NAME = re.compile(r"([SFW])(?:PRING |ALL |INTER )?([0-9]{1,4}) ?([MRA])(?:OVEMENT|ETREATS|DJUSTMENTS)?")
_END_OF_TIME = 1 << 30
_UNIT = re.compile(r"(\*?)([AF])(.+)")
_LONGEST_UNIT = 40


def phase_moment(game_map: GameMap, name: str) -> int:
    """A phase's place in the calendar, `Board.year * PHASES_PER_YEAR + Board.phase`. COMPLETED comes last."""
    if name == COMPLETED:
        return _END_OF_TIME
    match = _PHASE_NAME.fullmatch(name.strip().upper())
    if not match or match[1] + match[3] not in _PHASES:
        raise InputError(f"{name[:40]!r} is not a phase. Phases look like S1901M, F1901R or W1901A.")
    return (int(match[2]) - game_map.first_year + FIRST_YEAR) * PHASES_PER_YEAR + _PHASES.index(match[1] + match[3])


def phase_name(game_map: GameMap, board: Record) -> str:
    """Such as `S1901M`, in the map's own calendar."""
    if board["done"]:
        return COMPLETED
    letters = _PHASES[board["phase"]]
    return f"{letters[0]}{int(board['year']) - FIRST_YEAR + game_map.first_year:04d}{letters[1]}"


def order_givers(board: Record) -> Array:
    """By province, the power whose order counts there in this phase."""
    if board["phase"] == WINTER:
        return np.where(board["owner"] == NOBODY, board["centre"], board["owner"])
    givers: Array = board["dislodged_owner" if is_retreats(board["phase"]) else "owner"]
    return givers


def board_state(game_map: GameMap, board: Record) -> dict[str, Any]:
    """The `name`, `units`, `retreats` and `centers` that `Game.set_state` takes."""
    powers, places = game_map.powers, game_map.locations
    units: dict[str, list[str]] = {power: [] for power in powers}
    centres: dict[str, list[str]] = {power: [] for power in powers}
    retreats: dict[str, dict[str, list[str]]] = {power: {} for power in powers}
    columns = (board[field][: game_map.provinces].tolist() for field in ("owner", "piece", "centre"))
    for place, owner, piece, holder in zip(places, *columns, strict=False):
        if owner != NOBODY:
            units[powers[owner]].append(piece_text(game_map, piece))
        if holder != NOBODY:
            centres[powers[holder]].append(place)
    for province in np.flatnonzero(board["dislodged_owner"] != NOBODY):
        power, piece = powers[board["dislodged_owner"][province]], int(board["dislodged_piece"][province])
        moves, allowed = game_map.tables["moves"][piece], int(board["retreats"][province])
        unit = piece_text(game_map, piece)
        retreats[power][unit] = [places[end] for step, end in enumerate(moves) if allowed >> step & 1]
        units[power].append(f"*{unit}")
    return {"name": phase_name(game_map, board), "units": units, "retreats": retreats, "centers": centres}


def state_board(game_map: GameMap, state: Mapping[str, Any]) -> Array:
    """An array of one board, from a state dictionary. Raises InputError for a position that cannot be."""
    boards = empty_boards(1)
    board = boards[0]
    if state["name"] == COMPLETED:
        board["done"] = True
    else:
        board["year"], board["phase"] = divmod(phase_moment(game_map, state["name"]), PHASES_PER_YEAR)
    for power, centres in state["centers"].items():
        for centre in centres:
            province = game_map.index.get(centre.upper())
            if province is None or not game_map.tables["is_centre"][province]:
                raise InputError(f"{centre!r} is not a supply centre on the {game_map.name} map.")
            if board["centre"][province] not in (NOBODY, game_map.power_index(power)):
                raise InputError(f"Two powers own {centre}.")
            board["centre"][province] = game_map.power_index(power)
    for power, units in state["units"].items():
        for unit in units:
            _place(game_map, board, game_map.power_index(power), unit)
    _set_retreats(game_map, board, state.get("retreats") or {})
    return boards


@functools.lru_cache(maxsize=1 << 12)
def unit_text(game_map: GameMap, unit: str) -> str:
    """A unit in the package's spelling, such as `F STP/SC` or, dislodged, `*A PAR`."""
    match = _UNIT.fullmatch("".join(unit[:_LONGEST_UNIT].upper().replace("(", "/").replace(")", "").split()))
    if not match or match[3] not in game_map.index or len(unit) > _LONGEST_UNIT:
        raise InputError(f"{unit[:_LONGEST_UNIT]!r} is not a unit on the {game_map.name} map. Units look like 'A PAR'.")
    return f"{match[1]}{match[2]} {match[3]}"


def _piece(game_map: GameMap, unit: str) -> int:
    letter, place = unit_text(game_map, unit).lstrip("*").split()
    piece: int = make_piece(game_map.index[place], letter == "F")
    if not game_map.tables["can_stand"][piece]:
        raise InputError(f"{unit!r} is not a unit that can stand on the {game_map.name} map.")
    return piece


def _place(game_map: GameMap, board: Record, power: int, unit: str) -> None:
    piece = _piece(game_map, unit)
    province = game_map.tables["province"][piece // 2]
    prefix = "dislodged_" if unit.startswith("*") else ""
    if prefix and not is_retreats(board["phase"]):
        raise InputError(f"{unit!r} is dislodged outside a retreat phase.")
    if board[f"{prefix}owner"][province] != NOBODY:
        raise InputError(f"Two units stand in {game_map.locations[province]}.")
    board[f"{prefix}owner"][province], board[f"{prefix}piece"][province] = power, piece


def _set_retreats(game_map: GameMap, board: Record, retreats: Mapping[str, Mapping[str, list[str]]]) -> None:
    """A dislodged unit whose retreats the state leaves out may go to any empty neighbour."""
    tables = game_map.tables
    listed = {_piece(game_map, unit): ends for units in retreats.values() for unit, ends in units.items()}
    for province in np.flatnonzero(board["dislodged_owner"] != NOBODY):
        piece = int(board["dislodged_piece"][province])
        for step, end in enumerate(tables["moves"][piece, : tables["move_count"][piece]]):
            is_empty = board["owner"][tables["province"][end]] == NOBODY
            if (game_map.locations[end] in listed[piece]) if piece in listed else is_empty:
                board["retreats"][province] |= 1 << step
