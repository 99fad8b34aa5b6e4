"""The positions of saved games as an agent is shown them, and how often it orders what the players did."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..envs.board import Array, is_movement
from ..envs.engine.batch import Engine
from ..envs.errors import InputError
from ..envs.history import remember
from ..envs.positions import COMPLETED, state_board
from ..envs.rng import fold_in
from ..envs.saved.games import SavedGame, SavedPhase
from ..envs.submission import read_turn
from ..envs.turns import Player
from .matches import evaluation_seeds
from .results import YES_OR_NO, Interval, Mean


def positions(game: SavedGame) -> Iterator[tuple[SavedPhase, Array]]:
    """Each phase, and an array of its one board, which has the orders of the movement phase before it."""
    moved: SavedPhase | None = None
    for phase in (phase for phase in game.phases if phase.name != COMPLETED):
        try:
            boards = state_board(game.map, phase.state)
        except InputError as error:
            raise InputError(f"The position of {phase.name} cannot be: {error}") from None
        if moved:
            remember(game.map, boards, moved.state, moved.orders)
        moved = phase if is_movement(boards["phase"][0]) else moved
        yield phase, boards


def agreement(player: Player, games: Iterable[SavedGame], seed: int) -> dict[str, Any]:
    """The shares of recorded movement orders, and of whole turns, that the player gives too.

    A unit without a legal order in the record is left out, and so is a turn that has only such units.
    """
    seats: list[Counter[str]] = []  # one for each game and power
    for number, game in enumerate(games):
        moves = [
            (phase, boards) for phase, boards in positions(game) if is_movement(boards["phase"][0]) and phase.orders
        ]
        if not moves:
            continue
        boards = np.concatenate([boards for _, boards in moves], dtype=moves[0][1].dtype)
        boards["seed"] = fold_in(evaluation_seeds(len(boards), seed), np.full(len(boards), number))
        index, turns = Engine(game.map.name).turns(boards)
        chosen, counts = player.choose(turns), {power: Counter[str]() for power in game.map.powers}
        for turn, power in enumerate(game.map.powers[power] for power in turns.power):
            recorded, is_missing = read_turn(turns, turn, moves[index[turn]][0].orders.get(power, []))
            if len(same := (recorded == chosen[turns.rows(turn)])[~is_missing]):
                counts[power].update(orders=len(same), per_order=int(same.sum()), turns=1, per_turn=int(same.all()))
        seats += filter(None, counts.values())
    if not seats:
        raise InputError("These games have no legal movement order to compare with.")
    totals = {key: np.array([seat[key] for seat in seats]) for key in ("orders", "per_order", "turns", "per_turn")}
    shares = {"per_order": (totals["per_order"], totals["orders"]), "per_turn": (totals["per_turn"], totals["turns"])}
    return {
        "orders": int(totals["orders"].sum()),
        "turns": int(totals["turns"].sum()),
        **{key: float(hits.sum() / trials.sum()) for key, (hits, trials) in shares.items()},
        "intervals": {key: list(clustered_interval(*counts)) for key, counts in shares.items()},
    }


def clustered_interval(hits: Array, trials: Array) -> Interval:
    """The interval of a share whose trials come in clusters. One seat's orders in one game are alike."""
    freedom, share = len(hits) - 1, float(hits.sum() / trials.sum())
    variance = len(hits) / max(freedom, 1) * ((hits - share * trials) ** 2).sum() / trials.sum() ** 2
    return Mean(share, float(variance), freedom, int(trials.sum())).interval(YES_OR_NO)
