"""The working state of one movement phase, and how orders enter it.

Units are known by the province they start in. A unit presses on its destination with its `force` and on its own
province with its `hold`; 0 means that it has no effect there.
"""

import numpy as np

from ..board import FLAG, MAX_LOCATIONS, MAX_POWERS, NOBODY, Array, Record, is_fleet
from ..compiled import inlined
from ..maps import MAX_ROUTES_PER_PAIR
from ..orders import (
    CONVOY,
    HOLD,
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
from .rules import list_occupied, manned_seas, province_of, unsigned, usable_seas
from .wide import count_of

BATTLE = np.dtype(
    [
        *[(f"{role}_count", np.int64) for role in ("unit", "mover", "supporter", "convoyer", "convoyed")],
        *[(units, np.uint8, MAX_LOCATIONS) for units in ("units", "movers", "supporters", "convoyers", "convoyed")],
        ("occupied", np.uint8, MAX_LOCATIONS),
        ("next_slot", np.int64, MAX_POWERS),
        ("kind", np.int8, MAX_LOCATIONS),  # NO_ORDER in an empty province
        ("illegal", FLAG, MAX_LOCATIONS),
        ("target", np.uint8, MAX_LOCATIONS),  # the unit that is supported or convoyed
        ("aim", np.uint8, MAX_LOCATIONS),  # the province that the order names last
        ("aim_location", np.uint8, MAX_LOCATIONS),
        ("result", np.int16, MAX_LOCATIONS),
        ("support", np.int8, MAX_LOCATIONS),
        ("disloyal_support", np.int8, MAX_LOCATIONS),  # the part given by the owner of the unit under attack
        ("disloyal", FLAG, MAX_LOCATIONS),  # by supporter
        ("force", np.int8, MAX_LOCATIONS),
        ("hold", np.int8, MAX_LOCATIONS),
        ("first_attacker", np.int16, MAX_LOCATIONS),  # by province: a linked list of the units ordered there
        ("next_attacker", np.int16, MAX_LOCATIONS),
        ("dislodged_by", np.int16, MAX_LOCATIONS),
        ("has_landed", FLAG, MAX_LOCATIONS),  # a convoyed army has had its chance to cut a support
        ("lifted_owner", np.int8, MAX_LOCATIONS),  # a unit on its way
        ("lifted_piece", np.int16, MAX_LOCATIONS),
        ("seas", np.int64, MAX_LOCATIONS),  # by army: the fleets that carry it
        ("route_count", np.int8, MAX_LOCATIONS),  # by army: its unbroken routes; above 0 it goes by sea
        ("routes", np.int64, (MAX_LOCATIONS, MAX_ROUTES_PER_PAIR)),
    ],
    align=True,
)


@inlined
def _can_sail(tables: Record, piece: int, end: int, manned: int) -> bool:
    return not is_fleet(piece) and usable_seas(tables, province_of(tables, piece), end, manned) != 0


@inlined
def is_legal(tables: Record, board: Record, province: int, order: int, manned: int) -> bool:
    kind, piece, target, end = kind_of(order), piece_of(order), target_of(order), destination_of(order)
    names_unit, names_place = is_support(kind) | (kind == CONVOY), (kind != HOLD) & (kind != SUPPORT_HOLD)
    if (piece != board.piece[province]) | (end >= tables.locations) | (target >= 2 * tables.locations):
        return False
    if order != make_order(kind, piece, target * names_unit, end * names_place):
        return False  # stray bits, which would later be used as an index
    start, goal = province_of(tables, target), tables.province[end]
    has_target = (start != province) & (board.owner[start] != NOBODY) & (board.piece[start] == target)
    # Most orders need no convoy. Those are told apart without a branch on their kind.
    backs_move = (kind == SUPPORT_MOVE) & has_target & tables.can_reach[piece, goal]
    backs_hold = (kind == SUPPORT_HOLD) & has_target & tables.can_reach[piece, start]
    steps = (kind == MOVE) & tables.can_move[piece, end]
    if (kind == HOLD) | steps | backs_hold | (backs_move & tables.can_reach[target, goal]):
        return True
    if is_move(kind):
        return _can_sail(tables, piece, end, manned)
    if backs_move:
        return _can_sail(tables, target, goal, manned)
    if kind != CONVOY or not has_target:
        return False
    on_route = usable_seas(tables, start, end, manned) & tables.sea[province] != 0
    return on_route and is_fleet(piece) != 0 and not is_fleet(target)


@inlined
def _line_up(tables: Record, board: Record, battle: Record) -> None:
    """Clear the battle and list the units by power, the order in which the package goes through them."""
    for province in range(MAX_LOCATIONS):  # a fixed length compiles to a few wide stores
        battle.kind[province] = NO_ORDER
        battle.result[province] = battle.support[province] = battle.disloyal_support[province] = 0
        battle.force[province] = battle.hold[province] = battle.route_count[province] = battle.seas[province] = 0
        battle.disloyal[province] = battle.has_landed[province] = False
        battle.first_attacker[province] = NOBODY
    battle.unit_count = 0
    for power in range(tables.powers):
        battle.next_slot[power] = battle.unit_count
        battle.unit_count += count_of(board.owner, power)
    for slot in range(list_occupied(tables, board.owner, battle.occupied)):
        province = battle.occupied[slot]
        power = unsigned(board.owner[province])
        battle.units[unsigned(battle.next_slot[power])] = province
        battle.next_slot[power] += 1


@inlined
def enter_orders(tables: Record, board: Record, orders: Array, battle: Record) -> None:
    """Start a battle. A unit with no order, or an illegal one, holds."""
    _line_up(tables, board, battle)
    manned, movers, supporters, convoyers = manned_seas(tables, board), 0, 0, 0
    for slot in range(battle.unit_count):
        unit = battle.units[slot]
        legal = is_legal(tables, board, unit, orders[unit], manned)
        order = orders[unit] if legal else HOLD
        kind, target = kind_of(order), province_of(tables, target_of(order))
        location = target if kind == SUPPORT_HOLD else destination_of(order)
        aim = tables.province[unsigned(location)]
        earlier = battle.first_attacker[aim]
        battle.kind[unit], battle.illegal[unit] = kind, (orders[unit] != NO_ORDER) & (not legal)
        battle.target[unit], battle.aim[unit], battle.aim_location[unit] = target, aim, location
        battle.next_attacker[unit], battle.first_attacker[aim] = earlier, unit if is_move(kind) else earlier
        battle.movers[unsigned(movers)] = battle.supporters[unsigned(supporters)] = unit
        battle.convoyers[unsigned(convoyers)] = unit
        movers += is_move(kind)
        supporters += is_support(kind)
        convoyers += kind == CONVOY
    battle.mover_count, battle.supporter_count = movers, supporters
    battle.convoyer_count, battle.convoyed_count = convoyers, 0


@inlined
def is_advancing(battle: Record, unit: int) -> bool:
    """Whether the unit is ordered to move and nothing has stopped it yet."""
    return is_move(battle.kind[unit]) & (battle.result[unit] == 0)


@inlined
def by_sea(battle: Record, unit: int) -> bool:
    return battle.route_count[unit] > 0


@inlined
def weigh_forces(battle: Record) -> None:
    for unit in range(MAX_LOCATIONS):
        strength, advancing = (battle.kind[unit] != NO_ORDER) + battle.support[unit], is_advancing(battle, unit)
        battle.force[unit] = strength if advancing else 0
        battle.hold[unit] = 0 if advancing else strength


@inlined
def contest(battle: Record, province: int) -> tuple[int, int, int]:
    """The strongest unit in a province, its strength, and the next strength, which is the same in a tie."""
    leader, best, second = np.int64(province), np.int64(battle.hold[province]), np.int64(0)
    attacker = battle.first_attacker[province]
    while attacker != NOBODY:
        force = battle.force[attacker]
        if force > best:
            leader, best, second = attacker, force, best
        elif force > second:
            second = force
        attacker = battle.next_attacker[attacker]
    return leader, best, second  # type: ignore[return-value]
