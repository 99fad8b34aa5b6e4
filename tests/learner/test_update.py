from dataclasses import replace

import numpy as np
import pytest
import torch

from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.maps import MAP_NAMES
from detente.league.matches import play_match
from detente.learner.algorithms import make_targets
from detente.learner.step import backward
from tests.small_runs import Loop, small_config
from tests.tiny_model import build_tiny_model


@pytest.fixture(scope="module")
def policies(tmp_path_factory):
    model = build_tiny_model(tmp_path_factory.mktemp("model"))
    small = ["rollout.games=2", "rollout.years=1", "algo.learning_rate=0.01"]
    return {"net": ["policy=net"], "lm": ["policy=lm", f"policy.model={model}", *small]}


@pytest.mark.parametrize("algo", ["ppo", "grpo"])
@pytest.mark.parametrize("policy", ["net", "lm"])
def test_micro_batches_give_the_gradient_of_the_whole_batch(policies, policy, algo):
    kl = ["algo.kl=0.1"] if (policy, algo) == ("lm", "grpo") else []
    loop = Loop(small_config(*policies[policy], f"algo={algo}", *kl))
    samples = loop.samples()
    loop.update()  # so that ratios differ from 1
    net = loop.learner.policy
    targets, _ = make_targets(loop.config, net, "member-0", [], samples)

    def gradient(micro_batch):
        parameters = net.parameters("member-0").values()
        for parameter in parameters:
            parameter.grad = torch.zeros_like(parameter)
        metrics = backward(loop.config.algo.model_copy(update={"micro_batch": micro_batch}), net, "member-0", targets)
        return torch.cat([parameter.grad.flatten() for parameter in parameters]), metrics

    (whole, whole_metrics), (pieces, piece_metrics) = gradient(10_000), gradient(3)
    assert len(targets.samples) > 3
    assert whole.norm() > 1e-4
    assert (whole - pieces).norm() < 1e-3 * whole.norm()
    assert piece_metrics == pytest.approx(whole_metrics, rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("map_name", MAP_NAMES)
@pytest.mark.parametrize(("policy", "algo"), [("net", "ppo"), ("net", "grpo"), ("lm", "ppo"), ("lm", "grpo")])
def test_both_policies_train_on_every_map(policies, policy, algo, map_name):
    fog = MAP_NAMES.index(map_name) % 2 == 1
    settings = [f"algo={algo}", f"env.map={map_name}", f"env.fog={fog}", "policy.temperature=0.7", "algo.entropy=0.01"]
    loop = Loop(small_config(*policies[policy], *settings, "population.size=2"))
    before, row = loop.learner.weights, loop.update()
    assert row["ratio_error"] < 1e-3
    assert 0 < row["population_entropy"] <= row["population_diversity"] + 1e-6
    for member, weights in loop.learner.weights.items():
        assert any((weights[name] != before[member][name]).any() for name in weights)


def test_ratio_error_uses_the_samplers_version_and_notices_a_gap():
    loop = Loop(small_config("run.max_staleness=2", "algo.learning_rate=0.05"))
    old = loop.samples()
    loop.update()
    row = loop.learner.update({"member-0": old}, 0)
    assert row["ratio_error"] < 1e-4 < row["kl"]
    row = loop.learner.update({"member-0": replace(old, log_prob=old.log_prob - 0.25)}, 0)
    assert row["ratio_error"] == pytest.approx(0.25, abs=1e-4)


def test_the_mep_bonus_favours_the_turns_that_the_population_finds_unlikely():
    loop = Loop(small_config("algo=grpo", "population.size=2", "population.alpha=1"))
    samples, policy, members = loop.samples(), loop.learner.policy, loop.config.population.members
    samples.turn["reward"] = 0
    targets, _ = make_targets(loop.config, policy, "member-0", members, samples)
    turns = samples.turns()
    chances = np.mean([policy.score(one, turns, samples.orders).log_prob.exp().tolist() for one in members], axis=0)
    surprise = np.bincount(turns.turn_of_row, -np.log(chances)).reshape(7, -1)
    advantage = targets.advantage[turns.first_row[:-1]].reshape(7, -1)
    assert (advantage.argmax(axis=1) == surprise.argmax(axis=1)).all()


def test_the_power_baseline_spans_a_powers_groups():
    loop = Loop(small_config("algo=grpo", "algo.baseline=power", "algo.group_size=2", "rollout.games=14"))
    samples = loop.samples()
    samples.turn["reward"] = samples.turn["sequence"] // 7  # each power has one group of 0s and one of 1s
    targets, metrics = make_targets(loop.config, loop.learner.policy, "member-0", [], samples)
    assert targets.advantage[samples.turns().first_row[:-1]] == pytest.approx([-1] * 14 + [1] * 14, abs=1e-4)
    assert metrics["flat_groups"] == 1


@pytest.mark.parametrize("algo", [["algo=ppo"], ["algo=grpo", "algo.horizon=1"], ["algo=grpo", "algo.credit=order"]])
def test_the_net_learns_to_take_centres(algo):
    settings = ["env.max_year=1902", "rollout.games=35", "algo.learning_rate=0.02", "algo.minibatch=64"]
    loop = Loop(small_config(*algo, *settings, "policy.width=16"))

    def centres():
        match = play_match(Engine(max_year=1902), loop.sampler("member-0"), BOTS["random"], 70, seed=0)
        return match.own_centres.mean()

    before = centres()
    for _ in range(16):
        loop.update()
    assert centres() > before + 0.8


def test_alpha_sets_the_size_of_the_bonus_in_groups_whose_rewards_tie():
    sizes = []
    for alpha in (0.001, 0.002):
        loop = Loop(small_config("algo=grpo", "population.size=2", f"population.alpha={alpha}"))
        samples = loop.samples()
        samples.turn["reward"] = 0
        targets, _ = make_targets(loop.config, loop.learner.policy, "member-0", loop.config.members, samples)
        sizes.append(targets.advantage.std())
    assert 0 < sizes[1] == pytest.approx(2 * sizes[0], rel=1e-3)


def test_a_lone_members_bonus_is_its_mean_surprise_per_order():
    loop = Loop(small_config("algo=grpo", "population.alpha=1"))
    samples = loop.samples()
    samples.turn["reward"], turns = 0, samples.turns()
    targets, _ = make_targets(loop.config, loop.learner.policy, "member-0", ["member-0"], samples)
    surprise = np.bincount(turns.turn_of_row, -samples.log_prob).reshape(7, 8)
    expected = (surprise - surprise.mean(axis=1, keepdims=True)) / surprise.std(axis=1, keepdims=True)
    assert targets.advantage[turns.first_row[:-1]] == pytest.approx(expected.ravel(), abs=1e-3)


def test_with_order_credit_a_group_is_flat_if_its_credits_tie():
    loop = Loop(small_config("algo=grpo", "algo.credit=order"))
    samples = loop.samples()
    samples.turn["reward"], samples.row["credit"] = np.arange(len(samples)), 0
    samples.row["credit"][-1] = 1
    _, metrics = make_targets(loop.config, loop.learner.policy, "member-0", ["member-0"], samples)
    assert metrics["flat_groups"] == pytest.approx(6 / 7)
