"""The vLLM back end. Its engine batches all callers' turns, whatever their adapters, and shares their prefixes.

vLLM would spend a decoding step on each token that a grammar forces. So each choice in the trie is a request for one
token, whose prompt is all the text before it. The prefix cache holds most of that, and the rest takes one step.
"""

import asyncio
import itertools
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..conf.policies import LmConfig, ServingConfig
from ..envs.errors import InputError
from ..policies.base import Weights, best_device
from ..policies.lm.adapters import adapts_experts, add_lora
from ..policies.lm.answers import Answer, Question, Reasoned, Task, context
from ..policies.lm.encoder import Encoder
from ..policies.lm.files import to_files
from ..policies.lm.hub import dtype_name, empty_model, weight_bytes
from .backend import Backend
from .gpu import cache_bytes, check_driver, driver_version

_LORA_RANKS = (1, 8, 16, 32, 64, 128, 256, 320, 512)
_ADAPTERS_IN_MEMORY = 64  # beyond these, vLLM reads an adapter's folder again when it needs it
_WHOLE_GPU = 0.9
_FEWEST_TURNS, _MOST_ON_SHARED_GPU, _MOST_ON_WHOLE_GPU = 64, 256, 1024  # in one step; each takes a row of logits
_NEW_TOKENS = 32  # about what a request brings that is not in the prefix cache
_CPU_BLOCK = 32  # the least that a CPU allows; the prefix cache keeps only whole blocks
_COLDEST, _HOTTEST = 0.01, 2  # vLLM's temperatures; only an evaluation can ask for others

# The engine gets a folder and has no peers, so it needs nothing beyond this machine.
_LOOPBACK_ONLY = {
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "HF_HUB_OFFLINE": "1",
}
_CPU_DEFAULTS = {
    "VLLM_CPU_KVCACHE_SPACE": "1",  # GiB; the default takes most of the machine's memory
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",  # the learner and the rollouts use the same cores
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",  # one engine process, without a worker that spins while it waits
}


class VllmBackend(Backend[Any]):
    """An adapter is a `LoRARequest`. vLLM keys its prefix cache by the name, which is the weights' id."""

    def __init__(
        self, policy: LmConfig, serving: ServingConfig, threads: int, gpu_share: float, turns_at_once: int = 0
    ) -> None:
        self._policy = policy
        self.encoder = Encoder(policy)
        self._engine = _start_engine(self.encoder, policy, serving, threads, gpu_share, turns_at_once)
        self._folder = Path(tempfile.mkdtemp(prefix="detente-adapters-"))
        self._adapter_numbers = itertools.count(1)
        self._request_numbers = itertools.count()

    async def load(self, weights_id: str, weights: Weights) -> Any:
        from vllm.lora.request import LoRARequest

        number = next(self._adapter_numbers)
        adapter = LoRARequest(weights_id, number, str(self._folder / str(number)))
        await asyncio.to_thread(self._write, Path(adapter.lora_path), weights)
        await self._engine.add_lora(adapter)
        return adapter

    async def unload(self, adapter: Any) -> None:
        await self._engine.remove_lora(adapter.lora_int_id)
        shutil.rmtree(adapter.lora_path)

    async def sample(
        self, adapter: Any, tasks: Sequence[Task], seeds: Sequence[int], temperature: float
    ) -> tuple[str, list[Answer]]:
        if temperature > _HOTTEST:
            raise InputError(f"vLLM samples at temperatures up to {_HOTTEST}, not {temperature}. Use serving=torch.")
        # If one turn fails, the group cancels the rest, so none is still running when the adapter is released.
        async with asyncio.TaskGroup() as group:
            requests = [
                group.create_task(self._answer(adapter, task, seed, temperature))
                for task, seed in zip(tasks, seeds, strict=True)
            ]
        results = [request.result() for request in requests]
        used = next((name for name, _ in results if name != adapter.lora_name), adapter.lora_name)
        return used, [answer for _, answer in results]

    async def check_health(self) -> None:
        await self._engine.check_health()

    def close(self) -> None:
        self._engine.shutdown()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _write(self, folder: Path, weights: Weights) -> None:
        folder.mkdir()
        for name, content in to_files(self._policy, weights).items():
            (folder / name).write_bytes(content)

    async def _answer(self, adapter: Any, task: Task, seed: int, temperature: float) -> tuple[str, Answer]:
        """Make one request for each choice in a trie, and one for each stretch of free text."""
        from vllm.sampling_params import RequestOutputKind, SamplingParams

        walk, log_probs, used, random = task.begin(), list[float](), adapter.lora_name, np.random.default_rng(seed)
        while allowed := walk.allowed:
            part = (task.task if log_probs else task.question) if isinstance(task, Reasoned) else task
            limits: dict[str, Any]
            if isinstance(part, Question):  # a model's own settings may list end tokens that the learner does not know
                limits = {"max_tokens": part.longest_answer, "stop_token_ids": list(part.ends)}
            else:
                limits = {"max_tokens": 1, "allowed_token_ids": list(allowed)}
            settings = SamplingParams(
                temperature=max(temperature, _COLDEST),
                seed=int(random.integers(1 << 63)),
                ignore_eos=True,
                logprobs=0,
                detokenize=False,
                output_kind=RequestOutputKind.FINAL_ONLY,
                **limits,
            )
            prompt, request = {"prompt_token_ids": [*task.prompt, *context(walk)]}, str(next(self._request_numbers))
            (result,) = [one async for one in self._engine.generate(prompt, settings, request, lora_request=adapter)]
            for token, scores in zip(result.outputs[0].token_ids, result.outputs[0].logprobs, strict=True):
                walk.take(token)
                log_probs.append(scores[token].logprob)
            used = result.lora_request.lora_name
        return used, Answer(walk, log_probs, math.nan)


