"""Reports that never mislead: damaged and failed runs, par, the closing games, long runs and members' styles."""

import json
import tracemalloc

import numpy as np
import pyarrow.parquet
import pytest

from detente.conf.origin import Origin
from detente.envs.engine.batch import Engine
from detente.envs.positions import state_board
from detente.envs.submission import submit
from detente.league.evaluator import style
from detente.reports.exports.parquet import write_parquet
from detente.reports.runs import charts
from detente.reports.runs.listing import list_runs
from detente.reports.runs.page import report_files, write_sweep_report
from detente.reports.runs.reading import read_run
from detente.store.status import write_status
from detente.store.sweep import Plan, PlannedRun, SweepFolder
from tests.reported_runs import MARKUP
from tests.swept_runs import made_up_run


@pytest.fixture(autouse=True)
def frames(monkeypatch):
    """The frame of each chart that has something to draw, in place of drawing it."""
    found = []
    for name in ("curves", "mean_curves", "bands"):
        monkeypatch.setattr(charts, name, lambda series, frame: (series or frame.closing) and found.append(frame))
    return found


@pytest.fixture
def runs(tmp_path):
    runs = [made_up_run(tmp_path / f"s{seed}", 0.5 + seed / 10, {"run.seed": seed}, updates=2) for seed in range(3)]
    planned = {run.path.name: PlannedRun(values={}, settings={}, origin=Origin()) for run in runs}
    (tmp_path / "sweep.json").write_text(json.dumps({"format_version": 1, **Plan(runs=planned).model_dump()}))
    return runs


def changed(run, name, change):
    """Replace a file with text, or change keys of its first document."""
    if isinstance(change, dict):
        document, _ = json.JSONDecoder().raw_decode((run.read_bytes(name) or b'{"format_version": 1}').decode())
        change = json.dumps(document | change) + "\n"
    run.write_bytes(name, change.encode())


@pytest.mark.parametrize(
    ("name", "change"),
    [
        *(("manifest.json", one) for one in ("{", "[]", {"format_version": 2}, {"seed": None}, {"created": 3})),
        *(("manifest.json", one) for one in ({"resumes": [1]}, {"resumes": [{"changes": {"a": 1}}]}, {"groups": [1]})),
        *(("manifest.json", {"config": one}) for one in ({"env": 1}, {"run": {"seed": "x"}}, {"env": {"map": "moon"}})),
        *(("metrics.jsonl", one) for one in ("{\n{}\n", "{}\n", {"seconds": "long"}, {"games": None})),
    ],
)
def test_a_damaged_run_is_named_and_the_others_are_compared(runs, tmp_path, name, change):
    changed(runs[2], name, change)
    verdict = write_sweep_report(SweepFolder(tmp_path))
    assert "It scores 0.550" in verdict
    assert "1 of 3 runs could not be read" in verdict
    assert f"s2/{name}" in (tmp_path / "report.html").read_text()
    assert [row.state for row in list_runs(tmp_path)] == ["finished", "finished", "damaged"]


@pytest.mark.parametrize(
    ("name", "change"),
    [
        *(("evals/final.json", one) for one in ({"results": {}}, {"rating": 1}, {"results": {"random": {"games": 1}}})),
        *((name, one) for name in ("champion.json", "evals/00000001.json", "evals/portrait.json") for one in ("{", {})),
        ("metrics.jsonl", {"outcome": "high", "outcome_by_opponent": [1], "pairwise_kl": [[1, 2], 3]}),
        ("status.json", {"state": ["failed"], "error": 3}),
    ],
)
def test_a_damaged_part_of_a_run_is_left_out(runs, name, change):
    changed(runs[2], name, change)
    assert b"The runs share one setting" in report_files(runs)["report.html"]
    assert b"minutes of training" in report_files(runs[2:])["report.html"]
    assert len(list_runs(runs[2].path.parent)) == 3


def test_a_failed_run_is_flagged_on_its_page_and_in_the_verdict(runs, tmp_path):
    assert b'role="alert"' not in report_files(runs[:1])["report.html"] + report_files(runs)["report.html"]
    write_status(runs[0], "failed", FloatingPointError(MARKUP))
    write_status(runs[1], "running")  # and killed, since nothing holds its lock
    own, killed = (report_files([run])["report.html"].decode() for run in runs[:2])
    assert ("This run failed after update 2" in own, "This run was interrupted" in killed) == (True, True)
    assert "1 of 3 runs failed" in write_sweep_report(SweepFolder(tmp_path))
    for page in (own, (tmp_path / "report.html").read_text()):
        assert (MARKUP in page, "&lt;b&gt;bold" in page) == (False, True)


def test_charts_have_par_and_the_closing_games(runs, frames):
    even = 0.6 * 34 / 7 / 18 + 0.1
    assert b"Elo in the closing games" in report_files(runs[:1])["report.html"]
    outcome, rating, score = frames
    assert (outcome.par, score.par) == pytest.approx((even, 1 / 7))
    assert np.ravel(rating.closing["member-0"]).tolist() == [2, 500, 0, 1000]
    assert score.closing["random"].mean == 0.5
    frames.clear()
    assert b"The dashed line is par, 0.14" in report_files(runs)["report.html"]
    assert [frame.par for frame in frames[:3]] == pytest.approx([even] * 3)
    assert np.ravel(frames[3].closing["all runs"]) == pytest.approx([2, 600, 600 - 248.4, 600 + 248.4], abs=0.1)


def test_a_long_runs_rows_are_merged_as_they_are_read(tmp_path):
    run, updates = made_up_run(tmp_path / "run", 0.5, {}, updates=1), np.arange(1, 5001)
    rows = [{"update": n, "seconds": n, "games": n % 2, "outcome": n, "reward": n} for n in updates.tolist()]
    rows[-1] |= {"late": 1.5}
    run.write_bytes("metrics.jsonl", data := "".join(f"{json.dumps(row)}\n" for row in rows).encode())
    write_status(run, "finished")
    tracemalloc.start()
    found = read_run(run, "run", plays=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * len(data)
    assert (len(found.rows), found.last["update"], sum(row["games"] for row in found.rows)) == (313, 5000, 2500)
    assert [found.rows[0][key] for key in ("update", "reward", "outcome")] == [16, 8.5, 8]
    write_parquet(run)
    table = pyarrow.parquet.read_table(run.path / "metrics.parquet").to_pydict()
    assert (table["update"], table["late"][-2:]) == (updates.tolist(), [None, 1.5])


def test_a_style_counts_kinds_of_order_and_whom_they_attack():
    engine, units = Engine(), {"FRANCE": ["A BUR", "A PIC", "F MAO", "A GAS", "A MAR"], "GERMANY": ["A BEL"]}
    boards = state_board(engine.map, {"name": "S1902M", "units": units, "centers": {"ITALY": ["SPA"]}})
    french = ["A BUR - BEL", "A PIC S A BUR - BEL", "F MAO - SPA/NC", "A GAS - PAR", "A MAR H"]
    orders, _ = submit(engine.map, boards[0], {"FRANCE": french, "GERMANY": ["A BEL H"]})

    class Scripted:
        def choose(self, turns):
            return orders[turns.province]

    found = style(engine, Scripted(), boards)
    assert found["orders"] == pytest.approx({"holds": 2 / 6, "moves": 3 / 6, "supports": 1 / 6, "convoys": 0})
    assert (found["attacks"], found["targets"]["GERMANY"]) == (0.5, {})
    assert found["targets"]["FRANCE"] == pytest.approx({"GERMANY": 2 / 3, "ITALY": 1 / 3})
