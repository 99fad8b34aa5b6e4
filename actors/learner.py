"""The learner actor."""

from typing import Any

import psutil
import ray

from actors.process import tune_process
from actors.samplers import WeightsSource
from conf.schema import Config
from envs.board import Array
from league.state import Snapshot
from learner.update import Learner
from policies.base import Weights
from rollout.replay import Batch
from rollout.samples import Samples


class LearnerActor:
    def __init__(self, source: WeightsSource, threads: int) -> None:
        tune_process(threads)
        self._source = source

    def start(self, config: Config, first_weights: Weights | None) -> None:
        """Not the constructor, whose errors Ray reports only as the actor's death."""
        self._learner = Learner(config, first_weights)

    def begin_warm_start(self, demonstrations: Samples) -> None:
        self._warm_start = self._learner.warm_start(demonstrations)

    def warm_start_step(self) -> dict[str, float] | None:
        """None once it is over."""
        return next(self._warm_start, None)

    def restore(self, version: int, weights: dict[str, Weights], optimiser_state: dict[str, Array]) -> None:
        self._learner.restore(version, weights, optimiser_state)

    def publish(self) -> None:
        version = self._learner.version
        by_id = {
            self._source.weights_id(Snapshot(member=member, update=version).name): weights
            for member, weights in self._learner.weights.items()
        }
        ray.get(self._source.store.publish.remote(by_id))

    def update(self, batch: Batch, progress: float) -> dict[str, Any]:
        """Returns the update's metrics, once its weights are in the model store."""
        metrics = self._learner.update(batch.samples, progress)
        self.publish()
        return batch.metrics | metrics | {"learner_megabytes": psutil.Process().memory_info().rss >> 20}

    def state(self) -> tuple[dict[str, Weights], dict[str, Array]]:
        return self._learner.weights, self._learner.optimiser_state()
