"""The pool of rollout actors. Any of them can play any games, so the run goes on with those that have a node."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import ray

from .faults import LOST, Faults


class Worker(NamedTuple):
    number: int
    actor: Any
    node: str = ""


class Rollouts:
    def __init__(self, size: int, start: Callable[[], Any], faults: Faults) -> None:
        self._start, self._faults = start, faults
        self._actors: dict[int, Any] = {}
        self.starting: dict[Any, Worker] = {}  # by the reference that is ready when it is
        self.idle: list[Worker] = []
        self._holds: dict[int, object] = {}  # by idle worker: the driver's copy of the games that it has
        for number in range(size):
            self._hire(number)

    @property
    def ready(self) -> int:
        return len(self._actors) - len(self.starting)

    def welcome(self, reference: Any) -> None:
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
        """The worker has played, and has these games."""
        self.idle.append(worker)
        self._holds[worker.number] = games

    def replace(self, worker: Worker, error: BaseException | None = None) -> None:
        if error:
            self._faults.note("rollout actor", error, worker.number)
        ray.kill(worker.actor)
        self._holds.pop(worker.number, None)
        self._hire(worker.number)

    def leave(self, nodes: Collection[str]) -> None:
        """Move the idle ones off these nodes."""
        for worker in [one for one in self.idle if one.node in nodes]:
            self.idle = [one for one in self.idle if one.number != worker.number]
            self.replace(worker)

    def close(self) -> None:
        for actor in self._actors.values():
            ray.kill(actor)

    def _hire(self, number: int) -> None:
        actor = self._actors[number] = self._start()
        self.starting[actor.warm_up.remote()] = Worker(number, actor)
