"""A coherent net gives no order that its own other orders make pointless, and loses no turn that makes sense."""

import itertools

import numpy as np
import pytest

from detente.conf.policies import NetConfig
from detente.envs.engine.batch import Engine
from detente.envs.notation import order_text
from detente.envs.orders import NO_CONVOY, VOID
from detente.envs.positions import state_board
from detente.envs.scatter import scattered
from detente.policies.base import get_weights
from detente.policies.net.options import walk
from detente.policies.net.policy import NetPolicy
from detente.policies.net.relations import TERMS


def untrained(**settings):
    """It draws all the orders that it allows about equally."""
    policy = NetPolicy(NetConfig(width=8, board_layers=1, order_width=8, **settings))
    policy.add_member("net", seed=0)
    weights = get_weights(policy, "net")
    return policy.sampler(weights | {"order_head.bias": 0 * weights["order_head.bias"]}, 1)


def pointless(texts):
    """The orders of one power's turn that its other orders make pointless, worked out from their text alone."""
    given = {words[1][:3]: [word[:3] for word in words[2:]] for words in map(str.split, texts)}
    end = {unit: rest[1] if rest[0] == "-" else unit for unit, rest in given.items()}
    found = set()
    for unit, rest in given.items():
        if rest[0] in "SC" and rest[2] in given:
            aim = rest[4] if "-" in rest else rest[2]
            found |= {unit} if end[rest[2]] != aim or (rest[0] == "C" and "VIA" not in given[rest[2]]) else set()
        if "VIA" in rest and ["C", "A", unit, "-", end[unit]] not in given.values():
            found.add(unit)
    return found


def in_the_way(texts):
    moves = {words[1][:3]: words[3][:3] for words in map(str.split, texts) if words[2] == "-"}
    units, by_sea = {text[2:5] for text in texts}, {text[2:5] for text in texts if text.endswith("VIA")}
    return {
        u
        for u, end in moves.items()
        if end in units and moves.get(end, u) == u and not (end in moves and {u, end} & by_sea)
    }


@pytest.mark.parametrize("map_name", ["standard", "ancmed"])
def test_random_turns_in_random_positions_have_no_pointless_order(map_name):
    engine = Engine(map_name)
    boards = np.concatenate([scattered(engine.map, seed, 0) for seed in range(150)], dtype=engine.map.opening.dtype)
    game, turns = engine.turns(boards)

    def turns_of(player):
        orders = player.choose(turns)
        return orders, [[order_text(engine.map, one) for one in orders[turns.rows(at)]] for at in range(len(turns))]

    assert np.mean([bool(pointless(texts)) for texts in turns_of(untrained(coherent=False))[1]]) > 0.3
    orders, played = turns_of(untrained())
    assert not any(map(pointless, played))
    assert np.mean([bool(in_the_way(texts)) for texts in played]) < 0.01  # friends have closed all its ways out
    assert sum("VIA" in text for texts in played for text in texts) > 10

    # The adjudicator agrees: every crossing has its whole route, when no rival gives an order.
    alone, table = boards.take(game), engine.blank_orders(len(turns))
    table[turns.turn_of_row, turns.province] = orders
    results = engine.step(alone, table)[turns.turn_of_row, turns.province]
    is_via = np.array(["VIA" in text for texts in played for text in texts])
    assert not (results[is_via] & (NO_CONVOY | VOID)).any()


@pytest.mark.parametrize("units", ["A LON, F NTH, F YOR", "A BUR, A MAR, A PAR", "A APU, F ION, F NAP"])
def test_exactly_the_turns_that_make_sense_stay_open(units):
    engine = Engine()
    boards = state_board(engine.map, {"name": "S1905M", "units": {"ITALY": units.split(", ")}, "centers": {}})
    _, one = engine.turns(boards)
    every = np.array(list(itertools.product(*(one.options_of(row) for row in range(3)))), np.int32)
    turns = one.take(np.zeros(len(every), np.int64))
    terms = np.zeros((len(turns.options), TERMS + 2), np.float32)
    applies, allowed, _, chosen, _ = walk(engine.map.tables, turns.arrays, every.ravel(), terms, 1.0)
    is_open = ~applies[allowed[chosen], TERMS:].reshape(len(every), -1).any(axis=1)
    for orders, found in zip(every.tolist(), is_open, strict=True):
        texts = [order_text(engine.map, order) for order in orders]
        names_coast = any(" S " in text and "/" in text for text in texts)
        assert found == (not (pointless(texts) or in_the_way(texts) or names_coast)), texts


def test_two_units_never_retreat_to_one_province():
    engine = Engine()
    units = {"FRANCE": ["*A PAR", "*A MAR"], "GERMANY": ["A PAR", "A MAR"]}
    retreats = {"FRANCE": {"A PAR": ["GAS"], "A MAR": ["GAS"]}}
    boards = state_board(engine.map, {"name": "S1905R", "units": units, "centers": {}, "retreats": retreats}).repeat(60)
    boards["seed"] = np.arange(60)
    orders = untrained().choose(engine.turns(boards)[1]).reshape(60, 2)
    assert {sum("GAS" in order_text(engine.map, order) for order in pair) for pair in orders} == {0, 1}
