"""`algo=imitate`, a reference policy, and members that start apart."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from detente.conf.errors import ConfigError
from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.errors import InputError
from detente.league.matches import play_match
from detente.learner.losses import reference_of
from detente.learner.ppo import reference_kl
from detente.learner.update import Learner, backward
from detente.policies.agents import load_weights
from detente.policies.base import Scores, get_weights
from detente.rollout.games import GameBatch
from detente.rollout.recorded import recorded_turns
from detente.rollout.samples import micro_batch_of
from detente.store.run import RunFolder
from tests.small_runs import one_update, samples_of, small_config, small_run, targets_of

SHARED = ["policy.architecture=shared", "algo.optimiser=muon"]


@pytest.fixture(scope="module")
def imitating(tmp_path_factory):
    file, games = tmp_path_factory.mktemp("games") / "games.jsonl", []
    play_match(Engine(max_year=1902), BOTS["greedy"], BOTS["greedy"], 12, seed=0, save=games.append)
    file.write_text("\n".join(map(json.dumps, games)))
    return ["algo=imitate", f"warm_start.games=[{file}]", *SHARED, "algo.minibatch=32", "algo.learning_rate=0.02"]


def test_a_run_learns_for_its_passes_and_resumes_to_the_same_weights(imitating, tmp_path):
    small_run(tmp_path / "whole", *imitating, "warm_start.epochs=4")
    rows = RunFolder(tmp_path / "whole").metrics()
    config = small_config(*imitating)
    assert sum(row["turns"] for row in rows) == 4 * len(recorded_turns(config.warm_start, config.env, 0))
    held_out = [row["held_out_log_likelihood"] for row in rows if "held_out_log_likelihood" in row]
    assert held_out[0] + 0.5 < held_out[-1] < 0
    for updates in (3, len(rows)):
        small_run(tmp_path / "parts", *imitating, f"run.max_updates={updates}")
    np.testing.assert_equal(load_weights(str(tmp_path / "parts"))[1], load_weights(str(tmp_path / "whole"))[1])


def test_a_held_out_game_is_scored_and_teaches_nothing(imitating):
    config = small_config(*imitating)
    samples, learner = recorded_turns(config.warm_start, config.env, 0, True), Learner(config)
    held_out = samples.take(np.flatnonzero(samples.turn["weight"] == 0))
    assert 0.05 < len(held_out) / len(samples) < 0.12  # one game of the twelve
    metrics = backward(config.algo, learner.policy, "member-0", targets_of(learner, held_out)[0])
    scores = micro_batch_of(held_out, np.arange(len(held_out))).score(learner.policy, "member-0")
    assert metrics["held_out_log_likelihood"] == pytest.approx(scores.log_prob.sum().item() / len(held_out.row))
    assert not any(one.grad.any() for one in learner.policy.parameters("member-0").values() if one.grad is not None)


def test_a_run_imitates_a_teacher(tmp_path):
    small_run(tmp_path, "algo=imitate", "algo.teacher=first", *SHARED, "algo.learning_rate=0.05", "run.max_updates=12")
    rows = RunFolder(tmp_path).metrics()
    assert rows[-1]["teacher_kl"] < rows[0]["teacher_kl"] / 2


@pytest.mark.parametrize("overrides", [[], ["algo.teacher=first", "warm_start.games=[games]"]])
def test_it_needs_one_thing_to_imitate(tmp_path, overrides):
    with pytest.raises((ConfigError, InputError), match="needs one thing to imitate"):
        small_run(tmp_path, "algo=imitate", *overrides)


def test_the_kl_to_a_reference_is_exact_over_the_options():
    def scores(*probs):
        return Scores.from_logits(torch.tensor(probs).log(), torch.zeros(2).long(), torch.zeros(1).long(), [0], None)

    kl = reference_kl(scores(0.5, 0.5), scores(0.8, 0.2))
    assert kl.item() == pytest.approx(0.5 * np.log(0.5 / 0.8) + 0.5 * np.log(0.5 / 0.2))
    sampled = replace(scores(0.5, 0.5), option_choice=None)
    assert reference_kl(sampled, scores(0.8, 0.2)).item() == pytest.approx(0.6 - np.log(1.6))


@pytest.mark.parametrize("algo", ["ppo", "grpo"])
def test_a_member_is_drawn_to_a_reference_of_another_size(algo):
    overrides = [f"algo={algo}", *SHARED, "algo.kl=1", "algo.reference=pretrained_v1", "algo.learning_rate=0.03"]
    learner = Learner(small_config(*overrides, "algo.minibatch=8", "env.max_year=1901", "rollout.years=1"))
    kls = [one_update(learner)["base_kl"] for _ in range(8)]
    assert np.mean(kls[-3:]) < 0.7 * kls[0]
    np.testing.assert_equal(get_weights(learner.policy, reference_of("member-0")), load_weights("pretrained_v1")[1])


@pytest.mark.parametrize("algo", ["ppo", "grpo"])
def test_the_kl_has_the_importance_weights_of_replay(algo):
    learner = Learner(small_config(f"algo={algo}", *SHARED, "algo.kl=1", "algo.reference=pretrained_v1"))
    targets, _ = targets_of(learner, samples_of(learner))
    whole = backward(learner.config.algo, learner.policy, "member-0", targets)["base_kl"]
    targets.samples.turn["weight"] = 0.25
    assert backward(learner.config.algo, learner.policy, "member-0", targets)["base_kl"] == pytest.approx(whole / 4)
    assert whole > 0


def test_a_reference_that_cannot_be_used_is_refused(tmp_path):
    with pytest.raises(ConfigError, match=r"no effect until algo\.kl"):
        small_config("algo.reference=pretrained")
    for agent, cause in (("dumbbot", "is a bot"), ("pretrained_lm", "another architecture")):
        with pytest.raises(InputError, match=cause):
            small_run(tmp_path, "algo.kl=0.1", f"algo.reference={agent}")


def test_fresh_members_start_from_their_own_seeds():
    config = small_config("population.size=3", "population.fresh=1")
    untrained = Learner(config).weights
    started = Learner(config, untrained["member-1"]).weights
    np.testing.assert_equal(started["member-0"], untrained["member-1"])
    np.testing.assert_equal(started["member-2"], untrained["member-2"])


def test_at_mixed_tables_a_member_has_each_number_of_seats_as_often():
    batch = GameBatch.empty(7000, 0)
    batch.auto_reset(Engine(), {"random": 1})
    counts = np.bincount(batch.trained_seats(7, 0, mixed=0.5).sum(axis=1), minlength=8)
    assert counts[0] == 0
    assert abs(counts[1:] - 1000).max() < 100
    assert (batch.trained_seats(7, 1, mixed=0).sum(axis=1) == 1).all()
    turns = [len(samples_of(Learner(small_config(f"league.mixed={share}")))) for share in (0, 0.5)]
    assert turns[1] > 2 * turns[0]
