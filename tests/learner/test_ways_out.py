"""However a run ends, it keeps its last update, and a resume never destroys what is there."""

import os
import shutil
import signal
import sys

import pytest

from detente.conf.errors import ConfigError
from detente.envs.errors import InputError
from detente.learner.loop import train
from detente.learner.run import log
from detente.learner.update import Learner
from detente.store.errors import StoreError
from detente.store.run import RunFolder
from tests.small_runs import only_training, small_config
from tests.watched_runs import events, untimed

PLAIN = ["cluster=none", "rollout.games=2", "league.eval_every=0", "run.final_games=0", "env.max_year=1902"]
LEAGUE = ["league.anchors=[random]", "league.eval_every=2", "league.eval_games=2", "league.gate_games=2"]
LEAGUE += ["league.min_games=2"]


@only_training()
def run_until(folder, updates, *overrides, at_second_update=lambda: None):
    config = small_config(*PLAIN, f"run.max_updates={updates}", f"run.dir={folder}", *overrides)
    return RunFolder(train(config, on_update=lambda row: row["update"] == 2 and at_second_update()))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def _hang_ups_are_heard():
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests themselves may run under nohup
    yield
    signal.signal(signal.SIGHUP, before)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return run_until(tmp_path_factory.mktemp("alone"), 4, *LEAGUE, "run.save_games=1")


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_the_last_update_and_the_run_resumes_as_if_left_alone(tmp_path, alone, number):
    with pytest.raises(KeyboardInterrupt):
        run_until(tmp_path, 4, *LEAGUE, at_second_update=lambda: signal.raise_signal(number))
    assert RunFolder(tmp_path).checkpoint_updates() == [2]
    run = run_until(tmp_path, 4, *LEAGUE)
    assert untimed(tmp_path) == untimed(alone.path)
    assert run.latest_checkpoint().files() == alone.latest_checkpoint().files()


def test_a_run_under_nohup_goes_on_after_a_hang_up(tmp_path):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    run = run_until(tmp_path, 3, at_second_update=lambda: signal.raise_signal(signal.SIGHUP))
    assert run.checkpoint_updates() == [3]


def test_closing_the_pipe_that_reads_the_output_saves_the_last_update(tmp_path, monkeypatch):
    reader, writer = os.pipe()
    with open(writer, "w") as output, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", output)
        patch.setattr(log, "SECONDS_BETWEEN_LINES", 0)
        with pytest.raises(KeyboardInterrupt):
            run_until(tmp_path, 9, at_second_update=lambda: os.close(reader))
    assert RunFolder(tmp_path).checkpoint_updates() == [3] == [len(RunFolder(tmp_path).metrics())]


@pytest.mark.parametrize(
    ("error", "shown", "message"),
    [(ZeroDivisionError(), ZeroDivisionError, None), (MemoryError(), InputError, "out of memory. Lower policy.width")],
)
def test_an_error_in_an_update_saves_the_one_before(tmp_path, monkeypatch, error, shown, message):
    def fail(*_):
        raise error

    with pytest.raises(shown, match=message):
        run_until(tmp_path, 9, at_second_update=lambda: monkeypatch.setattr(Learner, "update", fail))
    assert RunFolder(tmp_path).checkpoint_updates() == [2]


def test_it_also_checkpoints_by_time(tmp_path):
    run_until(tmp_path, 3, "run.checkpoint_minutes=1e-9")
    assert [event["version"] for event in events(tmp_path, "checkpoint")] == [1, 2, 3]


def test_a_run_whose_checkpoints_are_gone_is_refused_and_keeps_its_history(tmp_path, alone):
    folder = shutil.copytree(alone.path, tmp_path / "run")
    shutil.rmtree(folder / "checkpoints")
    before = contents(folder)
    assert any(path.parent.name == "games" for path in before)
    with pytest.raises(StoreError, match="its checkpoints are gone"):
        run_until(folder, 6, *LEAGUE)
    assert contents(folder) == before


def test_a_live_run_follows_its_renamed_folder_and_resumes_there(tmp_path, alone, capsys):
    def rename_and_stop():
        (tmp_path / "old").rename(tmp_path / "new")
        signal.raise_signal(signal.SIGTERM)

    with pytest.raises(KeyboardInterrupt):
        run_until(tmp_path / "old", 4, *LEAGUE, at_second_update=rename_and_stop)
    assert f"run.dir={tmp_path / 'new'}" in capsys.readouterr().out
    run_until(tmp_path / "new", 4, *LEAGUE)
    assert (os.listdir(tmp_path), untimed(tmp_path / "new")) == (["new"], untimed(alone.path))


@only_training()
def test_a_damaged_champion_is_noticed_before_training_and_the_run_still_closes(tmp_path, alone, caplog):
    folder, damage = shutil.copytree(alone.path, tmp_path / "run"), b'{"upd'
    (folder / "champion.json").write_bytes(damage)
    config, warnings = small_config(*PLAIN, *LEAGUE, "run.max_updates=5", "run.final_games=2", f"run.dir={folder}"), []
    train(config, on_update=lambda _: warnings.append(caplog.text))
    assert "champion" in warnings[0]
    assert (folder / "champion.json.damaged").read_bytes() == damage
    assert RunFolder(folder).read_json("evals/final.json")["update"] == 5


@pytest.mark.parametrize(
    "setting",
    ["league.eval_games=2000000", "league.gate_games=2000000", "run.final_games=2000000", "run.max_minutes=1e308"],
)
def test_a_size_that_would_fail_later_is_refused_by_name(setting):
    with pytest.raises(ConfigError, match=setting.partition("=")[0]):
        small_config(setting)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["policy.width=2048", "policy.seat_layers=32", "population.size=16"], r"needs at least [\d,.]+ GB of memory"),
        (["run.max_dollars=5"], "would never be reached"),
    ],
)
def test_a_run_that_cannot_work_is_refused_before_it_makes_a_folder(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        run_until(tmp_path / "run", 1, *settings)
    assert os.listdir(tmp_path) == []


def test_a_signal_in_a_warm_start_saves_its_steps_and_the_run_resumes_as_if_left_alone(tmp_path, monkeypatch, capsys):
    warm = ["warm_start.agent=greedy", "warm_start.turns=20", "warm_start.minibatch=4", "population.size=2"]
    alone, step, taken = run_until(tmp_path / "alone", 1, *warm), Learner._step, []

    def counted(*arguments):
        taken.append(True)
        if len(taken) == 3:
            signal.raise_signal(signal.SIGINT)
        return step(*arguments)

    monkeypatch.setattr(Learner, "_step", counted)
    with pytest.raises(KeyboardInterrupt):
        run_until(tmp_path / "parts", 1, *warm)
    assert len(RunFolder(tmp_path / "parts").latest_checkpoint().state["warm_start"]) == 3
    run = run_until(tmp_path / "parts", 1, *warm)
    assert "Warm start on 20 turns, from step 3" in capsys.readouterr().out
    assert run.latest_checkpoint().files() == alone.latest_checkpoint().files()
    assert run.read_json("evals/warm-start.json")["losses"] == alone.read_json("evals/warm-start.json")["losses"]
