"""Advantages: GAE for PPO, and rewards relative to a baseline for GRPO."""

import numpy as np

from ..envs.board import Array


def gae(reward: Array, value: Array, starts: Array, played: Array, gamma: float, gae_lambda: float) -> Array:
    """Generalised advantage estimates, one step per turn. All arrays are [turns], with trajectories end to end.

    A trajectory that broke off ends with a position that was not `played`, whose value stands for the rest of the game.
    """
    advantage = np.zeros(len(reward), np.float32)
    next_value = next_advantage = 0.0
    for turn in reversed(range(len(reward))):
        if played[turn]:
            delta = reward[turn] + gamma * next_value - value[turn]
            advantage[turn] = delta + gamma * gae_lambda * next_advantage
        next_value, next_advantage = (0.0, 0.0) if starts[turn] else (value[turn], advantage[turn])
    return advantage


def group_normalize(reward: Array, peers: Array, least_deviation: float = 1e-6) -> Array:
    """Each reward less the mean of those with the same label in `peers`, in their standard deviations."""
    _, label, count = np.unique(peers, return_inverse=True, return_counts=True)
    centred = reward - (np.bincount(label, reward) / count)[label]
    deviation = np.sqrt(np.bincount(label, centred**2) / count)
    advantage: Array = (centred / np.maximum(deviation[label], least_deviation)).astype(np.float32)
    return advantage
