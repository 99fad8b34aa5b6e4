"""Imitation, of recorded orders in a warm start and of a teacher's whole distribution in distillation."""

import numpy as np
import torch
from torch import Tensor

from ..conf.schema import ImitationConfig
from ..envs.board import Array
from ..policies.agents import shared_player
from ..policies.base import Policy
from ..policies.teachers import order_probs
from ..rollout.samples import MicroBatch, Samples
from .losses import Metrics, Targets


def targets(algo: ImitationConfig, samples: Samples, bonus: Array) -> tuple[Targets, dict[str, float]]:
    """The orders are in the samples, or the loss asks the teacher, so there are no advantages."""
    return Targets(samples, np.zeros(len(samples.row), np.float32)), {}


def loss(
    algo: ImitationConfig, policy: Policy, member: str, micro: MicroBatch, minibatch: Targets
) -> tuple[Tensor, Metrics]:
    """KL(teacher || member) per order. For recorded orders, that is their negative log-likelihood."""
    scores, orders, count = micro.score(policy, member), micro.samples.orders, len(minibatch.samples.row)
    if algo.teacher:
        probs = order_probs(shared_player(algo.teacher, algo.temperature), micro.turns, orders)
        target = scores.option_log_prob.new_tensor(policy.option_probs(micro.turns, orders, probs))
        kl = (torch.xlogy(target, target) - target * scores.option_log_prob).sum() / count
    else:
        kl = -scores.log_prob.sum() / count
    return kl, {"teacher_kl": kl, "entropy": scores.entropy.sum() / count}
