import itertools

import numpy as np
import pytest

from detente.envs.board import WINTER, count_by_power, is_movement
from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.reference import ReferenceEngine
from detente.envs.submission import submit
from detente.league.puzzles import items, set_puzzles
from detente.league.puzzles_book import PUZZLES

ENGINE = Engine()
every_puzzle = pytest.mark.parametrize("puzzle", PUZZLES, ids=lambda puzzle: puzzle.name)


def legal_orders(puzzle, texts):
    orders, refused = submit(ENGINE.map, puzzle.position()[0], {power: items(text) for power, text in texts.items()})
    assert not refused
    return orders


def every_answer(puzzle, seats):
    _, turns = ENGINE.turns(puzzle.position(), seats[None])
    choices = list(itertools.product(*(turns.options_of(row) for row in range(len(turns.province)))))
    orders = ENGINE.blank_orders(len(choices))
    orders[:, turns.province] = choices
    return orders


def centres_held(puzzle, orders):
    """The power's centres after the phase, counting those it stands in."""
    boards = np.repeat(puzzle.position(), len(orders))
    ENGINE.step(boards, orders)
    owners = np.where((boards["owner"] >= 0) & (ENGINE.map.tables["is_centre"] > 0), boards["owner"], boards["centre"])
    return count_by_power(owners, 7)[:, ENGINE.map.power_index(puzzle.power)]


@every_puzzle
@pytest.mark.parametrize("engine", [ENGINE, ReferenceEngine()], ids=["compiled", "reference"])
def test_the_solution_passes_and_holding_fails(puzzle, engine):
    for reply in puzzle.replies:
        legal_orders(puzzle, reply)
    orders = np.stack([legal_orders(puzzle, {puzzle.power: puzzle.solution}), ENGINE.blank_orders(1)[0]])
    assert puzzle.is_solved_by(engine, orders).tolist() == [True, False]


@pytest.mark.parametrize("puzzle", [p for p in PUZZLES if p.position()["phase"] != WINTER], ids=lambda p: p.name)
def test_the_solution_is_best_without_seeing_the_opposing_orders(puzzle):
    """No answer keeps more centres against the worst that the rivals could do."""
    mine = np.array(ENGINE.map.powers) == puzzle.power
    replies = every_answer(puzzle, ~mine) if is_movement(puzzle.position()["phase"][0]) else ENGINE.blank_orders(1)
    guaranteed = centres_held(puzzle, legal_orders(puzzle, {puzzle.power: puzzle.solution}) | replies).min()
    better = every_answer(puzzle, mine)
    for reply in replies:
        better = better[centres_held(puzzle, better | reply) > guaranteed]
    assert not len(better)


def test_a_lucky_guess_does_not_solve_the_self_bounce():
    puzzle = next(puzzle for puzzle in PUZZLES if puzzle.name == "self-bounce")
    assert not puzzle.is_solved_by(ENGINE, legal_orders(puzzle, {"AUSTRIA": "A VIE - BUD"})[None])[0]


@pytest.mark.parametrize("fog", [False, True])
def test_pass_rates_tell_dumbbot_from_random(fog):
    report = set_puzzles(PUZZLES, BOTS["dumbbot_plus"], attempts=50, seed=0, fog=fog)
    assert len(report["puzzles"]) == len(PUZZLES) >= 12
    assert report["pass_rate"] > 2 * report["random_pass_rate"]
    assert all(result["random_pass_rate"] < 0.45 for result in report["puzzles"].values())
    assert report["puzzles"]["convoy"]["pass_rate"] == 0
    low, high = report["puzzles"]["retreat-to-a-centre"]["random_interval"]
    assert low < 1 / 6 < high  # five retreats and a disband
