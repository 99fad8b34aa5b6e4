"""A saved game as one HTML file."""

from collections.abc import Iterator

from ...envs.saved.games import SavedGame, SavedPhase
from ...envs.saved.replay import mismatches
from ...envs.saved.reviews import reviews
from .drawing import drawing
from .frames import frame
from .templates import render


def replay_page(game: SavedGame, title: str) -> bytes:
    """Results come from our own adjudication, so the page says where the record disagrees with it."""
    frames, notes = [], []
    differences = {mismatch.phase: mismatch.what for mismatch in mismatches(game)}
    for phase, review in reviews(game):
        frames.append(frame(phase, review).model_dump(exclude_defaults=True))
        notes.append(" ".join(_notes(phase, differences.get(phase.name), is_played=review is not None)))
    data = {"drawing": drawing(game.map.name).model_dump(), "frames": frames, "notes": notes}
    return render("detente.reports.pages", "replay.html", title=title, data=data)


def _notes(phase: SavedPhase, difference: str | None, *, is_played: bool) -> Iterator[str]:
    if difference:
        yield f"The record's next position is not what these orders lead to ({difference})."
    if any(phase.orders.values()) and not is_played:
        yield "This position cannot be played, so its orders are left out."
    if phase.unread_messages:
        yield f"Messages that could not be read: {phase.unread_messages}."
