"""The driver's side of the model store. Ray restarts that actor in place, and this fills it again."""

import threading
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import ray
from ray.exceptions import RayError

from ...policies.base import Weights
from ..errors import FaultError
from ..model_store import ModelStore
from ..samplers import WeightsSource
from .faults import Faults

_CLOSING_SECONDS = 5


class WeightPublisher:
    def __init__(self, source: WeightsSource, options: Mapping[str, Any], faults: Faults) -> None:
        # Other actors hold its handle, and their calls wait through a restart.
        self._store = ray.remote(max_restarts=-1, max_task_retries=-1, **options)(ModelStore).remote()
        self.source = replace(source, store=self._store)
        self.weights: dict[str, Weights] = {}  # by snapshot; replaced and never changed, since a thread reads it
        self._restocker = threading.Thread(target=self._keep_stocked, args=(faults,), daemon=True)
        self._restocker.start()

    def publish(self, weights: Mapping[str, Weights]) -> None:
        self.weights = self.weights | dict(weights)
        ray.get(self._store.publish.remote(self._by_id(weights)))

    def retain(self, snapshots: Collection[str]) -> None:
        """Waited for, or it could overtake the next publication and drop it."""
        self.weights = {name: weights for name, weights in self.weights.items() if name in snapshots}
        ray.get(self._store.retain.remote(set(self._by_id(self.weights))))

    def close(self) -> None:
        if self._restocker.is_alive():
            self._store.end_waiting.remote()
            self._restocker.join(_CLOSING_SECONDS)
        ray.kill(self._store)
        self._restocker.join()

    def _by_id(self, weights: Mapping[str, Weights]) -> dict[str, Weights]:
        return {self.source.weights_id(name): one for name, one in weights.items()}

    def _keep_stocked(self, faults: Faults) -> None:
        """Refill the model store from a thread, because the driver may be waiting for an actor that needs weights."""
        try:
            while ray.get(self._store.wait_until_bare.remote()):
                faults.note("model store", RuntimeError("Its process ended."))
                ray.get(self._store.restock.remote(self._by_id(self.weights)))
        except (FaultError, RayError):
            ray.kill(self._store)  # so that nobody waits for it
