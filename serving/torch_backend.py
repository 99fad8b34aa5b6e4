"""The PyTorch back end. Calls that arrive while the model is busy are merged, whatever their adapters."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice
from typing import NamedTuple

import torch
from ray import serve

from ..conf.policies import LmConfig, ServingConfig
from ..policies.base import Weights
from ..policies.lm.answers import Answer, Task
from ..policies.lm.cache import PrefixCache
from ..policies.lm.model import Adapter, LanguageModel
from ..policies.lm.packing import ROOT
from ..policies.lm.sampler import Request, answer_together, prefix_cache
from .backend import Backend

_MERGE_WAIT_S = 0.002


class _Loaded(NamedTuple):
    weights_id: str
    tensors: Adapter
    root: int  # of its prompts in a `TokenTree`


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
        self._roots, self._most_adapters = count(ROOT, -1), serving.max_adapters
        self._prefixes: PrefixCache | None = None
        self._may_round_differently = serving.max_batch > 1
        self._merged.set_max_batch_size(serving.max_batch)

    async def load(self, weights_id: str, weights: Weights) -> _Loaded:
        return _Loaded(weights_id, await asyncio.to_thread(self._model.adapter, weights), next(self._roots))

    async def unload(self, adapter: _Loaded) -> None:
        """Its tensors are freed with the last reference to them."""

    async def sample(
        self, adapter: _Loaded, tasks: Sequence[Task], seeds: Sequence[int], temperature: float
    ) -> tuple[str, list[Answer]]:
        return await self._merged(_Call(adapter, tasks, seeds, temperature))

    def expect_press(self) -> None:
        if self._may_round_differently and not self._prefixes:
            self._prefixes = prefix_cache(self._model.config)

    async def check_health(self) -> None:
        """The model lives and dies with the replica's own process."""

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    @serve.batch(batch_wait_timeout_s=_MERGE_WAIT_S)
    async def _merged(self, calls: list[_Call]) -> list[tuple[str, list[Answer]]]:
        return await asyncio.wrap_future(self._thread.submit(self._answer, calls))

    def _answer(self, calls: list[_Call]) -> list[tuple[str, list[Answer]]]:
        places = {root: place for place, root in enumerate(dict.fromkeys(call.adapter.root for call in calls))}
        alike: dict[tuple[int, float], list[int]] = defaultdict(list)
        for number, call in enumerate(calls):
            alike[places[call.adapter.root] // self._most_adapters, call.temperature].append(number)
        replies = {}
        for (_, temperature), numbers in alike.items():
            own = [calls[number] for number in numbers]
            adapters = {call.adapter.root: call.adapter.tensors for call in own}
            requests = [
                Request(task, seed, call.adapter.root)
                for call in own
                for task, seed in zip(call.tasks, call.seeds, strict=True)
            ]
            answers = iter(answer_together(self._model, adapters, requests, temperature, self._prefixes))
            for number, call in zip(numbers, own, strict=True):
                replies[number] = call.adapter.weights_id, list(islice(answers, len(call.tasks)))
        return [replies[number] for number in range(len(calls))]
