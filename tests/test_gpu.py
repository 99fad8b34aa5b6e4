"""The learner and the samplers on CUDA, alone and in whole runs on Ray. `make test-gpu` runs these."""

import numpy as np
import pytest

from detente.cluster.driver import train
from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.league.matches import play_match
from detente.learner.update import Learner
from detente.policies.agents import load_player
from detente.rollout.demonstrations import demonstrations
from detente.store.run import RunFolder
from tests.small_runs import one_update, sampler_of, samples_of, small_config, small_run
from tests.tiny_model import build_tiny_model

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def lm(tmp_path_factory):
    model = build_tiny_model(tmp_path_factory.mktemp("model"), "qwen2")
    return [
        "policy=lm",
        f"policy.model={model}",
        "policy.temperature=0.8",
        "algo.learning_rate=0.01",
        "rollout.years=1",
    ]


@pytest.mark.parametrize("algo", ["ppo", "grpo"])
@pytest.mark.parametrize("sampler", ["rollout.gpu=false", "rollout.gpu=true"])
def test_the_net_learns_in_bfloat16_from_a_sampler_on_either_device(tmp_path, algo, sampler):
    settings = ["env.max_year=1902", "rollout.games=35", "algo.learning_rate=0.02", "algo.minibatch=64"]
    settings += [f"algo={algo}", "policy.width=16", "population.size=2", "run.max_updates=20", sampler]
    learner, run = Learner(small_config(*settings)), small_run(tmp_path, *settings)
    assert learner.policy.device.type == "cuda"

    def centres(player):
        return play_match(Engine(max_year=1902), player, BOTS["random"], 70, 0).own_centres.mean()

    gap = max(row["ratio_error"] for row in run.metrics())
    print(f"largest gap {gap:.1e}")
    assert centres(load_player(str(run), 1)) > centres(sampler_of(learner)) + 0.8
    assert gap < 0.3


@pytest.mark.parametrize("algo", ["ppo", "grpo"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-3), ("auto", 0.5)])
@pytest.mark.parametrize(
    "mode",
    ["constrained=true", "constrained=false", "gradient_checkpointing=true", "cuda_graphs=true", "lora_layers=1"],
)
def test_the_language_model_trains_and_agrees_with_its_sampler(lm, algo, dtype, tolerance, mode):
    settings = [f"algo={algo}", f"policy.dtype={dtype}", f"policy.{mode}", "policy.answer_tokens=12"]
    learner = Learner(small_config(*lm, *settings, "population.size=2"))
    assert learner.policy.device.type == "cuda"
    before = learner.weights["member-0"]
    gap = max(one_update(learner)["ratio_error"] for _ in range(2))
    print(f"largest gap {gap:.1e}")
    assert gap < tolerance
    assert any((array != before[name]).any() for name, array in learner.weights["member-0"].items())


@pytest.mark.parametrize("policy", ["net", "lm"])
def test_a_restored_learner_takes_the_same_step(lm, policy):
    learner = Learner(small_config(*(lm if policy == "lm" else [])))
    one_update(learner)
    batch, restored = {"member-0": samples_of(learner)}, Learner(learner.config)
    restored.restore(1, learner.weights, learner.optimiser_state())
    before = learner.weights["member-0"]
    steps = []
    for one in (learner, restored):
        one.update(batch, 0)
        steps.append(np.concatenate([(one.weights["member-0"][name] - old).ravel() for name, old in before.items()]))
    assert np.linalg.norm(steps[0] - steps[1]) < 0.1 * np.linalg.norm(steps[0])


def test_a_warm_start_lowers_its_loss(lm):
    config = small_config(*lm, "warm_start.agent=first", "warm_start.turns=32", "warm_start.epochs=6")
    losses = [step["loss"] for step in Learner(config).warm_start(demonstrations(config))]
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize("algo", ["ppo", "grpo"])
@pytest.mark.parametrize("policy", ["net", "lm"])
def test_a_whole_run_on_ray_finishes_and_its_samplers_agree(lm, tmp_path, policy, algo):
    settings = [*lm, "policy.cuda_graphs=true"] if policy == "lm" else ["rollout.gpu=true"]
    settings += [f"algo={algo}", "population.size=3", "rollout.actors=2", "run.max_updates=3", "run.final_games=0"]
    rows = RunFolder(train(small_config(*settings, f"run.dir={tmp_path}"))).metrics()
    gap = max(row["ratio_error"] for row in rows)
    print(f"ratio_error {gap:.1e}")
    assert (len(rows), gap < 0.5) == (3, True)
