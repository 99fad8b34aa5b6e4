"""A net's self-play: the forecast's targets, erratic powers, the replay buffer and the exploiters' reset."""

from dataclasses import replace

import diplomacy
import numpy as np
import pytest

import detente
from detente.conf.errors import ConfigError
from detente.learner.ppo import forecast_targets
from detente.learner.update import Learner, backward
from detente.policies.agents import load_weights
from detente.reports.runs.page import write_report
from detente.rollout.replay import TrajectoryBuffer
from tests.small_runs import play, samples_of, small_config, small_run, targets_of

SHARED = ["policy.architecture=shared"]


def two_trajectories(config):
    """Two turns and a position in which the game goes on, and then two turns that end a game."""
    samples = samples_of(Learner(config)).take(np.zeros(5, int))
    samples.turn["sequence"], samples.turn["rows"] = [0, 0, 0, 1, 1], [1, 1, 0, 1, 1]
    return samples


def test_the_forecasts_target_leans_on_the_final_score_and_on_later_forecasts():
    samples = two_trajectories(small_config())
    samples.turn["forecast"], samples.turn["score"] = [0.9, 0.2, 0.4, 0.9, 0.5], [0, 0, 0, 0, 1]
    assert forecast_targets(samples) == pytest.approx([0.1 * 0.2 + 0.9 * 0.4, 0.4, 0.4, 0.1 * 0.5 + 0.9, 1])


def test_a_games_last_turns_carry_final_scores_that_add_up_to_one():
    samples = samples_of(Learner(small_config(*SHARED, "env.max_year=1902")), "self")
    assert samples.turn["score"].sum() == pytest.approx(7)
    assert (samples.turn["score"] > 0).tolist() == np.roll(samples.starts, -1).tolist()


def test_micro_batches_do_not_change_the_gradient():
    learner, gradients = Learner(small_config(*SHARED)), []
    targets, _ = targets_of(learner, samples_of(learner, "self"))
    for size in (1000, 17):
        backward(learner.config.algo.model_copy(update={"micro_batch": size}), learner.policy, "member-0", targets)
        used = [one for one in learner.policy.parameters("member-0").values() if one.grad is not None]
        gradients.append(np.concatenate([one.grad.numpy().ravel() for one in used]))
        for one in used:
            one.grad = None
    np.testing.assert_allclose(*gradients, atol=1e-5)


@pytest.mark.cluster  # for its length
def test_self_play_alone_learns_to_take_centres_and_chooses_a_champion(tmp_path):
    small = ["policy.width=16", "policy.order_width=8", "rollout.games=7", "env.max_year=1902", "algo.minibatch=64"]
    league = ["league.eval_every=15", "league.eval_games=14", "league.gate_games=50", "run.final_games=0"]
    settings = [
        "experiment=selfplay",
        "cluster=none",
        *small,
        *league,
        "run.max_updates=30",
        "run.seed=5",
    ]
    run = detente.train(*settings, f"run.dir={tmp_path}")
    assert all(row["opponent_probabilities"] == {"member-0": {"self": 1}} for row in run.metrics())
    assert all(row["ratio_error"] < 1e-4 for row in run.metrics())
    assert list(run.read_json("evals/00000015.json")["snapshots"]["member-0.v15"]["results"]) == ["champion"]
    assert run.champion()["rating"] > 0
    assert (
        detente.evaluate(run, "random", games=28, max_year=1902)["results"]["random"]["mean_centers"] > 4.5
    )  # from 3.1


@pytest.mark.cluster
def test_a_run_resumes_to_the_same_weights_and_an_heir_takes_its_architecture(tmp_path):
    settings = [*SHARED, "rollout.stagger=true", "rollout.scatter=0.5", "algo.optimiser=muon", "env.max_year=1904"]
    settings += ["rollout.erratic=0.5", "league.opponents.current=3"]
    whole = small_run(tmp_path / "whole", *settings, "run.max_updates=3")
    small_run(tmp_path / "parts", *settings, "run.max_updates=1")
    parts = small_run(tmp_path / "parts", *settings, "run.max_updates=3")
    assert parts.latest_checkpoint().files() == whole.latest_checkpoint().files()
    quick = ["cluster=none", "rollout.games=2", "run.max_updates=1", "run.final_games=0", "population.size=1"]
    heir = detente.train(*quick, f"run.init_from={whole}", f"run.dir={tmp_path / 'heir'}")
    assert load_weights(str(heir))[0] == load_weights(str(whole))[0]


