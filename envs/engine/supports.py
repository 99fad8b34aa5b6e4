"""Which supports count, and which are cut."""

from ..board import NOBODY, Record, is_fleet
from ..compiled import inlined
from ..orders import CONVOY, CUT, MOVE, NO_CONVOY, SUPPORT_HOLD, VOID, is_move, is_support
from .battle import by_sea


@inlined
def _matches(tables: Record, board: Record, battle: Record, supporter: int) -> bool:
    """Whether the supported unit was ordered to do what the support says."""
    target = battle.target[supporter]
    to_hold, moves = battle.kind[supporter] == SUPPORT_HOLD, is_move(battle.kind[target])
    if (to_hold == moves) | (moves & (battle.aim[target] != battle.aim[supporter])):
        return False
    if to_hold:
        return True
    # The package holds an army to the coast that its support names, but not a fleet.
    names_coast = battle.aim_location[supporter] >= tables.provinces and is_fleet(board.piece[target]) != 0
    if names_coast and not is_fleet(board.piece[supporter]):
        return battle.aim_location[supporter] == battle.aim_location[target]
    battle.aim_location[supporter] = battle.aim_location[target]
    return not battle.result[target] & NO_CONVOY


@inlined
def count_supports(tables: Record, board: Record, battle: Record) -> None:
    for slot in range(battle.supporter_count):
        supporter = battle.supporters[slot]
        if not _matches(tables, board, battle, supporter):
            battle.result[supporter] |= VOID
            continue
        target = battle.target[supporter]
        battle.support[target] += 1
        # The package overlooks disloyal support for a move that is written with VIA.
        if battle.kind[target] == MOVE and board.owner[battle.aim[target]] == board.owner[supporter]:
            battle.disloyal[supporter] = True
            battle.disloyal_support[target] += 1


@inlined
def forget_disloyalty(battle: Record, supporter: int) -> None:
    if battle.disloyal[supporter]:
        battle.disloyal[supporter] = False
        battle.disloyal_support[battle.target[supporter]] -= 1


@inlined
def void_disloyal_supports(battle: Record, mover: int) -> None:
    if battle.disloyal_support[mover]:
        for slot in range(battle.supporter_count):
            supporter = battle.supporters[slot]
            if battle.disloyal[supporter] and battle.target[supporter] == mover:
                battle.result[supporter] |= VOID


@inlined
def _depends_on(tables: Record, battle: Record, army: int, province: int) -> bool:
    """Whether every route of a convoyed army runs through a convoying fleet in `province`."""
    if not by_sea(battle, army) or battle.kind[province] != CONVOY or battle.result[province] & VOID:
        return False
    shared = tables.sea[province]
    for route in range(battle.route_count[army]):
        shared &= battle.routes[army, route]
    return shared != 0


@inlined
def cut_support(tables: Record, board: Record, battle: Record, attacker: int) -> None:
    """Cut the support of the unit under attack, unless the rules protect it."""
    supporter = battle.aim[attacker]
    if board.owner[supporter] == NOBODY or board.owner[supporter] == board.owner[attacker]:
        return
    if not is_support(battle.kind[supporter]) or battle.result[supporter] & (CUT | VOID):
        return
    if battle.aim[supporter] == attacker or _depends_on(tables, battle, attacker, battle.aim[supporter]):
        return
    battle.result[supporter] |= CUT
    battle.support[battle.target[supporter]] -= 1
    forget_disloyalty(battle, supporter)
