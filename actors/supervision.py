"""The driver's side of each kind of actor. Each class starts its actors, calls them, and replaces any that is lost."""

import threading
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError

from ..league.results import MatchResult
from ..league.state import Conclusion, League
from ..learner.update import LearnerState
from ..policies.base import Weights
from .errors import FaultError
from .faults import LOST, Faults
from .model_store import ModelStore
from .samplers import WeightsSource

_PEER_SECONDS = 20  # a learner fails as soon as its peer is gone, and Ray may report that loss only later
_CLOSING_SECONDS = 5


class Worker(NamedTuple):
    number: int
    actor: Any
    node: str = ""


class Rollouts:
    """The pool of rollout actors. Any of them can play any games, so the run goes on with those that have a node."""

    def __init__(self, size: int, start: Callable[[], Any], faults: Faults) -> None:
        self._start, self._faults = start, faults
        self._actors: dict[int, Any] = {}
        self.starting: dict[Any, Worker] = {}  # by the reference to its `warm_up` call
        self.idle: list[Worker] = []
        self._holds: dict[int, object] = {}  # by idle worker: the driver's copy of the games that it has
        for number in range(size):
            self._spawn(number)

    @property
    def ready(self) -> int:
        return len(self._actors) - len(self.starting)

    def admit(self, reference: Any) -> None:
        worker = self.starting.pop(reference)
        try:
            self.idle.append(worker._replace(node=ray.get(reference)))
        except LOST as error:
            self.replace(worker, error)

    def take(self, games: Sequence[object]) -> list[tuple[Worker, bool]]:
        """An idle worker for each slot's games, and whether it has them already. Those that do are preferred."""
        by_games = {id(self._holds[one.number]): one for one in self.idle if one.number in self._holds}
        holders = [by_games.get(id(one)) for one in games]
        numbers = {one.number for one in holders if one}
        others = iter([one for one in self.idle if one.number not in numbers])
        taken = [(holder or next(others), bool(holder)) for holder in holders]
        self.idle = list(others)
        for worker, _ in taken:
            self._holds.pop(worker.number, None)
        return taken

    def release(self, worker: Worker, games: object) -> None:
        """Mark a worker idle, and note which games it still holds."""
        self.idle.append(worker)
        self._holds[worker.number] = games

    def replace(self, worker: Worker, error: BaseException | None = None) -> None:
        if error:
            self._faults.note("rollout actor", error, worker.number)
        ray.kill(worker.actor)
        self._holds.pop(worker.number, None)
        self._spawn(worker.number)

    def leave(self, nodes: Collection[str]) -> None:
        """Replace the idle workers that are on these nodes, which are about to go."""
        for worker in [one for one in self.idle if one.node in nodes]:
            self.idle = [one for one in self.idle if one.number != worker.number]
            self.replace(worker)

    def close(self) -> None:
        for actor in self._actors.values():
            ray.kill(actor)

    def _spawn(self, number: int) -> None:
        actor = self._actors[number] = self._start()
        self.starting[actor.warm_up.remote()] = Worker(number, actor)


class Learners:
    """The learner actors, driven as one. Each update returns their whole state, from which new ones can carry on."""

    def __init__(
        self,
        size: int,
        start: Callable[[int], Any],
        threads: int,
        origin: LearnerState | Weights | None,
        faults: Faults,
        buffered: int,
    ) -> None:
        self._size, self._start, self._threads, self._origin, self._faults = size, start, threads, origin, faults
        self._job: tuple[Any, ...] | None = None  # the arguments of the update under way
        self._past = deque[list[Any]](maxlen=buffered)  # the batches in `replay.buffer`, as references to fragments
        self._nodes: list[str] = []  # of those that have started
        self.pending: list[Any] = []
        self._spawn()

    @property
    def state(self) -> LearnerState:
        assert isinstance(self._origin, LearnerState)
        return self._origin

    @property
    def is_busy(self) -> bool:
        return self._job is not None

    @property
    def is_ready(self) -> bool:
        return len(self._nodes) == self._size

    def prepare(self, warm_start: Callable[[], None]) -> None:
        """Wait for the learners, and run a function that may `call` them. If one is lost, new ones run it afresh."""
        while True:
            try:
                self._nodes = self._results(self.pending)
                warm_start()
                self._origin, self.pending = self.call("state"), []
                return
            except LOST as error:
                self._replace(error)

    def fetch_state(self) -> LearnerState:
        """Ask for their state, from which any successors then start."""
        self._origin = self.call("state")
        return self.state

    def call(self, method: str, *arguments: object) -> Any:
        return self._results([getattr(actor, method).remote(*arguments) for actor in self._actors])[0]

    def begin(self, *arguments: object) -> None:
        """Begin an update. Give `collect` each reference in `pending` when it is ready."""
        self._job = arguments
        self.pending += [actor.update.remote(*arguments) for actor in self._actors]

    def collect(self, reference: Any) -> dict[str, Any] | set[int] | None:
        """If this reference ends the update: its metrics, or the places of the fragments that it found lost."""
        try:
            (result,) = self._results([reference], self.pending)
        except LOST as error:
            self._replace(error)
            return None
        self.pending.remove(reference)
        if isinstance(result, str):
            self._nodes.append(result)
        elif isinstance(result, set):
            self._job = None
            self._faults.note("replay", RuntimeError(f"{len(result)} of its fragments were on a node that is gone."))
            return result
        elif result and self._job:
            self._past.append(self._job[0])
            (metrics, self._origin), self._job = result, None
            return metrics
        return None

    def leave(self, nodes: Collection[str]) -> None:
        """Between two updates, replace the learners if any is on these nodes, which are about to go."""
        if not self.is_busy and set(self._nodes) & set(nodes):
            self._replace(None)

    def close(self) -> None:
        for actor in self._actors:
            ray.kill(actor)

    def _spawn(self) -> None:
        self._actors = [self._start(rank) for rank in range(self._size)]
        self._nodes = []
        address = self._actors[0].host.remote() if self._size > 1 else None
        self.pending = [
            actor.start.remote(address, self._threads, self._origin, list(self._past)) for actor in self._actors
        ]

    def _replace(self, error: BaseException | None) -> None:
        if error:
            self._faults.note("learner", error)
        self.close()
        self._spawn()
        if self._job:
            self.begin(*self._job)

    def _results(self, references: list[Any], others: Collection[Any] = ()) -> list[Any]:
        """Wait for the learners. If one was lost, raise that, and not the error that it caused in the others."""
        try:
            return list(ray.get(references))
        except LOST:
            raise
        except RayError:
            everything = list({*references, *others})
            for ready in ray.wait(everything, num_returns=len(everything), timeout=_PEER_SECONDS)[0]:
                try:
                    ray.get(ready)
                except LOST:
                    raise
                except RayError:
                    continue
            raise