def test_a_stored_run_of_search_opens_and_plays_and_says_how_to_go_on(tmp_path):
    run = small_run(tmp_path / "run", *SHARED, "run.max_updates=1")
    manifest = run.manifest()
    manifest["config"]["algo"] = {"name": "search", "candidates": 16, "iterations": 4, "anchor": 0.02, "endless": True}
    run.write_json("manifest.json", manifest)
    write_report(run)
    assert "search" in (run.path / "report.html").read_text()
    assert len(detente.load_agent(run).orders(diplomacy.Game(), "FRANCE")) == 3
    with pytest.raises(ConfigError, match=r"run\.init_from=RUN"):
        detente.train(f"run.dir={run.path}", "run.max_updates=2")
    assert small_run(tmp_path / "heir", *SHARED, f"run.init_from={run.path}", "run.max_updates=1").metrics()


def test_erratic_powers_play_at_their_own_temperature_and_give_no_samples():
    def first_year(*settings):
        config = small_config("rollout.stagger=false", "rollout.games=14", "rollout.years=1", *settings)
        return samples_of(Learner(config), "self")

    steady, hot = first_year(), first_year("rollout.erratic=1")
    cold = first_year("rollout.erratic=1", "rollout.erratic_temperature=0.01")
    assert len(set(steady.turn["sequence"])) == 14 * 7
    assert 14 * 3 < len(set(hot.turn["sequence"])) < 14 * 5
    assert set(hot.turn["sequence"]) == set(cold.turn["sequence"])
    assert hot.views.tobytes() != cold.views.tobytes()
    with pytest.raises(ConfigError, match="erratic needs policy=net"):
        small_config("algo=grpo", "rollout.erratic=0.5")


def test_staggered_games_fill_a_batch_with_every_year():
    years = samples_of(Learner(small_config("rollout.stagger=true", "rollout.years=1", "rollout.games=14"))).views[
        "year"
    ]
    assert set(years.tolist()) >= set(range(1901, 1911))


def test_the_buffer_adds_recent_trajectories_to_be_valued_again():
    learner = Learner(small_config("replay.buffer=2", "replay.reuse=4", "replay.priority=0.5"))
    buffer, fresh, rng = TrajectoryBuffer(learner.config), samples_of(learner), np.random.default_rng(0)
    for version in range(4):
        batch = replace(fresh, turn=fresh.turn.copy())
        batch.turn["version"] = version
        mixed = buffer.mix(batch, rng)
    assert np.bincount(mixed.turn["version"][mixed.starts], minlength=4)[[0, 3]].tolist() == [0, 7]
    assert mixed.starts.sum() == 5 * 7
    assert np.isnan(mixed.turn["value"]).tolist() == (mixed.turn["version"] < 3).tolist()
    assert np.isfinite(learner.update({"member-0": mixed}, 0)["value_loss"])


def test_an_exploiter_starts_again_from_the_first_member():
    learner = Learner(small_config("league.exploiters=1", "league.reset_exploiters_every=2"))
    is_reset = []
    for _ in range(3):
        samples = play(learner)[0].samples["member-0"]
        learner.update({"member-0": samples, "exploiter-0": samples.take(np.arange(samples.starts.nonzero()[0][3]))}, 0)
        own, first = learner.weights["exploiter-0"], learner.weights["member-0"]
        has_moments = any(key.startswith("exploiter-0/") for key in learner.optimiser_state())
        is_reset.append((all((own[name] == first[name]).all() for name in own), not has_moments))
    assert is_reset == [(False, False), (True, True), (False, False)]
