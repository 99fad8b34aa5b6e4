"""The replay actor, which queues fragments between the rollout actors and the learner."""

from ..conf.schema import Config
from ..rollout.replay import Batch, Replay
from .heartbeat import start_heartbeat, watched


class ReplayActor(Replay):
    def __init__(self, config: Config) -> None:
        start_heartbeat()
        super().__init__(config)

    @watched
    def hand_over(self, version: int) -> tuple[Batch | None, tuple[list[int], list[int]]]:
        """The next batch or None, and the numbers of the fragments that were dropped as stale and that are in it.

        With `num_returns=2`, the driver reads only the numbers, and the samples go straight to the learner.
        """
        dropped = self.drop_stale(version)
        batch = self.take(version) if self.has_batch else None
        return batch, (dropped, batch.fragments if batch else [])
