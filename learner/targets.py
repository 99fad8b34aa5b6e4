"""What an update trains toward."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..envs.board import Array
from ..rollout.samples import Samples


@dataclass(frozen=True)
class Targets:
    samples: Samples  # only turns that were played
    advantage: Array  # [rows]
    value: Array  # [turns]
    more: Mapping[str, Array] = field(default_factory=dict)  # other [turns] targets, by name

    def take(self, index: Array) -> "Targets":
        more = {name: target[index] for name, target in self.more.items()}
        return Targets(self.samples.take(index), self.advantage[self.samples.rows_of(index)], self.value[index], more)

    @property
    def choice_count(self) -> int:
        return max(len(self.samples.log_prob), 1)
