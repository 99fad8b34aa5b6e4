"""What a board remembers of each power's play, however the board was reached."""

import numpy as np

from detente.envs.board import ATTACKS
from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.history import positions
from detente.envs.saved.games import read_game
from detente.envs.saved.recorder import Recorder
from detente.envs.submission import submit

ENGINE = Engine(max_year=1904)
AUSTRIA, ITALY, RUSSIA = map(ENGINE.map.power_index, ("AUSTRIA", "ITALY", "RUSSIA"))
ORDERS = {
    "ITALY": ["A VEN - TRI", "A ROM - VEN", "F NAP S A ROM"],
    "AUSTRIA": ["A VIE S F TRI", "A BUD S A WAR - GAL"],
    "RUSSIA": ["A WAR - GAL"],
}


def play(boards, texts):
    ENGINE.step(boards, submit(ENGINE.map, boards[0], texts)[0][None])


def test_orders_are_counted_by_kind_and_fade():
    boards = ENGINE.reset([0])
    play(boards, ORDERS)
    counts = boards["conduct"][0] / 64
    # orders, moves, help for its own, help for others, failures, repeats
    assert counts[ITALY, :ATTACKS].tolist() == [3, 2, 1, 0, 3, 0]
    assert counts[AUSTRIA, :ATTACKS].tolist() == [3, 0, 1, 1, 0, 1]  # a unit without an order counts as holding again
    assert np.argwhere(counts[:, ATTACKS:]).tolist() == [[ITALY, AUSTRIA]]
    play(boards, {"ITALY": ["A VEN - TRI"]})
    assert boards["conduct"][0, ITALY, ATTACKS + AUSTRIA] == 64 * 7 / 8 + 64
    assert boards["conduct"][0, RUSSIA, 1] == 64 * 7 / 8


def test_fog_hides_them():
    boards = ENGINE.reset([0])
    play(boards, ORDERS)
    assert not Engine(fog=True).turns(boards)[1].views["conduct"].any()


def test_a_saved_game_remembers_what_the_engine_did():
    boards, seen = ENGINE.reset([3]), []
    recorder = Recorder(ENGINE.map, boards[0], "game")
    while not boards["done"][0]:
        seen.append(boards["conduct"].copy())
        ENGINE.ask(BOTS["dumbbot"], boards, orders := ENGINE.blank_orders(1))
        recorder.add(orders[0], ENGINE.step(boards, orders)[0], boards[0])
    read = [one["conduct"] for _, one in positions(read_game(recorder.saved_game(), "game"))]
    np.testing.assert_array_equal(read[: len(seen)], seen)
    assert seen[-1][0, :7, 0].all()
