"""What the model reads: facts about one view, never advice.

The text runs from what changes least to what changes most (rules, board, seat), so that turns share long prefixes.
"""

from collections.abc import Iterable

import numpy as np

from ..board import FIRST_YEAR, NOBODY, WINTER, Array, Record, is_retreats
from ..maps import GameMap
from ..notation import piece_text
from ..teams import allies
from ..turns import Turns

INSTRUCTIONS = "You play Diplomacy. Write one order per line."
FREE_INSTRUCTIONS = (
    "You play Diplomacy. Write one order per line between <orders> and </orders>. With X, Y and Z for provinces, an "
    "army may hold (A X H), move (A X - Y), support (A X S F Y, A X S F Y - Z), retreat (A X R Y), disband (A X D) or "
    "be built (A X B). A fleet (F) may also convoy (F X C A Y - Z)."
)
_PHASES = ("Spring {} moves", "Spring {} retreats", "Fall {} moves", "Fall {} retreats", "Winter {}")


def turn_text(turns: Turns, turn: int, *, own_only: bool = False) -> str:
    view = turns.views[turns.view_index[turn]]
    powers = [turns.power[turn]] if own_only else range(len(turns.map.powers))
    return f"{_board_text(turns.map, view, powers)}\n{_seat_text(turns, turn, view)}"


def _board_text(game_map: GameMap, view: Record, powers: Iterable[int]) -> str:
    seen = view["hidden"] == 0
    year = int(view["year"]) - FIRST_YEAR + game_map.first_year
    phase = "The game is over" if view["done"] else _PHASES[view["phase"]].format(year)
    lines = [f"Map: {game_map.name}. {phase}."]
    is_centre = game_map.tables["is_centre"] != 0
    for label, centres in (("Unowned", seen & (view["centre"] == NOBODY)), ("In fog", ~seen)):
        if names := _places(game_map, np.flatnonzero(is_centre & centres)):
            lines.append(f"{label}: {names}")
    for number in powers:
        facts = {
            "": _units(game_map, view["piece"][seen & (view["owner"] == number)]),
            "dislodged ": _units(game_map, view["dislodged_piece"][seen & (view["dislodged_owner"] == number)]),
            "owns ": _places(game_map, np.flatnonzero(seen & (view["centre"] == number))),
        }
        if any(facts.values()):
            stated = "; ".join(label + text for label, text in facts.items() if text)
            lines.append(f"{game_map.powers[number].title()}: {stated}")
    return "\n".join(lines)


def _seat_text(turns: Turns, turn: int, view: Record) -> str:
    """Names the turn's rows in the order of the lines to come."""
    seat, quota = f"You are {turns.map.powers[turns.power[turn]].title()}.", turns.quota[turn]
    seat += ally_text(turns, turn, " Your ally is {}.")
    provinces = turns.province[turns.first_row[turn] : turns.first_row[turn + 1]]
    if not len(provinces):
        return f"{seat} You have no orders to give."
    if quota > 0:
        return f"{seat} Build up to {quota}, or waive, in: {_places(turns.map, provinces)}"
    if is_retreats(view["phase"]):
        return f"{seat} Retreat or disband: {_units(turns.map, view['dislodged_piece'][provinces])}"
    task = f"Disband {-quota} of" if view["phase"] == WINTER else "Order"
    return f"{seat} {task}: {_units(turns.map, view['piece'][provinces])}"


def ally_text(turns: Turns, turn: int, form: str) -> str:
    """The name of the power's ally in a form, or nothing if it has none."""
    ally = allies(turns)[turn] if turns.views["team"][turns.view_index[turn]] else NOBODY
    return "" if ally == NOBODY else form.format(turns.map.powers[ally].title())


def _units(game_map: GameMap, pieces: Array) -> str:
    return " ".join(piece_text(game_map, piece) for piece in pieces.tolist())


def _places(game_map: GameMap, provinces: Array) -> str:
    return " ".join(game_map.locations[province] for province in provinces)
