import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch

from detente.conf.policies import NetConfig
from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.maps import MAP_NAMES
from detente.envs.observations import observe
from detente.envs.orders import BUILD, DISBAND, kind_of
from detente.envs.positions import state_board
from detente.policies.base import get_weights, set_weights
from detente.policies.net.policy import NetPolicy, NetSampler

CONFIG = NetConfig(width=8, order_width=8, board_layers=1, seat_layers=1, temperature=0.8)


@pytest.fixture(scope="module", params=["seat", "shared"])
def net(request):
    """A policy and its sampler, with opinions strong enough to test."""
    config = CONFIG.model_copy(update={"architecture": request.param})
    policy = NetPolicy(config)
    policy.add_member("a", seed=0)
    weights = get_weights(policy, "a")
    weights["order_head.weight"] *= 50
    set_weights(policy, "a", weights)
    return policy, NetSampler(config, weights, config.temperature)


def position(engine, name, units, centres, power):
    boards = state_board(engine.map, {"name": name, "units": units, "centers": centres})
    return engine.turns_of_views(boards, np.zeros(1, int), np.array([engine.map.power_index(power)]))


@pytest.mark.parametrize("map_name", MAP_NAMES)
def test_sampled_orders_are_legal_and_the_learner_agrees_in_every_phase(net, map_name):
    policy, sampler = net
    engine = Engine(map_name, max_year=1906)
    boards = engine.reset(range(4))
    while not boards["done"].all():
        _, turns = engine.turns(boards)
        decisions = sampler.sample(turns)
        assert all(order in turns.options_of(row) for row, order in enumerate(decisions.orders))
        counts = {kind: np.bincount(turns.turn_of_row, kind_of(decisions.orders) == kind) for kind in (BUILD, DISBAND)}
        assert (counts[BUILD] <= np.maximum(turns.quota, 0)).all()
        assert (counts[DISBAND] == -turns.quota)[turns.quota < 0].all()
        scores = policy.score("a", turns, decisions.orders)
        assert scores.choice_row.tolist() == decisions.choice_row.tolist()
        assert scores.log_prob.detach().numpy() == pytest.approx(decisions.log_prob, abs=1e-4)
        assert all(np.abs(part).max() <= 1 for part in observe(turns))
        orders = engine.blank_orders(4)
        engine.ask(BOTS["dumbbot"], boards, orders)
        engine.step(boards, orders)


def test_whole_turns_are_sampled_as_often_as_they_are_scored(net):
    policy, sampler = net
    engine = Engine()
    one = position(engine, "S1901M", {"FRANCE": ["A POR", "A SPA"]}, {}, "FRANCE")
    pairs = np.array(list(itertools.product(one.options_of(0), one.options_of(1))), np.int32)

    def copies(count):
        turns = engine.turns_of_views(one.views, np.zeros(count, int), np.repeat(one.power, count))
        return replace(turns, seed=np.arange(count, dtype=np.uint64))

    log_prob = policy.score("a", copies(len(pairs)), pairs.ravel()).log_prob.detach().view(-1, 2)
    chance = log_prob.sum(dim=1).exp().numpy()
    drawn = sampler.choose(copies(3000)).reshape(-1, 2)
    assert chance.sum() == pytest.approx(1, abs=1e-5)
    assert (drawn[:, None] == pairs).all(axis=2).mean(axis=0) == pytest.approx(chance, abs=0.03)
    second_given_first = log_prob[:, 1].view(len(one.options_of(0)), -1)
    assert second_given_first.std(dim=0).max() > 0.05  # the later unit sees the earlier order


def test_a_board_is_encoded_once_for_all_powers(net):
    _, sampler = net
    batches = []
    with sampler.net.board_layers[0].register_forward_hook(lambda _, inputs, out: batches.append(out.numel() // 600)):
        for fog in (False, True):
            engine = Engine(fog=fog)
            sampler.sample(engine.turns(engine.reset(range(3)))[1])
    assert batches == [3, 21]  # boards of 75 provinces with 8 features each


def test_under_fog_hidden_units_change_no_observation():
    engine, seen = Engine(fog=True), []
    for far_away in (["A MOS"], ["F SEV", "A WAR"], ["A BUR"]):
        units = {"FRANCE": ["A PAR"], "RUSSIA": far_away}
        boards = state_board(engine.map, {"name": "S1901M", "units": units, "centers": {"FRANCE": ["PAR"]}})
        observation = observe(engine.turns(boards, (np.array(engine.map.powers) == "FRANCE")[None])[1])
        seen.append(np.concatenate([part.ravel() for part in observation]).tolist())
    assert seen[0] == seen[1] != seen[2]


def test_temperature_zero_gives_the_likeliest_order(net):
    policy, _ = net
    turns = position(Engine(), "S1901M", {"FRANCE": ["A BUR"]}, {}, "FRANCE")
    order = NetSampler(policy.config, get_weights(policy, "a"), 0).choose(turns)
    with torch.no_grad():
        assert order[0] == turns.options[policy.score("a", turns, order).option_log_prob.argmax()]


def test_an_order_that_was_not_offered_is_refused(net):
    turns = position(Engine(), "S1901M", {"FRANCE": ["A BUR"]}, {}, "FRANCE")
    with pytest.raises(ValueError, match="not among the options"):
        net[0].score("a", turns, turns.options[:1] + 16)
    with pytest.raises(ValueError, match="take 1 orders, not 0"):
        net[0].score("a", turns, turns.options[:0])
