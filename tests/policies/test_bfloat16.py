"""Every policy under autocast, which is the path that it takes on a GPU."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from detente.conf.policies import LmConfig
from detente.learner.update import Learner
from detente.policies.base import set_weights
from detente.policies.lm.policy import LmPolicy
from detente.rollout.samples import micro_batch_of
from tests.lm_turns import varied_turns
from tests.small_runs import sampler_of, samples_of, small_config
from tests.tiny_model import build_tiny_model, random_weights

SHARED = ["policy.architecture=shared", "policy.board_layers=2"]
ENCODER = "policy.encoder=py:examples.plugins.encoder:Attention"
NETS = {
    "seat": ["policy.architecture=seat"],
    "seat with an encoder": ["policy.architecture=seat", ENCODER],
    "shared": SHARED,
    "shared with an encoder": [*SHARED, ENCODER],
    "talking": [*SHARED, "policy.talks=true", "env.press_rounds=1"],
    "allies": [*SHARED, "policy.sees_ally=true", "env.teams=[[ENGLAND,FRANCE]]", "league.gate_games=0"],
}


def bfloat16():
    return torch.autocast("cpu", torch.bfloat16)


class Products(TorchDispatchMode):
    """Notes the precision of each matrix product, and refuses those that only a CPU has."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, operator, _types, arguments=(), keywords=None):
        assert "mkldnn" not in str(operator)
        assert "addmm_" not in str(operator)
        result = operator(*arguments, **(keywords or {}))
        if operator.__name__.startswith(("mm", "addmm")):
            self.seen.add(result.dtype)
        return result


def gradient(policy, member, scores):
    loss = (scores.log_prob.sum() + scores.entropy.sum() + scores.value.sum()) / len(scores.log_prob)
    parts = torch.autograd.grad(loss, list(policy.parameters(member).values()), materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])


def assert_close_to_float32(policy, member, score, gap):
    """Returns the scores under autocast."""
    exact = score()
    with bfloat16(), Products() as products:
        rounded = score()
    assert torch.bfloat16 in products.seen
    for name in ("log_prob", "entropy", "value", "option_log_prob"):
        torch.testing.assert_close(getattr(rounded, name), getattr(exact, name), atol=gap, rtol=0)  # and in dtype
    assert torch.cosine_similarity(gradient(policy, member, rounded), gradient(policy, member, exact), dim=0) > 0.99
    return rounded


@pytest.mark.parametrize("net", NETS)
def test_a_net_scores_learns_and_plays_under_autocast(net):
    learner = Learner(small_config(*NETS[net], "rollout.games=2", "rollout.years=1"))
    policy, samples = learner.policy, samples_of(learner)
    micro = micro_batch_of(samples, np.flatnonzero(samples.turn["rows"]))
    # Terms of up to 6 would each be rounded by 0.016 in a bfloat16 head.
    outputs = assert_close_to_float32(policy, "member-0", lambda: micro.score(policy, "member-0"), gap=0.01).outputs
    if outputs.lookahead:
        heads = outputs.score_logits, outputs.lookahead.unmoved, outputs.lookahead.weights
        assert {head.dtype for head in heads} == {torch.float32}
    with bfloat16():
        assert samples_of(learner).log_prob.max() <= 0
        assert sampler_of(learner).sample(varied_turns()).value.dtype == np.float32


def test_a_pass_under_one_long_autocast_sees_the_weights_of_the_last_step():
    policy, turns = Learner(small_config(*SHARED)).policy, varied_turns()
    with bfloat16():
        before = policy.outputs("member-0", turns).value
        policy.parameters("member-0")["read_power.weight"].data.neg_()
        after = policy.outputs("member-0", turns).value
    with bfloat16():
        assert torch.equal(policy.outputs("member-0", turns).value, after)
    assert not torch.equal(before, after)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return build_tiny_model(tmp_path_factory.mktemp("model"), "qwen2", initializer_range=0.05)


@pytest.mark.parametrize("settings", [{}, {"constrained": False, "gradient_checkpointing": True}])
def test_a_float32_language_model_scores_learns_and_plays_under_autocast(folder, settings):
    policy, turns = LmPolicy(LmConfig(model=folder, answer_tokens=3, **settings)), varied_turns(group=1)
    weights = random_weights(policy, 0)
    set_weights(policy, "scratch", weights)
    with bfloat16():
        made = policy.sampler(weights, 1).sample(turns)
    turn_of_choice = turns.turn_of_row[made.choice_row]
    written = [made.written[turn_of_choice == turn] for turn in range(len(turns))] if len(made.written) else []
    scores = assert_close_to_float32(
        policy, "scratch", lambda: policy.score("scratch", turns, made.orders, written), 0.05
    )
    assert scores.log_prob.tolist() == pytest.approx(made.log_prob, abs=0.05)


@pytest.mark.parametrize("architecture", ["qwen2", "phi"])  # the second's head has a bias
def test_a_bfloat16_model_takes_free_logits_in_float32(tmp_path, architecture):
    model = LmPolicy(LmConfig(model=build_tiny_model(tmp_path, architecture), prompt="board", dtype="bfloat16")).model
    hidden = (8 * torch.randn(3, model.width, generator=torch.Generator().manual_seed(0))).bfloat16()
    head = model.head
    expected = hidden.double() @ head.weight.double().T + (0 if head.bias is None else head.bias.double())
    with bfloat16():
        torch.testing.assert_close(model.all_logits(hidden), expected.float(), atol=1e-4, rtol=0)
