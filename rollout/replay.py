"""The queue between rollouts and the learner. Each fragment is handed out once, unless `replay.buffer` keeps it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np

from ..conf.schema import Config
from .corruption import drop_corrupt
from .fragments import Fragment
from .prioritised import TrajectoryBuffer
from .samples import Samples

_DROPPED = ("dropped_stale", "dropped_corrupt")


@dataclass(frozen=True)
class Batch:
    samples: dict[str, Samples]  # by member
    metrics: dict[str, float]


class Versioned(Protocol):
    @property
    def version(self) -> int: ...

    @property
    def actor(self) -> int: ...


F = TypeVar("F", bound=Versioned)


def split_stale(fragments: Iterable[F], version: int, config: Config) -> tuple[list[F], list[F]]:
    """The fragments that are too old for a learner at this version, and the rest in the order that it takes them.

    That order does not depend on which actor finished first.
    """
    in_order = sorted(fragments, key=lambda fragment: (fragment.version, fragment.actor))
    stale = sum(fragment.version < version - config.run.max_staleness for fragment in in_order)
    return in_order[:stale], in_order[stale:]


class Replay:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._fragments: list[Fragment] = []
        self._buffers = {member: TrajectoryBuffer(config) for member in config.members}
        self._dropped = Counter[str]()  # turns, since the last batch

    def add(self, fragment: Fragment) -> None:
        has_values = self._config.policy.sampler_has_values and fragment.version >= self._config.distil.updates
        sound = {member: drop_corrupt(samples, has_values) for member, samples in fragment.samples.items()}
        self._dropped["dropped_corrupt"] += _turn_count(fragment) - sum(map(len, sound.values()))
        self._fragments.append(replace(fragment, samples=sound))

    def count_fresh(self, version: int) -> int:
        """Drop the fragments that are too old for a learner at this version, and count the rest."""
        stale, self._fragments = split_stale(self._fragments, version, self._config)
        self._dropped["dropped_stale"] += sum(map(_turn_count, stale))
        return len(self._fragments)

    def take(self, version: int) -> Batch:
        """The next batch is the oldest fresh fragments, as many as there are rollout actors."""
        self.count_fresh(version)
        size = self._config.rollout.actors
        taken, self._fragments = self._fragments[:size], self._fragments[size:]
        parts: dict[str, list[Samples]] = {}
        for fragment in taken:
            if self._stage(fragment) != self._stage(taken[-1]):
                self._dropped["dropped_stale"] += _turn_count(fragment)
                continue
            for member, samples in fragment.samples.items():
                if len(samples.row):
                    parts.setdefault(member, []).append(samples)
        batch = {member: Samples.join(samples, renumber=True) for member, samples in parts.items()}
        rng = np.random.default_rng([self._config.run.seed, version])
        batch = {member: self._buffers[member].mix(samples, rng) for member, samples in batch.items()}
        metrics = {name: float(self._dropped.pop(name, 0)) for name in _DROPPED}
        metrics |= {name: sum(fragment.counts.get(name, 0) for fragment in taken) for name in taken[-1].counts}
        metrics["staleness"] = version - min(fragment.version for fragment in taken)
        return Batch(batch, metrics)

    def _stage(self, fragment: Fragment) -> tuple[str, bool]:
        """A batch cannot span two maps of a curriculum, or the end of distillation."""
        return fragment.env.map, fragment.version < self._config.distil.updates


def _turn_count(fragment: Fragment) -> int:
    return sum(map(len, fragment.samples.values()))
