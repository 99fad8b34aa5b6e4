"""Turns the order texts that powers hand in into the engine's one order per province."""

from collections.abc import Iterable, Mapping

import numpy as np

from envs.board import WINTER, Array, Record, is_movement, is_retreats, location_of
from envs.compiled import kernel
from envs.engine.battle import is_legal
from envs.engine.phases import retreat_goal
from envs.engine.rules import can_build_in, manned_seas, surplus_centres
from envs.maps import GameMap
from envs.notation import parse_order
from envs.orders import BUILD, DISBAND, NO_ORDER, kind_of, piece_of


@kernel
def _accepts(tables: Record, board: Record, power: int, province: int, order: int, given: int) -> bool:
    """Whether the power may give this order, after `given` others."""
    kind = kind_of(order)
    if is_movement(board.phase):
        return board.owner[province] == power and is_legal(tables, board, province, order, manned_seas(tables, board))
    if is_retreats(board.phase):
        is_possible = kind == DISBAND or retreat_goal(tables, board, province, order) >= 0
        return board.dislodged_owner[province] == power and is_possible
    surplus = surplus_centres(tables, board, power)
    if kind == BUILD:
        return given < surplus and can_build_in(tables, board, power, province) and tables.can_stand[piece_of(order)]
    return kind == DISBAND and given < -surplus and board.owner[province] == power


def submit(game_map: GameMap, board: Record, texts: Mapping[str, Iterable[str]]) -> tuple[Array, dict[str, list[str]]]:
    """The [provinces] orders for one board, and each power's texts that were refused.

    As in the package, a unit's last legal order counts in a movement phase and its first in the others, and builds
    or disbands beyond the quota are refused.
    """
    orders = np.zeros(game_map.provinces, np.int32)
    refused: dict[str, list[str]] = {}
    for name, lines in texts.items():
        power, given = game_map.power_index(name), 0
        for text in lines:
            if board["phase"] == WINTER and text.strip().upper() == "WAIVE":
                continue
            order = parse_order(game_map, board, text)
            province = int(game_map.tables["province"][location_of(piece_of(order))])
            is_open = is_movement(board["phase"]) or orders[province] == NO_ORDER
            if order != NO_ORDER and is_open and _accepts(game_map.tables, board, power, province, order, given):
                orders[province] = order
                given += 1
            else:
                refused.setdefault(name, []).append(text)
    return orders, refused
