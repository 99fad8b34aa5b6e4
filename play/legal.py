"""A turn's legal orders as text, and a client's orders held to them."""

from collections.abc import Iterable
from http import HTTPStatus

from ..envs.board import WINTER
from ..envs.notation import orders_text, parse_order
from ..envs.press.commitments import province_of_order
from ..envs.submission import as_offered
from ..envs.turns import Turns
from .errors import RefusalError


def legal_orders(turn: Turns) -> dict[str, list[str]]:
    """By province. `turn` is one turn, or none."""
    return {
        turn.map.locations[province]: sorted(orders_text(turn.map, turn.views["phase"][0], turn.options_of(row)))
        for row, province in enumerate(turn.province)
    }


def checked_orders(turn: Turns, texts: Iterable[str]) -> list[str]:
    """In the package's spelling. One bad order refuses them all."""
    game_map, view, rows = turn.map, turn.views[0], {int(place): row for row, place in enumerate(turn.province)}
    is_winter, given = view["phase"] == WINTER, dict[int, str]()
    for text in texts:
        if is_winter and text.strip().upper() == "WAIVE":
            continue
        order = parse_order(game_map, view, text)
        province = province_of_order(game_map, order)
        offered = as_offered(game_map, order, turn.options_of(rows[province]).tolist()) if province in rows else 0
        if not (spelled := orders_text(game_map, view["phase"], [offered])):
            raise _illegal(f"{text!r} is not a legal order for you now. Your view lists those that are.")
        if province in given:
            raise _illegal(f"{given[province]!r} and {text!r} are both for {game_map.locations[province]}.")
        given[province] = spelled[0]
    if is_winter and len(given) > abs(quota := int(turn.quota[0])):
        raise _illegal(f"You may {'build' if quota > 0 else 'disband'} only {abs(quota)}, not {len(given)}.")
    return list(given.values())


def _illegal(message: str) -> RefusalError:
    return RefusalError(HTTPStatus.UNPROCESSABLE_ENTITY, message)
