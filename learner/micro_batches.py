"""Samples in the parts that a policy scores at once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..envs.board import Array
from ..envs.turns import Turns
from ..policies.base import Policy, Scores
from ..rollout.samples import Samples


class MicroBatch(NamedTuple):
    among: Array  # where its turns are among all the samples
    samples: Samples
    turns: Turns

    def score(self, policy: Policy, member: str | None) -> Scores:
        return policy.score(member, self.turns, self.samples.orders, self.samples.answers)


def micro_batch_of(samples: Samples, index: Array) -> MicroBatch:
    taken = samples.take(index)
    return MicroBatch(index, taken, taken.turns())


def micro_batches(policy: Policy, samples: Samples, index: Array, most: int) -> Iterator[MicroBatch]:
    """The turns in `index`, at most `most` at a time, and fewer where the policy packs them to a budget."""
    for start in range(0, len(index), most):
        whole = micro_batch_of(samples, index[start : start + most])
        packs = policy.packs(whole.turns, whole.samples.turn["tokens"])
        yield from [whole] if len(packs) == 1 else (micro_batch_of(samples, whole.among[pack]) for pack in packs)


def minibatches(samples: Samples, size: int, rng: np.random.Generator) -> list[Array]:
    """Equal parts, because a short last one would take a full step on little evidence."""
    return np.array_split(shuffle_by_view(samples, rng), max(round(len(samples) / size), 1))


def shuffle_by_view(samples: Samples, rng: np.random.Generator) -> Array:
    """Turns on one view stay together, so that they share its encoding or its prompt."""
    return np.argsort(rng.permutation(len(samples.views))[samples.turn["view"]], kind="stable")
