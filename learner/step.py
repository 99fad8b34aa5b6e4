"""One minibatch's gradient, accumulated over micro-batches, and the step that follows."""

from collections import defaultdict

import numpy as np
import torch

from ..conf.schema import Algo, Distillation
from ..policies.base import Policy
from ..rollout.samples import micro_batches
from .algorithms import ALGORITHMS
from .data_parallel import ALONE, DataParallel
from .losses import Targets


def backward(
    algo: Algo | Distillation,
    policy: Policy,
    member: str,
    minibatch: Targets,
    parallel: DataParallel = ALONE,
) -> dict[str, float]:
    """Add the minibatch's gradient to the member's parameters, and return the loss's metrics."""
    algorithm, samples, choice_count = ALGORITHMS[algo.name], minibatch.samples, minibatch.choice_count
    has_gradient = algorithm.has_gradient(algo, minibatch)
    is_useful = np.ones(len(samples), bool) if has_gradient is None else has_gradient
    parts: dict[str, list[torch.Tensor]] = defaultdict(list)
    for micro in micro_batches(policy, samples, parallel.share(np.flatnonzero(is_useful)), algo.micro_batch):
        loss, metrics = algorithm.loss(algo, policy, member, micro, minibatch)
        if loss.requires_grad:  # it does not where every order was forced
            loss.backward()
        for name, metric in metrics.items():
            parts[name].append(metric.detach().double())

    parallel.add_gradients(policy, member)
    # Reading a number makes the host wait for the device, so all are read at once.
    sums = torch.stack([torch.stack(one).sum() for one in parts.values()]).tolist() if parts else []
    totals = parallel.add_metrics(dict(zip(parts, sums, strict=True)))
    if has_gradient is not None:
        # The turns that were scored are the less predictable ones, so the sampler's surprise estimates the entropy.
        totals["entropy"] = -float(samples.log_prob.sum()) / choice_count
        for name in totals.keys() & {"kl", "clip_fraction"}:
            totals[name] *= choice_count / max(int(samples.turn["choices"][is_useful].sum()), 1)
    return {**totals, "skipped_turns": float(1 - is_useful.mean())}


def optimizer_step(optimiser: torch.optim.Optimizer, max_norm: float, member: str) -> float:
    """Clip the gradient, take the step, and return the norm that the gradient had."""
    parameters = [one for group in optimiser.param_groups for one in group["params"]]
    norm = torch.nn.utils.clip_grad_norm_(parameters, max_norm)
    if not norm.isfinite():
        raise FloatingPointError(f"The gradient of {member} is not finite. Lower algo.learning_rate.")
    optimiser.step()
    return norm.item()
