"""The packed scorer against a plain one: stock PEFT on the exported files, one sample at a time, all logits."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from detente.conf.policies import LmConfig
from detente.envs.engine.batch import Engine
from detente.envs.errors import InputError
from detente.policies.base import get_weights, set_weights
from detente.policies.lm import adapters, cache, hub
from detente.policies.lm.files import VALUE_BIAS, VALUE_WEIGHT, from_files, to_files
from detente.policies.lm.packing import packs
from detente.policies.lm.policy import LmPolicy
from detente.policies.lm.sampler import LocalSampler, local_sampler
from detente.policies.lm.trie import walk_orders
from detente.policies.matmul import HAS_ONE_DNN
from tests.lm_turns import assert_legal, log_prob_gap, position, varied_turns, with_seeds
from tests.tiny_model import build_tiny_model, random_weights

ARCHITECTURES = {
    "llama": {"attention_dropout": 0.5},
    "qwen2": {},
    "gemma2": {"final_logit_softcapping": 2.0, "attn_logit_softcapping": 1.0, "head_dim": 8},
    "cohere": {"logit_scale": 0.5},
    "granite": {"logits_scaling": 4.0},
    "phi": {},  # its output head has a bias
    "gpt2": {},
}


def trained_policy(folder, **settings):
    policy = LmPolicy(
        LmConfig(model=folder, temperature=0.8, lora_rank=4, lora_alpha=6, **{"prompt": "board"} | settings)
    )
    policy.add_member("member-0", 0)
    set_weights(policy, "member-0", random_weights(policy, 1))
    return policy


def sampler_of(policy, member="member-0"):
    return LocalSampler(policy.model, policy.model.adapter(get_weights(policy, member)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return build_tiny_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def policy(folder):
    return trained_policy(folder)


def plain_scores(model, tries, turns, orders, head):
    log_probs, entropies, values = [], [], []
    for turn, trie in enumerate(tries):
        walk = walk_orders(trie, orders[turns.rows(turn)].tolist())
        output = model(input_ids=torch.tensor([[*trie.prompt, *walk.answer]]), output_hidden_states=True)
        state = output.hidden_states[-1][0, len(trie.prompt) - 1]
        values.append(state @ head[0][0] / state.norm() + head[1][0])
        for choice in walk.choices:
            logits = output.logits[0, len(trie.prompt) + choice.offset - 1, list(choice.allowed)]
            softmax = torch.distributions.Categorical(logits=logits / 0.8)
            log_probs.append(softmax.logits[choice.allowed.index(choice.token)])
            entropies.append(softmax.entropy())
    return torch.stack(log_probs), torch.stack(entropies), torch.stack(values)


def loss_of(log_prob, entropy, value):
    return (log_prob * torch.linspace(-1, 2, len(log_prob))).mean() + entropy.mean() + (value - 1).square().mean()


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize(
    ("architecture", "layers"), [*((one, None) for one in ARCHITECTURES), ("llama", 1), ("gemma2", 1), ("gpt2", 1)]
)
def test_packed_scores_and_gradients_equal_plain_ones(architecture, layers, tmp_path):
    folder = build_tiny_model(tmp_path / "model", architecture, **ARCHITECTURES[architecture])
    policy, turns = trained_policy(folder, pack_tokens=600, lora_layers=layers), varied_turns()
    weights, tries = get_weights(policy, "member-0"), policy.model.encoder.tasks(turns)
    assert 1 < len(list(packs(tries, 600))) < 7
    decisions = sampler_of(policy).sample(turns)
    scores = policy.score("member-0", turns, decisions.orders)
    loss_of(scores.log_prob, scores.entropy, scores.value).backward()

    for name, content in to_files(policy.config, weights).items():
        (tmp_path / name).write_bytes(content)
    base = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    stock = PeftModel.from_pretrained(base, tmp_path, is_trainable=True).eval()
    head = [torch.tensor(weights[name], requires_grad=True) for name in (VALUE_WEIGHT, VALUE_BIAS)]
    expected = plain_scores(stock, tries, turns, decisions.orders, head)
    loss_of(*expected).backward()

    close = {"atol": 1e-4, "rtol": 1e-3}
    torch.testing.assert_close((scores.log_prob, scores.entropy, scores.value), expected, **close)
    np.testing.assert_allclose(decisions.log_prob, expected[0].detach(), **close)
    np.testing.assert_allclose(decisions.value, expected[2].detach(), **close)
    gradients = {name.replace(".default", ""): p.grad for name, p in stock.named_parameters() if p.requires_grad}
    gradients |= {VALUE_WEIGHT: head[0].grad, VALUE_BIAS: head[1].grad}
    torch.testing.assert_close({name: p.grad for name, p in policy.parameters("member-0").items()}, gradients, **close)


def tokens_computed(policy, action):
    counts = []
    embedding = policy.model._body.get_input_embeddings()
    with embedding.register_forward_hook(lambda _, inputs, __: counts.append(inputs[0].numel())):
        action()
    return counts


def test_a_group_computes_its_prompt_once_and_forced_tokens_cost_no_pass(policy):
    turns = with_seeds(Engine().turns_of_views(position("S1903M"), np.zeros(8), np.ones(8)), 0)
    trie, sampler = policy.model.encoder.tasks(turns)[0], sampler_of(policy)
    decisions = sampler.sample(turns)

    sampling = tokens_computed(policy, lambda: sampler.sample(turns))
    scoring = tokens_computed(policy, lambda: policy.score("member-0", turns, decisions.orders))
    assert scoring == [sum(sampling)]
    assert sum(sampling) <= len(trie.prompt) + 8 * trie.longest_answer < 3 * len(trie.prompt)
    assert len(sampling) == np.bincount(turns.turn_of_row[decisions.choice_row]).max()


def test_the_blocks_below_the_lora_are_computed_once_for_the_sampler_and_every_member(folder, monkeypatch):
    policy, turns, counts = trained_policy(folder, lora_layers=1), varied_turns(), []
    policy.add_member("other", 1)
    policy.model._body.layers[0].mlp.register_forward_hook(lambda *call: counts.append(call[2].shape[1]))
    decisions = sampler_of(policy).sample(turns)
    sampled = sum(counts)
    assert log_prob_gap(policy, "member-0", turns, decisions) < 1e-4
    reused = policy.score("other", turns, decisions.orders).log_prob
    assert sum(counts) == sampled == policy.trained_tokens

    monkeypatch.setattr(cache, "_FROZEN_TOKENS", 50)
    sampler_of(policy).sample(with_seeds(turns, 1))  # which pushes those tokens out
    counts.clear()
    torch.testing.assert_close(policy.score("other", turns, decisions.orders).log_prob, reused, atol=1e-4, rtol=0)
    assert counts == [sampled]


@pytest.mark.skipif(not HAS_ONE_DNN, reason="PyTorch has oneDNN only on x86")
def test_both_libraries_of_matrix_products_give_the_same_gradient(folder, monkeypatch):
    turns, gradients = varied_turns(group=1), []
    for uses_one_dnn in (False, True):
        monkeypatch.setattr(adapters, "PREFERS_ONE_DNN", uses_one_dnn)
        policy = trained_policy(folder, lora_layers=1)
        scores = policy.score("member-0", turns, sampler_of(policy).choose(turns))
        loss_of(scores.log_prob, scores.entropy, scores.value).backward()
        gradients.append([parameter.grad for parameter in policy.parameters("member-0").values()])
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_seeds_fix_the_orders_however_turns_are_packed(policy, folder):
    turns = varied_turns(group=4)
    together = sampler_of(policy).sample(turns)
    apart = local_sampler(policy.config.model_copy(update={"pack_tokens": 1}), get_weights(policy, "member-0"))

    assert_legal(turns, together.orders)
    np.testing.assert_array_equal(apart.choose(turns), together.orders)
    assert (apart.choose(with_seeds(turns, 1)) != together.orders).any()


def test_turns_are_drawn_with_the_probabilities_reported(policy):
    count = 600
    turns = with_seeds(Engine().turns_of_views(position("W1903A"), np.zeros(count), np.full(count, 5)), 0)
    decisions = sampler_of(policy).sample(turns)
    chance = np.exp(np.bincount(turns.turn_of_row[decisions.choice_row], decisions.log_prob))
    _, first, seen = np.unique(decisions.orders.reshape(count, -1), axis=0, return_index=True, return_counts=True)

    assert len(seen) >= 3
    assert chance[first].sum() == pytest.approx(1, abs=0.02)
    assert (np.abs(seen - count * chance[first]) < 4 * np.sqrt(count * chance[first] * (1 - chance[first]))).all()


def test_a_new_member_plays_as_the_base_model(policy):
    turns = varied_turns()
    decisions = local_sampler(policy.config, None).sample(turns)
    policy.add_member("response", 5)

    assert np.isnan(decisions.value).all()
    assert log_prob_gap(policy, "member-0", turns, decisions) > 0.01
    assert log_prob_gap(policy, "response", turns, decisions) < 1e-4
    assert log_prob_gap(policy, "member-0", turns, decisions) > 0.01


def test_scoring_others_before_the_backward_pass_loses_no_gradient(policy):
    turns = varied_turns(group=1)
    orders = sampler_of(policy).choose(turns)
    policy.add_member("exploiter-0", 1)
    parameters = list(policy.parameters("member-0").values())
    scores = policy.score("member-0", turns, orders)
    loss = scores.log_prob.sum() + scores.value.sum()
    expected = torch.autograd.grad(loss, parameters, retain_graph=True)

    with torch.no_grad():
        policy.score("exploiter-0", turns, orders)
    loss.backward()
    torch.testing.assert_close([parameter.grad for parameter in parameters], list(expected))
    assert all(parameter.grad is None for parameter in policy.parameters("exploiter-0").values())


def test_a_seed_fixes_a_new_member(policy):
    for member, seed in (("a", 3), ("b", 3), ("c", 4)):
        policy.add_member(member, seed)
    torch.testing.assert_close(policy.parameters("a"), policy.parameters("b"), rtol=0, atol=0)
    assert any((policy.parameters("a")[name] != tensor).any() for name, tensor in policy.parameters("c").items())


@pytest.mark.parametrize("count", [0, 2])
def test_turns_without_rows_get_only_a_value(policy, count):
    turns = Engine().turns_of_views(position("W1903A"), np.zeros(count), np.zeros(count))
    decisions = sampler_of(policy).sample(turns)
    scores = policy.score("member-0", turns, decisions.orders)
    assert (len(decisions.orders), len(decisions.log_prob), len(scores.log_prob)) == (0, 0, 0)
    assert scores.value.shape == (count,)
    np.testing.assert_allclose(scores.value.detach(), decisions.value, atol=1e-5)


def test_a_bfloat16_base_trains_float32_adapters(folder):
    policy, turns = trained_policy(folder, dtype="bfloat16"), varied_turns(group=1)
    decisions = sampler_of(policy).sample(turns)
    scores = policy.score("member-0", turns, decisions.orders)
    (scores.log_prob.sum() + scores.value.sum()).backward()
    assert log_prob_gap(policy, "member-0", turns, decisions) < 0.2
    assert {parameter.grad.dtype for parameter in policy.parameters("member-0").values()} == {torch.float32}


def test_files_round_trip_without_the_base_model(policy):
    weights = get_weights(policy, "member-0")
    files = to_files(policy.config.model_copy(update={"model": "not/on-this-machine"}), weights)
    np.testing.assert_equal(from_files(files), weights)
    with pytest.raises(InputError, match=r"adapter_model\.safetensors is damaged"):
        from_files(files | {"adapter_model.safetensors": files["adapter_model.safetensors"][:-9]})
    with pytest.raises(InputError, match=r"has no adapter_model\.safetensors"):
        from_files({})


def test_weights_of_another_rank_are_refused(policy):
    with pytest.raises(InputError, match=r"do not fit .* at LoRA rank 8"):
        local_sampler(policy.config.model_copy(update={"lora_rank": 8}), get_weights(policy, "member-0"))


def test_diverged_weights_stop_the_sampler(policy):
    weights = {name: array * np.nan for name, array in get_weights(policy, "member-0").items()}
    with pytest.raises(FloatingPointError, match="not finite"):
        LocalSampler(policy.model, policy.model.adapter(weights)).sample(varied_turns())


@pytest.mark.parametrize("architecture", ["mamba", "bloom", "mpt", "bert"])
def test_a_model_that_cannot_be_scored_exactly_is_refused(tmp_path, architecture):
    with pytest.raises(InputError, match=r"Cannot (score|load) .*(exactly|causal language model)"):
        LmPolicy(LmConfig(model=build_tiny_model(tmp_path, architecture), prompt="board"))


def test_a_sliding_window_is_a_limit_on_tokens(tmp_path):
    policy = trained_policy(build_tiny_model(tmp_path, "mistral", sliding_window=100))
    with pytest.raises(InputError, match="the limit is 100"):
        sampler_of(policy).sample(varied_turns())


@pytest.mark.parametrize("name", ["someone/no-such-model", "/no/such/folder", "two words"])
def test_a_model_that_cannot_be_found_is_an_input_error(monkeypatch, name):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=f"Cannot find the model '{name}'"):
        hub.model_folder(LmConfig(model=name, prompt="board"))


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_missing_or_damaged_file_is_an_input_error(folder, tmp_path, name):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_bytes(Path(folder, name).read_bytes()[:100])
    with pytest.raises(InputError, match="Cannot load"):
        LmPolicy(LmConfig(model=str(tmp_path), prompt="board"))
    (tmp_path / name).unlink()
    with pytest.raises(InputError, match=f"has no {name}"):
        LmPolicy(LmConfig(model=str(tmp_path), prompt="board"))
