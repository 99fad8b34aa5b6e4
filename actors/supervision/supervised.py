"""The replay and league actors, each replaced when a call finds it lost."""

from collections.abc import Callable
from typing import Any

import ray

from ...league.results import MatchResult
from ...league.state import Conclusion, League
from ...policies.base import Weights
from .faults import LOST, Faults
from .publisher import WeightPublisher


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
    """The league actor as an `Evaluator`. An evaluation whose actor is lost is played again by the next."""

    def __init__(self, start: Callable[[], Any], publisher: WeightPublisher, faults: Faults) -> None:
        super().__init__("league", start, faults)
        self._publisher = publisher
        self._is_playing = False

    def begin(self, league: League) -> None:
        self._league, self._evaluation = league, self.actor.evaluate.remote(league)
        self._is_playing = True

    def check(self) -> None:
        """Begin a lost evaluation again now, so that training does not wait for all of it at the verdict."""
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
            self.replace(error)
            self.begin(self._league)
            return None

    def offer(self, snapshot: str, weights: Weights) -> None:
        self._publisher.publish({snapshot: weights})

    def play(self, snapshot: str, anchor: str) -> MatchResult:
        return self.call("play", snapshot, anchor)

    def behaviour(self, agent: str, members: list[str]) -> dict[str, Any]:
        return self.call("behaviour", agent, members)
