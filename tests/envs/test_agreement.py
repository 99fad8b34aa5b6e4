"""The compiled engine against the `diplomacy` package, on generated phases and on whole games."""

from collections import Counter
from random import Random

import diplomacy
import numpy as np
import pytest

from detente.envs.board import BOARD
from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.maps import MAP_NAMES
from detente.envs.notation import order_text
from detente.envs.orders import BOUNCED, MOVE, kind_of
from detente.envs.positions import board_state
from detente.envs.reference import ReferenceEngine
from detente.envs.submission import submit
from experiments.differential import coverage, differences
from experiments.referee import Referee
from experiments.scenarios import Campaign, retreats_or_adjustments


@pytest.mark.cluster  # the package is slow, and paradoxes take hundreds of phases to come up
def test_generated_phases_agree_and_reach_the_hard_rules():
    reached = Counter()
    for name in MAP_NAMES:
        answers = Referee(name).answers("tests", 400)
        assert list(differences(Engine(name), answers)) == []
        reached.update(coverage(name, answers))
    kinds = [f"{name}: {kind}" for name in MAP_NAMES for kind in ("movement", "retreats", "adjustments")]
    hard = ["convoys by 3 or more fleets", "disrupted", "paradoxes", "dislodged", "units ranked in civil disorder"]
    assert [what for what in (*kinds, *hard, "illegal codes", "phases from text") if reached[what] < 5] == []


def test_the_comparison_notices_each_kind_of_difference():
    answers = {name: array.copy() for name, array in Referee("pure").answers("tests", 10).items()}
    answers["legal"][1, 0] += 1
    answers["results"][2, 0] ^= BOUNCED
    answers["after"]["year"][3] += 1
    found = [difference["differs"] for difference in differences(Engine("pure"), answers)]
    assert found == [{"legal orders": ["BER"]}, {"results": ["BER"]}, {"year": []}]


def rows(turns):
    return [sorted(turns.options_of(row).tolist()) for row in range(len(turns.province))]


@pytest.mark.parametrize(("name", "fog"), [*((name, False) for name in MAP_NAMES), ("standard", True)])
def test_the_reference_engine_plays_the_same_games(name, fog):
    ours, theirs = (
        kind(name, fog=fog, max_year=1902 if fog or name == "modern" else 1905) for kind in (Engine, ReferenceEngine)
    )
    boards, twins = ours.reset([1, 2]), theirs.reset([1, 2])
    while not boards["done"].all():
        assert rows(ours.turns(boards)[1]) == rows(theirs.turns(twins)[1])
        orders = ours.blank_orders(2)
        ours.ask(BOTS["random"], boards, orders)
        moves = np.flatnonzero(kind_of(orders[1]) == MOVE)
        orders[1, moves[:1]] += 1  # by convoy, which is seldom legal
        np.testing.assert_array_equal(ours.step(boards, orders), theirs.step(twins, orders))
        for field in BOARD.names:
            np.testing.assert_array_equal(boards[field], twins[field], field)


def position(state):
    retreats = {unit: sorted(ends) for own in state["retreats"].values() for unit, ends in own.items()}
    return (
        state["name"],
        retreats,
        [{power: sorted(state[key][power]) for power in state[key]} for key in ("units", "centers")],
    )


def follow_package_game(name, seed, phases):
    """Unlike a loaded `Game`, this one keeps state between phases, and its units in the order of their history."""
    game, engine, rng = diplomacy.Game(map_name=name), Engine(name), Random(seed)
    boards = engine.reset([seed])
    while phases and not game.is_game_done:
        possible, orderable = game.get_all_possible_orders(), game.get_orderable_locations()
        legal = {place: sorted(possible[place]) for places in orderable.values() for place in places}
        offered = {order_text(engine.map, order) for order in engine.turns(boards)[1].options.tolist()}
        kept = {order for order in offered if game.phase_type == "A" and order.endswith(" H")}
        assert offered - kept == {order for orders in legal.values() for order in orders}
        plan = Campaign(legal, rng).draw() if game.phase_type == "M" else retreats_or_adjustments(legal, rng)
        texts = {power: [plan[place] for place in places if place in plan] for power, places in orderable.items()}
        for power, lines in texts.items():
            game.set_orders(power, lines)
        game.process()
        engine.step(boards, submit(engine.map, boards[0], texts)[0][None])
        assert position(board_state(engine.map, boards[0])) == position(game.get_state())
        phases -= 1


@pytest.mark.parametrize("name", MAP_NAMES)
def test_a_package_game_that_is_never_reloaded_agrees(name):
    follow_package_game(name, seed=0, phases=15 if name == "modern" else 40)
