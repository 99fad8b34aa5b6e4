"""Samples back-propagated per second by GRPO on a language model, beside TRL's `GRPOTrainer`. It needs no Ray.

Each side runs in a fresh process, with the same model, LoRA, precision, threads, prompts and group size. It samples
and updates in turn, once to warm up and then `steps` times. Rewards are random, so that we can skip no group. TRL is
set up for speed: no gradient checkpointing, no reference model, and one pass for each sample. It takes as many groups
in a pass as fit in memory, by the estimate that sizes our packs, and adds up their gradients.
"""

import contextlib
import importlib.util
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch
from transformers import AutoModelForCausalLM, TrainerCallback

from ..conf.policies import LmConfig
from ..conf.schema import Config
from ..envs.bots import BOTS
from ..envs.engine.batch import Engine
from ..envs.errors import InputError
from ..envs.rng import fold_in, game_seeds
from ..envs.turns import Turns
from ..learner.update import Learner
from ..policies.base import best_device
from ..policies.lm.adapters import lora_config
from ..policies.lm.encoder import Encoder
from ..policies.lm.hub import dtype_name, first_line, tokens_that_fit, weight_bytes
from ..policies.lm.policy import LmPolicy
from ..policies.lm.sampler import LocalSampler
from ..policies.lm.trie import Tokens
from ..policies.process import tune_process
from ..rollout.samples import Samples
from .measuring import in_turn, ratio, usable_cores

GROUP_SIZE, YEAR, LEARNING_RATE = 8, 1905, 1e-5
_OURS = "detente"
# NVIDIA's figures for dense bfloat16. The first name that matches counts.
_PEAK_TERAFLOPS = {"H100 PCIe": 756, "H100 NVL": 835, "H200 NVL": 835, "H100": 989, "H200": 989, "A100": 312}
_PEAK_TERAFLOPS |= {"L40S": 362, "L40": 181, "L4": 121, "A10G": 70}
DEFAULT_MODE = "generate"


@dataclass(frozen=True)
class Work:
    policy: LmConfig
    groups: int  # in each step
    steps: int  # that are timed, after one to warm up

    def turns(self, step: int) -> Turns:
        """Each group is one power's spring turn in a game of its own, which DumbBots have played so far."""
        engine = Engine(max_year=YEAR)
        boards = engine.reset(game_seeds(self.groups, step))
        while (due := np.flatnonzero(boards["year"] < YEAR)).size:
            now, orders = boards.take(due), engine.blank_orders(len(due))
            engine.ask(BOTS["dumbbot_plus"], now, orders)
            engine.step(now, orders)
            boards[due] = now
        game, everyone = engine.turns(boards)
        rng = np.random.default_rng(step)
        power = [rng.choice(everyone.power[game == group]) for group in range(self.groups)]
        group = np.repeat(np.arange(self.groups), GROUP_SIZE)
        turns = engine.turns_of_views(boards, group, np.array(power)[group])
        turns.seed[:] = fold_in(turns.seed, np.arange(len(turns)))
        return turns


class Step(NamedTuple):
    sampling_seconds: float
    update_seconds: float
    completion_tokens: int
    trained_tokens: int = 0  # that our learner computed, a shared prefix counting once


def clock() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def _ours(work: Work) -> list[Step]:
    size, as_trl = work.groups * GROUP_SIZE, {"optimiser": "adam", "learning_rate": LEARNING_RATE}
    config = Config.model_validate(
        {
            "policy": work.policy,
            "algo": {"name": "grpo", "entropy": 0, "minibatch": size, **as_trl},
            "population": {"size": 1, "alpha": 0},
            "run": {"probe_turns": 1, "max_staleness": 0},
        }
    )
    learner, (member,), rng, steps = Learner(config), config.members, np.random.default_rng(0), []
    assert isinstance(learner.policy, LmPolicy)
    model = learner.policy.model
    for step in range(1 + work.steps):
        turns, started = work.turns(step), clock()
        decisions = LocalSampler(model, model.adapter(learner.weights[member])).sample(turns)
        samples = Samples.record(turns, decisions, turns.view_index, learner.version)
        samples.turn["reward"], sampled = rng.random(size), clock()
        row = learner.update({member: samples}, progress=0)
        if row["skipped_turns"]:
            raise RuntimeError("Some samples were not back-propagated.")
        steps.append(Step(sampled - started, clock() - sampled, row["tokens"], row["learner_tokens"]))
    return steps[1:]


def _measure(side: Callable[..., list[Step]], work: Work, *arguments: object) -> dict[str, float]:
    tune_process(usable_cores())
    torch.backends.cuda.enable_cudnn_sdp(False)  # as our model does; it is slow where lengths keep changing
    sampling, update, tokens, trained = np.sum(side(work, *arguments), axis=0).tolist()
    samples = work.steps * work.groups * GROUP_SIZE
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "samples_per_second": samples / (sampling + update),
        "sampling_samples_per_second": samples / sampling,
        "update_samples_per_second": samples / update,
        "peak_memory_gib": (torch.cuda.max_memory_allocated() if torch.cuda.is_available() else resident) / 2**30,
        "mean_completion_tokens": tokens / samples,
    } | ({"learner_tokens_per_second": trained / update} if trained else {})


def _in_fresh_process(*arguments: Any) -> dict[str, float]:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # TRL would report its use; the hub's client reads this on import
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, *arguments).result()


