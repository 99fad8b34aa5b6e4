"""The learner and the torch sampler on CUDA, without Ray. `make test-gpu` runs these."""

import numpy as np
import pytest

from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.league.matches import play_match
from detente.learner.update import Learner
from detente.rollout.demonstrations import demonstrations
from tests.small_runs import Loop, small_config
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
def test_the_net_learns_in_bfloat16_from_a_sampler_on_the_cpu(algo):
    settings = ["env.max_year=1902", "rollout.games=35", "algo.learning_rate=0.02", "algo.minibatch=64"]
    loop = Loop(small_config(f"algo={algo}", *settings, "policy.width=16", "population.size=2"))
    assert loop.learner.policy.device.type == "cuda"

    def centres():
        return play_match(Engine(max_year=1902), loop.sampler("member-0"), BOTS["random"], 70, 0).own_centres.mean()

    before = centres()
    gap = max(loop.update()["ratio_error"] for _ in range(20))
    print(f"largest gap {gap:.1e}")
    assert centres() > before + 0.8
    assert gap < 0.3


@pytest.mark.parametrize("algo", ["ppo", "grpo"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-3), ("auto", 0.5)])
@pytest.mark.parametrize("mode", ["constrained=true", "constrained=false", "gradient_checkpointing=true"])
def test_the_language_model_trains_and_agrees_with_its_sampler(lm, algo, dtype, tolerance, mode):
    settings = [f"algo={algo}", f"policy.dtype={dtype}", f"policy.{mode}", "policy.answer_tokens=12"]
    loop = Loop(small_config(*lm, *settings, "population.size=2"))
    assert loop.learner.policy.device.type == "cuda"
    before = loop.learner.weights["member-0"]
    gap = max(loop.update()["ratio_error"] for _ in range(2))
    print(f"largest gap {gap:.1e}")
    assert gap < tolerance
    assert any((array != before[name]).any() for name, array in loop.learner.weights["member-0"].items())


@pytest.mark.parametrize("policy", ["net", "lm"])
def test_a_restored_learner_takes_the_same_step(lm, policy):
    loop = Loop(small_config(*(lm if policy == "lm" else [])))
    loop.update()
    batch, restored = {"member-0": loop.samples()}, Learner(loop.config)
    restored.restore(1, loop.learner.weights, loop.learner.optimiser_state())
    before = loop.learner.weights["member-0"]
    steps = []
    for learner in (loop.learner, restored):
        learner.update(batch, 0)
        steps.append(
            np.concatenate([(learner.weights["member-0"][name] - old).ravel() for name, old in before.items()])
        )
    assert np.linalg.norm(steps[0] - steps[1]) < 0.1 * np.linalg.norm(steps[0])


def test_a_warm_start_lowers_its_loss(lm):
    config = small_config(*lm, "warm_start.agent=first", "warm_start.turns=32", "warm_start.epochs=6")
    losses = [step["loss"] for step in Learner(config).warm_start(demonstrations(config))]
    assert losses[-1] < losses[0] / 2
