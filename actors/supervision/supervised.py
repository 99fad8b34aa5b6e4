"""The replay and league actors, each replaced when a call finds it lost."""

from collections.abc import Callable
from typing import Any

import ray

from ...league.state import Conclusion, League
from .faults import LOST, Faults


class Supervised:
    def __init__(self, role: str, start: Callable[[], Any], faults: Faults) -> None:
        self._role, self._start, self._faults = role, start, faults
        self.actor = start()

    def replace(self, error: BaseException) -> None:
        self._faults.note(self._role, error)
        self.close()
        self.actor = self._start()

    def call(self, method: str, *arguments: object) -> Any:
        while True:
            try:
                return ray.get(getattr(self.actor, method).remote(*arguments))
            except LOST as error:
                self.replace(error)

    def close(self) -> None:
        ray.kill(self.actor)


class SupervisedLeague(Supervised):
    """It keeps the state that each change returns. A new actor starts from that, so no change is made twice."""

    def __init__(self, start: Callable[[League], Any], state: League, faults: Faults) -> None:
        self.state = state
        self._evaluation: Any = None
        super().__init__("league", lambda: start(self.state), faults)

    def replace(self, error: BaseException) -> None:
        super().replace(error)
        self.evaluate()

    def change(self, method: str, argument: object) -> None:
        self.state = self.call(method, argument)

    def evaluate(self) -> None:
        """Begin the evaluation of the nominees, if there are any."""
        self._evaluation = self.actor.evaluate.remote(self.state) if self.state.pending else None

    def verdict(self) -> tuple[Conclusion, dict[str, Any]]:
        while True:
            try:
                return ray.get(self._evaluation)
            except LOST as error:
                self.replace(error)
