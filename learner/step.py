"""One minibatch's gradient, accumulated over micro-batches, and the step that follows."""

from collections import defaultdict

import numpy as np
import torch

from ..conf.schema import GrpoConfig, PpoConfig
from ..envs.board import Array
from ..policies.base import Policy
from .data_parallel import ALONE, DataParallel
from .losses import Choices, grpo_loss, ppo_loss
from .micro_batches import micro_batches
from .targets import NO_ADVANTAGE, Targets


def backward(
    algo: PpoConfig | GrpoConfig, policy: Policy, member: str, minibatch: Targets, parallel: DataParallel = ALONE
) -> dict[str, float]:
    """Add the minibatch's gradient to the member's parameters, and return the loss's metrics."""

    def tensor(array: Array) -> torch.Tensor:
        return torch.from_numpy(np.array(array, np.float32)).to(policy.device)

    samples, skips = minibatch.samples, algo.name == "grpo" and not algo.entropy and not algo.kl
    # Where the advantage is the loss's only term, a turn that has none has no gradient.
    is_useful = _has_advantage(minibatch) if skips else np.ones(len(samples), bool)
    turn_count, choice_count = len(samples), max(len(samples.log_prob), 1)
    totals: dict[str, float] = defaultdict(float)
    for micro in micro_batches(policy, samples, parallel.share(np.flatnonzero(is_useful)), algo.micro_batch):
        scores, turn = micro.score(policy, member), micro.samples.turn
        choices = Choices(
            log_prob=scores.log_prob,
            sampler_log_prob=tensor(micro.samples.log_prob),
            entropy=scores.entropy,
            advantage=tensor(minibatch.advantage[samples.rows_of(micro.among)][scores.choice_row]),
            weight=tensor(np.repeat(turn["weight"], turn["choices"])),
        )
        if algo.name == "ppo":
            value = scores.value, tensor(minibatch.value[micro.among]), tensor(turn["weight"])
            loss, metrics = ppo_loss(choices, *value, choice_count, turn_count, algo)
        else:
            with torch.no_grad():
                base = micro.score(policy, None).log_prob if algo.kl else None
            loss, metrics = grpo_loss(choices, base, choice_count, algo)
        if loss.requires_grad:  # it does not where every order was forced
            loss.backward()
        for name, metric in metrics.items():
            totals[name] += metric.item()

    parallel.add_gradients(policy, member)
    totals = parallel.add_metrics(totals)
    if skips:
        # The turns that were scored are the less predictable ones, so the sampler's surprise estimates the entropy.
        totals["entropy"] = -float(samples.log_prob.sum()) / choice_count
        for name in totals.keys() & {"kl", "clip_fraction"}:
            totals[name] *= choice_count / max(int(samples.turn["choices"][is_useful].sum()), 1)
    return {**totals, "skipped_turns": float(1 - is_useful.mean())}


def _has_advantage(minibatch: Targets) -> Array:
    """[turns]"""
    rows = minibatch.samples.turn["rows"]
    found: Array = np.logical_or.reduceat(~(abs(minibatch.advantage) < NO_ADVANTAGE), np.cumsum(rows) - rows)
    return found


def optimizer_step(optimiser: torch.optim.Optimizer, max_norm: float, member: str) -> float:
    """Clip the gradient, take the step, and return the norm that the gradient had."""
    norm = torch.nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], max_norm)
    if not norm.isfinite():
        raise FloatingPointError(f"The gradient of {member} is not finite. Lower algo.learning_rate.")
    optimiser.step()
    return norm.item()
