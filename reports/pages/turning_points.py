"""The moments that a replay marks on its chart: turning points, betrayals, and each power's costliest turns."""

import itertools
from collections.abc import Iterator
from typing import Literal, NamedTuple

from ...envs.saved.games import SavedGame
from ..analysis import analyse

_COSTLIEST = 3  # turns for each power
_LEAST_COST = 0.01  # of value, below which a fall is not worth a mark

Values = list[dict[str, float]]  # by phase, then by power


class Moment(NamedTuple):
    phase: int  # its place in the game
    kind: Literal["turning", "betrayal", "costly"]
    powers: list[str]  # first the one that it is about
    text: str


def moments(game: SavedGame, values: Values | None) -> list[Moment]:
    """In the order of the game."""
    found, numbers = analyse(game), {phase.name: number for number, phase in enumerate(game.phases)}
    turning = [
        Moment(numbers[one["phase"]], "turning", [one["power"]], f"{one['power'].title()} {one['what']}")
        for one in found["turning_points"]
    ]
    betrayals = [
        Moment(
            numbers[one["phase"]],
            "betrayal",
            [one["power"], one["victim"]],
            f"{one['power'].title()} betrayed {one['victim'].title()} with {one['order']}",
        )
        for one in found["betrayals"]
    ]
    return sorted([*turning, *betrayals, *(_costliest(game, values) if values else ())], key=lambda one: one.phase)


def _costliest(game: SavedGame, values: Values) -> Iterator[Moment]:
    """A turn runs from one movement phase to the next, so that it includes the retreats and builds that it led to."""
    starts = [
        (number, own)
        for number, (phase, own) in enumerate(zip(game.phases, values, strict=True))
        if phase.name.endswith(("M", "MOVEMENT")) or number == len(values) - 1
    ]
    for power in game.map.powers:
        turns = [(number, before[power], after[power]) for (number, before), (_, after) in itertools.pairwise(starts)]
        for number, before, after in sorted(turns, key=lambda turn: turn[2] - turn[1])[:_COSTLIEST]:
            if before - after >= _LEAST_COST:
                yield Moment(
                    number, "costly", [power], f"{power.title()}'s value fell from {before:.0%} to {after:.0%}"
                )
