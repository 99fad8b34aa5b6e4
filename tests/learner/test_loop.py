"""Whole runs without Ray. `tests/cluster/test_training.py` holds the Ray driver to the same results."""

import json
import shutil

import diplomacy
import numpy as np
import pytest

from detente.cluster.driver import train
from detente.envs.errors import InputError
from detente.policies import load_agent
from detente.policies.agents import load_weights
from detente.store.errors import StoreError
from detente.store.run import RunFolder
from tests.small_runs import only_training, small_config
from tests.watched_runs import untimed
from tests.whole_runs import EVERYTHING, WARM_START


@only_training()
def train_until(update, folder):
    return train(small_config(*EVERYTHING, "cluster=none", f"run.max_updates={update}", f"run.dir={folder}"))


@pytest.fixture(scope="module")
def whole_run(tmp_path_factory):
    return train_until(8, tmp_path_factory.mktemp("whole"))


def test_a_run_keeps_what_the_manual_says(whole_run):
    rows = RunFolder(whole_run).metrics()
    assert [(row["update"], row["policy_version"], row["staleness"]) for row in rows] == [
        (n, n, 0) for n in range(1, 9)
    ]
    assert all(row["ratio_error"] < 1e-4 and row["entropy"] > 0 and np.isfinite(row["reward"]) for row in rows)
    assert all(row["population_entropy"] <= row["population_diversity"] for row in rows)
    assert np.shape(rows[-1]["pairwise_kl"]) == (3, 3)
    met = rows[-1]["opponent_probabilities"]["response"]
    assert {name.split(".")[0] for name in met} == {"member-0", "member-1"}
    assert sum(met.values()) == pytest.approx(1)
    last = json.loads((whole_run / "evals" / "00000008.json").read_text())
    assert [name.split(".")[0] for name in last["held_out"]] == ["member-2"]
    assert {path.suffix for path in (whole_run / "checkpoints").rglob("*.*") if path.is_file()} == {
        ".json",
        ".safetensors",
    }


def test_a_run_folder_is_an_agent_namely_its_champion(whole_run):
    champion = RunFolder(whole_run).champion()
    folder = RunFolder(whole_run).checkpoint_path(champion["update"]) / "members" / champion["member"]
    (_, of_run), (_, of_champion) = load_weights(str(whole_run)), load_weights(str(folder))
    assert all((of_run[name] == of_champion[name]).all() for name in of_run)
    game = diplomacy.Game()
    game.set_orders("RUSSIA", load_agent(whole_run).orders(game, "RUSSIA"))
    assert len(game.get_orders("RUSSIA")) == 4


@pytest.mark.cluster
def test_a_resumed_run_equals_one_that_never_stopped(whole_run, tmp_path, capsys):
    train_until(5, tmp_path)
    train_until(8, tmp_path)
    assert "Resumed at update 5" in capsys.readouterr().out
    assert untimed(tmp_path) == untimed(whole_run)
    ours, theirs = (RunFolder(run).latest_checkpoint() for run in (tmp_path, whole_run))
    assert ours.files() == theirs.files()
    assert ours.state["league"] == theirs.state["league"]


def test_mistakes_are_refused_before_any_actor_starts(whole_run, tmp_path, monkeypatch):
    monkeypatch.setattr("detente.cluster.driver.serve", lambda *_: pytest.fail("The run went on toward Ray."))
    with pytest.raises(StoreError, match=r"policy\.width was 8 and is now 16"):
        train(small_config(*EVERYTHING, "policy.width=16", f"run.dir={whole_run}"))
    with pytest.raises(InputError, match=r"Add policy\.width=8"):
        train(small_config("policy.width=16", f"run.init_from={whole_run}", f"run.dir={tmp_path}"))
    with pytest.raises(
        InputError, match=r"algo\.continuation, unless it is `policy`, must be an agent.*Did you mean 'greedy'"
    ):
        train(small_config("algo=grpo", "algo.continuation=gredy", f"run.dir={tmp_path}"))
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    with pytest.raises(InputError, match="absolute"):
        train(small_config("run.dir=runs/mine"))


@only_training()
def test_a_warm_start_is_checkpoint_zero_and_is_not_repeated(tmp_path, capsys):
    settings = [*WARM_START, "cluster=none", f"run.dir={tmp_path}"]
    run = RunFolder(train(small_config(*settings)))
    losses, first = run.read_json("evals/warm-start.json")["losses"], run.latest_checkpoint().files()
    assert losses[-1] < losses[0]
    assert run.checkpoint_updates() == [0, 1]
    assert "Warm start on 64 turns" in capsys.readouterr().out

    shutil.rmtree(run.checkpoint_path(1))
    train(small_config(*settings))
    output = capsys.readouterr().out
    assert "Resumed at update 0" in output
    assert "Warm start" not in output
    assert run.latest_checkpoint().files() == first
