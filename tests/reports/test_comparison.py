"""Many runs as one page, and as the rows of `detente runs`."""

import json

import numpy as np
import pyarrow.parquet
import pytest
from scipy import stats
from typer.testing import CliRunner

from detente.cli.main import app
from detente.envs.errors import InputError
from detente.reports.runs import charts, comparison
from detente.reports.runs.groups import Sample, grouped, lead_of, student_band
from detente.reports.runs.reading import read_run
from detente.reports.runs.verdict import judge
from tests.swept_runs import made_up_run, made_up_sweep

HIGH, LOW = [0.61, 0.65, 0.66], [0.40, 0.47, 0.42]
UNCLEAR = "No clear winner: algo.entropy=0.02 is ahead, but that may be luck."


def groups_of(runs):
    return grouped([read_run(run, str(run), plays=False) for run in runs])


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def test_a_lead_is_welchs_test():
    lead, theirs = lead_of(Sample(HIGH), Sample(LOW)), stats.ttest_ind(HIGH, LOW, equal_var=False)
    assert (lead.low, lead.high, lead.p) == pytest.approx((*theirs.confidence_interval(), theirs.pvalue))
    corrected = lead_of(Sample(HIGH), Sample(LOW), comparisons=10)
    assert (corrected.low, corrected.p) == pytest.approx((theirs.confidence_interval(0.995).low, 10 * theirs.pvalue))


def test_a_band_is_students_interval_of_the_seeds_that_are_there():
    curves = np.random.default_rng(0).normal(size=(30, 3))
    curves[3:, 1] = curves[1:, 2] = np.nan
    mean, low, high = student_band(curves)
    for point, seeds in enumerate((30, 3)):
        theirs = stats.ttest_1samp(curves[:seeds, point], 0).confidence_interval()
        assert (low[point], high[point]) == pytest.approx(theirs)
    assert (mean[2], np.isnan(low[2])) == (curves[0, 2], True)


@pytest.mark.parametrize(
    ("scores", "options", "headline"),
    [
        ({0: LOW, 0.02: HIGH}, {}, "algo.entropy=0.02 is better."),
        ({0: HIGH, 0.02: LOW}, {"closes": False}, "algo.entropy=0 is better."),
        ({0: [0.3, 0.7], 0.02: [0.4, 0.8]}, {}, UNCLEAR),
        ({0: [0.1], 0.02: [0.9]}, {}, "algo.entropy=0.02 is ahead, but that may be luck."),
        ({0: [0.5, 0.5], 0.02: [0.501, 0.501]}, {}, UNCLEAR),
        ({1902: LOW, 1903: HIGH}, {"key": "env.max_year"}, "These settings cannot be ranked."),
        ({0: LOW}, {}, "The runs share one setting."),
    ],
)
def test_the_verdict(tmp_path, scores, options, headline):
    assert judge(*groups_of(made_up_sweep(tmp_path, scores, updates=2, **options))).headline == headline


@pytest.mark.parametrize("settings", [{"run.max_updates": 4}, {"run.max_minutes": 9}, {"algo.entropy": 0.5}])
def test_no_winner_is_named_among_unequal_budgets(tmp_path, settings):
    runs = [
        made_up_run(tmp_path / f"{updates}-{seed}", score, {**own, "run.seed": seed}, updates=updates)
        for scores, own, updates in ((LOW, {}, 2), (HIGH, settings, 4))
        for seed, score in enumerate(scores)
    ]
    verdict = judge(*groups_of(runs))
    assert (verdict.headline.endswith("is ahead, but the budgets differ."), verdict.is_clear) == (True, False)
    assert "It trained for 4 updates (396 decisions, 0.4 minutes)" in verdict.detail
    assert "for 2 updates (198 decisions, 0.2 minutes)" in verdict.detail


def test_a_comparison_replaces_only_its_own_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(charts, "mean_curves", lambda series, frame: None)
    monkeypatch.setattr("detente.reports.runs.reading._portrait", lambda folder, manifest: None)
    for seed, name in enumerate("abc"):
        made_up_run(tmp_path / name, 0.5, {"run.seed": seed}, updates=1)
    written = [run_command("report", *pair).split()[-1] for pair in ("ab", "ac", "ba")]
    assert written == ["report.html", "report-2.html", "report.html"]
    with pytest.raises(InputError, match="compares other runs"):
        run_command("report", ".")


def test_copies_of_one_seed_count_once(tmp_path):
    runs = [run for copy in "abc" for run in made_up_sweep(tmp_path / copy, {0: [0.1], 1: [0.9]}, updates=1)]
    assert not judge(*groups_of(runs)).is_clear


def test_curves_are_means_by_update_time_and_dollars(tmp_path):
    groups, _ = groups_of(made_up_sweep(tmp_path, {0: [0.2, 0.4]}, updates=10))
    for axis, end in (("update", 10), ("minutes", 1), ("dollars", 0.2)):
        (band,) = comparison.mean_bands(groups, comparison._column("outcome"), axis).values()
        assert [part[-1] for part in band] == pytest.approx([end, 0.3, 0.3 - 1.27062, 0.3 + 1.27062], abs=1e-5)


def test_a_mean_ends_with_its_first_seed_unless_that_one_hardly_began(tmp_path):
    runs = [made_up_run(tmp_path / str(n), 0.5, {"run.seed": n}, updates=n) for n in (2, 8, 10)]
    (band,) = comparison.mean_bands(groups_of(runs)[0], comparison._column("outcome"), "update").values()
    assert band.x.tolist() == list(range(1, 9))


def test_a_folder_of_a_hundred_runs_gives_one_page_and_one_table(tmp_path, monkeypatch):
    made_up_sweep(tmp_path, {n: [0.03 * n + 0.001 * seed for seed in range(5)] for n in range(20)}, updates=2)
    frames = []
    monkeypatch.setattr(charts, "mean_curves", lambda series, frame: series and frames.append(frame))
    assert run_command("report", tmp_path).startswith("algo.entropy=19 is best.")
    assert (tmp_path / "report.html").read_text().count('class="standing"') == 20
    assert [frame.x_label for frame in frames] == ["update", "minutes", "dollars"]
    assert len({(frame.y, *frame.colours.items()) for frame in frames}) == 1
    table = pyarrow.parquet.read_table(tmp_path / "metrics.parquet").to_pylist()
    assert len({row["run"] for row in table}) == 100
    assert [table[-1][key] for key in ("setting", "seed", "algo.entropy")] == ["algo.entropy=19", 4, "19"]


def test_runs_are_listed_at_any_depth_with_what_sets_them_apart(tmp_path):
    made_up_run(tmp_path / "a" / "b" / "c", 0.5, {"algo.clip": 0.1, "run.seed": 4}, updates=10)
    made_up_run(tmp_path / "d\x1b", 0.5, {"algo.clip": 0.3, "run.notes": "other"}, updates=1, closes=False)
    (made_up_run(tmp_path / "e", 0.5, {}, updates=1).path / "manifest.json").write_text("{")
    first, second, third = json.loads(run_command("runs", tmp_path, "--json"))["runs"]
    keys = ("state", "update", "minutes", "seed", "score", "name")
    assert [first[key] for key in keys] == ["finished", 10, 1, 4, 0.5, "algo.clip=0.1"]
    assert (second["state"], second["settings"], third["state"]) == ("interrupted", {"algo.clip": "0.3"}, "damaged")
    assert "d\\x1b" in run_command("runs", tmp_path)
