"""What a replica asks of the engine behind it, and the cache of the adapters that the engine holds."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Generic, Protocol, TypeVar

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
        """Start caching prefixes, because prompts will come again with more press at their end. vLLM always does."""
        return


class AdapterCache(Generic[Loaded]):
    """Holds the adapters in the model store, and any that a request is still using. Use it from one event loop."""

    def __init__(self, backend: Backend[Loaded], fetch: Callable[[str], Awaitable[Weights]]) -> None:
        self._backend = backend
        self._fetch = fetch
        self._loads: dict[str, asyncio.Task[Loaded]] = {}
        self._users: Counter[str] = Counter()
        self._stored: set[str] = set()

    def ready(self) -> set[str]:
        """The ids that a request would not wait for."""
        return {weights_id for weights_id, load in self._loads.items() if load.done() and not load.exception()}

    async def stock(self, stored: set[str]) -> None:
        """Load what is new in the store, and drop what has left it."""
        self._stored = stored
        for weights_id in set(self._loads) - stored:
            await self._drop_if_unwanted(weights_id)
        # A failure is raised to whoever asks for those weights. Usually they have only left the store again.
        await asyncio.gather(*map(self._load, sorted(stored)), return_exceptions=True)

    @asynccontextmanager
    async def using(self, weights_id: str) -> AsyncIterator[Loaded]:
        """The adapter, which stays until the block ends. It is fetched if the store has not announced it yet."""
        self._users[weights_id] += 1
        try:
            yield await asyncio.shield(self._load(weights_id))  # others may be waiting for the same load
        finally:
            self._users -= Counter([weights_id])
            await self._drop_if_unwanted(weights_id)

    def _load(self, weights_id: str) -> asyncio.Task[Loaded]:
        load = self._loads.get(weights_id)
        if load is None or (load.done() and load.exception()):
            load = self._loads[weights_id] = asyncio.create_task(self._fetch_and_load(weights_id))
        return load

    async def _fetch_and_load(self, weights_id: str) -> Loaded:
        try:
            weights = await self._fetch(weights_id)
        except KeyError:
            raise LookupError(f"The model store has no weights {weights_id!r}.") from None
        return await self._backend.load(weights_id, weights)

    async def _drop_if_unwanted(self, weights_id: str) -> None:
        if weights_id in self._stored or self._users[weights_id] or weights_id not in self._loads:
            return
        load = self._loads.pop(weights_id)
        await asyncio.wait([load])
        if not load.exception():
            await self._backend.unload(load.result())
