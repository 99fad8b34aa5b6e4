"""The model store: weights flow through it to replicas and the league. Rollouts get a net's by reference."""

import asyncio
from typing import Any

import ray

from .heartbeat import start_heartbeat

Weights = dict[str, Any]  # as in `policies.base`, whose import of PyTorch would slow a restart by seconds


def _was_restarted() -> bool:
    context = ray.get_runtime_context() if ray.is_initialized() else None
    return bool(context and context.get_actor_id() and context.was_current_actor_reconstructed)


class ModelStore:
    """Holds weights by id. An id is never reused for other weights, so readers may cache by it for ever."""

    def __init__(self) -> None:
        start_heartbeat()
        self._weights: dict[str, Weights] = {}
        self._changed = asyncio.Condition()
        # After a restart, readers wait until the driver has filled it again.
        self._is_emptied = _was_restarted()
        self._is_over = False

    async def wait_until_emptied(self) -> bool:
        """Return True when a restart has emptied the store, or False when the run is over."""
        async with self._changed:
            await self._changed.wait_for(lambda: self._is_emptied or self._is_over)
            return not self._is_over

    async def end_waiting(self) -> None:
        """End `wait_until_emptied`, since Ray warns about a call that is under way when its actor is killed."""
        self._is_over = True
        await self.publish({})

    async def restock(self, weights: dict[str, Weights]) -> None:
        self._weights, self._is_emptied = weights | self._weights, False
        await self.publish({})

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
        async with self._changed:
            await self._changed.wait_for(lambda: not self._is_emptied)
            return self._weights[weights_id]

    async def watch(self, known: set[str]) -> set[str]:
        """The ids in the store, as soon as they differ from `known`."""
        async with self._changed:
            await self._changed.wait_for(lambda: not self._is_emptied and set(self._weights) != known)
            return set(self._weights)
