"""The vLLM back end. Its engine batches all callers' turns, whatever their adapters, and shares their prefixes."""

import asyncio
import functools
import itertools
import math
import os
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch

from ..conf.policies import LmConfig, ServingConfig
from ..envs.errors import InputError
from ..envs.turns import quota_after
from ..policies.base import Weights, best_device
from ..policies.lm.adapters import adapts_experts, add_lora
from ..policies.lm.answers import Answer, Reasoned, Task
from ..policies.lm.encoder import Encoder
from ..policies.lm.files import to_files
from ..policies.lm.hub import dtype_name, empty_model, weight_bytes
from ..policies.lm.trie import Line, Tokens, Trie
from .backend import Backend
from .gpu import cache_bytes, check_driver, driver_version

_LORA_RANKS = (1, 8, 16, 32, 64, 128, 256)  # those that vLLM makes room for
_ADAPTERS_IN_MEMORY = 64  # beyond these, vLLM reads an adapter's folder again when it needs it
_WHOLE_GPU = 0.9
_SECOND_SEED = 1 << 40  # or an answer would repeat the draws of its reasoning
_STEP_TOKENS = 2048  # vLLM's default on a CPU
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

    def __init__(self, policy: LmConfig, serving: ServingConfig, threads: int, gpu_share: float) -> None:
        self._policy = policy
        self.encoder = Encoder(policy)
        self._engine = _start_engine(self.encoder, policy, serving, threads, gpu_share)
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
        distinct = {id(task): task.task if isinstance(task, Reasoned) else task for task in tasks}  # a group shares one
        grammars = {key: lark_grammar(task) for key, task in distinct.items() if isinstance(task, Trie) and task.rows}
        # If one turn fails, the group cancels the rest, so none is still running when the adapter is released.
        async with asyncio.TaskGroup() as group:
            requests = [
                group.create_task(self._answer(adapter, task, grammars.get(id(task)), seed, temperature))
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

    async def _answer(
        self, adapter: Any, task: Task, grammar: str | None, seed: int, temperature: float
    ) -> tuple[str, Answer]:
        from vllm.sampling_params import RequestOutputKind, SamplingParams, StructuredOutputsParams

        if isinstance(task, Reasoned):
            return await self._answer_after_reasoning(adapter, task, grammar, seed, temperature)
        if not (walk := task.begin()).allowed:
            return adapter.lora_name, Answer(walk, [], math.nan)
        ending: dict[str, Any]
        if isinstance(task, Trie):
            ending = {"structured_outputs": StructuredOutputsParams(grammar=grammar)}
        else:  # a model's own settings may list end tokens that the learner does not know
            ending = {"ignore_eos": True, "stop_token_ids": list(task.ends)}
        settings = SamplingParams(
            temperature=max(temperature, _COLDEST),
            seed=seed >> 1,  # vLLM's seeds are signed
            max_tokens=task.longest_answer,
            logprobs=0,
            detokenize=False,
            output_kind=RequestOutputKind.FINAL_ONLY,
            **ending,
        )
        prompt, request = {"prompt_token_ids": list(task.prompt)}, str(next(self._request_numbers))
        (result,) = [result async for result in self._engine.generate(prompt, settings, request, lora_request=adapter)]
        output = result.outputs[0]
        walk = task.follow(output.token_ids)
        log_probs = [output.logprobs[choice.offset][choice.token].logprob for choice in walk.choices]
        return result.lora_request.lora_name, Answer(walk, log_probs, math.nan)

    async def _answer_after_reasoning(
        self, adapter: Any, task: Reasoned, grammar: str | None, seed: int, temperature: float
    ) -> tuple[str, Answer]:
        """Two requests, of which the second finds the first in the prefix cache."""
        _, thought = await self._answer(adapter, task.question, None, seed, temperature)
        walk = task.begin()
        for token in thought.walk.answer:
            walk.take(token)
        used, rest = await self._answer(adapter, walk.rest, grammar, seed ^ _SECOND_SEED, temperature)
        for choice in rest.walk.choices:
            walk.take(choice.token)
        return used, Answer(walk, [*thought.log_probs, *rest.log_probs], math.nan)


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


def _start_engine(encoder: Encoder, policy: LmConfig, serving: ServingConfig, threads: int, gpu_share: float) -> Any:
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
    # On a CPU the engine dies if it splits the prompt of a seeded request between two steps.
    whole_prompts = {"enable_chunked_prefill": False, "max_num_batched_tokens": max(encoder.token_limit, _STEP_TOKENS)}
    arguments = AsyncEngineArgs(
        model=str(encoder.folder),
        dtype=dtype_name(policy, device),
        hf_overrides={"head_dtype": "float32"},  # as the learner's is
        max_model_len=encoder.token_limit,
        generation_config="vllm",  # a model's own top-p or repetition penalty would change the probabilities
        logprobs_mode="processed_logprobs",  # after the grammar's mask and the temperature, as the learner scores
        structured_outputs_config={"backend": "guidance"},
        enable_prefix_caching=True,
        enable_lora=True,
        max_lora_rank=min(rank for rank in _LORA_RANKS if rank >= policy.lora_rank),
        max_loras=serving.max_adapters,
        max_cpu_loras=_ADAPTERS_IN_MEMORY,
        gpu_memory_utilization=_WHOLE_GPU if gpu_share == 1 else serving.gpu_memory,
        kv_cache_memory_bytes=cache,
        enforce_eager=device.type == "cpu",
        disable_log_stats=True,
        use_tqdm_on_load=False,
        **(whole_prompts if device.type == "cpu" else {}),
    )
    return AsyncLLM.from_engine_args(arguments)


def lark_grammar(trie: Trie) -> str:
    """The trie, which must have a row, as a grammar that holds vLLM to the tokens that the learner allows.

    It is over token ids, because a grammar over text would let one order come out under many tokenisations. It has a
    rule for each row and what remains of the quota there, and one for each ending that lines share.
    """
    rules, quotas = [f"start: {_rule(0, trie.quota)}"], {trie.quota}
    rests: dict[int, str] = {}

    def any_of(lines: Sequence[Line]) -> str:
        by_rest: dict[str, list[Tokens]] = defaultdict(list)
        for line in lines:
            if line.then and id(line.then) not in rests:
                rests[id(line.then)] = name = f"rest{len(rests)}"
                rules.append(f"{name}: {any_of(line.then)}")
            by_rest[f" {rests[id(line.then)]}" if line.then else ""].append(line.tokens)
        ways = [_any_of(tuple(tokens)) + rest for rest, tokens in by_rest.items()]
        return ways[0] if len(ways) == 1 else f"({' | '.join(ways)})"

    for row in range(len(trie.rows)):
        reached: set[int] = set()
        for quota in sorted(quotas):
            leaving: dict[int, list[Line]] = defaultdict(list)
            for line in trie.open_lines(row, quota):
                leaving[int(quota_after(line.order, quota))].append(line)
            is_last = row + 1 == len(trie.rows)
            ways = [any_of(lines) + ("" if is_last else f" {_rule(row + 1, left)}") for left, lines in leaving.items()]
            note, any_way = "".join(f"<[{token}]> " for token in trie.note(row)), " | ".join(ways)
            rules.append(f"{_rule(row, quota)}: {f'{note}({any_way})' if note else any_way}")
            reached.update(leaving)
        quotas = reached
    return "\n".join(rules)


def _rule(row: int, quota: int) -> str:
    return f"row{row}_{'owes' if quota < 0 else 'has'}{abs(quota)}"


@functools.lru_cache(maxsize=1 << 12)
def _any_of(lines: tuple[Tokens, ...]) -> str:
    return _factored(lines)


def _factored(lines: Iterable[Tokens]) -> str:
    """Shared prefixes are written once: a convoying fleet has hundreds of orders, and the parser limits its items."""
    rests: dict[int, list[Tokens]] = defaultdict(list)
    for tokens in lines:
        rests[tokens[0]].append(tokens[1:])
    ways = [f"<[{token}]>" if rest == [()] else f"<[{token}]> {_factored(rest)}" for token, rest in rests.items()]
    return ways[0] if len(ways) == 1 else f"({' | '.join(ways)})"
