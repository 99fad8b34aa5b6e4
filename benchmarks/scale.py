"""The throughput of the learner, the driver and the model store, which shows what limits a growing cluster.

The work is that of `experiment=strong`. The driver runs its real loop, bookkeeping included, for the rollout actors of
50 nodes, and saves no games. One stand-in answers for all of those actors and for the learner. It shares this machine,
so the driver is timed by CPU time: that of its loop or that of Ray's threads beside it, whichever is more.
"""

import itertools
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
import ray

from ..actors.faults import Faults
from ..actors.nodes import Nodes
from ..actors.rollout import Played, RolloutActor
from ..actors.samplers import WeightsSource
from ..actors.supervision import Learners, Rollouts, SupervisedLeague, WeightPublisher
from ..cluster.driver import advance
from ..cluster.local import join, local_cluster
from ..cluster.monitoring.monitor import Monitor
from ..cluster.pipeline import Pipeline
from ..cluster.workers import WorkerGroup
from ..conf.load import load_config
from ..conf.schema import Config
from ..learner.run.start import open_run
from ..learner.run.training import Training
from ..learner.update import Learner, LearnerState
from ..rollout.replay import Batch, Replay

NODES = (10, 50, 100, 1000)
ACTORS_PER_NODE = 8  # as in cluster/aws/cluster.yaml
SLOTS = 50 * ACTORS_PER_NODE
_SETTINGS = ["experiment=strong", "league.eval_every=0", "run.save_games=0", "run.max_updates=1000000"]
_DRIVER_CLOCKS = (time.thread_time, lambda: time.process_time() - time.thread_time())
_ADAPTER_BYTES = 74_000_000  # rank 16 on a 1.5B model, in float32
_LEAST_SHARED_BYTES = 110_000  # from 100 kB on, Ray leaves a result in its node's object store


class _StandIn:
    """Answers the driver's calls at once with real results, apart from the samples, which the driver never reads."""

    def __init__(self, played: Played, metrics: dict[str, Any], state: LearnerState) -> None:
        self._played, self._metrics, self._state = played, metrics, state

    def warm_up(self) -> str:
        return "node"

    def start(self, *_: object) -> str:
        return "node"

    def state(self) -> LearnerState:
        return self._state

    @ray.method(num_returns=2, enable_task_events=False)
    def play_on(self, *_: object) -> tuple[bytes, Played]:
        return bytes(_LEAST_SHARED_BYTES), self._played

    def update(self, references: list[Any], *_: object) -> tuple[dict[str, Any], LearnerState]:
        ray.get(references)
        self._state = self._state._replace(version=self._state.version + 1)
        return self._metrics, self._state


def run(seconds: float) -> dict[str, Any]:
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        config = load_config([*_SETTINGS, f"rollout.actors={SLOTS}", f"run.dir={folder}"])
        stack.enter_context(join(stack.enter_context(local_cluster()).address))
        training = stack.enter_context(open_run(config, Monitor))
        learner, replay = Learner(config), Replay(config)
        state, plan = learner.state, training.plan(0, 0)
        weights = {snapshot: ray.put(learner.weights[member]) for member, snapshot in plan.snapshots.items()}
        actor: Any = RolloutActor(config, WeightsSource(config.policy, None, ""), None)
        per_actor = _rate(lambda: actor.play_on((plan, weights), 0, None), seconds)
        fragment, played = actor.play_on((plan, weights), 0, None)
        reference = ray.put(fragment)

        def take_in() -> Batch:
            replay.add(ray.get(reference))
            return replay.take(0)

        intake, learnt = _rate(take_in, seconds), _rate(lambda: learner.update(take_in().samples, 0), seconds)
        metrics = take_in().metrics | learner.update(take_in().samples, 0)
        stand_in = ray.remote(num_cpus=0)(_StandIn).remote(played, metrics, state)
        workers = _workers(config, stand_in, stack)
        training.begin(workers.learners.state, workers.league)
        ours = SLOTS * _rate(_one_update(training, workers), seconds, _DRIVER_CLOCKS)
        # The peer makes as many calls and does nothing else, so it shows what Ray alone costs.
        peer = SLOTS * _rate(
            lambda: ray.get([stand_in.play_on.remote()[1] for _ in range(SLOTS)]), seconds, _DRIVER_CLOCKS
        )
        stocked, adapters = _store_rates(workers.publisher, state, seconds)
    carried = {"learner_core": learnt, "driver": ours, "model_store": SLOTS * stocked}
    return {
        "ours": ours * played.turns,
        "peer": peer * played.turns,
        "ratio": ours / peer,
        "unit": "turns/s through the driver",
        "turns_per_fragment": played.turns,
        # Replay runs inside the learner, whose figure includes it.
        "fragments_per_second": {"rollout_actor": per_actor, "replay": intake, **carried},
        "adapter_megabytes_per_second": adapters * _ADAPTER_BYTES / 1e6,
        "load": {str(nodes): load(nodes, per_actor, carried) for nodes in NODES},
    }


def load(nodes: int, per_actor: float, carried: Mapping[str, float]) -> dict[str, float]:
    """What the nodes would offer each part, as a multiple of what it can carry."""
    return {part: nodes * ACTORS_PER_NODE * per_actor / most for part, most in carried.items()}


def _workers(config: Config, stand_in: Any, stack: ExitStack) -> WorkerGroup:
    """A real model store, and the stand-in in every other role."""
    faults = Faults(0, print)
    publisher = stack.enter_context(closing(WeightPublisher(WeightsSource(config.policy, None, ""), {}, faults)))
    nodes = stack.enter_context(closing(Nodes(config.cluster, 0, lambda *_: None)))
    learners, rollouts = Learners(1, lambda _: stand_in, 1, None, faults, 0), Rollouts(SLOTS, lambda: stand_in, faults)
    learners.prepare(lambda: None)
    league = SupervisedLeague(lambda: stand_in, publisher, faults)
    workers = WorkerGroup(publisher, learners, rollouts, league, nodes, faults)
    workers.publish()
    return workers


def _one_update(training: Training, workers: WorkerGroup) -> Callable[[], None]:
    monitor = training.log
    assert isinstance(monitor, Monitor)
    pipeline = Pipeline(training, workers, monitor)

    def drive() -> None:
        before = pipeline.version
        while pipeline.version == before:
            advance(training, workers, monitor, pipeline)

    return drive


def _store_rates(publisher: WeightPublisher, state: LearnerState, seconds: float) -> tuple[float, float]:
    """The updates that the model store takes in a second of the wall clock, and the adapters that it hands out."""
    numbers, source = itertools.count(), publisher.source

    def stock() -> None:
        weights = {f"{member}.{next(numbers)}": one for member, one in state.weights.items()}
        publisher.publish(weights)
        publisher.retain(weights)

    stocked = _rate(stock, seconds, [time.perf_counter])
    publisher.publish({"adapter": {"": np.ones(_ADAPTER_BYTES // 4, np.float32)}})
    adapter = source.weights_id("adapter")
    return stocked, _rate(lambda: ray.get(source.store.fetch.remote(adapter)), seconds, [time.perf_counter])


def _rate(
    work: Callable[[], object], seconds: float, clocks: Sequence[Callable[[], float]] = (time.process_time,)
) -> float:
    """Calls per second of the clock that runs furthest, after one call to warm up."""
    work()
    calls, elapsed, started = 0, 0.0, [clock() for clock in clocks]
    while elapsed < seconds:
        work()
        calls, elapsed = calls + 1, max(clock() - start for clock, start in zip(clocks, started, strict=True))
    return calls / elapsed
