"""Training on search. The policy learns the mix that the search played, and the value learns the search's value.

The search values its leaves by the net's lookahead, which in turn learns what really followed.
"""

import numpy as np
import torch
from scipy.special import rel_entr
from torch import Tensor

from ..conf.schema import SearchConfig
from ..envs.board import Array
from ..policies.net.policy import NetPolicy
from ..policies.search.candidates import Candidates, mix_gradient
from ..rollout.samples import MicroBatch, Samples
from .losses import Metrics, Targets
from .ppo import forecast_targets, head_losses


def returns(samples: Samples, reward: Array, algo: SearchConfig) -> tuple[Array, Array]:
    """[turns] the targets of the value and of the lookahead.

    The value's is the search's value, plus a share of the lookahead's error on what really happened. The luck of the
    other powers' orders, which is most of the noise in an ordinary return, cancels out of it.
    """
    turn, is_last = samples.turn, np.roll(samples.starts, -1)
    value, followed = turn["value"].copy(), np.zeros(len(turn), np.float32)
    searched, foreseen = turn["search_value"].copy(), turn["lookahead"].copy()
    is_cut = algo.endless & (turn["score"] > 0) & (turn["score"] < 1)  # the power is alive, and nobody has won
    for at in np.flatnonzero(turn["rows"] > 0)[::-1].tolist():
        ahead = 0 if is_last[at] else algo.gamma * value[at + 1]
        followed[at] = foreseen[at] if is_cut[at] else reward[at] + ahead
        value[at] = searched[at] + algo.td_lambda * (followed[at] - foreseen[at])
    return value, followed


def targets(algo: SearchConfig, samples: Samples, bonus: Array) -> tuple[Targets, dict[str, float]]:
    """The policy's target is the mix in the samples, so there are no advantages."""
    index = np.flatnonzero(samples.turn["rows"] > 0)
    value, followed = (one[index] for one in returns(samples, samples.turn["reward"] + bonus, algo))
    played = samples.take(index)
    heads = {"value": value, "lookahead": followed, "forecast": forecast_targets(samples)[index]}
    metrics = {
        "explained_variance": float(1 - (value - played.turn["value"]).var() / (value.var() + 1e-12)),
        "search_kl": float(rel_entr(played.turn["mix"], played.turn["prior"]).sum(axis=1).mean()),
    }
    return Targets(played, np.zeros(len(played.row), np.float32), heads), metrics


def loss(
    algo: SearchConfig, policy: NetPolicy, member: str, micro: MicroBatch, minibatch: Targets
) -> tuple[Tensor, Metrics]:
    turns, turn, count = micro.turns, micro.samples.turn, len(minibatch.samples)
    outputs, weight = policy.outputs(member, turns), turn["weight"].copy()
    terms, tensor = outputs.terms, outputs.terms.new_tensor

    # Cross-entropy to the mix. Subtracting the prior is a baseline: it adds no bias, and removes most of the noise.
    candidates = Candidates(micro.samples.row["candidates"].copy(), turn["prior"].copy())
    pull = weight[:, None] * (turn["mix"] - turn["prior"])
    gradient, policy_loss, entropy = mix_gradient(
        turns.map.tables,
        turns.arrays,
        terms.detach().cpu().numpy(),
        policy.config.temperature,
        candidates,
        pull,
        algo.entropy * weight,
    )

    value_error = outputs.value - tensor(minibatch.heads["value"][micro.among])
    metrics = {
        "policy_loss": tensor(policy_loss / count),
        "entropy": tensor(entropy / minibatch.choice_count),
        "value_loss": 0.5 * (tensor(weight) * value_error**2).sum() / count,
        **head_losses(outputs, micro, minibatch),
    }
    total = torch.dot(terms.flatten(), torch.from_numpy(gradient).to(terms.device).flatten()) / count
    total = total + algo.value_weight * (metrics["value_loss"] + metrics["lookahead_loss"])
    return total + algo.forecast_weight * metrics["forecast_loss"], metrics
