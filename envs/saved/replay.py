"""Replays a saved game on the compiled engine, to compare its positions with the record or to review its press.

Writers differ in which empty phases they list, so the replay and the record are matched by date (`phase_moment`), and
not by their number of phases.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..board import FALL_RETREATS, NOBODY, PHASES_PER_YEAR, WINTER, Array, Record, is_movement, is_retreats
from ..engine.batch import Engine
from ..errors import InputError
from ..maps import GameMap
from ..notation import piece_text
from ..orders import DISLODGED
from ..positions import COMPLETED, board_state, phase_moment, phase_name, state_board
from ..press.commitments import Agreement
from ..press.deeds import Deeds
from ..press.review import Review, hidden_from_each, review
from ..submission import submit
from .games import SavedGame, SavedPhase

Facts = set[tuple[str, str]]  # a power, and one of its units or centres
_MOST_SHOWN = 10


@dataclass(frozen=True)
class Mismatch:
    phase: str  # whose orders led to something other than the record's next position
    what: str


def _moment(board: Record) -> int:
    return int(board["year"]) * PHASES_PER_YEAR + int(board["phase"])


def _facts(state: dict[str, Any], key: str) -> Facts:
    return {(power, item) for power, items in state[key].items() for item in items}


def _captured(game_map: GameMap, centres: Facts, units: Facts) -> Facts:
    """Return who would own the centres if they changed hands now."""
    held = {unit[2:5]: power for power, unit in units if unit[0] != "*"}
    taken = {place: power for place, power in held.items() if game_map.tables["is_centre"][game_map.index[place]]}
    return {(power, place) for place, power in ({place: power for power, place in centres} | taken).items()}


def _describe(kind: str, ours: Facts, theirs: Facts) -> list[str]:
    return [
        f"{kind} only in the {side}: {', '.join(f'{power} {item}' for power, item in sorted(only))}"
        for side, only in (("replay", ours - theirs), ("record", theirs - ours))
        if only
    ]


class _Replay:
    def __init__(self, game_map: GameMap, first: SavedPhase) -> None:
        self.map, self.engine = game_map, Engine(game_map.name)
        self.engine.map = game_map  # with the record's rules
        self.refused: list[str] = []
        self.adopt(first)

    def adopt(self, phase: SavedPhase) -> None:
        self.boards = state_board(self.map, phase.state)
        self.dislodged: Facts = {fact for fact in _facts(phase.state, "units") if fact[1][0] == "*"}
        self.old_centres: Array = self.boards["centre"][0].copy()  # as they were when the season's moves began

    def play(self, texts: dict[str, list[str]]) -> None:
        board, before = self.boards[0], self.boards.copy()[0]
        orders, refused = submit(self.map, board, texts)
        self.refused += [f"{power} {text[:60]!r}" for power, own in refused.items() for text in own]
        results = self.engine.step(self.boards, orders[None])[0]
        board["done"], board["winner"] = False, NOBODY  # only the record says when a game is over
        if is_movement(before["phase"]):
            self.old_centres = before["centre"]
            self.dislodged = {
                (self.map.powers[before["owner"][place]], f"*{piece_text(self.map, before['piece'][place])}")
                for place in np.flatnonzero(results & DISLODGED)
            }

    def catch_up(self, moment: float) -> None:
        """Play, without orders, any retreat or winter phases before `moment` that the record leaves out."""
        while _moment(self.boards[0]) < moment and not is_movement(self.boards["phase"][0]):
            self.play({})

    def differences(self, phase: SavedPhase, *, is_last: bool) -> list[str]:
        state = board_state(self.map, self.boards[0])
        units, centres = _facts(state, "units"), _facts(state, "centers")
        their_units, their_centres = _facts(phase.state, "units"), _facts(phase.state, "centers")
        stage = None if phase.name == COMPLETED else phase_moment(self.map, phase.name) % PHASES_PER_YEAR
        if stage is None:
            units = {fact for fact in units if fact[1][0] != "*"}
        elif is_retreats(stage):
            # A dislodged unit with nowhere to go is removed at once by some judges, and a phase later by others.
            taken = {unit[2:5] for _, unit in units if unit[0] != "*"}
            free = {f"*{u}" for own in state["retreats"].values() for u in own if {e[:3] for e in own[u]} - taken}
            doomed = {fact for fact in self.dislodged if fact[1] not in free}
            units, their_units = units - doomed, their_units - doomed
        if centres != their_centres and (stage == FALL_RETREATS or (stage == WINTER and not is_last)):
            # Writers hand centres over before the fall's retreats, after them, or after the winter.
            owners = enumerate(self.old_centres.tolist())
            old = {(self.map.powers[power], self.map.locations[place]) for place, power in owners if power != NOBODY}
            if their_centres == old or (stage == FALL_RETREATS and their_centres == _captured(self.map, old, units)):
                centres = their_centres
        return _describe("units", units, their_units) + _describe("centres", centres, their_centres)

    def finish(self, orders: dict[str, list[str]] | None, end: SavedPhase) -> list[str]:
        """Return the differences from a finished game's last position.

        A game may be drawn before its last phase is played, or end after that phase or the ones it leads to.
        """
        found = self.differences(end, is_last=True)
        if found and orders is not None:
            self.play(orders)
            found = self.differences(end, is_last=True)
        while found and not is_movement(self.boards["phase"][0]):
            self.play({})
            found = found if self.differences(end, is_last=True) else []
        return found


def mismatches(game: SavedGame) -> Iterator[Mismatch]:
    """Yield each difference from the record. The replay goes on from the record, so one fault spoils no more."""
    replay = _Replay(game.map, game.phases[0])
    orders: dict[str, list[str]] = {}
    for phase, following in itertools.pairwise(game.phases):
        now, then = phase_moment(game.map, phase.name), phase_moment(game.map, following.name)
        orders |= phase.orders
        replay.refused.clear()
        is_due = now == _moment(replay.boards[0]) and now != then  # not so where the record has an empty phase
        if following.name == COMPLETED:
            found = replay.finish(orders if is_due else None, following) if now != then else []
        else:
            if is_due:
                replay.play(orders)
            replay.catch_up(then)
            found = replay.differences(following, is_last=following is game.phases[-1])
            if _moment(replay.boards[0]) < then:
                found = [f"the record leaves out {phase_name(game.map, replay.boards[0])}"]
        if now != then:  # a phase that is listed twice is played once
            orders = {}
        if found:
            hint = [f"orders refused: {', '.join(replay.refused[:_MOST_SHOWN])}"] if replay.refused else []
            yield Mismatch(phase.name, "; ".join(found + hint))
            try:
                replay.adopt(following)
            except InputError:  # the record's position cannot be, so ours is the better guess
                continue


def reviews(game: SavedGame, *, fog: bool = False) -> Iterator[tuple[SavedPhase, Review | None]]:
    """Yield each phase with the review of its press, or None if it was never played or its position is impossible."""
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
