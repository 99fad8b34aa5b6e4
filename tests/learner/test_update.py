from dataclasses import replace

import numpy as np
import pytest
import torch

from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.maps import MAP_NAMES
from detente.league.matches import play_match
from detente.learner.update import Learner, backward
from detente.policies.agents import load_player
from detente.policies.base import set_weights
from detente.rollout.samples import MicroBatch
from tests.small_runs import one_update, sampler_of, samples_of, small_config, small_run, targets_of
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
    learner = Learner(small_config(*policies[policy], f"algo={algo}", *kl))
    samples = samples_of(learner)
    one_update(learner)  # so that ratios differ from 1
    net = learner.policy
    targets, _ = targets_of(learner, samples)

    def gradient(micro_batch):
        parameters = net.parameters("member-0").values()
        for parameter in parameters:
            parameter.grad = torch.zeros_like(parameter)
        metrics = backward(
            learner.config.algo.model_copy(update={"micro_batch": micro_batch}), net, "member-0", targets
        )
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
    learner = Learner(small_config(*policies[policy], *settings, "population.size=2"))
    before, row = learner.weights, one_update(learner)
    assert row["ratio_error"] < 1e-3
    assert 0 < row["population_entropy"] <= row["population_diversity"] + 1e-6
    for member, weights in learner.weights.items():
        assert any((weights[name] != before[member][name]).any() for name in weights)


def test_ratio_error_uses_the_samplers_version_and_notices_a_gap():
    learner = Learner(small_config("run.max_staleness=2", "algo.learning_rate=0.05"))
    old = samples_of(learner)
    one_update(learner)
    row = learner.update({"member-0": old}, 0)
    assert row["ratio_error"] < 1e-4 < row["kl"]
    row = learner.update({"member-0": replace(old, log_prob=old.log_prob - 0.25)}, 0)
    assert row["ratio_error"] == pytest.approx(0.25, abs=1e-4)


def test_the_mep_bonus_goes_to_the_turn_that_no_member_would_play(monkeypatch):
    """Four turns of one order each, which two members give these probabilities:

        member-0, who played them    1/2   1/8    1/8    1/32
        member-1                     1/2   7/8    1/8    15/32
        their mean                   1/2   1/2    1/8    1/4

    The bonus is 1, 1, 3 and 2 bits. Their mean is 7/4 and their deviation sqrt(11)/4. By member-0's own surprise the
    last turn would come first, and the two in the middle would tie.
    """
    settings = ["env.map=pure", "rollout.games=1", "algo.group_size=4", "population.size=2", "population.alpha=1"]
    learner = Learner(small_config("algo=grpo", *settings))
    samples = samples_of(learner)
    samples.turn["reward"], samples.log_prob[:] = 0, np.log([1 / 2, 1 / 8, 1 / 8, 1 / 32])
    theirs, score = torch.tensor([1 / 2, 7 / 8, 1 / 8, 15 / 32]).log(), MicroBatch.score

    def rigged(micro, policy, member):
        assert member == "member-1"
        return replace(score(micro, policy, member), log_prob=theirs[micro.among])

    monkeypatch.setattr(MicroBatch, "score", rigged)
    targets, _ = targets_of(learner, samples, learner.config.members)
    assert targets.advantage == pytest.approx(np.array([-3, -3, 5, 1]) / 11**0.5, abs=1e-3)


def test_the_mep_bonus_scores_each_order_under_members_that_differ():
    learner = Learner(small_config("algo=grpo", "population.size=2", "population.alpha=1"))
    policy, members, rng = learner.policy, learner.config.members, np.random.default_rng(0)
    noisy = {
        name: one + rng.normal(0, 0.5, one.shape).astype(one.dtype) for name, one in learner.weights["member-1"].items()
    }
    set_weights(policy, "member-1", noisy)
    samples = samples_of(learner)
    samples.turn["reward"], turns = 0, samples.turns()
    targets, _ = targets_of(learner, samples, members)

    def advantages(chances):
        surprise = np.bincount(turns.turn_of_row, -np.log(chances)).reshape(7, 8)
        return ((surprise - surprise.mean(axis=1, keepdims=True)) / surprise.std(axis=1, keepdims=True)).ravel()

    own, other = (policy.score(one, turns, samples.orders).log_prob.exp().detach().numpy() for one in members)
    assert targets.advantage[turns.first_row[:-1]] == pytest.approx(advantages((own + other) / 2), abs=1e-3)
    assert np.abs(advantages((own + other) / 2) - advantages(own)).max() > 1  # so one member alone would not pass


def test_the_power_baseline_spans_a_powers_groups():
    learner = Learner(small_config("algo=grpo", "algo.baseline=power", "algo.group_size=2", "rollout.games=14"))
    samples = samples_of(learner)
    samples.turn["reward"] = samples.turn["sequence"] // 7  # each power has one group of 0s and one of 1s
    targets, metrics = targets_of(learner, samples)
    assert targets.advantage[samples.turns().first_row[:-1]] == pytest.approx([-1] * 14 + [1] * 14, abs=1e-4)
    assert metrics["flat_groups"] == 1


@pytest.mark.parametrize("algo", [["algo=ppo"], ["algo=grpo", "algo.horizon=1"], ["algo=grpo", "algo.credit=order"]])
@pytest.mark.cluster
def test_the_net_learns_to_take_centres(tmp_path, algo):
    settings = [*algo, "env.max_year=1902", "rollout.games=35", "algo.learning_rate=0.02", "algo.minibatch=64"]
    settings += ["policy.width=16", "run.max_updates=16"]
    untrained, trained = (
        sampler_of(Learner(small_config(*settings))),
        load_player(str(small_run(tmp_path, *settings)), 1),
    )
    before, after = (play_match(Engine(max_year=1902), one, BOTS["random"], 70, seed=0) for one in (untrained, trained))
    assert after.own_centres.mean() > before.own_centres.mean() + 0.8


def test_alpha_sets_the_size_of_the_bonus_in_groups_whose_rewards_tie():
    sizes = []
    for alpha in (0.001, 0.002):
        learner = Learner(small_config("algo=grpo", "population.size=2", f"population.alpha={alpha}"))
        samples = samples_of(learner)
        samples.turn["reward"] = 0
        targets, _ = targets_of(learner, samples, learner.config.members)
        sizes.append(targets.advantage.std())
    assert 0 < sizes[1] == pytest.approx(2 * sizes[0], rel=1e-3)


def test_a_lone_members_bonus_is_its_mean_surprise_per_order():
    learner = Learner(small_config("algo=grpo", "population.alpha=1"))
    samples = samples_of(learner)
    samples.turn["reward"], turns = 0, samples.turns()
    targets, _ = targets_of(learner, samples, ["member-0"])
    surprise = np.bincount(turns.turn_of_row, -samples.log_prob).reshape(7, 8)
    expected = (surprise - surprise.mean(axis=1, keepdims=True)) / surprise.std(axis=1, keepdims=True)
    assert targets.advantage[turns.first_row[:-1]] == pytest.approx(expected.ravel(), abs=1e-3)


def test_with_order_credit_a_group_is_flat_if_its_credits_tie():
    learner = Learner(small_config("algo=grpo", "algo.credit=order"))
    samples = samples_of(learner)
    samples.turn["reward"], samples.row["credit"] = np.arange(len(samples)), 0
    samples.row["credit"][-1] = 1
    _, metrics = targets_of(learner, samples, ["member-0"])
    assert metrics["flat_groups"] == pytest.approx(6 / 7)
