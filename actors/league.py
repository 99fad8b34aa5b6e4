"""The league actor. It plays evaluations while training goes on, and has no state to lose."""

from typing import Any

from ..conf.schema import Config
from ..league.evaluator import behaviour_stats, evaluate, evaluation_temperature, final_match
from ..league.results import MatchResult
from ..league.state import Conclusion, League
from ..policies.process import tune_process
from .heartbeat import start_heartbeat, watched
from .samplers import Samplers, WeightsSource


class LeagueActor:
    def __init__(self, config: Config, source: WeightsSource) -> None:
        start_heartbeat()
        tune_process(threads=1)
        self._config, self._source = config, source

    @watched
    def evaluate(self, league: League) -> tuple[Conclusion, dict[str, Any]]:
        return evaluate(self._config, league, self._samplers())

    @watched
    def play(self, snapshot: str, bot: str) -> MatchResult:
        return final_match(self._config, self._samplers()(snapshot), bot)

    @watched
    def behaviour(self, agent: str, members: list[str]) -> dict[str, Any]:
        return behaviour_stats(self._config, agent, members, self._samplers())

    def _samplers(self) -> Samplers:
        return Samplers(self._source, evaluation_temperature(self._config))
