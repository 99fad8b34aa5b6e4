"""TRL's side of `detente bench grpo`, set up for speed: no checkpointing, no reference model, one pass per sample."""

import contextlib
import importlib.util
import sys
import tempfile
from typing import Any
from unittest import mock

import numpy as np
import torch
from peft import LoraConfig
from transformers import AutoModelForCausalLM, TrainerCallback

from ..policies.base import best_device
from ..policies.lm.encoder import Encoder
from ..policies.lm.hub import dtype_name
from ..policies.lm.trie import Tokens
from .grpo_work import GROUP_SIZE, LEARNING_RATE, Step, Work, clock

DEFAULT_MODE = "generate"
_GPU_GROUPS_PER_PASS = 8  # a CPU takes one, which fills it


def modes(work: Work) -> dict[str, dict[str, Any]]:
    """TRL's ways to go faster that this machine has the means for."""
    found: dict[str, dict[str, Any]] = {DEFAULT_MODE: {}, "static_cache": {"cache_implementation": "static"}}
    if (device := best_device()).type == "cuda":
        found["continuous_batching"] = {"use_transformers_continuous_batching": True}
        if importlib.util.find_spec("vllm"):
            found["vllm"] = {"use_vllm": True, "vllm_mode": "colocate"}
    elif dtype_name(work.policy, device) == "float32" and torch.cpu._is_avx512_bf16_supported():
        found["bfloat16"] = {"bf16": True}
    return found


class _Stopwatch(TrainerCallback):
    """Sampling ends when the rewards are asked for."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._rng = np.random.default_rng(0)

    def on_step_begin(self, *_: object, **__: object) -> None:
        self._started = clock()

    def reward(self, completion_ids: list[list[int]], **_: object) -> list[float]:
        self._sampled, self._tokens = clock(), sum(map(len, completion_ids))
        return self._rng.random(len(completion_ids)).tolist()

    def on_step_end(self, *_: object, **__: object) -> None:
        self.steps.append(Step(self._sampled - self._started, clock() - self._sampled, self._tokens))


def train_with_trl(
    work: Work, prompts: list[list[Tokens]], completion_tokens: int, mode: str = DEFAULT_MODE
) -> list[Step]:
    """Time TRL on each step's `prompts`. Every completion is `completion_tokens` long, so none is padded."""
    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer

    policy, device, encoder = work.policy, best_device(), Encoder(work.policy)
    dtype, tokenizer = getattr(torch, dtype_name(policy, device)), encoder.tokenizer
    texts = [tokenizer.decode(prompt, clean_up_tokenization_spaces=False) for step in prompts for prompt in step]
    per_pass = np.gcd(work.groups, _GPU_GROUPS_PER_PASS).item() if device.type == "cuda" else 1
    stopwatch = _Stopwatch()
    # On a CPU, TRL would also run the output head over the prompt. This makes it skip the prompt, as it does on a GPU.
    skip_prompt = mock.patch("trl.trainer.utils._use_triton", return_value=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr), skip_prompt:
        settings: dict[str, Any] = {
            "num_generations": GROUP_SIZE,
            "per_device_train_batch_size": per_pass * GROUP_SIZE,
            "gradient_accumulation_steps": work.groups // per_pass,
            "max_steps": len(prompts),
            "max_completion_length": completion_tokens,
            "generation_kwargs": {"min_new_tokens": completion_tokens},
            "temperature": policy.temperature,
            "learning_rate": LEARNING_RATE,
            "beta": 0.0,
            "gradient_checkpointing": False,
            "bf16": dtype == torch.bfloat16,
            "use_cpu": device.type == "cpu",
            "shuffle_dataset": False,
            "save_strategy": "no",
            "logging_strategy": "no",
            "report_to": "none",
            "disable_tqdm": True,
        } | modes(work)[mode]
        if settings.get("use_vllm"):
            settings["generation_kwargs"] = {"min_tokens": completion_tokens}
        GRPOTrainer(
            model=AutoModelForCausalLM.from_pretrained(encoder.folder, dtype=dtype),
            reward_funcs=stopwatch.reward,
            args=GRPOConfig(folder, **settings),
            train_dataset=Dataset.from_dict({"prompt": texts}),
            processing_class=tokenizer,
            peft_config=LoraConfig(r=policy.lora_rank, lora_alpha=policy.lora_alpha, target_modules="all-linear"),
            callbacks=[stopwatch],
        ).train()
    return stopwatch.steps[1:]
