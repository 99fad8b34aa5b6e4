"""The learner actor. Each update returns its whole state, from which a successor can carry on."""

from collections.abc import Sequence
from typing import Any

import ray

from ..conf.schema import Config
from ..learner.data_parallel import ALONE, open_rendezvous, rendezvous
from ..learner.update import Learner, LearnerState
from ..policies.base import Weights
from ..policies.process import expected_wait, tune_process
from ..rollout.replay import Batch, Replay
from ..rollout.samples import Samples
from ..serving.tracing import Trace, span
from .faults import results_or_losses
from .heartbeat import start_heartbeat, watched


class LearnerActor:
    """With several data-parallel learners, only rank 0 returns metrics and state. The others return None."""

    def __init__(self, config: Config, rank: int) -> None:
        start_heartbeat()
        self._config, self._rank, self._replay = config, rank, Replay(config)

    def host(self) -> tuple[str, int]:
        self._rendezvous, address = open_rendezvous(ray.util.get_node_ip_address())
        return address

    def start(
        self,
        address: tuple[str, int] | None,
        threads: int,
        origin: LearnerState | Weights | None,
        past: list[list[Any]],
    ) -> str:
        """Build the learner, and return its node's id. Ray would report a constructor's error only as a death.

        The `past` batches, of references to fragments, fill `replay.buffer` again.
        """
        tune_process(threads)
        self._parallel = rendezvous(address, self._rank, self._config.cluster.learners) if address else ALONE
        self._learner = Learner(self._config, None if isinstance(origin, LearnerState) else origin, self._parallel)
        if isinstance(origin, LearnerState):
            self._learner.restore(*origin)
        for references in past:
            self._fetch(references)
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
        self, references: list[Any], progress: float, traces: Sequence[Trace | None]
    ) -> tuple[dict[str, Any], LearnerState | None] | set[int] | None:
        """Train on the fragments behind these references. If any are lost, only say which."""
        batch = self._fetch(references)
        if not isinstance(batch, Batch):
            return None if self._rank else batch
        with span("learner", traces[0], traces[1:], version=self._learner.version, rank=self._rank):
            metrics = self._learner.update(batch.samples, progress)
        return None if self._rank else (batch.metrics | metrics, self.state())

    def state(self) -> LearnerState | None:
        return None if self._rank else self._learner.state

    def _fetch(self, references: list[Any]) -> Batch | set[int]:
        """Fetch fragments from the nodes that played them. Returns their batch, or the places of any that are lost."""
        with expected_wait():  # Ray ends the wait when it finds that a node is gone
            fragments = results_or_losses(references)
        missing = [at for at, fragment in enumerate(fragments) if isinstance(fragment, Exception)]
        # One learner may have had a fragment just before its node went, and all must take the same step or none.
        if lost := set[int]().union(*self._parallel.gather(missing)):
            return lost
        for fragment in fragments:
            self._replay.add(fragment)
        return self._replay.take(self._learner.version)
