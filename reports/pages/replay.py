"""A saved game as one HTML file, whose chart marks turning points, betrayals and each power's costliest turns."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Literal, NamedTuple

import numpy as np

from ...envs.history import positions
from ...envs.positions import COMPLETED, state_board
from ...envs.saved.games import SavedGame, SavedPhase
from ...envs.saved.replay import mismatches
from ...envs.turns import Player
from ...league.grading import Grade
from ...policies.search.advice import position_values
from ..analysis import analyse
from .drawing import drawing
from .frames import frames
from .records import Frame
from .templates import render

_COSTLIEST = 3  # turns for each power
_LEAST_COST = 0.01  # of value, below which a fall is not worth a mark
Values = list[dict[str, float]]  # by phase, then by power


def replay_page(
    game: SavedGame, title: str, values: Values | None = None, grades: Sequence[Grade] | None = None
) -> bytes:
    """Results come from our own adjudication, so the page says where the record disagrees with it.

    With a review's `grades`, the costliest turns are those with the most regret, and the page shows better orders.
    """
    shown, differences = list(frames(game)), {mismatch.phase: mismatch.what for mismatch in mismatches(game)}
    data = {
        "drawing": drawing(game.map.name).model_dump(),
        "frames": [frame.model_dump(exclude_defaults=True) for frame in shown],
        "notes": [
            " ".join(_notes(phase, frame, differences.get(phase.name)))
            for phase, frame in zip(game.phases, shown, strict=True)
        ],
        "moments": [moment._asdict() for moment in moments(game, values, grades)],
        "mistakes": None if grades is None else [asdict(grade) for grade in mistakes(grades)],
        "values": values and [{power: round(one, 4) for power, one in own.items()} for own in values],
    }
    return render("detente.reports.pages", "replay.html", title=title, data=data)


def _notes(phase: SavedPhase, frame: Frame, difference: str | None) -> Iterator[str]:
    if difference:
        yield f"The record's next position is not what these orders lead to ({difference})."
    if any(phase.orders.values()) and not frame.is_played:
        yield "This position cannot be played, so its orders are left out."
    if phase.unread_messages:
        yield f"Messages that could not be read: {phase.unread_messages}."


def game_values(player: Player, game: SavedGame) -> Values | None:
    """The player's forecast of the final scores in each phase, or None. A finished game ends on the real scores."""
    played = (boards for _, boards in positions(game))
    boards = [state_board(game.map, one.state) if one.name == COMPLETED else next(played) for one in game.phases]
    scores = position_values(player, game.map, np.concatenate(boards, dtype=boards[0].dtype))
    if scores is None:
        return None
    return [dict(zip(game.map.powers, own, strict=True)) for own in scores.tolist()]


class Moment(NamedTuple):
    phase: int  # its place in the game
    kind: Literal["turning", "betrayal", "costly"]
    powers: list[str]  # first the one that it is about
    text: str


def moments(game: SavedGame, values: Values | None, grades: Sequence[Grade] | None = None) -> list[Moment]:
    """The turning points, betrayals and costliest turns, in the order of the game."""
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
    costly = [Moment(numbers[one.phase], "costly", [one.power], mistake_text(one)) for one in mistakes(grades or ())]
    if values and grades is None:
        costly = list(_costliest(game, values))
    return sorted([*turning, *betrayals, *costly], key=lambda one: one.phase)


def mistakes(grades: Sequence[Grade]) -> list[Grade]:
    """Each power's costliest turns, out of a review's grades, which have the largest regret first."""
    found: list[Grade] = []
    for grade in grades:
        if grade.regret >= _LEAST_COST and sum(one.power == grade.power for one in found) < _COSTLIEST:
            found.append(grade)
    return found


def mistake_text(grade: Grade) -> str:
    return f"{grade.power.title()} expected {grade.value:.1%}, and {grade.value + grade.regret:.1%} with better orders"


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
