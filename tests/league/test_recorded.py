"""`detente agreement`, `detente exploit` and the calibration benchmark."""

import json
import math

import diplomacy
import numpy as np
import pytest
from diplomacy.utils.export import to_saved_game_format
from typer.testing import CliRunner

from detente.cli.main import app
from detente.conf.policies import LmConfig
from detente.envs import Engine
from detente.envs.notation import order_text
from detente.envs.saved.games import read_game
from detente.league.recorded import agreement, clustered_interval, policy_of
from detente.policies.agents import load_player
from detente.policies.kinds import make_sampler
from experiments import search
from experiments.calibration import reliability, run
from tests.tiny_model import build_tiny_model

HOLDER = "py:examples.plugins.agent:Holder"


def command(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments), "--json"])


def test_agreement_counts_recorded_movement_orders(tmp_path):
    game = diplomacy.Game()
    game.set_orders("FRANCE", ["A PAR H", "A MAR - SPA", "F BRE H"])
    game.set_orders("ITALY", ["A ROM H", "F NAP H"])  # Venice has no order, and is left out
    game.process()
    game.set_orders("FRANCE", ["A PAR - BUR"])
    game.process()
    game.set_orders("FRANCE", ["A MAR B"])
    game.process()
    (tmp_path / "game.json").write_text(json.dumps(to_saved_game_format(game)))
    report = json.loads(command("agreement", HOLDER, tmp_path).stdout)
    assert [report[key] for key in ("orders", "turns", "per_order", "per_turn")] == [6, 3, 4 / 6, 1 / 3]
    assert report["log_likelihood"] is None

    (tmp_path / "game.json").write_text(json.dumps(to_saved_game_format(diplomacy.Game())))
    assert "no legal movement order" in str(command("agreement", "greedy", tmp_path).exception)


def opening(power, orders):
    game = diplomacy.Game()
    game.set_orders(power, orders)
    game.process()
    return json.loads(json.dumps(to_saved_game_format(game)))


def sampled_opening(sampler, power):
    """A power's first orders, and the log-probability that the sampler reported for each as it drew them."""
    engine = Engine()
    _, turns = engine.turns(engine.reset([5]), (np.array(engine.map.powers) == power)[None])
    drawn = sampler.sample(turns)
    return [order_text(engine.map, order) for order in drawn.orders], np.bincount(drawn.choice_row, drawn.log_prob)


def test_an_indifferent_nets_log_likelihood_follows_from_the_number_of_legal_orders():
    policy = policy_of("pretrained_human", load_player("pretrained_human"))
    for parameter in policy.parameters("agent").values():
        parameter.data.zero_()
    game = read_game(opening("ENGLAND", ["F LON - NTH", "A LVP - YOR"]), "game")  # Edinburgh has no order
    legal = diplomacy.Game().get_all_possible_orders()
    expected = -(math.log(len(legal["LON"])) + math.log(len(legal["LVP"]))) / 2
    assert agreement(load_player("random"), [game], 0, policy)["log_likelihood"] == pytest.approx(expected)


@pytest.mark.parametrize(("agent", "temperature"), [("pretrained", 0), ("muted:pretrained", 0.5)])
def test_log_likelihood_is_at_temperature_1_and_follows_the_recorded_orders(tmp_path, agent, temperature):
    orders, log_probs = sampled_opening(load_player("pretrained", 1), "RUSSIA")
    (tmp_path / "game.json").write_text(json.dumps(opening("RUSSIA", orders)))
    report = json.loads(command("agreement", agent, tmp_path, "--temperature", temperature).stdout)
    assert report["log_likelihood"] == pytest.approx(log_probs.mean(), abs=1e-5)


def test_a_language_models_log_likelihood_adds_up_each_orders_tokens(tmp_path):
    model = build_tiny_model(tmp_path)
    sampler = make_sampler(LmConfig(model=model, prompt="board", reasoning_tokens=0), None, 1)
    orders, log_probs = sampled_opening(sampler, "ITALY")
    game = read_game(opening("ITALY", orders), "game")
    report = agreement(load_player("random"), [game], 0, policy_of(f"hf:{model}", sampler))
    assert report["log_likelihood"] == pytest.approx(log_probs.mean(), abs=1e-4)


def test_the_noise_of_a_share_is_that_between_its_clusters():
    # A hundred shares of 0.4 and 0.6 have a standard error of 0.1 / sqrt(99), and t(99) is 1.984.
    interval = clustered_interval(np.tile([40, 60], 50), np.full(100, 100))
    assert interval == pytest.approx((0.5 - 0.01994, 0.5 + 0.01994), abs=1e-4)
    assert clustered_interval(np.zeros(7), np.full(7, 3))[1] > 0.1


@pytest.mark.cluster
def test_exploit_trains_against_the_agent_alone_and_finds_a_sitting_duck(tmp_path):
    settings = [f"run.dir={tmp_path}", "run.max_updates=2", "rollout.games=7", "env.max_year=1904"]
    report = json.loads(command("exploit", HOLDER, *settings, "--games", 7).stdout)
    assert (report["start"], report["updates"], report["par"]) == ("pretrained", 2, 1 / 7)
    assert report["interval"][1] > report["score"] > 2 * report["par"]
    row = json.loads((tmp_path / "metrics.jsonl").read_text().splitlines()[-1])
    assert row["opponent_probabilities"] == {"member-0": {"target": 1}}
    assert "not the response to greedy" in str(command("exploit", "greedy", *settings).exception)
    assert json.loads(command("exploit", HOLDER, *settings, "--games", 7).stdout)["score"] == report["score"]


def test_calibration_error_weighs_each_bands_gap_by_its_size():
    found = reliability(np.array([0.02, 0.02, 0.02, 0.8]), np.array([0, 0, 0.36, 1]))
    assert found["calibration_error"] == pytest.approx((3 * 0.1 + 0.2) / 4)


def test_the_shipped_forecast_beats_par():
    report = run("pretrained", games=14, max_year=1910)
    assert sum(report["opening"].values()) == pytest.approx(1)
    assert report["rms_error"]["forecast"] < report["rms_error"]["par"]


def test_the_search_benchmark_gives_each_search_its_paired_lead():
    plain, searched = search.run("pretrained_v2", "greedy", ["candidates=4&draws=0"], 7, 0, 1901)
    assert (plain.startswith("pretrained_v2 against greedy: scores"), "leads by" in plain) == (True, False)
    assert searched.startswith("search:pretrained_v2?candidates=4&draws=0 against greedy: scores")
    assert "leads by" in searched
