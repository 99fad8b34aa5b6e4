"""What a board remembers of how each power has played: its last orders, and fading counts of its earlier ones."""

from ..board import ATTACKS, FAILED, HELPS_OTHERS, HELPS_OWN, MAX_POWERS, MOVES, NOBODY, ORDERS, REPEATS, Array, Record
from ..compiled import inlined
from ..orders import (
    BOUNCED,
    CONVOY,
    ILLEGAL,
    NO_CONVOY,
    SUPPORT_MOVE,
    VOID,
    destination_of,
    is_move,
    is_support,
    kind_of,
    target_of,
)
from .rules import province_of, unsigned

ONE_ORDER = 64  # what an order adds to a count. Every count then loses an eighth in each movement phase.


@inlined
def remember_orders(tables: Record, board: Record, orders: Array, results: Array) -> None:
    """Record the legal orders of the units in `last_owner`. A unit that had none gets NO_ORDER, and counts as a hold.

    A move, or its support, is an attack on the power whose unit stood in its destination, or else whose centre that is.
    """
    for power in range(tables.powers):
        for column in range(ATTACKS + MAX_POWERS):
            board.conduct[power, column] -= (board.conduct[power, column] + 7) >> 3
    for province in range(tables.provinces):
        power = board.last_owner[province]
        if power == NOBODY:
            board.last_order[province] = 0
            continue
        order, counts = orders[province] * (results[province] & ILLEGAL == 0), board.conduct[unsigned(power)]
        kind = kind_of(order)
        counts[ORDERS] += ONE_ORDER
        counts[MOVES] += ONE_ORDER * is_move(kind)
        counts[FAILED] += ONE_ORDER * (results[province] & (BOUNCED | VOID | NO_CONVOY) != 0)
        counts[REPEATS] += ONE_ORDER * (order == board.last_order[province])
        board.last_order[province] = order
        is_own = board.last_owner[province_of(tables, target_of(order))] == power
        counts[unsigned(HELPS_OWN if is_own else HELPS_OTHERS)] += ONE_ORDER * (is_support(kind) | (kind == CONVOY))
        aim = tables.province[unsigned(destination_of(order))]
        victim = board.centre[aim] if board.last_owner[aim] == NOBODY else board.last_owner[aim]
        is_attack = (is_move(kind) | (kind == SUPPORT_MOVE)) & (victim != NOBODY) & (victim != power)
        counts[unsigned(ATTACKS + victim)] += ONE_ORDER * is_attack
