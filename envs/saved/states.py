"""A position as people and other programs write it, put into the `diplomacy` package's spelling."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from ..board import make_piece
from ..errors import InputError
from ..maps import GameMap
from ..positions import COMPLETED, phase_moment, unit_text
from ..vocabulary import find_place, words

T = TypeVar("T")


def read_state(
    game_map: GameMap,
    name: str,
    units: Mapping[str, Sequence[str]],
    centers: Mapping[str, Sequence[str]],
    retreats: Mapping[str, Mapping[str, Sequence[str]]],
) -> dict[str, Any]:
    """Powers, units and places may be in any case, and places may have any of their names.

    A retreat to no known place is kept as it is written, because dipcc lists notes of its own among them.
    """
    name = name.strip().upper()
    phase_moment(game_map, name)
    ways: dict[str, dict[str, list[str]]] = {}
    for power, listed in by_power(game_map, retreats if name.endswith(("R", "RETREATS")) else {}).items():
        dislodged = {_unit(game_map, unit).lstrip("*"): ends for unit, ends in listed.items()}
        ways[power] = {unit: [_retreat(game_map, unit, end) for end in ends] for unit, ends in dislodged.items()}
    placed = {power: {_unit(game_map, unit) for unit in own} for power, own in by_power(game_map, units).items()}
    for power, own in ways.items():  # some writers put no star on a dislodged unit, or list it only here
        unstarred = {unit for unit in own if f"*{unit}" not in placed.get(power, ())}
        placed[power] = placed.get(power, set()) - unstarred | {f"*{unit}" for unit in own}
    return {
        "name": name,
        "units": {power: sorted(u for u in own if name != COMPLETED or u[0] != "*") for power, own in placed.items()},
        "centers": {
            power: sorted({_centre(game_map, centre) for centre in own})
            for power, own in by_power(game_map, centers).items()
        },
        "retreats": ways,
    }


def by_power(game_map: GameMap, entries: Mapping[str, T]) -> dict[str, T]:
    """Writers list powers that are out of the game, or not in this variant, with nothing, or leave them out."""
    named = {game_map.powers[game_map.power_index(name.strip())]: entry for name, entry in entries.items() if entry}
    if len(named) < sum(map(bool, entries.values())):
        raise InputError(f"A power is listed twice among {', '.join(entries)}.")
    return named


@functools.lru_cache(maxsize=1 << 12)
def _unit(game_map: GameMap, text: str) -> str:
    match words(game_map, text[:100]):
        case [("unit", letter), ("place", place)] if len(text) <= 100:
            return unit_text(game_map, f"{'*' * text.lstrip().startswith('*')}{letter} {place}")
    return unit_text(game_map, text)


def _centre(game_map: GameMap, text: str) -> str:
    if not (place := text if text in game_map.index else find_place(game_map, text)):
        raise InputError(f"{text[:40]!r} is not a place on the {game_map.name} map.")
    return place[:3]


def _retreat(game_map: GameMap, unit: str, text: str) -> str:
    """A fleet's coast may be left out where it can reach only one."""
    place = find_place(game_map, text) or text.strip().upper()
    can_move = game_map.tables["can_move"][make_piece(game_map.index[unit[2:]], unit[0] == "F")]
    coasts = [one for one, number in game_map.index.items() if one[:3] == place and can_move[number]]
    return coasts[0] if len(coasts) == 1 else place
