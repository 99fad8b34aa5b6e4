"""`detente agreement`, `detente exploit` and the calibration benchmark."""

import json

import diplomacy
import numpy as np
import pytest
from diplomacy.utils.export import to_saved_game_format
from typer.testing import CliRunner

from detente.cli.main import app
from detente.league.recorded import clustered_interval
from experiments import search
from experiments.calibration import reliability, run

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

    (tmp_path / "game.json").write_text(json.dumps(to_saved_game_format(diplomacy.Game())))
    assert "no legal movement order" in str(command("agreement", "greedy", tmp_path).exception)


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


def test_the_search_benchmark_times_each_player(monkeypatch):
    monkeypatch.setattr(search, "SETTINGS", ["candidates=4&iterations=2&draws=0"])
    names, matches, seconds = zip(*search.run("pretrained", games=7, max_year=1901), strict=True)
    assert names == ("pretrained", "search:pretrained?candidates=4&iterations=2&draws=0")
    assert [match.games for match in matches] == [7, 7]
    assert min(seconds) > 0
