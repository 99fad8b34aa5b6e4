"""What a replica asks of the engine behind it."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from ..policies.base import Weights
from ..policies.lm.answers import Answer, Task
from ..policies.lm.encoder import Encoder

Loaded = TypeVar("Loaded")  # a back end's own record of an adapter


class Backend(Protocol[Loaded]):
    encoder: Encoder

    async def load(self, weights_id: str, weights: Weights) -> Loaded: ...

    async def unload(self, adapter: Loaded) -> None: ...

    async def sample(
        self, adapter: Loaded, tasks: Sequence[Task], seeds: Sequence[int], temperature: float
    ) -> tuple[str, list[Answer]]:
        """The id of the weights that the engine used, and an answer for each task."""

    async def check_health(self) -> None:
        """Raises if the engine has died."""

    def close(self) -> None:
        """Ends any process and removes any file that it made."""

    def expect_press(self) -> None:
        """Hear that prompts will come again, with more press at their end. vLLM keeps prefixes without being told."""
        return
