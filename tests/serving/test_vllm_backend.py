"""The real vLLM engine, on a tiny model with SmolLM2's tokenizer, which decides how many choices an order takes."""

import asyncio
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer

from detente.conf.policies import LmConfig, ServingConfig
from detente.envs.engine.batch import Engine
from detente.policies.base import set_weights
from detente.policies.lm.answers import decisions
from detente.policies.lm.hub import model_folder
from detente.policies.lm.policy import LmPolicy
from detente.serving.vllm_backend import VllmBackend, step_limits
from tests.lm_turns import assert_legal, varied_turns, with_seeds
from tests.tiny_model import build_tiny_model, random_weights


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """Samples turns under any settings from one engine. It checks them against the learner, and counts the work."""
    folder, tokenizer = tmp_path_factory.mktemp("model"), AutoTokenizer.from_pretrained(model_folder(LmConfig()))
    model = build_tiny_model(folder, hidden_size=128, vocab_size=len(tokenizer))
    tokenizer.save_pretrained(folder)
    common = {"model": model, "dtype": "float32", "temperature": 0.8}
    weights, results = random_weights(LmPolicy(LmConfig(**common)), 1), []

    async def start():
        backend = VllmBackend(LmConfig(**common), ServingConfig(name="vllm"), 1, 0)
        return backend, await backend.load("member", weights)

    async def recorded(*arguments, **keywords):
        async for result in generate(*arguments, **keywords):
            results.append(result)
            yield result

    def sample(turns, **settings):
        policy = LmPolicy(LmConfig(**common, **settings))
        policy.add_member("member", 0)
        set_weights(policy, "member", weights)
        results.clear()
        encoder = policy.model.encoder
        _, answers = runner.run(backend.sample(adapter, encoder.tasks(turns), turns.seed.tolist(), 0.8))
        made, written = decisions(turns, answers, encoder.decode), [one.walk.choices for one in answers]
        with torch.no_grad():
            scores = policy.score("member", turns, made.orders, [np.array([c.token for c in own]) for own in written])
        print(
            f"largest gap over {len(made.log_prob)} choices: {abs(scores.log_prob.numpy() - made.log_prob).max():.1e}"
        )
        np.testing.assert_allclose(made.log_prob, scores.log_prob, atol=1e-3)
        assert_legal(turns, made.orders)
        return SimpleNamespace(
            orders=made.orders,
            tokens=made.tokens.sum(),
            steps=sum(len(one.outputs[0].token_ids) for one in results),
            computed=sum(len(one.prompt_token_ids) - one.num_cached_tokens for one in results),
        )

    with asyncio.Runner() as runner:
        backend, adapter = runner.run(start())
        generate, backend._engine.generate = backend._engine.generate, recorded
        with closing(backend):
            yield sample


@pytest.mark.vllm
def test_a_unit_takes_at_most_five_steps_and_earlier_lines_come_from_the_cache(sample):
    engine = Engine()
    turns = with_seeds(engine.turns_of_views(engine.reset([0]), np.zeros(28, int), np.arange(28) // 4), 0)
    work, units = sample(turns, prompt="units"), len(turns.province)
    print(f"a unit: {work.steps / units:.2f} steps, {work.tokens / units:.1f} tokens, {work.computed / units:.0f} new")
    assert work.steps <= 5 * units < work.tokens
    assert work.computed <= work.tokens + 32 * (work.steps + len(turns))
    assert len({tuple(work.orders[turns.rows(turn)]) for turn in range(4)}) > 1
    np.testing.assert_array_equal(sample(turns, prompt="units").orders, work.orders)


@pytest.mark.vllm
@pytest.mark.parametrize(
    "settings",
    [
        {"prompt": "units"},
        {"prompt": "local"},
        {"prompt": "units", "reasoning_tokens": 3},
        {"constrained": False, "answer_tokens": 4, "reasoning_tokens": 3},
    ],
)
def test_sampler_and_learner_agree_in_every_phase_type(sample, settings):
    assert sample(varied_turns(), **settings).steps


@pytest.mark.parametrize(
    ("turns", "device", "gpu_share", "expected"),
    [
        (224, "cuda", 0.5, (224, 7168)),
        (900, "cuda", 0.5, (256, 8192)),
        (900, "cuda", 1, (900, 28800)),
        (2, "cpu", 0, (64, 4096)),
    ],
)
def test_a_step_has_room_for_the_runs_turns_and_on_a_cpu_for_a_whole_prompt(turns, device, gpu_share, expected):
    limits = step_limits(turns, 4096, torch.device(device), gpu_share)
    assert (limits["max_num_seqs"], limits["max_num_batched_tokens"]) == expected
