"""What would corrupt memory, or be silently wrong, is refused before it reaches a kernel."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.errors import InputError
from detente.envs.maps import MAP_NAMES
from detente.envs.notation import piece_text
from detente.envs.submission import submit

FIELDS = ("phase", "owner", "piece", "centre", "dislodged_owner", "dislodged_piece", "last_owner", "retreats")
ZERO = np.zeros(1, np.int64)


def calls(engine, boards):
    """Every way in which boards reach a kernel."""
    return [
        lambda: engine.turns(boards),
        lambda: engine.views(boards, ZERO, ZERO),
        lambda: engine.turns_of_views(boards, ZERO, ZERO),
        lambda: engine.ask(BOTS["random"], boards, engine.blank_orders(len(boards))),
        lambda: engine.step(boards.copy(), engine.blank_orders(len(boards))),
        lambda: submit(engine.map, boards[0], {}),
    ]


def is_possible(game_map, board):
    """The rule that the check must follow, worked out from names."""
    powers, places = range(-1, len(game_map.powers)), game_map.locations[: game_map.provinces]
    for province in range(len(board["owner"])):
        owners = [board[field][province] for field in ("owner", "dislodged_owner", "last_owner", "centre")]
        if any(owner not in (powers if province < len(places) else [-1]) for owner in owners):
            return False
        if board["centre"][province] != -1 and not game_map.tables["is_centre"][province]:
            return False
        for owner, piece in zip(owners, (board["piece"][province], board["dislodged_piece"][province]), strict=False):
            is_piece = 0 <= piece < 2 * len(game_map.locations) and game_map.tables["can_stand"][piece]
            if owner != -1 and not (is_piece and piece_text(game_map, int(piece))[2:5] == places[province]):
                return False
    return board["phase"] in ((1, 3) if (board["dislodged_owner"] != -1).any() else range(5))


def damaged_boards(engine, count):
    """Boards of random games, each with one number overwritten."""
    rng, boards = np.random.default_rng(0), engine.reset(range(count))
    for _ in range(12):
        orders = engine.blank_orders(count)
        engine.ask(BOTS["random"], boards, orders)
        engine.step(boards, orders)
    boards["done"] = False
    for board in boards:
        field = str(rng.choice(FIELDS))
        kind = np.iinfo(board[field].dtype)
        value = rng.integers(max(kind.min, -2), 12) if rng.random() < 0.6 else rng.integers(kind.min, kind.max)
        if field == "phase":
            board[field] = value
        else:
            board[field][rng.integers(min(engine.map.provinces + 3, len(board[field])))] = value
    return boards


@pytest.mark.parametrize("name", MAP_NAMES)
def test_a_damaged_board_is_refused_exactly_when_it_cannot_be(name):
    engine, refused = Engine(name), 0
    boards = damaged_boards(engine, 200)
    for board in boards[:, None]:
        possible = is_possible(engine.map, board[0])
        refused += not possible
        for call in calls(engine, board):
            if possible:
                call()
            else:
                with pytest.raises(InputError, match=f"Board 0 is not a position on the {name} map"):
                    call()
    assert 40 < refused < 160


@pytest.mark.parametrize(("ours", "theirs"), list(permutations(("standard", "pure", "ancmed", "modern"), 2)))
def test_another_maps_boards_turns_and_orders_are_refused(ours, theirs):
    engine, other = Engine(ours, fog=True), Engine(theirs)
    own, foreign = engine.turns(engine.reset([0])), other.turns(other.reset([0]))
    for call in (
        *calls(engine, other.reset([0])),
        lambda: engine.place(BOTS["random"], *own, other.blank_orders(1)),
        lambda: engine.place(BOTS["random"], *foreign, engine.blank_orders(1)),
        lambda: engine.place(BOTS["random"], *foreign, other.blank_orders(1)),
    ):
        with pytest.raises(InputError, match=f"the {ours} map"):
            call()


@pytest.mark.parametrize("kind", [np.int8, np.int16, np.uint16, np.float32, bool])
def test_a_type_that_cannot_hold_an_order_is_refused(kind):
    class Narrow:
        def choose(self, turns):
            return BOTS["random"].choose(turns).astype(kind)

    engine = Engine()
    boards, orders = engine.reset([0]), engine.blank_orders(1)
    for call in (
        lambda: engine.ask(BOTS["random"], boards, orders.astype(kind)),
        lambda: engine.step(boards, orders.astype(kind)),
        lambda: engine.ask(Narrow(), boards, orders),
    ):
        with pytest.raises(InputError, match=f"32 bits, which {np.dtype(kind)} cannot hold"):
            call()


@pytest.mark.parametrize("kind", [np.int64, np.float64])
def test_a_wider_type_plays_the_same_unless_its_values_are_no_orders(kind):
    engine = Engine()
    boards, same, orders = engine.reset([0]), engine.reset([0]), engine.blank_orders(1)
    engine.ask(BOTS["random"], boards, orders)
    engine.step(boards, orders)
    engine.step(same, orders.astype(kind))
    assert (same == boards).all()
    with pytest.raises(InputError, match="32-bit integer"):
        engine.step(same, orders.astype(kind) + 2**32)


def test_indices_shapes_and_read_only_arrays_are_refused():
    engine = Engine(fog=True)
    boards, orders = engine.reset([0, 1]), engine.blank_orders(2)
    game, turns = engine.turns(boards)
    fixed_boards, fixed_orders = (np.broadcast_to(one, one.shape) for one in (boards, orders))
    for call in (
        lambda: engine.turns(boards[0]),
        lambda: engine.turns(boards[None]),
        lambda: engine.turns(list(boards)),
        lambda: engine.step(fixed_boards, orders),
        lambda: engine.step(boards, orders.tolist()),
        lambda: engine.ask(BOTS["random"], boards, fixed_orders),
        lambda: engine.views(boards, [0, 1], [0]),
        lambda: engine.views(boards, [0], [-1]),
        lambda: engine.turns_of_views(boards, [[0]], [[0]]),
        lambda: engine.place(BOTS["random"], game, turns, orders[:1]),
        lambda: engine.place(BOTS["random"], game - 1, turns, orders),
        lambda: engine.place(BOTS["random"], game[1:], turns, orders),
        lambda: engine.place(BOTS["random"], game, replace(turns, province=turns.province + 75), orders),
        lambda: engine.place(BOTS["random"], game, replace(turns, first_row=turns.first_row + 1), orders),
    ):
        with pytest.raises(InputError):
            call()
    assert not orders.any()
