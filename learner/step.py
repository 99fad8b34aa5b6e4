"""One minibatch's gradient, accumulated over micro-batches."""

from collections import defaultdict

import numpy as np
import torch

from conf.schema import GrpoConfig, PpoConfig
from envs.board import Array
from learner.losses import Choices, grpo_loss, ppo_loss
from learner.targets import Targets, in_pieces
from policies.base import Policy


def backward(algo: PpoConfig | GrpoConfig, policy: Policy, member: str, minibatch: Targets) -> dict[str, float]:
    """Add the minibatch's gradient to the member's parameters, and return the loss's metrics."""

    def tensor(array: Array) -> torch.Tensor:
        return torch.from_numpy(np.array(array, np.float32)).to(policy.device)

    turn_count, choice_count = len(minibatch.samples), max(len(minibatch.samples.log_prob), 1)
    totals: dict[str, float] = defaultdict(float)
    for piece in map(minibatch.take, in_pieces(np.arange(turn_count), algo.micro_batch)):
        samples, turns = piece.samples, piece.samples.turns()
        scores = policy.score(member, turns, samples.orders)
        weight = samples.turn["weight"]
        choices = Choices(
            log_prob=scores.log_prob,
            sampler_log_prob=tensor(samples.log_prob),
            entropy=scores.entropy,
            advantage=tensor(piece.advantage[scores.choice_row]),
            weight=tensor(np.repeat(weight, samples.turn["choices"])),
        )
        if algo.name == "ppo":
            value = scores.value, tensor(piece.value), tensor(weight)
            loss, metrics = ppo_loss(choices, *value, choice_count, turn_count, algo)
        else:
            with torch.no_grad():
                base = policy.score(None, turns, samples.orders).log_prob if algo.kl else None
            loss, metrics = grpo_loss(choices, base, choice_count, algo)
        if loss.requires_grad:  # it does not where every order was forced
            loss.backward()
        for name, metric in metrics.items():
            totals[name] += metric.item()
    return dict(totals)
