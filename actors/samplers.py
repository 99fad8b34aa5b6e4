"""How an actor plays with weights from the model store: the net runs in the actor, a language model on the replicas."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import ray

from ..conf.policies import LmConfig
from ..policies.base import Sampler
from ..policies.kinds import PolicyConfig, at_temperature, make_sampler
from ..policies.process import expected_wait


@dataclass(frozen=True)
class WeightsSource:
    policy: PolicyConfig
    store: Any
    launch: str  # new at each start, so that no id is reused when a resume repeats an update
    replicas: Any = None

    def weights_id(self, snapshot: str) -> str:
        return f"{snapshot}.{self.launch}"


class Samplers:
    def __init__(self, source: WeightsSource, temperature: float) -> None:
        self._source = source
        self._temperature = temperature
        self._made: dict[str, Sampler] = {}

    def __call__(self, snapshot: str, reference: Any = None) -> Sampler:
        """Given Ray's reference to a net's weights, it does not ask the model store."""
        if snapshot not in self._made:
            self._made[snapshot] = self._make(self._source.weights_id(snapshot), reference)
        return self._made[snapshot]

    def keep_only(self, snapshots: Collection[str]) -> None:
        self._made = {name: sampler for name, sampler in self._made.items() if name in snapshots}

    def _make(self, weights_id: str, reference: Any) -> Sampler:
        policy = self._source.policy
        if not policy.is_served:
            with expected_wait():  # a model store that has restarted answers once the driver has filled it
                weights = ray.get(reference or self._source.store.fetch.remote(weights_id))
            return make_sampler(policy, weights, self._temperature)
        from ..serving.client import ServedSampler  # Serve is slow to import, and the net does without it

        assert isinstance(policy, LmConfig)
        return ServedSampler(self._source.replicas, at_temperature(policy, self._temperature), weights_id)
