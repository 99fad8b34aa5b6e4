"""Training the `shared` architecture's two extra heads, the forecast and the lookahead. PPO and search both do."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..envs.board import Array
from ..envs.turns import Turns
from ..policies.net.features import MARKS
from ..policies.net.outputs import Lookahead, Outputs
from ..policies.net.policy import own_forecast
from ..policies.search.payoffs import marks_of
from ..rollout.samples import Samples
from .losses import Metrics
from .micro_batches import MicroBatch
from .targets import Targets

_LAMBDA = 0.9  # per turn


def forecast_targets(samples: Samples) -> Array:
    """[turns] undiscounted lambda-returns of the final score; NaN for a sampler without the head."""
    turn, is_last = samples.turn, np.roll(samples.starts, -1)
    targets = np.where(turn["rows"] > 0, turn["score"], turn["forecast"])
    if not np.isnan(forecast := turn["forecast"]).all():
        for at in np.flatnonzero(~is_last)[::-1].tolist():
            targets[at] = (1 - _LAMBDA) * forecast[at + 1] + _LAMBDA * targets[at + 1]
    return targets


def looked_ahead(lookahead: Lookahead, turns: Turns, marks: Array) -> Tensor:
    """[turns] the lookahead's return, given the [turns, MAX_LOCATIONS] `marks` after the phase."""
    turn_of_node, bits = np.repeat(np.arange(len(turns)), np.diff(lookahead.first_node)), np.arange(MARKS)
    before = marks_of(turns.views.take(turns.view_index), turns.power)
    after, before = (one[turn_of_node, lookahead.province, None] >> bits & 1 for one in (marks, before))
    change = torch.linalg.vecdot(lookahead.weights, lookahead.weights.new_tensor(after - before))
    return lookahead.unmoved.index_add(0, torch.from_numpy(turn_of_node).to(change.device), change)


def head_losses(outputs: Outputs, micro: MicroBatch, minibatch: Targets) -> Metrics:
    """The lookahead's squared error, and the cross-entropy of each turn's own share of the forecast."""
    turn, forecast, count = micro.samples.turn, own_forecast(outputs, micro.turns), len(minibatch.samples)
    assert outputs.lookahead
    weight = forecast.new_tensor(turn["weight"].copy())
    score, followed = (forecast.new_tensor(minibatch.more[name][micro.among]) for name in ("forecast", "lookahead"))
    error = looked_ahead(outputs.lookahead, micro.turns, turn["marks"]) - followed
    surprise = functional.binary_cross_entropy(forecast.clamp(1e-6, 1 - 1e-6), score.clamp(0, 1), reduction="none")
    return {
        "lookahead_loss": 0.5 * (weight * error**2).sum() / count,
        "forecast_loss": (weight * surprise).sum() / count,
    }
