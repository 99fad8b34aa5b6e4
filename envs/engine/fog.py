"""Fog of war: a power sees the provinces of its own units and centres, and those next to them."""

from ..board import NOBODY, Array, Record
from ..compiled import kernel


@kernel
def hide(tables: Record, views: Array, power: Array) -> None:
    """Erase from each board, in place, all that its power cannot see."""
    for turn in range(len(views)):
        view, me = views[turn], power[turn]
        for province in range(tables.provinces):
            view.hidden[province] = True
        for province in range(tables.provinces):
            if view.owner[province] == me or view.centre[province] == me or view.dislodged_owner[province] == me:
                view.hidden[province] = False
                for step in range(tables.border_count[province]):
                    view.hidden[tables.borders[province, step]] = False
        for province in range(tables.provinces):
            if view.hidden[province]:
                view.owner[province] = view.centre[province] = view.dislodged_owner[province] = NOBODY
                view.piece[province] = view.dislodged_piece[province] = 0
            if view.dislodged_owner[province] != me:  # another's retreats tell of provinces out of sight
                view.retreats[province] = 0
            if view.last_owner[province] != me:  # and so do another's orders
                view.last_owner[province], view.last_order[province] = NOBODY, 0
