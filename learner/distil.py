"""Distillation: its rollouts and its loss. A run's first `distil.updates` updates use it in place of `algo`.

The member learns a teacher's whole distribution at each of its choices. It plays some of the games itself, so that it
is also taught in the positions that its own mistakes lead to.
"""

import numpy as np
import torch
from torch import Tensor

from ..conf.schema import Config, Distillation
from ..envs.board import Array
from ..policies.agents import shared_player
from ..policies.base import Policy
from ..policies.teachers import order_probs
from ..rollout.samples import MicroBatch, Samples
from .data_parallel import DataParallel
from .losses import Metrics, Targets


def targets(
    config: Config, policy: Policy, member: str, samples: Samples, bonus: Array, parallel: DataParallel
) -> tuple[Targets, dict[str, float]]:
    """The teacher is asked in the loss, so there are no advantages and no values."""
    return Targets(samples, np.zeros(len(samples.row), np.float32), np.zeros(len(samples), np.float32)), {}


def loss(
    algo: Distillation, policy: Policy, member: str, micro: MicroBatch, minibatch: Targets
) -> tuple[Tensor, Metrics]:
    """KL(teacher || member), summed over each order's choices and averaged over orders."""
    scores, orders, count = micro.score(policy, member), micro.samples.orders, len(minibatch.samples.row)
    probs = order_probs(shared_player(algo.teacher, algo.temperature), micro.turns, orders)
    target = scores.option_log_prob.new_tensor(policy.option_probs(micro.turns, orders, probs))
    kl = (torch.xlogy(target, target) - target * scores.option_log_prob).sum() / count
    return kl, {"teacher_kl": kl, "entropy": scores.entropy.sum() / count}
