"""An order as one 32-bit integer, and its result as bit flags. The accessors take integers or arrays."""

from .board import Ints
from .compiled import inlined

NO_ORDER = 0
HOLD, MOVE, MOVE_VIA, SUPPORT_HOLD, SUPPORT_MOVE, CONVOY, RETREAT, DISBAND, BUILD, WAIVE = range(1, 11)
ORDER_KINDS = 11

# What became of an order. No flag means that it succeeded.
BOUNCED, CUT, VOID, NO_CONVOY, DISRUPTED, DISLODGED, DISBANDED, IN_DOUBT, ILLEGAL = (1 << bit for bit in range(9))

_PIECE_SHIFT, _TARGET_SHIFT, _DESTINATION_SHIFT = 4, 13, 22
_KIND_MASK, _PIECE_MASK, _LOCATION_MASK = 15, 511, 255


@inlined
def make_order(kind: Ints, piece: Ints, target: Ints = 0, destination: Ints = 0) -> Ints:
    """`target` is the piece that is supported or convoyed, and `destination` a location. Unused parts are 0."""
    return kind | piece << _PIECE_SHIFT | target << _TARGET_SHIFT | destination << _DESTINATION_SHIFT


@inlined
def kind_of(order: Ints) -> Ints:
    return order & _KIND_MASK


@inlined
def piece_of(order: Ints) -> Ints:
    return order >> _PIECE_SHIFT & _PIECE_MASK


@inlined
def target_of(order: Ints) -> Ints:
    return order >> _TARGET_SHIFT & _PIECE_MASK


@inlined
def destination_of(order: Ints) -> Ints:
    return order >> _DESTINATION_SHIFT & _LOCATION_MASK


@inlined
def is_move(kind: Ints) -> Ints:
    return (kind == MOVE) | (kind == MOVE_VIA)


@inlined
def is_support(kind: Ints) -> Ints:
    return (kind == SUPPORT_HOLD) | (kind == SUPPORT_MOVE)
