"""Whole runs on a real Ray cluster."""

import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import diplomacy
import numpy as np
import pytest
from peft import PeftModel
from transformers import AutoModelForCausalLM

from detente.cluster.driver import train
from detente.envs.errors import InputError
from detente.policies import load_agent
from detente.policies.agents import load_weights
from detente.store.errors import StoreError
from detente.store.run import RunFolder
from tests.small_runs import SMALL_NET, small_config
from tests.tiny_model import build_tiny_model
from tests.watched_runs import untimed

ROOT = Path(__file__).parents[2]
# Both stages of MEP, with every kind of opponent, an exploiter, two actors and a curriculum.
EVERYTHING = [
    *["population.size=3", "population.held_out=1", "population.response_after=6", "league.exploiters=1"],
    *[f"league.opponents.{kind}=1" for kind in ("current", "population", "snapshots")],
    *["league.opponents.random=6", "league.anchors=[random]", "league.eval_every=2", "league.eval_games=28"],
    *["league.gate_games=60", "league.min_rating_gain=0", "league.eval_temperature=0.1", "algo.learning_rate=0.03"],
    *["rollout.actors=2", "rollout.years=2", "env.max_year=1903", "env.curriculum=[{until_update: 1, map: pure}]"],
    *["run.max_staleness=0", "run.final_games=7", "algo.minibatch=32", "run.threads=1"],
]


@pytest.fixture(scope="module")
def whole_run(ray_cluster, tmp_path_factory):
    return train(small_config(*EVERYTHING, "run.max_updates=8", f"run.dir={tmp_path_factory.mktemp('whole')}"))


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


def test_a_resumed_run_equals_one_that_never_stopped(whole_run, tmp_path, capsys):
    train(small_config(*EVERYTHING, "run.max_updates=5", f"run.dir={tmp_path}"))
    train(small_config(*EVERYTHING, "run.max_updates=8", f"run.dir={tmp_path}"))
    assert "Resumed at update 5" in capsys.readouterr().out
    assert untimed(tmp_path) == untimed(whole_run)
    ours, theirs = (RunFolder(run).latest_checkpoint() for run in (tmp_path, whole_run))
    assert ours.files() == theirs.files()
    assert ours.state["league"] == theirs.state["league"]


def test_mistakes_are_refused_before_any_actor_starts(whole_run, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "http://127.0.0.1")  # going as far as Ray would be another error
    with pytest.raises(StoreError, match=r"policy\.width was 8 and is now 16"):
        train(small_config(*EVERYTHING, "policy.width=16", f"run.dir={whole_run}"))
    with pytest.raises(InputError, match=r"Add policy\.width=8"):
        train(small_config("policy.width=16", f"run.init_from={whole_run}", f"run.dir={tmp_path}"))
    with pytest.raises(InputError, match=r"algo\.continuation must be `policy` or an agent.*Did you mean 'greedy'"):
        train(small_config("algo=grpo", "algo.continuation=gredy", f"run.dir={tmp_path}"))
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    with pytest.raises(InputError, match="absolute"):
        train(small_config("run.dir=runs/mine"))


def test_ctrl_c_checkpoints_a_run_whose_rollouts_overlap_its_updates(whole_run, tmp_path):
    settings = [*SMALL_NET, "rollout.games=7", "run.max_staleness=2", "algo.epochs=8", "algo.learning_rate=1e-9"]
    command = [sys.executable, "-m", "cluster.train", *settings, f"run.dir={tmp_path}", f"run.init_from={whole_run}"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None and len(RunFolder(tmp_path).metrics()) < 6:
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        output = process.communicate(timeout=120)[0]
    assert process.returncode == 130
    assert "Ray dashboard: http://127.0.0.1:" in output
    rows = RunFolder(tmp_path).metrics()
    assert RunFolder(tmp_path).latest_checkpoint().update == rows[-1]["update"]
    assert 1 <= max(row["staleness"] for row in rows) <= 2
    assert all(row["ratio_error"] < 1e-4 and row["dropped_stale"] == 0 for row in rows)
    (_, first), (_, now) = load_weights(str(whole_run)), load_weights(str(tmp_path))
    assert all(np.allclose(first[name], now[name], atol=1e-5) for name in first)


def test_a_warm_start_is_checkpoint_zero_and_is_not_repeated(ray_cluster, tmp_path, capsys):
    settings = [
        "warm_start.agent=greedy",
        "warm_start.turns=64",
        "warm_start.epochs=8",
        "algo=grpo",
        "run.final_games=0",
    ]
    settings += ["algo.continuation=pretrained", "run.max_staleness=0", "run.max_updates=1", f"run.dir={tmp_path}"]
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


@pytest.mark.parametrize(
    ("serving", "constrained"),
    [("torch", True), *(pytest.param("vllm", constrained, marks=pytest.mark.vllm) for constrained in (True, False))],
)
def test_a_language_model_trains_and_each_new_adapter_is_served(ray_cluster, tmp_path, serving, constrained):
    model = build_tiny_model(tmp_path / "model", hidden_size=128, num_attention_heads=2, num_key_value_heads=2)
    settings = ["policy=lm", "algo=grpo", f"serving={serving}", f"policy.model={model}", "policy.temperature=0.8"]
    sizes = ["rollout.games=2", "algo.learning_rate=0.01", "algo.epochs=2", "population.size=2", "run.final_games=2"]
    budget = ["run.max_staleness=0", "run.max_updates=3", "run.threads=1"]
    if not constrained:  # its holds all earn the same, so the entropy bonus must move it
        settings += ["policy.constrained=false", "policy.answer_tokens=8", "algo.entropy=0.1"]
    run = train(small_config(*settings, *sizes, *budget, f"run.dir={tmp_path / 'run'}"))
    rows = RunFolder(run).metrics()
    assert [row["staleness"] for row in rows] == [0, 0, 0]
    # Each update moves the policy by far more than the gap, so the replica served each new adapter and no other.
    assert all(row["ratio_error"] < 1e-3 < row["kl"] for row in rows)
    assert all(row["tokens_per_second"] > 0 and row["invalid_rate"] == (not constrained) for row in rows)
    member = RunFolder(run).checkpoint_path(3) / "members" / "member-1"
    stock = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(model), member)
    assert all(tensor.any() for name, tensor in stock.named_parameters() if "lora_B" in name)
    game = diplomacy.Game()
    game.set_orders("ITALY", load_agent(run).orders(game, "ITALY"))
    assert len(game.get_orders("ITALY")) == 3