def _means(rows: list[dict[str, float]]) -> dict[str, Any]:
    return {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}


def share_of_peak(flops: float) -> float | None:
    """The share of the GPU's peak speed that `flops` is, or None if that peak is not known."""
    card = torch.cuda.get_device_name() if torch.cuda.is_available() else ""
    return next((flops / 1e12 / peak for name, peak in _PEAK_TERAFLOPS.items() if name in card), None)


def modes() -> dict[str, dict[str, Any]]:
    """The settings of each of TRL's ways to generate that this machine supports."""
    found: dict[str, dict[str, Any]] = {DEFAULT_MODE: {}, "static_cache": {"cache_implementation": "static"}}
    if best_device().type == "cuda":
        found["continuous_batching"] = {"use_transformers_continuous_batching": True}
        if importlib.util.find_spec("vllm"):
            found["vllm"] = {"use_vllm": True, "vllm_mode": "colocate"}
    return found


class _Stopwatch(TrainerCallback):
    """Times TRL's steps. It takes the call of the reward function as the end of sampling."""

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
    model: Any = AutoModelForCausalLM.from_pretrained(encoder.folder, dtype=dtype)
    model.to(device)  # before the free memory is measured
    group_tokens = GROUP_SIZE * (max(len(prompt) for step in prompts for prompt in step) + completion_tokens)
    fitting = max(tokens_that_fit(policy, encoder.architecture, device) // group_tokens, 1)
    per_pass = max(count for count in range(1, fitting + 1) if work.groups % count == 0)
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
        } | modes()[mode]
        if settings.get("use_vllm"):
            settings["generation_kwargs"] = {"min_tokens": completion_tokens}
        GRPOTrainer(
            model=model,
            reward_funcs=stopwatch.reward,
            args=GRPOConfig(folder, **settings),
            train_dataset=Dataset.from_dict({"prompt": texts}),
            processing_class=tokenizer,
            peft_config=lora_config(model, policy),
            callbacks=[stopwatch],
        ).train()
    return stopwatch.steps[1:]


def run(model: str | None, groups: int, steps: int, rounds: int = 1, **settings: Any) -> dict[str, Any]:
    """`settings` are those of the policy, for both sides."""
    if importlib.util.find_spec("trl") is None:
        raise InputError('This benchmark needs TRL. Run `make setup`, or `pip install ".[bench]"` in the checkout.')

    device, policy = best_device(), LmConfig(model=model or LmConfig().model, prompt="board", **settings)
    if device.type == "cuda":
        policy = policy.model_copy(update={"pack_tokens": None, "cuda_graphs": True})
    work = Work(policy, groups, steps)
    encoder = Encoder(work.policy)
    prompts = [[task.prompt for task in encoder.tasks(work.turns(step))[::GROUP_SIZE]] for step in range(1 + steps)]
    timed: dict[str, list[dict[str, float]]] = {side: [] for side in (_OURS, *modes())}
    failed: dict[str, str] = {}
    for side in in_turn(list(timed), rounds):
        if side == _OURS:
            timed[side].append(_in_fresh_process(_ours, work))
        elif side not in failed:
            length = round(timed[_OURS][0]["mean_completion_tokens"])
            try:
                timed[side].append(_in_fresh_process(train_with_trl, work, prompts, length, side))
            except Exception as error:  # whatever one of TRL's optional modes raises on this machine
                if side == DEFAULT_MODE:
                    raise
                failed[side] = first_line(error)
    speeds = {side: [one.pop("samples_per_second") for one in own] for side, own in timed.items() if side not in failed}
    ours, details = speeds.pop(_OURS), {side: _means(timed[side]) for side in (_OURS, DEFAULT_MODE)}
    by_mode = {mode: float(np.mean(own)) for mode, own in speeds.items()}
    # Each weight is multiplied and added once forward and, being frozen, once backward. Attention is left out, and so
    # are the blocks below the LoRA, which the learner may take from the sampler.
    weights = weight_bytes(policy, encoder.folder, device) / getattr(torch, dtype_name(policy, device)).itemsize
    shape = encoder.architecture
    weights -= shape.hidden_size * shape.vocab_size * (1 if shape.tie_word_embeddings else 2)
    layers = min(policy.lora_layers or shape.num_hidden_layers, shape.num_hidden_layers)
    flops = 4 * weights * layers / shape.num_hidden_layers * details[_OURS]["learner_tokens_per_second"]
    return {
        "ours": float(np.mean(ours)),
        "peer": by_mode[DEFAULT_MODE],
        **ratio("ratio", ours, speeds[DEFAULT_MODE]),
        **ratio("ratio_fastest_mode", ours, speeds[max(by_mode, key=by_mode.__getitem__)]),
        "unit": "samples back-propagated/s",
        "detente": details[_OURS] | {"learner_teraflops": flops / 1e12, "share_of_peak": share_of_peak(flops)},
        "trl": details[DEFAULT_MODE],
        "trl_modes": by_mode | failed,
        "model": work.policy.model,
        "dtype": dtype_name(work.policy, device),
        "lora_layers": layers,
        "device": torch.cuda.get_device_name() if device.type == "cuda" else "cpu",
        "threads": usable_cores(),
        "groups_per_step": groups,
        "steps": steps,
        "mean_prompt_tokens": float(np.mean([len(prompt) for step in prompts[1:] for prompt in step])),
    }
