"""Imitation, of recorded orders or of a teacher's whole distribution."""

import numpy as np
import torch
from torch import Tensor

from ..conf.schema import ImitationConfig
from ..envs.board import Array
from ..policies.agents import shared_player
from ..policies.base import Policy, Scores
from ..policies.net.coherence import PENALTIES
from ..policies.teachers import order_probs
from ..rollout.samples import MicroBatch, Samples
from .losses import Metrics, Targets

_OUT_OF_REACH = max(PENALTIES) / 1.5


def targets(algo: ImitationConfig, samples: Samples, bonus: Array) -> tuple[Targets, dict[str, float]]:
    """The orders are in the samples, or the loss asks the teacher, so there are no advantages."""
    return Targets(samples, np.zeros(len(samples.row), np.float32)), {}


def loss(
    algo: ImitationConfig, policy: Policy, member: str, micro: MicroBatch, minibatch: Targets
) -> tuple[Tensor, Metrics]:
    """KL(teacher || member) per order. For recorded orders, that is their negative log-likelihood."""
    scores, orders, count = micro.score(policy, member), micro.samples.orders, len(minibatch.samples.row)
    metrics = {"entropy": scores.entropy.sum() / count}
    if algo.teacher:
        probs = order_probs(shared_player(algo.teacher, algo.temperature), micro.turns, orders)
        target = scores.option_log_prob.new_tensor(policy.option_probs(micro.turns, orders, probs))
        kl = (torch.xlogy(target, target) - target * _within_reach(scores.option_log_prob, scores)).sum() / count
        return kl, metrics | {"teacher_kl": kl}
    weight = scores.log_prob.new_tensor(_row_weights(micro.samples)[scores.choice_row])
    held_out = int((_row_weights(minibatch.samples) == 0).sum())
    kl = -(weight * _within_reach(scores.log_prob, scores)).sum() / max(count - held_out, 1)
    if held_out:
        metrics["held_out_log_likelihood"] = ((weight == 0) * scores.log_prob).sum() / held_out
    return kl, metrics | {"teacher_kl": kl}


def _row_weights(samples: Samples) -> Array:
    return np.repeat(samples.turn["weight"], samples.turn["rows"])


def _within_reach(log_prob: Tensor, scores: Scores) -> Tensor:
    """A coherent net must not learn from a pointless order, or it would learn to outweigh the penalty on it."""
    return log_prob.clamp(min=_OUT_OF_REACH) if scores.outputs else log_prob
