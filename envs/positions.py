"""A board as the `diplomacy` package's state dictionary, and back."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from envs.board import FIRST_YEAR, NOBODY, WINTER, Array, Record, empty_boards, is_retreats, make_piece
from envs.errors import InputError
from envs.maps import GameMap
from envs.notation import piece_text

_PHASES = ("SM", "SR", "FM", "FR", "WA")
_PHASE_NAME = re.compile(r"([SFW])(\d{1,4})([MRA])")


def phase_name(game_map: GameMap, board: Record) -> str:
    """Such as `S1901M`, in the map's own calendar."""
    if board["done"]:
        return "COMPLETED"
    season, kind = _PHASES[board["phase"]][0], _PHASES[board["phase"]][1]
    return f"{season}{int(board['year']) - FIRST_YEAR + game_map.first_year:04d}{kind}"


def order_givers(board: Record) -> Array:
    """By province, the power whose order counts there in this phase."""
    if board["phase"] == WINTER:
        return np.where(board["owner"] == NOBODY, board["centre"], board["owner"])
    givers: Array = board["dislodged_owner" if is_retreats(board["phase"]) else "owner"]
    return givers


def board_state(game_map: GameMap, board: Record) -> dict[str, Any]:
    """The `name`, `units`, `retreats` and `centers` that `Game.set_state` takes."""
    state: dict[str, Any] = {"name": phase_name(game_map, board), "units": {}, "retreats": {}, "centers": {}}
    for number, power in enumerate(game_map.powers):
        retreats = {}
        for province in np.flatnonzero(board["dislodged_owner"] == number):
            piece, allowed = int(board["dislodged_piece"][province]), int(board["retreats"][province])
            ends = [end for step, end in enumerate(game_map.tables["moves"][piece]) if allowed >> step & 1]
            retreats[piece_text(game_map, piece)] = [game_map.locations[end] for end in ends]
        standing = [piece_text(game_map, piece) for piece in board["piece"][board["owner"] == number].tolist()]
        state["units"][power] = standing + [f"*{unit}" for unit in retreats]
        state["retreats"][power] = retreats
        state["centers"][power] = [game_map.locations[centre] for centre in np.flatnonzero(board["centre"] == number)]
    return state


def state_board(game_map: GameMap, state: Mapping[str, Any]) -> Array:
    """An array of one board, from a state dictionary. Raises InputError for a position that cannot be."""
    boards = empty_boards(1)
    board = boards[0]
    _set_phase(game_map, board, state["name"])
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


def _set_phase(game_map: GameMap, board: Record, name: str) -> None:
    match = _PHASE_NAME.fullmatch(name.strip().upper())
    if name == "COMPLETED":
        board["done"] = True
    elif match and match[1] + match[3] in _PHASES:
        board["phase"] = _PHASES.index(match[1] + match[3])
        board["year"] = int(match[2]) - game_map.first_year + FIRST_YEAR
    else:
        raise InputError(f"{name!r} is not a phase. Phases look like S1901M, F1901R or W1901A.")


def _piece(game_map: GameMap, unit: str) -> int:
    letter, _, place = " ".join(unit.upper().lstrip("*").split()).partition(" ")
    if letter in ("A", "F") and place in game_map.index:
        piece: int = make_piece(game_map.index[place], letter == "F")
        if game_map.tables["can_stand"][piece]:
            return piece
    raise InputError(f"{unit!r} is not a unit that can stand on the {game_map.name} map.")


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
            if (
                game_map.locations[end] in listed[piece]
                if piece in listed
                else board["owner"][tables["province"][end]] == NOBODY
            ):
                board["retreats"][province] |= 1 << step
