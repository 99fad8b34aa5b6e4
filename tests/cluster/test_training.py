"""Whole runs on a real Ray cluster. Most are held to the same run without Ray, which `test_loop.py` looks into."""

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
from detente.policies import load_agent
from detente.policies.agents import load_weights
from detente.store.run import RunFolder
from tests.small_runs import SMALL_NET, small_config
from tests.tiny_model import build_tiny_model
from tests.watched_runs import untimed
from tests.whole_runs import EVERYTHING, WARM_START

pytestmark = pytest.mark.usefixtures("ray_cluster")
ROOT = Path(__file__).parents[2]


def run_in(folder, *settings):
    return RunFolder(train(small_config(*settings, f"run.dir={folder}")))


def assert_same(ours, theirs):
    assert untimed(ours.path) == untimed(theirs.path)
    assert ours.latest_checkpoint().files() == theirs.latest_checkpoint().files()
    assert ours.latest_checkpoint().state["league"] == theirs.latest_checkpoint().state["league"]
    assert ours.champion() == theirs.champion()


@pytest.fixture(scope="module")
def whole_run(tmp_path_factory):
    return run_in(tmp_path_factory.mktemp("whole"), *EVERYTHING, "cluster=none", "run.max_updates=8").path


@pytest.mark.cluster
def test_a_resumed_run_on_ray_has_the_weights_of_one_without_ray_that_never_stopped(whole_run, tmp_path, capsys):
    run_in(tmp_path, *EVERYTHING, "cluster=local", "run.max_updates=5")
    run, without_ray = run_in(tmp_path, *EVERYTHING, "cluster=local", "run.max_updates=8"), RunFolder(whole_run)
    output = capsys.readouterr().out
    assert output.count("Ray dashboard") == 2
    assert "Resumed at update 5" in output
    assert_same(run, without_ray)
    for name in ("evals/00000008.json", "evals/final.json"):
        assert run.read_json(name) == without_ray.read_json(name)


@pytest.mark.cluster
def test_a_warm_start_and_grpo_on_ray_give_the_weights_that_they_give_without(tmp_path, capsys):
    run = run_in(tmp_path / "ray", *WARM_START, "cluster=local")
    assert "Warm start on 64 turns" in capsys.readouterr().out
    shutil.rmtree(run.checkpoint_path(1))
    run_in(run.path, *WARM_START, "cluster=local")
    output = capsys.readouterr().out
    assert "Resumed at update 0" in output
    assert "Warm start" not in output
    assert_same(run, run_in(tmp_path / "none", *WARM_START, "cluster=none"))


@pytest.mark.cluster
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


@pytest.mark.parametrize(
    ("serving", "constrained"),
    [
        pytest.param("torch", True, marks=pytest.mark.cluster),
        *(pytest.param("vllm", constrained, marks=pytest.mark.vllm) for constrained in (True, False)),
    ],
)
def test_a_language_model_trains_and_each_new_adapter_is_served(tmp_path, serving, constrained):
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
