"""What bounds the learner's memory: the token budget, checkpointing, and logits of allowed tokens alone."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from detente.conf.policies import LmConfig
from detente.envs.bots import BOTS
from detente.policies.base import set_weights
from detente.policies.lm.answers import Question
from detente.policies.lm.packing import ROOT, TokenTree, packs
from detente.policies.lm.policy import LmPolicy
from tests.lm_turns import varied_turns
from tests.tiny_model import build_tiny_model, random_weights


class Allocations(TorchDispatchMode):
    """Counts the bytes of every tensor that an operation creates."""

    total = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if not function.is_view:
            self.total += sum(leaf.nbytes for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor))
        return result


def policy_for(model, **settings):
    policy = LmPolicy(LmConfig(model=model, **{"prompt": "board"} | settings))
    for seed, member in enumerate(("member-0", "member-1")):
        policy.add_member(member, seed)
        set_weights(policy, member, random_weights(policy, seed))
    return policy


def test_memory_does_not_grow_with_the_vocabulary(tmp_path):
    turns, allocated = varied_turns(), []
    orders = BOTS["random"].choose(turns)
    for size in (400, 150_000):
        policy = policy_for(build_tiny_model(tmp_path / str(size), vocab_size=size))
        with Allocations() as allocations:
            policy.score("member-0", turns, orders).log_prob.sum().backward()
        allocated.append(allocations.total)
    assert 0 < allocated[0] == allocated[1]


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "gpt2"])
def test_checkpointing_keeps_less_and_gives_the_same_gradient_whoever_scored_since(tmp_path, architecture):
    model, turns = build_tiny_model(tmp_path, architecture), varied_turns()
    orders, kept, gradients = BOTS["random"].choose(turns), [], []
    for checkpointing in (False, True):
        policy, saved = policy_for(model, gradient_checkpointing=checkpointing), []
        with torch.autograd.graph.saved_tensors_hooks(lambda x, to=saved: to.append(x) or x, lambda x: x):
            scores = policy.score("member-0", turns, orders)
        with torch.no_grad():
            policy.score("member-1", turns, orders)
        (scores.log_prob.sum() + scores.value.sum()).backward()
        kept.append(sum({tensor.data_ptr(): tensor.nbytes for tensor in saved}.values()))
        gradients.append({name: parameter.grad for name, parameter in policy.parameters("member-0").items()})
    torch.testing.assert_close(*gradients)
    assert kept[1] < kept[0] / 2


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(st.tuples(st.lists(st.integers(0, 2), min_size=1, max_size=8), st.integers(1, 6)), min_size=1, max_size=8),
    st.integers(1, 40),
)
def test_packs_stay_within_the_budget_and_keep_groups_whole(groups, budget):
    tasks = [Question(tuple(prompt), 3, 100, ()) for prompt, size in groups for _ in range(size)]
    found = list(packs(tasks, budget))
    assert sorted(np.concatenate(found)) == list(range(len(tasks)))
    for pack in found:
        tree = TokenTree()
        for index in pack:
            tree.extend(ROOT, (*tasks[index].prompt, 10 + index, 0, 0))
        assert len(tree) <= budget or len(pack) == 1
    for task in set(tasks):
        if len(task.prompt) + 3 * tasks.count(task) <= budget:
            assert sum(task in [tasks[index] for index in pack] for pack in found) == 1
