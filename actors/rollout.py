"""The rollout actor. It keeps its games between calls, and returns a pickled copy in case it is lost."""

import pickle
import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import ray

from ..conf.schema import Config
from ..policies.process import tune_process
from ..rollout.fragments import Fragment, Plan, compile_kernels, play_fragment
from ..rollout.games import GameBatch, GameResult
from ..serving.tracing import Call, Trace, span, take_calls
from .heartbeat import start_heartbeat, watched
from .samplers import Samplers, WeightsSource


class SealedGames(Mapping[str, GameBatch]):
    """Each member's games, pickled, so that the driver can hand them to a new actor without reading them."""

    def __init__(self, games: Mapping[str, GameBatch]) -> None:
        self._bytes = {member: np.frombuffer(pickle.dumps(batch), np.uint8) for member, batch in games.items()}

    def __getitem__(self, member: str) -> GameBatch:
        batch: GameBatch = pickle.loads(self._bytes[member].data)
        return batch

    def __iter__(self) -> Iterator[str]:
        return iter(self._bytes)

    def __len__(self) -> int:
        return len(self._bytes)


class Played(NamedTuple):
    games: Mapping[str, GameBatch]  # by member
    results: dict[str, list[GameResult]]  # by member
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
    def play(self, plan: Plan, games: Mapping[str, GameBatch]) -> tuple[Fragment, Played]:
        started = time.perf_counter()
        self._samplers.keep_only(plan.snapshots.values())
        with span("rollout", self._trace, version=plan.version, slot=plan.actor) as trace:
            fragment, games, results = play_fragment(self._config, plan, games, self._samplers)
        return fragment, Played(games, results, time.perf_counter() - started, take_calls(), trace)

    def play_on(self, plan: Plan, games: Mapping[str, GameBatch] | None) -> tuple[Fragment, Played]:
        """Continue `games`, or else the last call's. With `num_returns=2`, the samples never reach the driver."""
        if games is not None:
            self._games = games
        fragment, played = self.play(plan, self._games)
        self._games = played.games
        return fragment, played._replace(games=SealedGames(played.games))
