"""What a GPU would wait for, counted on the CPU: forward passes, and the times that the host reads a tensor."""

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from detente.conf.policies import LmConfig
from detente.learner.data_parallel import ALONE
from detente.learner.update import Learner, backward
from detente.policies.lm import hub
from detente.policies.lm.model import LanguageModel
from detente.policies.lm.packing import ROOT, TokenTree, attends_to, block_mask
from detente.policies.lm.sampler import LocalSampler, _on_device
from detente.rollout.samples import Samples
from tests.lm_turns import varied_turns
from tests.small_runs import small_config, targets_of
from tests.tiny_model import build_tiny_model

READS = {"cpu", "item", "tolist", "nonzero", "masked_select", "unique", "__bool__", "__int__", "__float__"}


class Traffic(TorchFunctionMode):
    def __init__(self, model):
        super().__init__()
        self.passes, self.reads = 0, []
        model._body.register_forward_hook(lambda *_: setattr(self, "passes", self.passes + 1))

    def __torch_function__(self, function, _types, arguments=(), keywords=None):
        is_sized_by_tensor = function.__name__ == "repeat_interleave" and torch.is_tensor(arguments[-1])
        if function.__name__ in READS or is_sized_by_tensor:
            self.reads.append(arguments[0].numel())
        return function(*arguments, **(keywords or {}))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return build_tiny_model(tmp_path_factory.mktemp("model"))


@pytest.mark.parametrize("constrained", [True, False])
def test_a_batch_takes_one_pass_and_one_read_for_each_choice_of_its_longest_turn(folder, constrained):
    model, turns = (
        LanguageModel(LmConfig(model=folder, prompt="board", constrained=constrained, answer_tokens=6)),
        varied_turns(),
    )
    with Traffic(model) as traffic:
        decisions = LocalSampler(model, None).sample(turns)
    longest = np.bincount(turns.turn_of_row[decisions.choice_row]).max()
    assert traffic.passes == len(traffic.reads) == longest < len(decisions.log_prob) / 4
    assert constrained or max(traffic.reads) <= 2 * len(turns) < model.encoder.architecture.vocab_size


def test_a_minibatch_is_read_once_and_its_tasks_are_not_built_again(folder, monkeypatch):
    config = small_config("policy=lm", "algo=grpo", f"policy.model={folder}", "policy.pack_tokens=700")
    learner, turns = Learner(config), varied_turns()
    policy = learner.policy
    samples = Samples.record(turns, policy.sampler(learner.weights["member-0"], 1).sample(turns), turns.view_index, 0)
    played = np.flatnonzero(samples.turn["rows"] > 0)
    samples, turns = samples.take(played), samples.take(played).turns()
    samples.turn["reward"] = np.arange(len(samples))
    targets, _ = targets_of(learner, samples, ["member-0"])
    monkeypatch.delattr(type(policy.model.encoder), "_task")
    with Traffic(policy.model) as traffic:
        backward(config.algo, policy, "member-0", targets, ALONE)
    assert len(traffic.reads) == 1
    assert 1 < traffic.passes == len(policy.packs(turns, samples.turn["tokens"]))
    assert 700 < policy.trained_tokens <= 700 * traffic.passes


def test_known_lengths_fill_fewer_packs(folder):
    config = small_config("policy=lm", f"policy.model={folder}", "policy.constrained=false", "policy.pack_tokens=900")
    policy, turns = Learner(config).policy, varied_turns()
    assert len(policy.packs(turns, 3)) < len(policy.packs(turns))


@pytest.mark.parametrize("seed", range(4))
def test_the_blocks_show_each_node_its_ancestors_and_nothing_else(seed):
    rng, tree, lineages = np.random.default_rng(seed), TokenTree(), {ROOT: set()}
    while len(tree) < 250:
        parent = int(rng.integers(max(ROOT, len(tree) - 40), len(tree)))
        node = tree.extend(parent, [int(rng.integers(3))])
        lineages[node] = lineages[parent] | {node}
    start = int(rng.integers(100))
    blocks = block_mask(tree, start, torch.float32, torch.device("cpu")).blocks
    seen = [set(block.keys[row == 0].tolist()) for block in blocks for row in block.mask[0, 0]]
    assert seen == [lineages[node] for node in range(start, 250)]
    assert seen == [set(np.flatnonzero(row)) for row in attends_to(tree.spans()[:, start:], tree.spans())]
    assert all((block.mask[0, 0] == 0).any(dim=0).all() for block in blocks)


def test_free_choices_follow_the_softmax():
    chances = torch.tensor([0.6, 0.3, 0.1])
    tokens, log_probs = _on_device(chances.log().expand(4000, 3) + 7, [np.random.default_rng(0)] * 4000).T
    assert tokens.long().bincount() / 4000 == pytest.approx(chances, abs=0.025)
    torch.testing.assert_close(log_probs, chances.log()[tokens.long()])


def test_packs_are_sized_from_free_memory(folder, monkeypatch):
    model = LanguageModel(LmConfig(model=folder, prompt="board", pack_tokens=None))
    each = hub.token_bytes(model.config, model.encoder.architecture, model.device)
    monkeypatch.setattr(hub, "free_bytes", lambda _: 2000 * each)
    assert model.pack_tokens == 1200