class WeightPublisher:
    """Puts weights in the model store. Ray restarts that actor in place if it is lost, and this fills it again."""

    def __init__(self, source: WeightsSource, options: Mapping[str, Any], faults: Faults) -> None:
        # Other actors hold its handle, and their calls wait through a restart.
        self._store = ray.remote(max_restarts=-1, max_task_retries=-1, **options)(ModelStore).remote()
        self.source = replace(source, store=self._store)
        self.weights: dict[str, Weights] = {}  # by snapshot; replaced and never changed, since a thread reads it
        self._references: dict[str, Any] = {}  # by snapshot
        self._restocker = threading.Thread(target=self._keep_stocked, args=(faults,), daemon=True)
        self._restocker.start()

    def publish(self, weights: Mapping[str, Weights]) -> None:
        self.weights = self.weights | dict(weights)
        ray.get(self._store.publish.remote(self._by_id(weights)))

    def references(self, snapshots: Iterable[str]) -> dict[str, Any]:
        """Ray's references to a net's weights. The driver owns them, and each node fetches each at most once."""
        wanted = set(() if self.source.policy.is_served else snapshots)
        self._references |= {name: ray.put(self.weights[name]) for name in wanted - self._references.keys()}
        return {name: self._references[name] for name in wanted}

    def retain(self, snapshots: Collection[str]) -> None:
        """Drop all other weights. It blocks, or the store might run it after the next `publish` and drop those too."""
        self.weights = {name: weights for name, weights in self.weights.items() if name in snapshots}
        self._references = {name: one for name, one in self._references.items() if name in snapshots}
        ray.get(self._store.retain.remote(set(self._by_id(self.weights))))

    def close(self) -> None:
        if self._restocker.is_alive():
            self._store.end_waiting.remote()
            self._restocker.join(_CLOSING_SECONDS)
        ray.kill(self._store)
        self._restocker.join()

    def _by_id(self, weights: Mapping[str, Weights]) -> dict[str, Weights]:
        return {self.source.weights_id(name): one for name, one in weights.items()}

    def _keep_stocked(self, faults: Faults) -> None:
        """Refill the model store from a thread, because the driver may be waiting for an actor that needs weights."""
        try:
            while ray.get(self._store.wait_until_emptied.remote()):
                faults.note("model store", RuntimeError("Its process ended."))
                ray.get(self._store.restock.remote(self._by_id(self.weights)))
        except (FaultError, RayError):
            ray.kill(self._store)  # so that nobody waits for it


class SupervisedLeague:
    """The league actor as an `Evaluator`. It starts when first needed, and a lost one's games are played again."""

    def __init__(self, start: Callable[[], Any], publisher: WeightPublisher, faults: Faults) -> None:
        self._start, self._publisher, self._faults = start, publisher, faults
        self._actor: Any = None
        self._is_playing = False

    def begin(self, league: League) -> None:
        self._league, self._evaluation = league, self._remote("evaluate", league)
        self._is_playing = True

    def check(self) -> None:
        """Restart a lost evaluation now, so that training need not wait for the whole of it in `verdict`."""
        if self._is_playing and ray.wait([self._evaluation], timeout=0)[0]:
            self._is_playing = False
            self._result()

    def verdict(self) -> tuple[Conclusion, dict[str, Any]]:
        while not (result := self._result()):
            pass
        return result

    def _result(self) -> tuple[Conclusion, dict[str, Any]] | None:
        try:
            return ray.get(self._evaluation)
        except LOST as error:
            self._forget(error)
            self.begin(self._league)
            return None

    def offer(self, snapshot: str, weights: Weights) -> None:
        self._publisher.publish({snapshot: weights})

    def play(self, snapshot: str, anchor: str) -> MatchResult:
        return self._call("play", snapshot, anchor)

    def behaviour(self, agent: str, members: list[str]) -> dict[str, Any]:
        return self._call("behaviour", agent, members)

    def close(self) -> None:
        if self._actor:
            ray.kill(self._actor)
        self._actor = None

    def _remote(self, method: str, *arguments: object) -> Any:
        self._actor = self._actor or self._start()
        return getattr(self._actor, method).remote(*arguments)

    def _call(self, method: str, *arguments: object) -> Any:
        while True:
            try:
                return ray.get(self._remote(method, *arguments))
            except LOST as error:
                self._forget(error)

    def _forget(self, error: BaseException) -> None:
        self._faults.note("league", error)
        self.close()
