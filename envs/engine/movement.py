"""Adjudicates a movement phase: convoys, then supports, then bounces, then dislodgements."""

from ..board import NOBODY, Array, Record, is_fleet, make_piece
from ..compiled import inlined
from ..orders import (
    BOUNCED,
    CUT,
    DISLODGED,
    DISRUPTED,
    ILLEGAL,
    MOVE_VIA,
    SUPPORT_HOLD,
    is_move,
    is_support,
)
from .battle import by_sea, contest, enter_orders, is_advancing, weigh_forces
from .convoys import plan_convoys, settle_convoys
from .supports import count_supports, cut_support, forget_disloyalty, void_disloyal_supports


@inlined
def _bounce(battle: Record, unit: int) -> None:
    battle.result[unit] |= BOUNCED
    battle.hold[unit] = 1


@inlined
def _is_head_to_head(battle: Record, unit: int) -> bool:
    other = battle.aim[unit]
    facing = is_move(battle.kind[other]) and battle.aim[other] == unit
    return facing and not by_sea(battle, unit) and not by_sea(battle, other)


@inlined
def _bounce_head_to_heads(board: Record, battle: Record) -> None:
    for slot in range(battle.mover_count):
        unit = battle.movers[slot]
        other = battle.aim[unit]
        if battle.result[unit] or not _is_head_to_head(battle, unit) or battle.result[other]:
            continue
        level = board.owner[unit] == board.owner[other] or battle.support[unit] == battle.support[other]
        lead = battle.support[unit] - battle.disloyal_support[unit]
        lead -= battle.support[other] - battle.disloyal_support[other]
        if level or lead <= 0:
            _bounce(battle, unit)
        if level or lead >= 0:
            _bounce(battle, other)
        void_disloyal_supports(battle, unit)
        void_disloyal_supports(battle, other)


@inlined
def _bounce_the_outmatched(battle: Record) -> bool:
    bounced = False
    for slot in range(battle.mover_count):
        unit = battle.movers[slot]
        if battle.result[unit] == 0:
            leader, best, second = contest(battle, battle.aim[unit])
            if leader != unit or best == second:
                _bounce(battle, unit)
                bounced = True
    return bounced


@inlined
def _bounce_self_dislodgements(board: Record, battle: Record) -> bool:
    """No power dislodges its own unit, or gives the support that does."""
    bounced = False
    for slot in range(battle.mover_count):
        unit = battle.movers[slot]
        defender = battle.aim[unit]
        if battle.result[unit] or board.owner[defender] == NOBODY or is_advancing(battle, defender):
            continue
        _, best, second = contest(battle, defender)
        if board.owner[defender] == board.owner[unit] or best - battle.disloyal_support[unit] <= second:
            _bounce(battle, unit)
            void_disloyal_supports(battle, unit)
            bounced = True
    return bounced


@inlined
def _cut_dislodged_supports(battle: Record) -> bool:
    """A support that an attack could not cut still ends when its unit is dislodged."""
    cut = False
    for slot in range(battle.mover_count):
        unit = battle.movers[slot]
        supporter = battle.aim[unit]
        if battle.result[unit] or not is_support(battle.kind[supporter]) or battle.result[supporter]:
            continue
        if battle.kind[unit] == MOVE_VIA and battle.aim[supporter] != unit:
            continue
        battle.result[supporter] |= CUT
        cut = True
        target = battle.target[supporter]
        if battle.kind[supporter] == SUPPORT_HOLD:
            battle.hold[target] -= 1
        elif battle.force[target]:
            battle.force[target] -= 1
            forget_disloyalty(battle, supporter)
    return cut


@inlined
def _fill_vacancy(battle: Record, province: int) -> None:
    """Let in a bounced unit that is now the strongest in a vacated province, then the one behind it, and so on."""
    while True:
        unit, best, second = contest(battle, province)
        if best == second or not battle.result[unit] & BOUNCED:
            return
        was_dislodged = battle.result[unit] & DISLODGED
        battle.result[unit] &= ~(BOUNCED | DISLODGED)
        if was_dislodged:
            return
        battle.hold[unit] = 0
        province = unit


@inlined
def _dislodge(board: Record, battle: Record) -> None:
    for slot in range(battle.mover_count):
        unit = battle.movers[slot]
        if battle.result[unit]:
            continue
        loser = battle.aim[unit]
        if board.owner[loser] != NOBODY and not is_advancing(battle, loser):
            battle.result[loser] = battle.result[loser] & ~DISRUPTED | DISLODGED
            battle.dislodged_by[loser] = unit
            if _is_head_to_head(battle, unit):
                battle.force[loser] = 0
            void_disloyal_supports(battle, unit)
        _fill_vacancy(battle, unit)


@inlined
def _retreats(tables: Record, board: Record, battle: Record, unit: int) -> int:
    """Where a dislodged unit may go, as `Board.retreats`. The package bars nothing after an attack by convoy."""
    piece, attacker = board.piece[unit], battle.dislodged_by[unit]
    allowed = 0
    for step in range(tables.move_count[piece]):
        end = tables.province[tables.moves[piece, step]]
        if by_sea(battle, attacker) or (end != attacker and contest(battle, end)[1] == 0):
            allowed |= 1 << step
    return allowed


@inlined
def _carry_out(tables: Record, board: Record, battle: Record, results: Array) -> None:
    for slot in range(battle.unit_count):
        unit = battle.units[slot]
        results[unit] = battle.result[unit] | ILLEGAL * battle.illegal[unit]
        if battle.result[unit] & DISLODGED:
            board.retreats[unit] = _retreats(tables, board, battle, unit)
            if board.retreats[unit]:
                board.dislodged_owner[unit], board.dislodged_piece[unit] = board.owner[unit], board.piece[unit]
            board.owner[unit], board.piece[unit] = NOBODY, 0
    # Lift every moving unit before setting any down, because units may move in a ring.
    for slot in range(battle.mover_count):
        unit = battle.movers[slot]
        if battle.result[unit] == 0:
            battle.lifted_owner[unit] = board.owner[unit]
            battle.lifted_piece[unit] = make_piece(battle.aim_location[unit], is_fleet(board.piece[unit]))
            board.owner[unit], board.piece[unit] = NOBODY, 0
    for slot in range(battle.mover_count):
        unit = battle.movers[slot]
        if battle.result[unit] == 0:
            end = battle.aim[unit]
            board.owner[end], board.piece[end] = battle.lifted_owner[unit], battle.lifted_piece[unit]


@inlined
def resolve_movement(tables: Record, board: Record, orders: Array, battle: Record, results: Array) -> None:
    enter_orders(tables, board, orders, battle)
    plan_convoys(tables, board, battle)
    count_supports(tables, board, battle)
    for slot in range(battle.mover_count):
        unit = battle.movers[slot]
        if battle.result[unit] == 0 and not by_sea(battle, unit):
            cut_support(tables, board, battle, unit)
    settle_convoys(tables, board, battle)
    weigh_forces(battle)
    _bounce_head_to_heads(board, battle)
    while (
        _bounce_the_outmatched(battle) or _bounce_self_dislodgements(board, battle) or _cut_dislodged_supports(battle)
    ):
        pass
    _dislodge(board, battle)
    _carry_out(tables, board, battle, results)
