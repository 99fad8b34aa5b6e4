"""Checks typed orders against a turn's legal ones, and says what is wrong with each that is not legal."""

from collections.abc import Iterable
from typing import NamedTuple

from .board import NOBODY, WINTER, Record, is_fleet, is_movement, is_retreats, location_of, make_piece
from .errors import InputError
from .grammar import listed, read_wording, split_orders
from .maps import GameMap
from .notation import order_text, read_order
from .orders import (
    BUILD,
    CONVOY,
    DISBAND,
    HOLD,
    NO_ORDER,
    RETREAT,
    SUPPORT_HOLD,
    destination_of,
    is_move,
    kind_of,
    piece_of,
    target_of,
)
from .positions import order_givers
from .submission import as_offered
from .turns import Turns
from .vocabulary import place_names

MAX_ENTRIES = 200


class Checked(NamedTuple):
    """One entry of what a player typed. With neither an order nor a problem, it waives a build or keeps a unit."""

    text: str
    order: str | None = None  # in the package's spelling
    problem: str | None = None


def check_orders(turn: Turns, texts: Iterable[str]) -> list[Checked]:
    """Judge each order alone, for a `Turns` of one turn. A text may hold several orders."""
    checked: list[Checked] = []
    for text in (entry for lines in texts for entry in _entries(turn.map, lines)):
        if len(checked) == MAX_ENTRIES:
            raise InputError(f"At most {MAX_ENTRIES} orders can be read at once.")
        try:
            order = _legal_order(turn, text)
            is_idle = order == NO_ORDER or (turn.views["phase"][0] == WINTER and kind_of(order) == HOLD)
            checked.append(Checked(text, None if is_idle else order_text(turn.map, order)))
        except InputError as error:
            checked.append(Checked(text, problem=str(error)))
    return checked


def _entries(game_map: GameMap, text: str) -> list[str]:
    """Split a text into orders. The package reads a comma as a space, so "Army Paris, hold" stays one."""
    entries = split_orders(game_map, text)
    are_orders = any(not isinstance(read_wording(game_map, entry), str) for entry in entries)
    return entries if are_orders or isinstance(read_wording(game_map, text), str) else [text]


def _legal_order(turn: Turns, text: str) -> int:
    game_map, board = turn.map, turn.views[0]
    wording = read_wording(game_map, text)
    if not isinstance(wording, str) and wording.verb == "B" and not wording.unit.letter:
        site = game_map.index[wording.unit.place]
        if site >= game_map.provinces or not game_map.tables["shore"][site]:  # only one kind of unit can stand there
            text = f"{'AF'[site >= game_map.provinces]} {wording.unit.place} B"
    if (order := read_order(game_map, board, text)) == NO_ORDER:
        if turn.quota[0] <= 0:
            raise InputError("You have no build to waive.")
        return order
    province = _province(game_map, piece_of(order))
    rows = [row for row, place in enumerate(turn.province) if place == province]
    options = turn.options_of(rows[0]).tolist() if rows else []
    if offered := as_offered(game_map, order, options):
        return offered
    coasts = [one for one in options if _but_for_coasts(game_map, one) == _but_for_coasts(game_map, order)]
    named = destination_of(order) if kind_of(order) != BUILD else location_of(piece_of(order))
    if len(coasts) == 1 and (named < game_map.provinces or not is_fleet(piece_of(order))):
        return int(coasts[0])
    if coasts:
        choices = listed([order_text(game_map, one) for one in coasts], "or")
        raise InputError(f"{'Which coast?' if len(coasts) > 1 else 'That coast is out of reach.'} Order {choices}.")
    raise InputError(_out_of_turn(turn, order) or _out_of_reach(game_map, board, order))


def _province(game_map: GameMap, piece: int) -> int:
    return int(game_map.tables["province"][location_of(piece)])


def _but_for_coasts(game_map: GameMap, order: int) -> list[str]:
    return [word[:3] for word in order_text(game_map, order).removesuffix(" VIA").split()]


