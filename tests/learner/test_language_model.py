"""The update with a language model: its loss against a plain one, skipped groups, and unconstrained play."""

import numpy as np
import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from detente.learner.update import Learner, backward
from detente.policies.base import get_weights, set_weights
from detente.policies.lm.files import to_files
from detente.policies.lm.trie import walk_orders
from tests.small_runs import one_update, samples_of, small_config, targets_of
from tests.tiny_model import build_tiny_model, random_weights

GRPO = ["policy=lm", "algo=grpo", "rollout.games=3", "algo.group_size=4", "population.alpha=0"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return f"policy.model={build_tiny_model(tmp_path_factory.mktemp('model'))}"


@pytest.mark.parametrize("architecture", ["llama", "qwen2"])
@pytest.mark.parametrize("kl", [0, 0.3])
def test_the_grpo_loss_and_gradient_equal_a_plain_per_sample_version(tmp_path, architecture, kl):
    folder = build_tiny_model(tmp_path / "model", architecture)
    learner = Learner(small_config(*GRPO, f"policy.model={folder}", f"algo.kl={kl}", "policy.pack_tokens=700"))
    samples, policy = samples_of(learner), learner.policy
    set_weights(policy, "member-0", random_weights(policy, 1))  # so the samples are stale, and the base differs
    samples.turn["reward"] = [0, 2, 0, 2, 1, 1, 1, 1, 5, 5, 3, 3]
    advantages = [-1, 1, -1, 1, 0, 0, 0, 0, 1, 1, -1, -1]
    targets, _ = targets_of(learner, samples)
    metrics = backward(learner.config.algo, policy, "member-0", targets)

    for name, content in to_files(policy.config, get_weights(policy, "member-0")).items():
        (tmp_path / name).write_bytes(content)
    base = AutoModelForCausalLM.from_pretrained(folder)
    stock = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(folder), tmp_path, is_trainable=True).eval()
    turns, sampled, objectives, divergences = samples.turns(), iter(samples.log_prob.tolist()), [], []
    for turn, trie in enumerate(policy.model.encoder.tasks(turns)):
        walk = walk_orders(trie, samples.orders[turns.rows(turn)].tolist())
        logits = [one(torch.tensor([[*trie.prompt, *walk.answer]])).logits[0] for one in (stock, base)]
        for _, offset, allowed, token, _ in walk.choices:
            at = len(trie.prompt) + offset - 1
            new, reference = (one[at, list(allowed)].log_softmax(0)[allowed.index(token)] for one in logits)
            ratio = (new - next(sampled)).exp()
            objectives.append(min(ratio * advantages[turn], ratio.clamp(0.8, 1.2) * advantages[turn]))
            divergences.append((reference - new).exp() - 1 - (reference - new))
    policy_loss, base_kl = -torch.stack(objectives).mean(), torch.stack(divergences).mean()
    (policy_loss + kl * base_kl).backward()

    assert metrics["skipped_turns"] == pytest.approx(0 if kl else 1 / 3)
    assert 0 < metrics["clip_fraction"] < 1
    assert metrics["policy_loss"] == pytest.approx(policy_loss.item(), abs=1e-4)
    assert metrics.get("base_kl") == (pytest.approx(base_kl.item(), rel=1e-3) if kl else None)
    ours = {name: parameter.grad for name, parameter in policy.parameters("member-0").items() if "lora" in name}
    plain = {name.replace(".default", ""): p.grad for name, p in stock.named_parameters() if p.requires_grad}
    torch.testing.assert_close(ours, plain, atol=1e-4, rtol=1e-3)


def test_a_batch_with_no_advantage_takes_no_pass_and_no_step(model):
    learner = Learner(small_config(*GRPO, model))
    samples = samples_of(learner)
    samples.turn["reward"] = np.arange(len(samples))
    learner.update({"member-0": samples}, 0)  # gives Adam momentum
    before, samples = learner.weights["member-0"], samples_of(learner)
    samples.turn["reward"] = 0.1
    row = learner.update({"member-0": samples}, 0)
    assert (row["flat_groups"], row["skipped_turns"], row["kl"], row["grad_norm"]) == (1, 1, None, 0)
    assert row["entropy"] == pytest.approx(-samples.log_prob.mean())
    np.testing.assert_equal(learner.weights["member-0"], before)


def test_the_mep_bonus_reaches_the_right_turns_through_the_packs(model):
    settings = ["population.size=3", "population.alpha=1", "policy.pack_tokens=500"]
    learner = Learner(small_config(*GRPO, model, *settings))
    samples, policy, members = samples_of(learner), learner.policy, learner.config.members
    for seed, member in enumerate(members[1:]):
        set_weights(policy, member, random_weights(policy, seed))
    samples.turn["reward"], turns = 0, samples.turns()
    targets, metrics = targets_of(learner, samples, members)

    scores = [policy.score(member, turns, samples.orders) for member in members]
    chance = np.mean([np.exp(np.bincount(one.choice_row, one.log_prob.detach())) for one in scores], axis=0)
    bonus = (np.bincount(turns.turn_of_row, -np.log(chance)) / samples.turn["rows"]).reshape(3, 4)
    expected = (bonus - bonus.mean(axis=1, keepdims=True)) / bonus.std(axis=1, keepdims=True)
    assert len(policy.packs(turns)) > 1
    assert targets.advantage[turns.first_row[:-1]] == pytest.approx(expected.ravel(), abs=1e-3)
    assert metrics["mep_seconds"] > 0


@pytest.mark.parametrize("algo", ["ppo", "grpo"])
def test_an_unconstrained_model_trains_and_its_invalid_orders_are_counted(model, algo):
    settings = ["policy=lm", f"algo={algo}", model, "rollout.games=2", "rollout.years=1", "population.size=2"]
    learner = Learner(
        small_config(*settings, "policy.constrained=false", "policy.answer_tokens=6", "policy.temperature=0.7")
    )
    before, row = learner.weights["member-0"], one_update(learner)
    assert row["invalid_rate"] == 1
    assert row["turns"] < row["tokens"] <= 6 * row["turns"]
    assert row["ratio_error"] < 1e-3
    assert 0 < row["population_entropy"] <= row["population_diversity"] + 1e-6
    assert any((array != before[name]).any() for name, array in learner.weights["member-0"].items())
    assert one_update(Learner(small_config(*settings)))["invalid_rate"] == 0


def test_the_mep_bonus_of_a_free_answer_does_not_pay_for_its_length(model):
    free = ["policy.constrained=false", "policy.answer_tokens=400", "rollout.games=1"]
    learner = Learner(small_config(*GRPO, model, "population.alpha=1", *free))
    samples = samples_of(learner)
    samples.turn["reward"], samples.log_prob[:] = 0, -2
    targets, _ = targets_of(learner, samples, ["member-0"])
    assert len(set(samples.turn["tokens"])) > 1
    assert targets.advantage == pytest.approx(0, abs=1e-5)
