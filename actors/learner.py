"""The learner actor. Each update returns its whole state, from which a successor can carry on."""

from collections.abc import Sequence
from typing import Any

import ray

from ..conf.schema import Config
from ..learner.data_parallel import ALONE, open_rendezvous, rendezvous
from ..learner.update import Learner, LearnerState
from ..policies.base import Weights
from ..policies.process import tune_process
from ..rollout.replay import Batch
from ..rollout.samples import Samples
from ..serving.tracing import Trace, span
from .heartbeat import start_heartbeat, watched


class LearnerActor:
    """With several data-parallel learners, only rank 0 returns metrics and state. The others return None."""

    def __init__(self, config: Config, rank: int) -> None:
        start_heartbeat()
        self._config, self._rank = config, rank

    def host(self) -> tuple[str, int]:
        self._rendezvous, address = open_rendezvous(ray.util.get_node_ip_address())
        return address

    def start(self, address: tuple[str, int] | None, threads: int, origin: LearnerState | Weights | None) -> str:
        """Build the learner, and return its node's id. Ray would report a constructor's error only as a death."""
        tune_process(threads)
        parallel = rendezvous(address, self._rank, self._config.cluster.learners) if address else ALONE
        self._learner = Learner(self._config, None if isinstance(origin, LearnerState) else origin, parallel)
        if isinstance(origin, LearnerState):
            self._learner.restore(*origin)
        node: str = ray.get_runtime_context().get_node_id()
        return node

    def begin_warm_start(self, demonstrations: Samples, steps_done: int) -> None:
        self._warm_start = self._learner.warm_start(demonstrations, steps_done)

    @watched
    def warm_start_step(self) -> dict[str, float] | None:
        """The next step's loss and progress, or None after the last step."""
        return next(self._warm_start, None)

    @watched
    def update(
        self, batch: Batch, progress: float, traces: Sequence[Trace | None]
    ) -> tuple[dict[str, Any], LearnerState | None] | None:
        """`traces` are those of the batch's fragments."""
        with span("learner", traces[0], traces[1:], version=self._learner.version, rank=self._rank):
            metrics = self._learner.update(batch.samples, progress)
        return None if self._rank else (batch.metrics | metrics, self.state())

    def state(self) -> LearnerState | None:
        return None if self._rank else self._learner.state