def _out_of_turn(turn: Turns, order: int) -> str | None:
    """Why the power cannot give this kind of order there now, if that is the cause."""
    game_map, board, power, quota = turn.map, turn.views[0], int(turn.power[0]), int(turn.quota[0])
    kind, province = kind_of(order), _province(game_map, piece_of(order))
    name, giver = place_names(game_map)[game_map.locations[province]], order_givers(board)[province]
    if kind == BUILD:
        reasons = {
            "Units are built in winter.": board["phase"] != WINTER,
            "You have no build this winter.": quota <= 0,
            f"{name} is not one of your home centres.": game_map.tables["home"][province] != power,
            f"You do not own {name}.": board["centre"][province] != power,
            f"{name} is not empty.": board["owner"][province] != NOBODY,
            f"A fleet cannot be built in {name}, which is inland.": True,
        }
    else:
        reasons = {
            f"The unit in {name} is {game_map.powers[giver].title()}'s, not yours.": giver != power,
            "Only a dislodged unit retreats.": kind == RETREAT and not is_retreats(board["phase"]),
            "A unit is disbanded only when it is dislodged, or in winter.": kind == DISBAND
            and is_movement(board["phase"]),
            "A dislodged unit must retreat or disband.": is_retreats(board["phase"]) and kind != RETREAT,
            "You have no unit to disband this winter.": board["phase"] == WINTER and kind == DISBAND,
            "In winter, units are only built or disbanded.": board["phase"] == WINTER,
        }
    return next((reason for reason, applies in reasons.items() if applies), None)


def _out_of_reach(game_map: GameMap, board: Record, order: int) -> str:
    """Why a unit cannot move, retreat, support or convoy as it was told to."""
    kind, piece, target = kind_of(order), piece_of(order), target_of(order)
    goal = _province(game_map, target if kind == SUPPORT_HOLD else make_piece(destination_of(order), 0))
    names = [place_names(game_map)[place] for place in game_map.locations]
    here, there = names[location_of(piece)], names[goal]
    if is_move(kind) or kind == RETREAT:
        if kind == RETREAT and game_map.tables["can_reach"][piece, goal]:
            cause = "is occupied" if board["owner"][goal] != NOBODY else "had a standoff, or the attack came from there"
            return f"{there} {cause}."
        return _no_way(game_map, piece, goal, may_sail=kind != RETREAT)
    if target == piece:
        return f"A unit cannot {'convoy' if kind == CONVOY else 'support'} itself."
    if kind == CONVOY:
        if not (is_fleet(piece) and game_map.tables["sea"][_province(game_map, piece)]):
            return "Only a fleet at sea can convoy."
        if is_fleet(target):
            return "Only an army can be convoyed."
        return f"No chain of fleets through {here} leads from {names[location_of(target)]} to {there}."
    if not game_map.tables["can_reach"][piece, goal]:
        return f"A unit supports only where it could move. {_no_way(game_map, piece, goal, may_sail=False)}"
    return _no_way(game_map, target, goal, may_sail=True)


def _no_way(game_map: GameMap, piece: int, goal: int, *, may_sail: bool) -> str:
    tables, start = game_map.tables, _province(game_map, piece)
    here, there = (place_names(game_map)[game_map.locations[place]] for place in (location_of(piece), goal))
    if start == goal:
        return f"The unit is in {there} already."
    if not is_fleet(piece) and not tables["can_stand"][make_piece(goal, 0)]:
        return f"An army cannot enter {there}."
    if is_fleet(piece) and not (tables["shore"][goal] or tables["sea"][goal]):
        return f"A fleet cannot enter {there}, which is inland."
    if goal in tables["borders"][start, : tables["border_count"][start]]:
        return f"{here} and {there} share no stretch of coast."
    could_sail = may_sail and not is_fleet(piece) and tables["shore"][start] and tables["shore"][goal]
    return f"{here} is not adjacent to {there}{', and no chain of fleets joins them' if could_sail else ''}."
