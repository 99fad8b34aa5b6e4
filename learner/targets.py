"""What an update trains toward."""

from dataclasses import dataclass

from ..envs.board import Array
from ..rollout.samples import Samples


@dataclass(frozen=True)
class Targets:
    samples: Samples  # only turns that were played
    advantage: Array  # [rows]
    value: Array  # [turns]

    def take(self, index: Array) -> "Targets":
        return Targets(self.samples.take(index), self.advantage[self.samples.rows_of(index)], self.value[index])

    @property
    def choice_count(self) -> int:
        return max(len(self.samples.log_prob), 1)
