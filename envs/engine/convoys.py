"""Which armies go by sea, and which convoys are disrupted. In a paradox the convoy fails, as in the package."""

from ..board import NOBODY, Record, location_of
from ..compiled import inlined
from ..orders import (
    CONVOY,
    DISRUPTED,
    IN_DOUBT,
    MOVE,
    MOVE_VIA,
    NO_CONVOY,
    SUPPORT_HOLD,
    SUPPORT_MOVE,
    VOID,
    is_move,
    is_support,
)
from .battle import contest, weigh_forces
from .supports import cut_support


@inlined
def _carries(battle: Record, fleet: int) -> bool:
    """Whether a convoy order matches its army's move."""
    army = battle.target[fleet]
    return is_move(battle.kind[army]) and battle.aim[army] == battle.aim[fleet]


@inlined
def _is_overland(tables: Record, board: Record, battle: Record, army: int) -> bool:
    return tables.can_reach[board.piece[army], battle.aim[army]]


@inlined
def _offered_by_own_fleet(tables: Record, board: Record, battle: Record, army: int) -> bool:
    for slot in range(battle.unit_count):
        fleet = battle.units[slot]
        if tables.sea[fleet] & battle.seas[army] and board.owner[fleet] == board.owner[army]:
            return True
    return False


@inlined
def _embark(tables: Record, board: Record, battle: Record, army: int) -> None:
    """Find the army's routes among the fleets that offer to carry it, and keep the fleets on those routes."""
    overland = _is_overland(tables, board, battle, army)
    offered, used = battle.seas[army], 0
    if offered and (
        battle.kind[army] == MOVE_VIA or not overland or _offered_by_own_fleet(tables, board, battle, army)
    ):
        routes, end = tables.outbound, battle.aim[army]
        port = offered & tables.sea[end]  # the package counts a fleet that convoys an army into its own port
        for route in range(routes.first[army, end], routes.first[army, end + 1]):
            if not routes.seas[route] & ~offered:
                battle.routes[army, battle.route_count[army]] = routes.seas[route] | port
                battle.route_count[army] += 1
                used |= routes.seas[route] | port
    battle.seas[army] = used
    if used:
        battle.convoyed[battle.convoyed_count] = army
        battle.convoyed_count += 1
        return
    battle.kind[army] = MOVE
    if not overland:
        battle.result[army] = NO_CONVOY


@inlined
def plan_convoys(tables: Record, board: Record, battle: Record) -> None:
    for slot in range(battle.convoyer_count):
        fleet = battle.convoyers[slot]
        if _carries(battle, fleet):
            battle.seas[battle.target[fleet]] |= tables.sea[fleet]
    for slot in range(battle.mover_count):
        unit = battle.movers[slot]
        if (battle.kind[unit] == MOVE_VIA) | (battle.seas[unit] != 0) | (not _is_overland(tables, board, battle, unit)):
            _embark(tables, board, battle, unit)
    for slot in range(battle.convoyer_count):
        fleet = battle.convoyers[slot]
        if not _carries(battle, fleet):
            battle.result[fleet] = VOID
        elif not battle.seas[battle.target[fleet]] & tables.sea[fleet]:
            battle.result[fleet] = VOID | NO_CONVOY


@inlined
def _leads_to_support(tables: Record, board: Record, battle: Record, unit: int, kind: int, sea: int) -> bool:
    """Whether the chain of supports and convoys from `unit` comes to a support of that kind in `sea`."""
    for _ in range(battle.unit_count):  # a longer chain has gone round in a circle
        if not is_support(battle.kind[unit]) and battle.kind[unit] != CONVOY:
            return False
        if battle.kind[unit] == kind and battle.aim[unit] == sea:
            return True
        location, unit = battle.aim_location[unit], battle.aim[unit]
        if location >= tables.provinces and location != location_of(board.piece[unit]):
            return False
    return False


@inlined
def _is_threatened(tables: Record, board: Record, battle: Record, army: int, fleet: int) -> bool:
    """Whether the fleet would be dislodged as supports stand, or its fate hangs on the army's own attack."""
    _, best, second = contest(battle, fleet)
    foreign, attacker = False, battle.first_attacker[fleet]
    while attacker != NOBODY:
        foreign |= battle.force[attacker] == best and board.owner[attacker] != board.owner[fleet]
        attacker = battle.next_attacker[attacker]
    if not foreign:
        return False
    defender = battle.aim[army]
    if _leads_to_support(tables, board, battle, defender, SUPPORT_HOLD, fleet):
        return True
    if battle.hold[fleet] == best:
        return False
    acts_there = battle.kind[defender] == MOVE or is_support(battle.kind[defender])
    return best > second or (acts_there and battle.aim[defender] == fleet)


@inlined
def _break_routes(battle: Record, army: int, sea: int) -> None:
    """Drop the routes through a sea. Like the package, one pass spares the route after each that it drops."""
    kept, spare = 0, False
    for route in range(battle.route_count[army]):
        seas = battle.routes[army, route]
        spare = not spare and seas & sea != 0
        if not spare:
            battle.routes[army, kept] = seas
            kept += 1
    battle.route_count[army] = kept


@inlined
def _disrupt(tables: Record, board: Record, battle: Record, verdict: int) -> None:
    """Give the verdict, IN_DOUBT or NO_CONVOY, to each army whose last route is threatened."""
    for index in range(battle.convoyed_count):
        army = battle.convoyed[index]
        for slot in range(battle.unit_count):
            fleet = battle.units[slot]
            if not tables.sea[fleet] & battle.seas[army] or not _is_threatened(tables, board, battle, army, fleet):
                continue
            _break_routes(battle, army, tables.sea[fleet])
            if battle.route_count[army] == 0 and (
                battle.kind[army] == MOVE_VIA
                or not _is_overland(tables, board, battle, army)
                or _leads_to_support(tables, board, battle, battle.aim[army], SUPPORT_MOVE, fleet)
            ):
                battle.result[army] = verdict
            if verdict == NO_CONVOY:
                battle.result[fleet] = DISRUPTED


@inlined
def _strand(battle: Record, army: int) -> None:
    battle.support[army] = battle.disloyal_support[army] = 0
    for slot in range(battle.unit_count):
        unit = battle.units[slot]
        if (is_support(battle.kind[unit]) or battle.kind[unit] == CONVOY) and battle.target[unit] == army:
            battle.disloyal[unit] = False
            if battle.result[unit] == 0:
                battle.result[unit] = NO_CONVOY


@inlined
def _land(tables: Record, board: Record, battle: Record, army: int, verdict: int) -> bool:
    """If the army has this verdict and has yet to land, let it, and cut the support there."""
    if battle.result[army] != verdict or battle.has_landed[army]:
        return False
    battle.result[army], battle.has_landed[army] = 0, True
    cut_support(tables, board, battle, army)
    return True


@inlined
def settle_convoys(tables: Record, board: Record, battle: Record) -> None:
    """Land the safe armies first: the supports that they cut may save or sink the others."""
    landed = battle.convoyed_count > 0
    while landed:
        landed = False
        weigh_forces(battle)
        for verdict in (IN_DOUBT, NO_CONVOY):
            _disrupt(tables, board, battle, verdict)
            for index in range(battle.convoyed_count):
                army = battle.convoyed[index]
                if verdict == NO_CONVOY and battle.result[army] == NO_CONVOY:
                    _strand(battle, army)
                else:
                    landed |= _land(tables, board, battle, army, 0 if verdict == IN_DOUBT else IN_DOUBT)
            if landed:
                break
