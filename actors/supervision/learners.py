"""The learner actors, as one. Each update returns their whole state, so that new ones can carry on from it."""

from collections.abc import Callable, Collection
from typing import Any, TypeVar

import ray
from ray.exceptions import RayError

from ...learner.update import LearnerState
from ...policies.base import Weights
from .faults import LOST, Faults

T = TypeVar("T")
_LAST_WORDS_S = 20  # the others fail as soon as a peer is gone, which may be before Ray knows


class Learners:
    def __init__(
        self,
        size: int,
        start: Callable[[int], Any],
        threads: int,
        origin: LearnerState | Weights | None,
        faults: Faults,
    ) -> None:
        self._size, self._start, self._threads, self._origin, self._faults = size, start, threads, origin, faults
        self._job: tuple[Any, ...] | None = None  # the arguments of the update under way
        self._nodes: list[str] = []  # of those that have started
        self.pending: list[Any] = []
        self._hire()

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

    def prepare(self, warm_start: Callable[[], T]) -> T:
        """Wait for them to start, and run a function that may `call` them. A loss begins it all again."""
        while True:
            try:
                self._nodes = self._results(self.pending)
                result = warm_start()
                self._origin, self.pending = self.call("state"), []
            except LOST as error:
                self._replace(error)
            else:
                return result

    def call(self, method: str, *arguments: object) -> Any:
        return self._results([getattr(actor, method).remote(*arguments) for actor in self._actors])[0]

    def begin(self, *arguments: object) -> None:
        """Begin an update. Give `collect` each reference in `pending` when it is ready."""
        self._job = arguments
        self.pending += [actor.update.remote(*arguments) for actor in self._actors]

    def collect(self, reference: Any) -> dict[str, Any] | None:
        """The update's metrics, if this reference ends it."""
        try:
            (result,) = self._results([reference], self.pending)
        except LOST as error:
            self._replace(error)
            return None
        self.pending.remove(reference)
        if isinstance(result, str):
            self._nodes.append(result)
        elif result:
            (metrics, self._origin), self._job = result, None
            return metrics
        return None

    def leave(self, nodes: Collection[str]) -> None:
        """Move off these nodes, between two updates."""
        if not self.is_busy and set(self._nodes) & set(nodes):
            self._replace(None)

    def close(self) -> None:
        for actor in self._actors:
            ray.kill(actor)

    def _hire(self) -> None:
        self._actors = [self._start(rank) for rank in range(self._size)]
        self._nodes = []
        address = self._actors[0].host.remote() if self._size > 1 else None
        self.pending = [actor.start.remote(address, self._threads, self._origin) for actor in self._actors]

    def _replace(self, error: BaseException | None) -> None:
        if error:
            self._faults.note("learner", error)
        self.close()
        self._hire()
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
            for ready in ray.wait(everything, num_returns=len(everything), timeout=_LAST_WORDS_S)[0]:
                try:
                    ray.get(ready)
                except LOST:
                    raise
                except RayError:
                    continue
            raise
