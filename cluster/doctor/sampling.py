"""The check that the run's sampler starts, and gives the probabilities that its learner does."""

import asyncio
from contextlib import closing

import numpy as np
import torch

from ...conf.policies import LmConfig
from ...conf.schema import Config
from ...envs.engine.batch import Engine
from ...envs.errors import InputError
from ...envs.rng import game_seeds
from ...envs.turns import Turns
from ...learner.run.start import torch_threads
from ...policies.base import Decisions, Weights, get_weights, set_weights
from ...policies.kinds import make_policy
from ...rollout.samples import Samples, micro_batch_of

_MEMBER, _TURNS = "doctor", 2
_NUDGE = 0.02  # a new adapter changes nothing, so a sampler that ignored it would pass
_FLOAT32_GAP, _BFLOAT16_GAP = 1e-3, 0.25


def gap(config: Config) -> str:
    policy, rng = make_policy(config.policy), np.random.default_rng(0)
    policy.add_member(_MEMBER, seed=0)
    fresh = get_weights(policy, _MEMBER)
    set_weights(policy, _MEMBER, {name: one + rng.normal(0, _NUDGE, one.shape) for name, one in fresh.items()})
    weights, engine = get_weights(policy, _MEMBER), Engine(config.env.map)
    turns = engine.turns_of_views(engine.reset(game_seeds(1, 0)), np.zeros(_TURNS, np.int64), np.arange(_TURNS))
    if uses_vllm := config.policy.is_served and config.serving.name == "vllm":
        decisions = asyncio.run(_by_vllm(config, weights, turns))
    else:
        decisions = policy.sampler(weights, config.policy.temperature).sample(turns)
    samples = Samples.record(turns, decisions, turns.view_index, 0)
    with torch.no_grad():
        scores = micro_batch_of(samples, np.arange(len(samples))).score(policy, _MEMBER)
    largest = np.abs(scores.log_prob.cpu().numpy() - samples.log_prob).max()
    dtype = getattr(config.policy, "dtype", "auto")
    is_rounded = dtype == "bfloat16" or (dtype == "auto" and policy.device.type == "cuda")
    found = f"{'vLLM' if uses_vllm else 'PyTorch'} and the learner differ by up to {largest:.1g} in a log-probability"
    if not largest <= (_BFLOAT16_GAP if is_rounded else _FLOAT32_GAP):
        raise InputError(f"{found}, which is more than rounding. {_remedy(config, is_rounded)}")
    return found


def _remedy(config: Config, is_rounded: bool) -> str:
    if not config.policy.is_served:
        return "A policy.encoder must be deterministic. Without one, install the PyTorch of constraints.txt."
    if config.serving.name == "vllm":
        return "Use serving=torch."
    return "Set policy.dtype=float32." if is_rounded else "Choose another policy.model."


async def _by_vllm(config: Config, weights: Weights, turns: Turns) -> Decisions:
    from ...policies.lm.answers import decisions
    from ...serving.replicas import require_backend
    from ...serving.vllm_backend import VllmBackend

    assert isinstance(config.policy, LmConfig)
    require_backend(config.serving)
    try:
        backend = VllmBackend(config.policy, config.serving, torch_threads(config), gpu_share=0.5)
    except RuntimeError as error:
        raise InputError(
            f"vLLM did not start: {error} Its log is above. Change serving.gpu_memory, or use serving=torch."
        ) from error
    with closing(backend):
        adapter, tasks = await backend.load(_MEMBER, weights), backend.encoder.tasks(turns)
        _, answers = await backend.sample(adapter, tasks, turns.seed.tolist(), config.policy.temperature)
    return decisions(turns, answers, backend.encoder.decode)
