"""Prioritised replay of trajectories (Schaul et al., 2016), for PPO on a net."""

from collections import deque

import numpy as np

from ..conf.schema import Config, PpoConfig
from ..envs.board import Array
from .samples import Samples

_LEAST_ERROR = 1e-3  # so that every trajectory can be drawn


class TrajectoryBuffer:
    """One member's last `replay.buffer` batches. A trajectory keeps the priority that it had when it was played."""

    def __init__(self, config: Config) -> None:
        self._config, self._batches = config, deque[Samples](maxlen=config.replay.buffer)

    def mix(self, fresh: Samples, rng: np.random.Generator) -> Samples:
        """The fresh trajectories and some old ones. Without a buffer, priorities only redraw the fresh ones."""
        settings = self._config.replay
        if not settings.buffer:
            return prioritise(fresh, self._config, rng) if settings.priority else fresh
        old = [batch for batch in self._batches if batch.map_name == fresh.map_name]
        self._batches.append(fresh)
        if not old:
            return fresh
        count = max(round(settings.reuse * fresh.starts.sum()), 1)
        drawn = prioritise(Samples.join(old, renumber=True), self._config, rng, count)
        drawn.turn["value"] = np.nan  # so that the learner values them again with its present weights
        return Samples.join([fresh, drawn], renumber=True)


def td_errors(samples: Samples, gamma: float) -> Array:
    """[turns] by the sampler's values; 0 where a trajectory broke off."""
    turn = samples.turn
    following = np.where(np.roll(samples.starts, -1), 0, np.roll(turn["value"], -1))
    return np.where(turn["rows"] > 0, turn["reward"] + gamma * following - turn["value"], 0)


def prioritise(samples: Samples, config: Config, rng: np.random.Generator, count: int | None = None) -> Samples:
    """Draw `count` trajectories, or as many as there are, by TD error with replacement. Weights undo the bias."""
    assert isinstance(config.algo, PpoConfig)
    first = np.flatnonzero(samples.starts)
    lengths = np.diff(first, append=len(samples))
    played = np.maximum(np.add.reduceat(samples.turn["rows"] > 0, first, dtype=np.int64), 1)
    error = np.add.reduceat(np.abs(td_errors(samples, config.algo.gamma)), first, dtype=np.float64) / played
    priority = (error + _LEAST_ERROR) ** config.replay.priority
    chance = priority / priority.sum()
    drawn = rng.choice(len(first), size=len(first) if count is None else count, p=chance)
    batch = samples.take(np.concatenate([np.arange(first[one], first[one] + lengths[one]) for one in drawn]))
    batch.turn["sequence"] = np.repeat(np.arange(len(drawn)), lengths[drawn])
    batch.turn["weight"] = np.repeat((len(first) * chance[drawn]) ** -config.replay.importance, lengths[drawn])
    return batch
