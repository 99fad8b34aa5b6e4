"""The PyTorch back end. Calls that arrive while the model is busy are merged into its next batch."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

import torch
from ray import serve

from ..conf.language_model import LmConfig, ServingConfig
from ..policies.base import Weights
from ..policies.lm.answers import Answer, Task
from ..policies.lm.model import Adapter, LanguageModel
from ..policies.lm.prefixes import PrefixCache
from ..policies.lm.sampler import answer, prefix_cache
from .backend import Backend

_MERGE_WAIT_S = 0.002


class _Loaded(NamedTuple):
    weights_id: str
    tensors: Adapter


class _Call(NamedTuple):
    adapter: _Loaded
    tasks: Sequence[Task]
    seeds: Sequence[int]
    temperature: float


class TorchBackend(Backend[_Loaded]):
    def __init__(self, policy: LmConfig, serving: ServingConfig, threads: int) -> None:
        torch.set_num_threads(threads)
        self._model = LanguageModel(policy)
        self.encoder = self._model.encoder
        # The model runs off the event loop, which must stay free to fetch adapters and answer health checks.
        self._thread = ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(threads,))
        self._prefixes: dict[str, PrefixCache] = {}
        self._keeps_prefixes = False
        self._may_round_differently = serving.max_batch > 1
        self._merged.set_max_batch_size(serving.max_batch)

    async def load(self, weights_id: str, weights: Weights) -> _Loaded:
        return _Loaded(weights_id, await asyncio.to_thread(self._model.adapter, weights))

    async def unload(self, adapter: _Loaded) -> None:
        """Its tensors are freed with the last reference to them."""

    async def sample(
        self, adapter: _Loaded, tasks: Sequence[Task], seeds: Sequence[int], temperature: float
    ) -> tuple[str, list[Answer]]:
        return await self._merged(_Call(adapter, tasks, seeds, temperature))

    def expect_press(self) -> None:
        self._keeps_prefixes = self._may_round_differently

    async def check_health(self) -> None:
        """The model lives and dies with the replica's own process."""

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    @serve.batch(batch_wait_timeout_s=_MERGE_WAIT_S)
    async def _merged(self, calls: list[_Call]) -> list[tuple[str, list[Answer]]]:
        return await asyncio.wrap_future(self._thread.submit(self._answer, calls))

    def _answer(self, calls: list[_Call]) -> list[tuple[str, list[Answer]]]:
        alike: dict[tuple[str, float], list[int]] = defaultdict(list)
        for number, call in enumerate(calls):
            alike[call.adapter.weights_id, call.temperature].append(number)
        replies = {}
        for numbers in alike.values():
            adapter, _, _, temperature = calls[numbers[0]]
            tasks = [task for number in numbers for task in calls[number].tasks]
            seeds = [seed for number in numbers for seed in calls[number].seeds]
            answers = iter(answer(self._model, adapter.tensors, tasks, seeds, temperature, self._prefixes_for(adapter)))
            for number in numbers:
                replies[number] = adapter.weights_id, list(islice(answers, len(calls[number].tasks)))
        return [replies[number] for number in range(len(calls))]

    def _prefixes_for(self, adapter: _Loaded) -> PrefixCache | None:
        """Only the adapter that spoke last has any, which bounds their memory."""
        if self._keeps_prefixes and adapter.weights_id not in self._prefixes:
            self._prefixes = {adapter.weights_id: prefix_cache(self._model.config)}
        return self._prefixes.get(adapter.weights_id)
