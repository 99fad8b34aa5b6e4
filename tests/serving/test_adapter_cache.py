"""The order of loads and drops, on the real model store, with a back end that only keeps count."""

import asyncio

import pytest

from detente.actors.model_store import ModelStore
from detente.serving.backend import AdapterCache


class Ledger:
    def __init__(self):
        self.events = []

    async def load(self, weights_id, weights):
        await asyncio.sleep(0)
        self.events.append(f"load {weights_id}")
        return weights_id

    async def unload(self, adapter):
        self.events.append(f"unload {adapter}")


def run(scenario):
    async def main():
        store, backend = ModelStore(), Ledger()
        await store.publish({"v1": {}, "v2": {}})
        await scenario(AdapterCache(backend, store.fetch), store, backend.events)

    asyncio.run(main())


def test_an_adapter_in_use_is_dropped_only_when_its_last_request_ends():
    async def scenario(cache, store, events):
        await cache.stock({"v1"})
        async with cache.using("v1"):
            async with cache.using("v1"):
                await cache.stock({"v2"})
            assert cache.ready() == {"v1", "v2"}
        assert events == ["load v1", "load v2", "unload v1"]
        assert cache.ready() == {"v2"}

    run(scenario)


def test_requests_that_outrun_the_notice_share_one_load_even_if_one_is_cancelled():
    async def scenario(cache, store, events):
        async def request():
            async with cache.using("v1") as adapter:
                return adapter

        cancelled, patient = asyncio.create_task(request()), asyncio.create_task(request())
        await asyncio.sleep(0)
        cancelled.cancel()
        await cache.stock({"v1"})
        assert await patient == "v1"
        assert events == ["load v1"]

    run(scenario)


def test_weights_that_could_not_be_fetched_harm_no_others_and_are_tried_again():
    async def scenario(cache, store, events):
        await cache.stock({"v1", "v3"})
        assert cache.ready() == {"v1"}
        with pytest.raises(LookupError, match="no weights 'v3'"):
            async with cache.using("v3"):
                pass
        await store.publish({"v3": {}})
        async with cache.using("v3") as adapter:
            assert adapter == "v3"

    run(scenario)
