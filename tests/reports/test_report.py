import json
import re
import shutil

import numpy as np
import pyarrow.parquet
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from typer.testing import CliRunner

from detente.cli.main import app
from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.errors import InputError
from detente.envs.saved.games import read_game
from detente.league.evaluator import openings
from detente.league.matches import play_match
from detente.league.results import MatchResult
from detente.reports.exports import Exports
from detente.reports.pages.replay import replay_page
from detente.reports.runs import charts, figures
from detente.reports.runs.page import report_files, write_report
from detente.reports.runs.reading import read_run
from detente.rollout.samples import press_metrics
from detente.store.run import RunFolder
from tests.reported_runs import MARKUP, make_run
from tests.small_runs import small_config


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("reported") / "run")


@pytest.fixture
def no_pictures(monkeypatch):
    """Most of a report's time goes into laying out and saving its charts."""
    monkeypatch.setattr(charts, "_picture", lambda axes: "data:,")


def test_a_report_is_self_contained_and_shows_the_runs_figures(run):
    assert CliRunner().invoke(app, ["report", str(run.path)], catch_exceptions=False).exit_code == 0
    page = (run.path / "report.html").read_text()
    links = [link for link in re.findall(r'(?:href|src)="([^"]*)"', page) if not link.startswith(("data:", "#"))]
    assert [(run.path / link).is_file() for link in links] == [True, True]
    assert MARKUP not in page
    report = run.read_json("evals/00000002.json")
    result = report["snapshots"][report["gate"]["candidate"]]["results"]["random"]
    low, high = result["intervals"]["mean_centers"]
    assert f'{result["mean_centers"]:.1f} <span class="soft">({low:.1f}–{high:.1f})' in page  # noqa: RUF001
    for title in ("Pairwise KL", "Population entropy", "Rating", "By power", "Openings", "support-an-attack"):
        assert title in page
    series = figures.series(read_run(run, "run"), "entropy")
    assert series == {"": [(row["update"], row["entropy"], 1) for row in run.metrics()]}


@pytest.mark.usefixtures("no_pictures")
def test_runs_of_one_name_are_told_apart_and_an_empty_or_damaged_one_still_reports(run, tmp_path, caplog):
    with RunFolder(tmp_path / "run").open(small_config("run.seed=5")) as other:
        other.write_bytes("games/00000001-member-0-0.json.gz", b"not gzip")
        other.write_bytes("evals/final.json", b"{")
    page = report_files([run, other])["report.html"].decode()
    assert f"{tmp_path.name}/run" in page
    assert ("population.size" in page, "algo.clip" in page) == (True, False)
    assert "No update has ended yet" in write_report(other)["report.html"].decode()
    assert caplog.text.count("leaves") == 4
    with pytest.raises(InputError, match="not a run"):
        report_files([RunFolder(tmp_path / "nothing")])


@pytest.mark.usefixtures("no_pictures")
def test_a_run_that_was_copied_without_its_weights_still_reports(run, tmp_path, caplog):
    shutil.copytree(run.path, tmp_path / "copy", ignore=shutil.ignore_patterns("*.safetensors"))
    assert b"By opponent" in report_files([RunFolder(tmp_path / "copy")])["report.html"]
    assert "leaves out the openings" in caplog.text


@pytest.mark.usefixtures("no_pictures")
def test_runs_with_press_get_curves_of_promises_labels_and_betrayals(run, tmp_path):
    # In each turn: messages, dropped, promises, broken, labels, honest labels and betrayals.
    talked = press_metrics(np.array([[9, 0, 3, 1, 2, 1, 1], [9, 0, 1, 0, 0, 0, 0], [0] * 7, [0] * 7]))
    silent = press_metrics(np.zeros((1, 7), int))
    rates = [[row[column] for _, _, column in figures.PRESS] for row in (talked, silent)]
    assert rates == [[3 / 4, 1 / 2, 1 / 4], [None, None, 0]]
    folders = [RunFolder(tmp_path / str(cost)) for cost in (0, 1)]
    for cost, folder in enumerate(folders):
        with folder.open(small_config("env.press_rounds=2", "reward=press", f"reward.lying={cost}")) as opened:
            for update, row in enumerate((talked, silent, talked), 1):
                opened.append_metrics({"update": update, "seconds": update, "games": 1, "decisions": 9, **row})
    for shown, has_curves in ((folders[:1], True), (folders, True), ([run], False)):
        page = report_files(shown)["report.html"].decode()
        assert [title in page for title, _, _ in figures.PRESS] == [has_curves] * 3


