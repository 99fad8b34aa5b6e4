"""Random positions, from which self-play meets tactics that its own openings seldom lead to."""

import numpy as np

from .board import NOBODY, Array, Record, empty_boards, location_of, make_piece
from .maps import GameMap

_LONGEST_WALK = 4


def scattered(game_map: GameMap, seed: int, seat: int) -> Array:
    """Return an array of one legal spring board, on which the power in `seat` and at least one other are alive."""
    rng, tables, powers = np.random.default_rng(seed), game_map.tables, len(game_map.powers)
    boards, centres = empty_boards(1), np.flatnonzero(tables["is_centre"])
    boards["seed"], board = seed, boards[0]
    others = rng.permutation(np.delete(np.arange(powers), seat))[: rng.integers(1, powers)]
    alive, claimed = np.append(seat, others), rng.random()
    for power in alive:
        board["centre"][tables["home"] == power] = power
    for centre in rng.permutation(centres[board["centre"][centres] == NOBODY]):
        nearest = alive[np.argmin(tables["home_distance"][alive, make_piece(centre, 0)] + 3 * rng.random(len(alive)))]
        if rng.random() < claimed and 3 * (board["centre"] == nearest).sum() < 2 * tables["centres_to_win"]:
            board["centre"][centre] = nearest
    for power in alive:
        own = np.flatnonzero(board["centre"] == power)
        for start in rng.permutation(own)[: rng.integers(len(own) // 2, len(own)) + 1]:
            piece = _walk(tables, start, rng)
            if board["owner"][province := tables["province"][location_of(piece)]] == NOBODY:
                board["owner"][province], board["piece"][province] = power, piece
    return boards


def _walk(tables: Record, province: int, rng: np.random.Generator) -> int:
    """A unit that starts in a province and makes a few random moves."""
    pieces = np.flatnonzero(tables["can_stand"][: 2 * tables["locations"]])
    piece = int(rng.choice(pieces[tables["province"][location_of(pieces)] == province]))
    for _ in range(rng.integers(_LONGEST_WALK + 1) if tables["move_count"][piece] else 0):
        piece = make_piece(int(rng.choice(tables["moves"][piece, : tables["move_count"][piece]])), piece & 1)
    return piece
