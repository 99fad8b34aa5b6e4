"""The warm start: supervised training on given orders, through the scoring that PPO and GRPO use."""

from collections.abc import Iterator

import numpy as np
import torch

from ..conf.schema import Config
from ..policies.base import Policy
from ..rollout.samples import Samples, micro_batches, minibatches
from .data_parallel import DataParallel
from .step import optimizer_step


def imitate(
    config: Config, policy: Policy, member: str, demonstrations: Samples, parallel: DataParallel
) -> Iterator[dict[str, float]]:
    """Minimise the negative log-likelihood per order. Yields each step's loss, and the share of the work done."""
    algo, settings = config.algo, config.warm_start
    optimiser = torch.optim.Adam(policy.parameters(member).values(), settings.learning_rate or algo.learning_rate)
    rng = np.random.default_rng(config.run.seed)
    size = settings.minibatch or algo.minibatch
    steps = [index for _ in range(settings.epochs) for index in minibatches(demonstrations, size, rng)]
    for step, index in enumerate(steps, 1):
        total, orders = 0.0, int(demonstrations.turn["rows"][index].sum())
        for micro in micro_batches(policy, demonstrations, parallel.share(index), algo.micro_batch):
            loss = -micro.score(policy, member).log_prob.sum() / orders
            if loss.requires_grad:  # it does not where every order was forced
                loss.backward()
            total += loss.item()
        parallel.add_gradients(policy, member)
        optimizer_step(optimiser, algo.max_grad_norm, member)
        optimiser.zero_grad()
        yield {"loss": sum(parallel.gather(total)), "done": step / len(steps)}
