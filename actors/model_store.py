"""The model store: weights flow through it from the learner to rollouts, replicas and the league."""

import asyncio

from policies.base import Weights


class ModelStore:
    """Holds weights by id. An id is never reused for other weights, so readers may cache by it for ever."""

    def __init__(self) -> None:
        self._weights: dict[str, Weights] = {}
        self._changed = asyncio.Condition()

    async def publish(self, weights: dict[str, Weights]) -> None:
        """Publishing an id twice is harmless."""
        async with self._changed:
            self._weights = weights | self._weights
            self._changed.notify_all()

    async def retain(self, ids: set[str]) -> None:
        """Drop all other weights."""
        async with self._changed:
            self._weights = {name: weights for name, weights in self._weights.items() if name in ids}
            self._changed.notify_all()

    async def fetch(self, weights_id: str) -> Weights:
        return self._weights[weights_id]

    async def watch(self, known: set[str]) -> set[str]:
        """The ids in the store, as soon as they differ from `known`."""
        async with self._changed:
            await self._changed.wait_for(lambda: set(self._weights) != known)
            return set(self._weights)
