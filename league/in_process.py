"""Snapshots played and evaluated in this process, for a run without Ray."""

from collections.abc import Callable, Mapping
from typing import Any

from ..conf.schema import Config
from ..policies.base import Policy, Sampler, Weights
from .behaviour import behaviour_stats
from .evaluation import closing_match, evaluate, evaluation_temperature
from .results import MatchResult
from .state import Conclusion, League


class LocalSamplers:
    """Makes a snapshot's sampler when it is called with that snapshot's name."""

    def __init__(self, policy: Policy, weights: Mapping[str, Weights], temperature: float) -> None:
        self._policy, self._weights, self._temperature = policy, weights, temperature

    def __call__(self, snapshot: str) -> Sampler:
        return self._policy.sampler(self._weights[snapshot], self._temperature)


class LocalEvaluator:
    """An `Evaluator` that plays an evaluation's games only when its verdict is asked for."""

    def __init__(self, config: Config, policy: Policy, weights: Callable[[], Mapping[str, Weights]]) -> None:
        self._config, self._policy, self._weights = config, policy, weights
        self._offered: dict[str, Weights] = {}

    def begin(self, league: League) -> None:
        self._league = league

    def verdict(self) -> tuple[Conclusion, dict[str, Any]]:
        return evaluate(self._config, self._league, self._samplers())

    def offer(self, snapshot: str, weights: Weights) -> None:
        self._offered[snapshot] = weights

    def play(self, snapshot: str, anchor: str) -> MatchResult:
        return closing_match(self._config, self._samplers()(snapshot), anchor)

    def behaviour(self, agent: str, members: list[str]) -> dict[str, Any]:
        return behaviour_stats(self._config, agent, members, self._samplers())

    def _samplers(self) -> LocalSamplers:
        weights = {**self._weights(), **self._offered}
        return LocalSamplers(self._policy, weights, evaluation_temperature(self._config))
