"""How the backstabber breaks a peace."""

import numpy as np

from ..board import FALL_MOVES, NOBODY
from ..orders import MOVE, SUPPORT_MOVE, kind_of
from ..press.deeds import Aim, aim_of
from .pledges import Pledges


def stab(me: Pledges) -> None:
    """Change a fall's plan to take partners' centres: an empty one with one spare unit, and a held one with two."""
    if me.board["phase"] != FALL_MOVES:
        return
    spare = [unit for unit in me.plan if unit not in me.promised and not me.is_taking_centre(unit)]
    for centre in np.flatnonzero(np.isin(me.board["centre"], list(me.partners))).tolist():
        occupier = me.board["owner"][centre]
        movers = [(unit, move) for unit in spare if (move := _option(me, unit, MOVE, Aim(unit, centre)))]
        if occupier == me.power:
            continue
        if movers and occupier == NOBODY:
            orders = dict(movers[:1])
        elif len(movers) > 1:
            (mover, move), (helper, _) = movers[:2]
            orders = {mover: move, helper: _option(me, helper, SUPPORT_MOVE, Aim(mover, centre))}
        else:
            continue
        me.plan |= orders
        spare = [unit for unit in spare if unit not in orders]


def _option(me: Pledges, unit: int, kind: int, aim: Aim) -> int:
    return next((one for one in me.options[unit] if kind_of(one) == kind and aim_of(me.map, one) == aim), 0)
