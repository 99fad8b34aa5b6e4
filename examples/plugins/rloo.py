"""RLOO (Ahmadian et al., 2024), a whole algorithm in one file of your own:

detente train algo=grpo algo.advantages=py:examples.plugins.rloo:advantages algo.loss=py:examples.plugins.rloo:loss
"""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from detente.learner.losses import Choices, Rewards


def advantages(rewards: Rewards) -> NDArray[np.float64]:
    """Each reward less the mean of the others in its group. One that has no others gets 0."""
    total, others = np.bincount(rewards.group, rewards.reward), np.bincount(rewards.group) - 1
    baseline = (total[rewards.group] - rewards.reward) / np.maximum(others[rewards.group], 1)
    return np.where(others[rewards.group] > 0, rewards.reward - baseline, 0)


def loss(choices: Choices) -> tuple[Tensor, dict[str, Tensor]]:
    """REINFORCE, with no ratio and no clipping."""
    return -choices.log_prob * choices.advantage, {}
