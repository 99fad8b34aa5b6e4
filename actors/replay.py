"""The replay actor."""

from ..conf.schema import Config
from ..rollout.replay import Batch, Replay
from .pulse import start_pulse, watched


class ReplayActor(Replay):
    def __init__(self, config: Config) -> None:
        start_pulse()
        super().__init__(config)

    @watched
    def hand_over(self, version: int) -> tuple[Batch, None]:
        """Called with two returns. The second tells the driver that all went well, without sending it the batch."""
        return self.take(version), None
