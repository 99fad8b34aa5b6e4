"""Turns fragments into the learner's batch, without the samples that are corrupt. On Ray, each learner has its own.

Each fragment is trained on once, unless `replay.buffer` keeps it for prioritised replay (Schaul et al., 2016).
"""

from collections import Counter, deque
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from ..conf.schema import Config, PpoConfig
from ..envs.board import Array
from ..envs.maps import load_map
from .fragments import Fragment
from .samples import Samples, are_offered, checksums

_DROPPED = ("dropped_stale", "dropped_corrupt")
_LEAST_ERROR = 1e-3  # added to each priority, so that every trajectory can be drawn


@dataclass(frozen=True)
class Batch:
    samples: dict[str, Samples]  # by member
    metrics: dict[str, float]


class Replay:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._fragments: list[Fragment] = []
        self._buffers = {member: TrajectoryBuffer(config) for member in config.members}
        self._dropped = Counter[str]()  # turns, since the last batch

    def add(self, fragment: Fragment) -> None:
        config = self._config
        has_values = config.policy.sampler_has_values and config.stage_at(fragment.version).algo.name != "imitate"
        sound = {member: drop_corrupt(samples, has_values) for member, samples in fragment.samples.items()}
        self._dropped["dropped_corrupt"] += fragment_turns(fragment) - sum(map(len, sound.values()))
        self._fragments.append(replace(fragment, samples=sound))

    def take(self, version: int) -> Batch:
        """Join the fragments that were added since the last batch, for a learner at this version."""
        taken, self._fragments = self._fragments, []
        parts: dict[str, list[Samples]] = {}
        for fragment in taken:
            if fragment.env.map != taken[-1].env.map:  # a batch cannot span two maps of a curriculum
                self._dropped["dropped_stale"] += fragment_turns(fragment)
                continue
            for member, samples in fragment.samples.items():
                if len(samples.row):
                    parts.setdefault(member, []).append(samples)
        batch = {member: Samples.join(samples, renumber=True) for member, samples in parts.items()}
        rng = np.random.default_rng([self._config.run.seed, version])
        batch = {member: self._buffers[member].mix(samples, rng) for member, samples in batch.items()}
        metrics = {name: float(self._dropped.pop(name, 0)) for name in _DROPPED}
        counted = dict.fromkeys(name for fragment in taken for name in fragment.counts)
        metrics |= {name: sum(fragment.counts.get(name, 0) for fragment in taken) for name in counted}
        metrics["staleness"] = version - min(fragment.version for fragment in taken)
        return Batch(batch, metrics)


def fragment_turns(fragment: Fragment) -> int:
    return sum(map(len, fragment.samples.values()))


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
    return np.where(turn["rows"] > 0, turn["reward"] + gamma * samples.next_value - turn["value"], 0)


def prioritise(samples: Samples, config: Config, rng: np.random.Generator, count: int | None = None) -> Samples:
    """Draw `count` trajectories, or as many as there are, by TD error with replacement. Weights undo the bias."""
    gamma = cast(PpoConfig, config.algo).gamma
    first = np.flatnonzero(samples.starts)
    lengths = np.diff(first, append=len(samples))
    played = np.maximum(np.add.reduceat(samples.turn["rows"] > 0, first, dtype=np.int64), 1)
    error = np.add.reduceat(np.abs(td_errors(samples, gamma)), first, dtype=np.float64) / played
    priority = (error + _LEAST_ERROR) ** config.replay.priority
    chance = priority / priority.sum()
    drawn = rng.choice(len(first), size=len(first) if count is None else count, p=chance)
    batch = samples.take(np.concatenate([np.arange(first[one], first[one] + lengths[one]) for one in drawn]))
    batch.turn["sequence"] = np.repeat(np.arange(len(drawn)), lengths[drawn])
    batch.turn["weight"] = np.repeat((len(first) * chance[drawn]) ** -config.replay.importance, lengths[drawn])
    return batch


def drop_corrupt(samples: Samples, has_values: bool) -> Samples:
    """Keep only the sequences whose every turn is sound: one bad reward would spoil the advantages around it."""
    turn = samples.turn
    sizes = np.stack([turn["rows"], turn["choices"]])
    lines_up = sizes.sum(axis=1).tolist() == [len(samples.row), len(samples.log_prob)]
    lines_up &= len(samples.written) in (0, len(samples.log_prob)) and len(samples.briefings) in (0, len(turn))
    if (sizes < 0).any() or not lines_up:
        return Samples.empty(samples.map_name)
    bad = ~np.isfinite(turn["reward"]) | np.isinf(turn["value"]) | (has_values & np.isnan(turn["value"]))
    bad |= (turn["view"] < 0) | (turn["view"] >= len(samples.views))
    bad |= (turn["power"] < 0) | (turn["power"] >= len(load_map(samples.map_name).powers))
    is_probability = np.isfinite(samples.log_prob) & (samples.log_prob < 1e-4)
    bad[np.repeat(np.arange(len(turn)), turn["choices"])[~is_probability]] = True
    sound = samples.take(np.flatnonzero(~bad)) if bad.any() else samples
    is_doubtful = (sound.turn["rows"] > 0) & (sound.turn["checksum"] != checksums(sound.views, sound.turn, sound.row))
    if len(doubtful := np.flatnonzero(~bad)[is_doubtful]):
        bad[doubtful] = ~_were_offered(samples.take(doubtful))
    return samples.take(np.flatnonzero(~np.isin(turn["sequence"], turn["sequence"][bad]))) if bad.any() else samples


def _were_offered(samples: Samples) -> Array:
    """[turns] whether each has one legal order for each of its rows."""
    turns = samples.turns()
    sound: Array = np.diff(turns.first_row) == samples.turn["rows"]
    orders = np.zeros(len(turns.province), np.int32)
    orders[sound[turns.turn_of_row]] = samples.row["order"][samples.rows_of(np.flatnonzero(sound))]
    return sound & are_offered(turns, orders)