def test_a_running_mean_is_weighted_and_shortens_at_the_ends():
    assert charts.running_mean(np.array([0, 3, 6.0]), np.array([1, 2, 1.0]), 1).tolist() == [2, 3, 4]


def test_results_by_power():
    centres = np.array([[18, 4], [3, 4], [6, 8]])
    match = MatchResult(centres, np.array([0, 1, 0]), np.array([0, -1, -1]), "standard_france_austria")
    austria, france = match.summary()["by_power"].values()
    assert [austria[key] for key in ("games", "solo", "mean_centers", "sum_of_squares")] == pytest.approx(
        [2, 0.5, 12, 0.68]
    )
    assert france["sum_of_squares"] == pytest.approx(0.64)


def test_the_openings_of_a_player_that_never_varies():
    found = openings(Engine(press_rounds=2), BOTS["first"], 5)
    assert found["ITALY"] == [{"orders": ["F NAP - APU", "A ROM - APU", "A VEN - APU"], "share": 1.0}]


@pytest.mark.cluster
def test_a_hundred_phases_with_press_replay_in_under_three_megabytes():
    games = []
    play_match(Engine(max_year=1945, press_rounds=3), BOTS["negotiator"], BOTS["negotiator"], 1, 0, games.append)
    game = read_game(games[0], "game")
    assert len(game.phases) >= 100
    assert len(replay_page(game, "game")) < 3_000_000


def test_exports_hold_each_update_once_after_a_resume(tmp_path):
    config = small_config()
    for updates in ((1, 2, 3), (3, 4)):
        with RunFolder(tmp_path).open(config) as run:
            run.rewind(updates[0] - 1)
            with Exports(config, run) as exports:
                for update in updates:
                    row = {"update": update, "seconds": update, "reward": update / 8, "kl": float("nan")}
                    row |= {"member_rewards": {"member-0": len(updates)}} if update > 1 else {}
                    run.append_metrics(row)
                    exports.add(row)
    table = pyarrow.parquet.read_table(tmp_path / "metrics.parquet").to_pydict()
    assert (table["update"], table["member_rewards.member-0"]) == ([1, 2, 3, 4], [None, 3, 2, 2])
    board = EventAccumulator(str(tmp_path / "logs")).Reload()
    assert [(one.step, one.value) for one in board.Scalars("reward")] == [(n, n / 8) for n in range(1, 5)]
    assert "kl" not in board.Tags()["scalars"]


@pytest.mark.usefixtures("no_pictures")
def test_weights_and_biases_gets_the_rows_and_the_replays(run, tmp_path, monkeypatch):
    from wandb.proto.wandb_internal_pb2 import Record

    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path))
    pages, config = report_files([run]), small_config("export.wandb_project=test")
    with RunFolder(tmp_path / "run").open(config) as folder, Exports(config, folder) as exports:
        exports.add({"update": 1, "seconds": 1.0, "reward": 0.375})
        exports.add_pages(pages)
    (offline,) = (tmp_path / "run" / "logs" / "wandb").glob("offline-run-*")
    assert sorted(path.read_bytes() for path in offline.rglob("*.html")) == sorted(pages.values())
    item = Record(history={"item": [{"nested_key": ["reward"], "value_json": json.dumps(0.375)}]}).history.item[0]
    assert item.SerializeToString() in next(offline.glob("*.wandb")).read_bytes()
