"""A saved game's phases, each adjudicated again from the record's own position, with its press held against it."""

from collections.abc import Iterator

from ..engine.batch import Engine
from ..errors import InputError
from ..positions import COMPLETED, state_board
from ..press.commitments import Agreement
from ..press.deeds import Deeds
from ..press.review import Review, hidden_from_each, review
from ..submission import submit
from .games import SavedGame, SavedPhase


def reviews(game: SavedGame, *, fog: bool = False) -> Iterator[tuple[SavedPhase, Review | None]]:
    """Every phase. None stands for one that was never played, or whose position cannot be."""
    engine = Engine(game.map.name, fog=fog)
    engine.map = game.map  # with the record's rules
    alliances: tuple[Agreement, ...] = ()
    for phase, following in zip(game.phases, [*game.phases[1:], None], strict=True):
        is_open = following is None or following.name in (COMPLETED, phase.name)
        found = None if phase.name == COMPLETED or (is_open and not phase.orders) else _review(engine, phase, alliances)
        alliances = found.alliances if found else alliances
        yield phase, found


def _review(engine: Engine, phase: SavedPhase, alliances: tuple[Agreement, ...]) -> Review | None:
    try:
        boards = state_board(engine.map, phase.state)
    except InputError:
        return None
    orders, _ = submit(engine.map, boards[0], phase.orders)
    results = engine.step(boards.copy(), orders[None])[0]
    deeds = Deeds(engine.map, boards[0], orders, results)
    return review(deeds, phase.messages, alliances, hidden_from_each(engine, boards[0]))
