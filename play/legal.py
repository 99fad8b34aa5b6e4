"""A turn's legal orders as text, and a client's orders held to them."""

from collections.abc import Iterable

from ..envs.board import WINTER
from ..envs.errors import InputError
from ..envs.notation import orders_text
from ..envs.objections import check_orders
from ..envs.turns import Turns


def legal_orders(turn: Turns) -> dict[str, list[str]]:
    """The legal orders by province, in a batch of one turn or of none."""
    return {
        turn.map.locations[province]: sorted(orders_text(turn.map, turn.views["phase"][0], turn.options_of(row)))
        for row, province in enumerate(turn.province)
    }


def checked_orders(turn: Turns, texts: Iterable[str]) -> list[str]:
    """The orders in the package's spelling. One bad order refuses them all, and the error gives the cause of each."""
    checked, given = check_orders(turn, texts), dict[str, str]()
    if problems := [f"{one.text!r} is not a legal order. {one.problem}" for one in checked if one.problem]:
        raise InputError(" ".join(problems))
    for order in (one.order for one in checked if one.order):
        if (province := order[2:5]) in given:
            raise InputError(f"{given[province]!r} and {order!r} are both for {province}.")
        given[province] = order
    if turn.views["phase"][0] == WINTER and len(given) > abs(quota := int(turn.quota[0])):
        raise InputError(f"You may {'build' if quota > 0 else 'disband'} only {abs(quota)}, not {len(given)}.")
    return list(given.values())
