"""A player learns nothing of the game's seed, and the last orders that it is shown are the real ones."""

import os
import subprocess
import sys

import diplomacy
import numpy as np
import pytest

from detente.envs.board import NOBODY
from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.notation import order_text
from detente.envs.rng import fold_in, one_way
from detente.envs.submission import submit
from detente.policies.agents import Agent

MASK = 2**64 - 1


def undo_fold_in(seed, counter):
    for shift, factor in ((31, 0x94D049BB133111EB), (27, 0xBF58476D1CE4E5B9), (30, 1)):
        seed = (seed ^ seed >> shift ^ seed >> 2 * shift) * pow(factor, -1, 2**64) & MASK
    return seed - (counter + 1) * 0x9E3779B97F4A7C15 & MASK


@pytest.mark.parametrize("fog", [False, True])
def test_neither_a_view_nor_a_turns_seed_gives_the_games_seed_away(fog):
    engine, secret = Engine(fog=fog), 0x1234_5678_9ABC_DEF0
    boards, counter = engine.reset([secret]), 1901 * 5 * 10
    assert undo_fold_in(int(fold_in(boards["seed"], np.array([counter]))[0]), counter) == secret  # the attack is sound
    for turns in (engine.turns(boards)[1], engine.turns_of_views(boards, [0], [0])):
        assert not turns.views["seed"].any()
        assert undo_fold_in(int(turns.seed[0]), counter) != secret
    assert boards["seed"][0] == secret


def test_one_way_is_siphash_as_python_computes_it():
    code = "print(*(hash(n.to_bytes(4, 'little')) % 2**64 for n in (1, 95050, 2**32 - 1)))"
    theirs = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": "0"})
    assert one_way(np.zeros(3, np.uint64), np.array([1, 95050, 2**32 - 1])).tolist() == list(map(int, theirs.split()))


def last_orders(game_map, board):
    given = np.flatnonzero((board["last_owner"] != NOBODY) & (board["last_order"] != 0))
    return {order_text(game_map, int(board["last_order"][place])) for place in given}


def test_a_board_remembers_the_last_movement_phase_and_fog_shows_only_ones_own():
    engine, texts = Engine(), {"FRANCE": ["A PAR - BUR"], "GERMANY": ["A MUN - BUR"]}
    boards = engine.reset([0])
    orders = submit(engine.map, boards[0], texts)[0]
    orders[engine.map.index["ROM"]] = 2**30 - 1
    engine.step(boards, orders[None])
    assert last_orders(engine.map, boards[0]) == {"A PAR - BUR", "A MUN - BUR"}
    turns = Engine(fog=True).turns(boards)[1]
    assert last_orders(engine.map, turns.views[engine.map.power_index("FRANCE")]) == {"A PAR - BUR"}

    seen = []

    class Spy:
        def choose(self, turns):
            seen.append(last_orders(turns.map, turns.views[0]))
            return BOTS["first"].choose(turns)

    game = diplomacy.Game()
    for power, own in texts.items():
        game.set_orders(power, own)
    game.process()
    Agent(Spy(), seed=0).orders(game, "ITALY")
    assert seen[0] >= {"A PAR - BUR", "A MUN - BUR"}
