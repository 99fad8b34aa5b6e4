"""A saved game as one HTML file."""

from collections.abc import Iterator

import numpy as np

from ...envs.positions import COMPLETED, state_board
from ...envs.saved.games import SavedGame, SavedPhase
from ...envs.saved.replay import mismatches
from ...envs.turns import Player
from ...league.recorded import positions
from ...policies.search.advice import position_values
from .drawing import drawing
from .frames import frames
from .records import Frame
from .templates import render
from .turning_points import Values, moments


def replay_page(game: SavedGame, title: str, values: Values | None = None) -> bytes:
    """Results come from our own adjudication, so the page says where the record disagrees with it."""
    shown, differences = list(frames(game)), {mismatch.phase: mismatch.what for mismatch in mismatches(game)}
    data = {
        "drawing": drawing(game.map.name).model_dump(),
        "frames": [frame.model_dump(exclude_defaults=True) for frame in shown],
        "notes": [
            " ".join(_notes(phase, frame, differences.get(phase.name)))
            for phase, frame in zip(game.phases, shown, strict=True)
        ],
        "moments": [moment._asdict() for moment in moments(game, values)],
        "values": values,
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
    """None if the player forecasts no scores. A finished game ends with its real ones."""
    played = (boards for _, boards in positions(game))
    boards = [state_board(game.map, one.state) if one.name == COMPLETED else next(played) for one in game.phases]
    scores = position_values(player, game.map, np.concatenate(boards, dtype=boards[0].dtype))
    if scores is None:
        return None
    return [{power: round(one, 4) for power, one in zip(game.map.powers, own, strict=True)} for own in scores.tolist()]
