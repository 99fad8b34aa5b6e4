"""The rollout actor. It keeps its games between calls, and returns a pickled copy in case it is lost."""

import pickle
import time
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import ray

from ..conf.schema import Config
from ..policies.process import tune_process
from ..rollout.fragments import Fragment, Plan, compile_kernels, play_fragment
from ..rollout.games import GameBatch, GameResult
from ..rollout.replay import fragment_turns
from ..serving.tracing import Call, Trace, span, take_calls
from .heartbeat import start_heartbeat, watched
from .samplers import Samplers, WeightsSource


class SealedGames(Mapping[str, GameBatch]):
    """Each member's games, pickled, so that the driver can hand them to a new actor without reading them.

    They are compressed to about an eighth, because every fragment of every node sends a copy to the head.
    """

    def __init__(self, games: Mapping[str, GameBatch]) -> None:
        self._bytes = {member: zlib.compress(pickle.dumps(batch), 1) for member, batch in games.items()}

    def __getitem__(self, member: str) -> GameBatch:
        batch: GameBatch = pickle.loads(zlib.decompress(self._bytes[member]))
        return batch

    def __iter__(self) -> Iterator[str]:
        return iter(self._bytes)

    def __len__(self) -> int:
        return len(self._bytes)


class Played(NamedTuple):
    games: Mapping[str, GameBatch]  # by member
    results: dict[str, list[GameResult]]  # by member
    turns: int
    seconds: float
    calls: list[Call]  # to the replicas
    trace: Trace | None


class RolloutActor:
    def __init__(self, config: Config, source: WeightsSource, trace: Trace | None) -> None:
        start_heartbeat()
        tune_process(threads=1)
        self._config, self._trace = config, trace
        self._samplers = Samplers(source, config.policy.temperature)
        self._games: Mapping[str, GameBatch] = {}

    def warm_up(self) -> str:
        """Compile the kernels, and return the id of this actor's node."""
        compile_kernels(self._config)
        node: str = ray.get_runtime_context().get_node_id()
        return node

    @watched
    @ray.method(num_returns=2, enable_task_events=False)  # the driver reads only the second, and so no samples
    def play_on(
        self, shared: tuple[Plan, Mapping[str, Any]], slot: int, games: Mapping[str, GameBatch] | None
    ) -> tuple[Fragment, Played]:
        """Continue `games`, or else the last call's. All slots share a plan, and references to its nets' weights."""
        started, plan, weights = time.perf_counter(), replace(shared[0], actor=slot), shared[1]
        if games is not None:
            self._games = games
        self._samplers.keep_only(plan.snapshots.values())
        with span("rollout", self._trace, version=plan.version, slot=plan.actor) as trace:
            fragment, self._games, results = play_fragment(
                self._config, plan, self._games, lambda snapshot: self._samplers(snapshot, weights.get(snapshot))
            )
        sealed, seconds = SealedGames(self._games), time.perf_counter() - started
        return fragment, Played(sealed, results, fragment_turns(fragment), seconds, take_calls(), trace)
