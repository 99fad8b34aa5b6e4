"""A saved game as one HTML file."""

from collections.abc import Iterator

from ...envs.saved.games import SavedGame, SavedPhase
from ...envs.saved.replay import mismatches
from .drawing import drawing
from .frames import frames
from .moments import Values, moments
from .records import Frame
from .templates import render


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
