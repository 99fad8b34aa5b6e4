"""What can be checked of `rollout.gpu` without a GPU."""

import pytest
import torch
from torch.overrides import TorchFunctionMode

from detente.envs.errors import InputError
from detente.learner.update import Learner
from detente.rollout import fragments
from detente.rollout.fragments import Plan
from tests.small_runs import play, sampler_of, small_config

SHARED = "policy.architecture=shared"


class Fetches(TorchFunctionMode):
    """As on CUDA, NumPy may read only a tensor that was brought to the host."""

    latest, count = None, 0

    def __torch_function__(self, function, _types, arguments=(), keywords=None):
        if function.__name__ in ("numpy", "__array__"):
            assert arguments[0] is self.latest
            self.count += 1
        result = function(*arguments, **(keywords or {}))
        self.latest = result if function.__name__ == "cpu" else None
        return result


@pytest.mark.parametrize("settings", [[], [SHARED], [SHARED, "policy.talks=true", "env.press_rounds=1"]])
def test_a_sampler_fetches_whatever_it_reads(settings):
    learner = Learner(small_config(*settings, "rollout.games=1", "rollout.years=1"))
    with Fetches() as fetches:
        play(learner)
    assert fetches.count


def test_every_net_of_a_plan_moves_to_the_gpu_and_a_missing_one_is_named(monkeypatch):
    learner = Learner(small_config("rollout.gpu=true"))
    samplers = {name: sampler_of(learner) for name in ("member-0", "old")}
    plan = Plan(0, 0, learner.config.env, {"member-0": {"old": 1}}, {name: name for name in samplers})
    monkeypatch.setitem(fragments.WAYS_OF_PLAY, "trajectories", lambda *_: (0, []))
    monkeypatch.setattr(fragments, "best_device", lambda: torch.device("cpu"))
    with pytest.raises(InputError, match="finds no GPU"):
        fragments.play_fragment(learner.config, plan, {}, samplers.get)
    monkeypatch.setattr(fragments, "best_device", lambda: torch.device("meta"))
    fragments.play_fragment(learner.config, plan, {}, samplers.get)
    assert all(sampler.net.places.is_meta for sampler in samplers.values())