def _check_model(policy: LmConfig, folder: Path, device: torch.device) -> None:
    """Refuses what vLLM would fail on only after it has loaded the model, or would get wrong in silence."""
    if device.type == "cuda" and policy.dtype == "float32":
        raise InputError(
            "On a GPU vLLM applies a LoRA only in 16 bits, so it cannot serve policy.dtype=float32. Set "
            "policy.dtype=auto, or use serving=torch."
        )
    # vLLM has no kernel for these on a CPU, and on a GPU it skips the experts that it names differently, as Mixtral's.
    with torch.device("meta"):
        if adapts_experts(add_lora(empty_model(policy, folder), policy)):
            raise InputError(
                f"{policy.model!r} is a mixture of experts, and serving=vllm cannot apply the LoRA on its experts. "
                "Use serving=torch."
            )


def lora_room(rank: int) -> int:
    """The least `max_lora_rank` that vLLM accepts and that holds a LoRA of this rank."""
    return min((room for room in _LORA_RANKS if room >= rank), default=rank)


def step_limits(turns_at_once: int, token_limit: int, device: torch.device, gpu_share: float) -> dict[str, Any]:
    """Settings with which one step takes a request from every turn that waits, as far as memory allows."""
    turns = min(max(turns_at_once, _FEWEST_TURNS), _MOST_ON_WHOLE_GPU if gpu_share == 1 else _MOST_ON_SHARED_GPU)
    limits = {"max_num_seqs": turns, "max_num_batched_tokens": turns * _NEW_TOKENS}
    if device.type != "cpu":
        return limits
    # On a CPU the engine dies if it splits the prompt of a seeded request between two steps.
    tokens = max(turns * _NEW_TOKENS, token_limit)
    return limits | {"max_num_batched_tokens": tokens, "enable_chunked_prefill": False, "block_size": _CPU_BLOCK}


def _start_engine(
    encoder: Encoder, policy: LmConfig, serving: ServingConfig, threads: int, gpu_share: float, turns_at_once: int
) -> Any:
    device, cache = best_device(), None
    _check_model(policy, encoder.folder, device)
    if device.type == "cuda":
        check_driver(driver_version(), uses_vllm=True)
        if gpu_share < 1:
            total = torch.cuda.get_device_properties(device).total_memory
            cache = cache_bytes(serving.gpu_memory, total, weight_bytes(policy, encoder.folder, device))
    os.environ.update(_LOOPBACK_ONLY, OMP_NUM_THREADS=str(threads))
    for name, value in {"VLLM_LOGGING_LEVEL": "ERROR", **(_CPU_DEFAULTS if device.type == "cpu" else {})}.items():
        os.environ.setdefault(name, value)

    # vLLM reads the environment as it is imported.
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.platforms import current_platform
    from vllm.v1.engine.async_llm import AsyncLLM

    if current_platform.device_type != device.type:
        check_driver(driver_version(), uses_vllm=True)  # under an old one PyTorch sees no GPU
        raise InputError(f"This build of vLLM cannot run on the replica's device ({device.type}). Use serving=torch.")
    arguments = AsyncEngineArgs(
        model=str(encoder.folder),
        dtype=dtype_name(policy, device),
        hf_overrides={"head_dtype": "float32"},  # as the learner's is
        max_model_len=encoder.token_limit,
        generation_config="vllm",  # a model's own top-p or repetition penalty would change the probabilities
        logprobs_mode="processed_logprobs",  # after the trie's mask and the temperature, as the learner scores
        enable_prefix_caching=True,
        enable_lora=True,
        max_lora_rank=lora_room(policy.lora_rank),
        max_loras=serving.max_adapters,
        max_cpu_loras=_ADAPTERS_IN_MEMORY,
        gpu_memory_utilization=_WHOLE_GPU if gpu_share == 1 else serving.gpu_memory,
        kv_cache_memory_bytes=cache,
        enforce_eager=device.type == "cpu",
        disable_log_stats=True,
        use_tqdm_on_load=False,
        **step_limits(turns_at_once, encoder.token_limit, device, gpu_share),
    )
    return AsyncLLM.from_engine_args(arguments)
