"""The default recipe and every preset, made small, on the path that the learner takes on a GPU."""

import shutil

import numpy as np
import pytest

from detente.conf.defaults import completed_plan, current_defaults
from detente.conf.load import load_config, options
from detente.conf.policies import LmConfig
from detente.conf.schema import Config
from detente.envs.errors import InputError
from detente.learner.update import Learner
from detente.policies.kinds import with_model_at_hand
from detente.rollout.demonstrations import demonstrations
from detente.rollout.fragments import Plan, play_fragment
from tests.small_runs import SMALL_NET, samples_of, small_config
from tests.tiny_model import build_tiny_model

CHOICES = [[], ["algo=grpo"], ["algo=imitate", "algo.teacher=pretrained"], ["policy=lm"], ["policy=lm", "algo=grpo"]]
CHOICES += [[f"experiment={name}"] for name in options("experiment")]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return build_tiny_model(tmp_path_factory.mktemp("model"))


def test_the_default_is_a_population_of_shared_nets_in_self_play():
    config = load_config([])
    assert (config.policy.architecture, config.population.size, config.cluster.ray) == ("shared", 2, True)
    assert min(config.population.alpha, config.population.disagreement_weight) > 0
    assert (config.league.opponents.fixed, config.league.anchors) == ({}, ("random", "greedy"))
    assert load_config(["population.alpha=0"]).population.disagreement_weight == 0


def test_a_language_model_takes_the_best_prompt_that_it_can_write():
    assert load_config(["policy=lm"]).policy.prompt == "units"
    assert load_config(["policy=lm", "policy.constrained=false"]).policy.prompt == "board"


@pytest.mark.parametrize("choices", CHOICES, ids=" ".join)
def test_every_stage_trains_in_bfloat16_and_stays_near_its_sampler(model, choices, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda _: None)  # as on a machine with no card
    preset = load_config(choices)
    small = [f"policy.model={model}", "serving=torch"] if preset.policy.is_served else SMALL_NET
    small = [*small, "rollout.games=1", "rollout.years=1", "rollout.stagger=false", "env.max_year=1901"]
    small += ["warm_start.turns=1", *["env.press_rounds=1"] * bool(preset.env.press_rounds)]
    small += ["distil.updates=1"] * bool(preset.distil.updates)
    config = load_config([*choices, *small, "run.precision=bfloat16"])
    learner = Learner(config)
    first = learner.weights["member-0"]
    if shown := demonstrations(config):
        assert np.isfinite([step["loss"] for step in learner.warm_start(shown)]).all()
    for version in range(config.distil.updates + 1):
        members = config.population.members
        plan = Plan(0, version, config.env, {one: {"greedy": 1} for one in members}, {one: one for one in members})
        fragment, *_ = play_fragment(
            config, plan, {}, lambda one: learner.policy.sampler(learner.weights[one], config.policy.temperature)
        )
        row = learner.update(fragment.samples, 0)
    if config.policy.is_served:
        assert str(learner.policy.model.dtype) == "torch.bfloat16"
    else:
        assert row["ratio_error"] > 1e-6  # the sampler is in float32, and would otherwise agree
    assert row["ratio_error"] < 0.1
    assert any((array != first[name]).any() for name, array in learner.weights["member-0"].items())


@pytest.mark.parametrize("preset", ["selfplay_gpu", "lm_gpu", "lm_gpu_7b"])
def test_a_gpu_preset_refuses_to_train_on_the_cpu(monkeypatch, preset):
    monkeypatch.setattr("shutil.which", lambda _: None)
    with pytest.raises(InputError, match="needs a GPU, and PyTorch finds none"):
        Learner(load_config([f"experiment={preset}"]))
    monkeypatch.setattr("shutil.which", lambda _: "/usr/bin/nvidia-smi")
    with pytest.raises(InputError, match="driver is too old"):
        Learner(load_config([f"experiment={preset}", "run.precision=bfloat16"]))


def test_in_self_play_a_named_seat_goes_to_its_agent():
    samples = samples_of(Learner(small_config("league.seats.FRANCE=first", "rollout.years=1")), "self")
    played = samples.turn[samples.turn["rows"] > 0]
    assert set(played["sequence"][played["power"] == 2] // 7 % 7) == {2}  # only where France is the member's own seat


def test_a_sweep_over_the_trie_gives_each_run_a_prompt_that_it_can_write():
    planned = [{"policy": {"name": "lm", "constrained": one}} for one in (True, False)]
    prompts = [Config.model_validate(completed_plan(tree, current_defaults())).policy.prompt for tree in planned]
    assert prompts == ["units", "board"]


def test_a_new_run_pins_its_models_commit_and_a_resumed_run_keeps_its_own(model, tmp_path, monkeypatch):
    snapshot, config = shutil.copytree(model, tmp_path / "0123abc"), LmConfig(model="lab/model")
    monkeypatch.setattr("detente.policies.lm.hub.snapshot_download", lambda *_, **__: snapshot)
    assert with_model_at_hand(config).revision == "0123abc"
    for recorded in ("older", None):
        assert with_model_at_hand(config, {"config": {"policy": {"revision": recorded}}}).revision == recorded
