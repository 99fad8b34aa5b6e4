"""The rollout actor. Games in progress come and go with each call, so it has no state to lose."""

import time
from collections.abc import Mapping
from typing import NamedTuple

import ray

from ..conf.schema import Config
from ..learner.algorithms import play_fragment
from ..policies.process import tune_process
from ..rollout.fragments import Fragment, Plan, compile_kernels
from ..rollout.game_batch import GameBatch, GameResult
from ..serving.calls import Call, take_calls
from ..serving.tracing import Trace, span
from .pulse import start_pulse, watched
from .samplers import Samplers, WeightsSource


class Played(NamedTuple):
    games: dict[str, GameBatch]  # by member
    results: dict[str, list[GameResult]]  # by member
    seconds: float
    calls: list[Call]  # to the replicas
    trace: Trace | None


class RolloutActor:
    def __init__(self, config: Config, source: WeightsSource, trace: Trace | None) -> None:
        start_pulse()
        tune_process(threads=1)
        self._config, self._trace = config, trace
        self._samplers = Samplers(source, config.policy.temperature)

    def warm_up(self) -> str:
        """Returns its node."""
        compile_kernels(self._config)
        node: str = ray.get_runtime_context().get_node_id()
        return node

    @watched
    def play(self, plan: Plan, games: Mapping[str, GameBatch]) -> tuple[Fragment, Played]:
        """Called with two returns, so that samples go to replay without passing through the driver."""
        started = time.perf_counter()
        self._samplers.keep_only(plan.snapshots.values())
        with span("rollout", self._trace, version=plan.version, slot=plan.actor) as trace:
            fragment, games, results = play_fragment(self._config, plan, games, self._samplers)
        return fragment, Played(games, results, time.perf_counter() - started, take_calls(), trace)
