import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from random import Random

import numpy as np
import pytest

from detente.envs.board import BOARD, is_retreats
from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.errors import InputError
from detente.envs.maps import MAP_NAMES
from detente.envs.orders import ILLEGAL, make_order
from detente.envs.positions import board_state, state_board
from experiments.scenarios import crowded_position
from tests.envs.test_engine_input import calls, damaged_boards

ROOT = Path(__file__).parents[2]
# These change only if the rules, the order of options or the random numbers do. Stored seeds then mean other games.
GOLDEN = {
    "standard": "046e945d5fca",
    "standard_france_austria": "5c36c12f5749",
    "standard_germany_italy": "2dbfeac26d19",
    "pure": "89b6b9b0c2a6",
    "ancmed": "f2b2b98e20a7",
    "modern": "ff7f201bbeb7",
}


def play(engine, seeds):
    """Each phase's boards, in random games."""
    boards, history = engine.reset(seeds), []
    while not boards["done"].all():
        orders = engine.blank_orders(len(boards))
        engine.ask(BOTS["random"], boards, orders)
        engine.step(boards, orders)
        history.append(boards.copy())
    return history


def in_another_process(function, **variables):
    """What a function of this file returns for each map."""
    code = f"import runpy; print(*map(runpy.run_path({__file__!r})[{function!r}], {MAP_NAMES}))"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def fingerprint(name):
    engine = Engine(name, max_year=1910)
    states = [board_state(engine.map, board) for boards in play(engine, [0, 1, 2**64 - 1]) for board in boards]
    return hashlib.sha256(json.dumps(states).encode()).hexdigest()[:12]


def test_a_seed_gives_the_game_that_it_always_has():
    assert {name: fingerprint(name) for name in MAP_NAMES} == GOLDEN


@pytest.mark.cluster  # it loads every map in a new process
def test_a_seed_gives_the_same_game_in_any_process():
    assert in_another_process("fingerprint", PYTHONHASHSEED="12345") == list(GOLDEN.values())


def test_a_game_does_not_depend_on_its_batch_or_thread():
    engine = Engine(max_year=1905)
    together = play(engine, range(64))[-1]
    with ThreadPoolExecutor(4) as pool:
        apart = np.concatenate(list(pool.map(lambda first: play(engine, range(first, first + 8))[-1], range(0, 64, 8))))
    assert (together == apart).all()
    assert len({board["piece"].tobytes() for board in together}) == 64


def test_options_outgrow_their_first_buffer():
    engine, rng = Engine("modern"), Random(0)
    boards = np.concatenate([crowded_position(engine.map, rng) for _ in range(20)])
    crowded = max(boards, key=lambda board: len(engine.turns(np.array([board]))[1].options))
    one, many = engine.turns(np.array([crowded]))[1], engine.turns(np.array([crowded] * 300))[1]
    assert len(one.options) > 250 * len(one)
    np.testing.assert_array_equal(many.options, np.tile(one.options, 300))


def play_garbage(name):
    """Random bits must act as no order unless they spell a legal one. Returns the kinds of phase that got some."""
    engine, rng = Engine(name), np.random.default_rng(0)
    positions = np.concatenate([crowded_position(engine.map, Random(seed)) for seed in range(20)])
    positions, kinds = np.repeat(positions, 30), set()
    positions["seed"] = np.arange(len(positions))
    for _ in range(4):
        shape = (len(positions), engine.map.provinces)
        pieces = np.where(is_retreats(positions["phase"])[:, None], positions["dislodged_piece"], positions["piece"])
        noise = rng.integers(-(2**31), 2**31, shape).astype(np.int32)
        for part in (
            make_order(0, 0, 511),
            make_order(0, 0, 256),
            make_order(0, 0, 0, 255),
            make_order(0, 0, 0, 128),
            -(2**30),
        ):
            noise[rng.random(shape) < 0.5] &= ~part
        own_piece = noise & ~make_order(0, 511) | make_order(0, pieces[:, : shape[1]].astype(np.int32))
        garbage = np.where(rng.random(shape) < 0.8, own_piece, noise)
        played, cleaned = positions.copy(), positions.copy()
        results = engine.step(played, garbage)
        kinds |= {"MRMRA"[phase] for phase in positions["phase"][(results & ILLEGAL).any(axis=1)]}
        engine.step(cleaned, np.where(results & ILLEGAL, 0, garbage))
        assert (played == cleaned).all()
        for board in played[~played["done"]][::40]:
            rebuilt = state_board(engine.map, board_state(engine.map, board))[0]
            position = set(BOARD.names) - {"seed", "last_owner", "last_order", "conduct"}
            assert all((rebuilt[field] == board[field]).all() for field in position)
        orders = engine.blank_orders(len(positions))
        engine.ask(BOTS["random"], positions, orders)
        engine.step(positions, orders)
    for board in damaged_boards(engine, 200)[:, None]:  # any that the engine takes must keep within bounds too
        for call in calls(engine, board)[3:5]:
            with suppress(InputError):
                call()
    return "".join(sorted(kinds))


def test_garbage_codes_count_as_no_order():
    assert play_garbage("standard") == "AMR"


@pytest.mark.cluster  # it compiles every kernel again, with bounds checks
def test_garbage_codes_never_index_out_of_bounds(tmp_path_factory, pytestconfig):
    cache = getattr(pytestconfig, "cache", None)  # checked kernels are compiled apart from the others
    folder = cache.mkdir("checked-kernels") if cache else tmp_path_factory.mktemp("checked-kernels")
    kinds = in_another_process("play_garbage", NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=str(folder))
    assert kinds == ["AMR"] * len(MAP_NAMES)


def test_wrong_shapes_are_refused_before_a_kernel_sees_them():
    engine = Engine()
    boards = engine.reset([0, 1])

    class Silent:
        def choose(self, turns):
            return np.zeros(1, np.int32)

    for call in (
        lambda: engine.step(boards, engine.blank_orders(1)),
        lambda: engine.ask(BOTS["random"], boards, engine.blank_orders(1)),
        lambda: engine.ask(Silent(), boards, engine.blank_orders(2)),
        lambda: engine.turns(boards, np.ones((2, 8), bool)),
        lambda: engine.turns_of_views(boards, [2], [0]),
        lambda: engine.turns_of_views(boards, [0], [7]),
    ):
        with pytest.raises(InputError):
            call()
