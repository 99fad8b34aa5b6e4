"""Samples back-propagated per second by GRPO on a language model, beside TRL's `GRPOTrainer`. It needs no Ray.

Each side runs in a fresh process, with the same model, LoRA, precision, threads, prompts and group size. It samples
and updates in turn, once to warm up and then `steps` times. Rewards are random, so that we can skip no group.
"""

import importlib.util
import multiprocessing
import os
import resource
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import torch

from ..conf.language_model import LmConfig
from ..conf.schema import Config
from ..envs.errors import InputError
from ..learner.update import Learner
from ..policies.base import best_device
from ..policies.lm.encoder import Encoder
from ..policies.lm.hub import dtype_name
from ..policies.lm.policy import LmPolicy
from ..policies.lm.sampler import LocalSampler
from ..policies.process import tune_process
from ..rollout.samples import Samples
from .grpo_work import GROUP_SIZE, LEARNING_RATE, Step, Work, clock
from .hardware import usable_cores


def _ours(work: Work) -> list[Step]:
    size = work.groups * GROUP_SIZE
    config = Config.model_validate(
        {
            "policy": work.policy,
            "algo": {"name": "grpo", "learning_rate": LEARNING_RATE, "entropy": 0, "minibatch": size},
            "population": {"size": 1, "alpha": 0},
            "run": {"probe_turns": GROUP_SIZE, "max_staleness": 0},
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
        steps.append(Step(sampled - started, clock() - sampled, row["tokens"]))
    return steps[1:]


def _measure(side: Callable[..., list[Step]], work: Work, *arguments: object) -> dict[str, float]:
    tune_process(usable_cores())
    torch.backends.cuda.enable_cudnn_sdp(False)  # as our model does; it is slow where lengths keep changing
    sampling, update, tokens = np.sum(side(work, *arguments), axis=0).tolist()
    samples = work.steps * work.groups * GROUP_SIZE
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "samples_per_second": samples / (sampling + update),
        "sampling_samples_per_second": samples / sampling,
        "update_samples_per_second": samples / update,
        "peak_memory_gib": (torch.cuda.max_memory_allocated() if torch.cuda.is_available() else resident) / 2**30,
        "mean_completion_tokens": tokens / samples,
    }


def _in_fresh_process(*arguments: Any) -> dict[str, float]:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # TRL would report its use; the hub's client reads this on import
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, *arguments).result()


def run(model: str | None, groups: int, steps: int) -> dict[str, Any]:
    if importlib.util.find_spec("trl") is None:
        raise InputError('This benchmark needs TRL. Run `make setup`, or `pip install ".[bench]"` in the checkout.')
    from .grpo_peer import train_with_trl

    device, policy = best_device(), LmConfig(model=model) if model else LmConfig()
    if device.type == "cuda":  # room for about as many groups in a pass as TRL takes
        policy = policy.model_copy(update={"pack_tokens": 8192})
    work = Work(policy, groups, steps)
    encoder = Encoder(work.policy)
    prompts = [[task.prompt for task in encoder.tasks(work.turns(step))[::GROUP_SIZE]] for step in range(1 + steps)]
    ours = _in_fresh_process(_ours, work)
    peer = _in_fresh_process(train_with_trl, work, prompts, round(ours["mean_completion_tokens"]))
    return {
        "ours": ours["samples_per_second"],
        "peer": peer["samples_per_second"],
        "ratio": ours.pop("samples_per_second") / peer.pop("samples_per_second"),
        "unit": "samples back-propagated/s",
        "detente": ours,
        "trl": peer,
        "model": work.policy.model,
        "dtype": dtype_name(work.policy, device),
        "device": torch.cuda.get_device_name() if device.type == "cuda" else "cpu",
        "threads": usable_cores(),
        "groups_per_step": groups,
        "steps": steps,
        "mean_prompt_tokens": float(np.mean([len(prompt) for step in prompts[1:] for prompt in step])),
    }
