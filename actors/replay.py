"""The replay actor."""

from ..rollout.replay import Batch, Replay


class ReplayActor(Replay):
    def hand_over(self, version: int) -> tuple[Batch, None]:
        """Called with two returns. The second tells the driver that all went well, without sending it the batch."""
        return self.take(version), None
