"""Mixtures of experts: the sampler, the learner and stock PEFT agree on each member."""

import pytest
import torch
from peft import PeftModel, get_peft_model_state_dict
from transformers import AutoModelForCausalLM

from detente.conf.policies import LmConfig, ServingConfig
from detente.envs.errors import InputError
from detente.policies.base import set_weights
from detente.policies.lm.answers import decisions
from detente.policies.lm.files import to_files
from detente.policies.lm.policy import LmPolicy
from detente.policies.lm.sampler import Request, answer_together
from detente.serving.vllm_backend import VllmBackend
from tests.lm_turns import varied_turns
from tests.tiny_model import build_tiny_model, random_weights

SMALL = {"num_experts_per_tok": 2, "moe_intermediate_size": 16, "head_dim": 8}
FAMILIES = {
    "qwen3_moe": {"num_experts": 4, **SMALL},
    "qwen2_moe": {"num_experts": 4, "shared_expert_intermediate_size": 16, **SMALL},  # a shared expert with a gate
    "glm4_moe": {"n_routed_experts": 4, **SMALL},  # a dense layer first, as in DeepSeek
    "mixtral": {"num_local_experts": 4},
    "phimoe": {"num_local_experts": 4},  # its router extends `nn.Linear`
}
ROOTS = {"first": -1, "second": -2}


def population(folder, architecture, **settings):
    model = build_tiny_model(folder, architecture, **FAMILIES[architecture])
    policy = LmPolicy(LmConfig(model=model, lora_rank=2, lora_alpha=3, prompt="own", **settings))
    weights = {member: random_weights(policy, -root) for member, root in ROOTS.items()}
    for member, own in weights.items():
        policy.add_member(member, 0)
        set_weights(policy, member, own)
    return policy, weights


def answers_together(policy, weights, turns):
    """By member, from one call to the sampler."""
    adapters = {ROOTS[member]: policy.model.adapter(own) for member, own in weights.items()}
    tasks = policy.model.encoder.tasks(turns)
    requests = [Request(task, seed, root) for root in adapters for seed, task in enumerate(tasks)]
    answers = answer_together(policy.model, adapters, requests, 1)
    return {"first": answers[: len(tasks)], "second": answers[len(tasks) :]}


def stock_peft(policy, weights, folder):
    folder.mkdir()
    for name, content in to_files(policy.config, weights).items():
        (folder / name).write_bytes(content)
    return PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(policy.config.model), folder)


@pytest.mark.parametrize("architecture", FAMILIES)
def test_two_members_sample_and_score_as_stock_peft_does_with_each(tmp_path, architecture):
    (policy, weights), turns = population(tmp_path, architecture), varied_turns(group=1)
    prompt = policy.model.encoder.tasks(turns)[0].prompt
    for member, answers in answers_together(policy, weights, turns).items():
        stock = stock_peft(policy, weights[member], tmp_path / member)
        loaded = {name: one.tolist() for name, one in get_peft_model_state_dict(stock).items()}
        assert loaded == {name: one.tolist() for name, one in weights[member].items() if "lora" in name}

        walk, log_probs, _ = answers[0]
        logits = stock(torch.tensor([[*prompt, *walk.answer]])).logits[0, len(prompt) - 1 :]
        plain = [logits[at, list(some)].log_softmax(0)[some.index(one)].item() for _, at, some, one, _ in walk.choices]
        assert log_probs == pytest.approx(plain, abs=1e-4)
        made = decisions(turns, answers, policy.model.encoder.decode)
        assert policy.score(member, turns, made.orders).log_prob.tolist() == pytest.approx(made.log_prob, abs=1e-4)


@pytest.mark.parametrize("settings", [{"gradient_checkpointing": True}, {"dtype": "bfloat16"}])
def test_a_members_experts_learn_although_another_member_scored_since(tmp_path, settings):
    (policy, weights), turns = population(tmp_path, "qwen2_moe", **settings), varied_turns(group=1)
    orders, parameters = policy.sampler(weights["first"], 1).choose(turns), policy.parameters("first")

    def gradient(then):
        scores = policy.score("first", turns, orders)
        with torch.no_grad():
            policy.score(then, turns, orders)
        return torch.autograd.grad(scores.log_prob.sum() + scores.value.sum(), list(parameters.values()))

    alone = gradient("first")
    assert all(part.any() for part in alone)
    torch.testing.assert_close(gradient("second"), alone)


def test_the_tensors_of_a_stored_adapter_keep_their_names_and_shapes(tmp_path):
    shapes = population(tmp_path, "qwen3_moe")[0].model.shapes
    assert {name.partition("layers.0.mlp.")[2]: shape for name, shape in shapes.items() if "0.mlp" in name} == {
        "gate.lora_A.weight": (2, 32),
        "gate.lora_B.weight": (4, 2),
        "experts.base_layer.lora_A.weight": (16, 32),
        "experts.base_layer.lora_B.weight": (32, 16),
        "experts.lora_A.weight": (8, 16),
        "experts.lora_B.weight": (32, 8),
    }


@pytest.mark.parametrize("architecture", ["qwen3_moe", "mixtral"])
def test_vllm_refuses_a_lora_on_experts_before_it_starts(tmp_path, architecture):
    config = LmConfig(model=build_tiny_model(tmp_path, architecture, **FAMILIES[architecture]))
    with pytest.raises(InputError, match=r"mixture of experts.*Use serving=torch"):
        VllmBackend(config, ServingConfig(name="vllm"), threads=1, gpu_share=1)


def test_a_lora_on_fused_experts_cannot_leave_blocks_out(tmp_path):
    with pytest.raises(InputError, match=r"Set policy\.lora_layers=null"):
        population(tmp_path, "qwen3_moe", lora_layers=1)
