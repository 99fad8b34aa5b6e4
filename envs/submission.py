"""Turns the order texts that powers hand in into the engine's one order per province."""

from collections.abc import Iterable, Mapping

import numpy as np

from .board import MAX_POWERS, WINTER, Array, Record, is_movement, is_retreats
from .compiled import inlined, kernel
from .engine.battle import is_legal
from .engine.checks import check_boards
from .engine.phases import retreat_goal
from .engine.rules import can_build_in, manned_seas, province_of, surplus_centres
from .maps import GameMap
from .notation import is_waiver, parse_order
from .orders import (
    BUILD,
    DISBAND,
    HOLD,
    MOVE,
    MOVE_VIA,
    NO_ORDER,
    SUPPORT_MOVE,
    WAIVE,
    destination_of,
    kind_of,
    make_order,
    piece_of,
    target_of,
)
from .turns import Turns


@inlined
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
        return (
            given < surplus and can_build_in(tables, board, power, province) and tables.can_stand[piece_of(order)] > 0
        )
    return kind == DISBAND and given < -surplus and board.owner[province] == power


@kernel
def _sift(tables: Record, board: Record, powers: Array, codes: Array, orders: Array) -> Array:
    """Enter the acceptable codes in `orders`, and say which those were."""
    given, accepted = np.zeros(MAX_POWERS, np.int64), np.zeros(len(codes), np.bool_)
    for line in range(len(codes)):
        power, order = powers[line], codes[line]
        province = province_of(tables, piece_of(order))
        is_open = is_movement(board.phase) or orders[province] == NO_ORDER
        if order != NO_ORDER and is_open and _accepts(tables, board, power, province, order, given[power]):
            orders[province], accepted[line] = order, True
            given[power] += 1
    return accepted


def submit(game_map: GameMap, board: Record, texts: Mapping[str, Iterable[str]]) -> tuple[Array, dict[str, list[str]]]:
    """The [provinces] orders for one board, and each power's texts that were refused.

    As in the package, a unit's last legal order counts in a movement phase and its first in the others, and builds
    or disbands beyond the quota are refused.
    """
    check_boards(game_map, np.array([board]))
    power_of = {name: game_map.power_index(name) for name in texts}
    lines = [(name, text) for name, own in texts.items() for text in own if text.strip()]
    if board["phase"] == WINTER:
        lines = [(name, text) for name, text in lines if not is_waiver(game_map, text)]
    powers = np.array([power_of[name] for name, _ in lines], np.int64)
    codes = np.array([parse_order(game_map, board, text) for _, text in lines], np.int32)
    orders = np.zeros(game_map.provinces, np.int32)
    refused: dict[str, list[str]] = {}
    for (name, text), accepted in zip(lines, _sift(game_map.tables, board, powers, codes, orders), strict=True):
        if not accepted:
            refused.setdefault(name, []).append(text)
    return orders, refused


def read_turn(turns: Turns, turn: int, texts: Iterable[str]) -> tuple[Array, Array]:
    """Return one turn's [rows] orders from its texts, and whether each stands in for one that is missing or illegal.

    Such a unit holds, or disbands if it must. In winter a kept unit or a waived site needs no text, so it counts only
    if some text was refused.
    """
    view, power = turns.views[turns.view_index[turn]], turns.map.powers[turns.power[turn]]
    submitted, refused = submit(turns.map, view, {power: texts})
    rows = turns.rows(turn)
    options = [turns.options_of(row).tolist() for row in rows]
    orders = [
        as_offered(turns.map, int(submitted[turns.province[row]]), own) for row, own in zip(rows, options, strict=True)
    ]
    invalid = np.array([order == NO_ORDER and (view["phase"] != WINTER or bool(refused)) for order in orders], bool)
    owed = -turns.quota[turn] - sum(kind_of(order) == DISBAND for order in orders)
    for row in reversed(range(len(rows))):
        if orders[row] == NO_ORDER:
            kinds = (DISBAND,) if owed > 0 or is_retreats(view["phase"]) else (HOLD, WAIVE)
            orders[row] = next(option for option in options[row] if kind_of(option) in kinds)
            invalid[row] |= owed > 0
            owed -= 1
    return np.array(orders, np.int32), invalid


def as_offered(game_map: GameMap, order: int, options: list[int]) -> int:
    """Return the option that an order means, or NO_ORDER. It may differ in `VIA`, or in a support's coast."""
    piece, target, end = piece_of(order), target_of(order), destination_of(order)
    forms = {
        MOVE: make_order(MOVE_VIA, piece, 0, end),
        MOVE_VIA: make_order(MOVE, piece, 0, end),
        SUPPORT_MOVE: make_order(SUPPORT_MOVE, piece, target, int(game_map.tables["province"][end])),
    }
    return next((form for form in (order, forms.get(kind_of(order), order)) if form in options), NO_ORDER)
