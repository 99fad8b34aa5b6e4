"""Several adapters in one pass, and passes that are recorded once and replayed as a CUDA graph would be."""

import functools
import threading

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from detente.conf.policies import LmConfig
from detente.policies.lm import cache
from detente.policies.lm.policy import LmPolicy
from detente.policies.lm.sampler import Request, answer, answer_together, prefix_cache
from detente.policies.process import side_by_side, waiting
from tests.lm_turns import varied_turns
from tests.tiny_model import build_tiny_model, random_weights


class Tape(TorchDispatchMode):
    """Records a function's operators. A replay runs only those, on the same tensors, and none of its Python."""

    def __init__(self, run, _pool):
        super().__init__()
        self._steps = []
        with self:
            self._output = run()

    def __torch_dispatch__(self, operator, _types, arguments=(), keywords=None):
        assert not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operator.tags), operator
        assert "lift_fresh" not in str(operator), "a graph cannot copy from the host"
        result = operator(*arguments, **(keywords or {}))
        self._steps.append((operator, (arguments, keywords or {}), result))
        return result

    def __call__(self):
        new = {}
        for operator, given, result in self._steps:
            arguments, keywords = tree_map(lambda one: new.get(id(one), one), given)
            pairs = zip(tree_leaves(result), tree_leaves(operator(*arguments, **keywords)), strict=True)
            new.update((id(old), one) for old, one in pairs if torch.is_tensor(old))
        return new[id(self._output)]


@pytest.fixture(scope="module", params=["qwen2", "gpt2", "gemma2"])
def folder(request, tmp_path_factory):
    return build_tiny_model(tmp_path_factory.mktemp("model"), request.param)


def assert_same(found, expected):
    for one, other in zip(found, expected, strict=True):
        assert one.walk.answer == other.walk.answer
        assert [one.value, *one.log_probs] == pytest.approx([other.value, *other.log_probs], abs=1e-4, nan_ok=True)


def start(folder, **settings):
    """A model, three adapters by root, and requests in which each adapter has the same prompts."""
    policy = LmPolicy(LmConfig(model=folder, lora_rank=2, pack_tokens=8192, answer_tokens=5, prompt="own", **settings))
    adapters = {-seed: policy.model.adapter(random_weights(policy, seed)) for seed in (1, 2, 5)}
    tasks = policy.model.encoder.tasks(varied_turns())[:3]
    return policy.model, adapters, [Request(task, seed, root) for seed, task in enumerate(tasks) for root in adapters]


def test_adapters_that_share_their_passes_answer_as_each_does_alone(folder):
    model, adapters, requests = start(folder)
    alone = [answer(model, adapters[root], [task], [seed], 1)[0] for task, seed, root in requests]
    assert alone[0].log_probs != pytest.approx(alone[1].log_probs, abs=1e-2)
    passes, prefixes = [], prefix_cache(model.config)
    model._body.register_forward_hook(lambda *_: passes.append(None))
    assert_same(answer_together(model, adapters, requests[:1], 1, prefixes), alone[:1])
    passes.clear()
    assert_same(answer_together(model, adapters, requests, 1, prefixes), alone)
    assert len(passes) == max(len(one.log_probs) for one in alone)


@pytest.mark.parametrize("constrained", [True, False])
def test_replayed_passes_follow_new_trees_and_new_adapters(folder, constrained, monkeypatch):
    monkeypatch.setattr(cache, "_record", Tape)
    plain, adapters, requests = start(folder, constrained=constrained)
    model, *_ = start(folder, constrained=constrained, cuda_graphs=True)
    prefixes, passes = prefix_cache(model.config), []
    model._body.register_forward_hook(lambda *_: passes.append(None))
    for some in (requests[:1], requests[1:2], requests, requests[::-1], requests[3:5]):
        assert_same(answer_together(model, adapters, some, 1, prefixes), answer_together(plain, adapters, some, 1))
    assert_same(*(answer_together(one, {}, requests[:2], 1) for one in (model, plain)))
    passes.clear()
    answer_together(model, {}, requests[:2], 1)
    assert len(passes) == 1  # the prompts


def test_jobs_side_by_side_overlap_only_while_they_wait():
    barrier, running = threading.Barrier(3, timeout=60), []

    def job(number, fails=None):
        for _ in range(3):
            running.append(number)
            threading.Event().wait(0.002)
            assert running == [number]
            running.clear()
            with waiting():
                barrier.wait()
        return 1 / (number != fails) * number

    assert side_by_side(job, range(3)) == [0, 1, 2]
    with pytest.raises(ZeroDivisionError):
        side_by_side(functools.partial(job, fails=1), range(3))
