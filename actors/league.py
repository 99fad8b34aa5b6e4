"""The league actor. It evaluates in a thread of its own, and meanwhile goes on choosing opponents."""

from typing import Any

import ray

from ..conf.schema import Config
from ..envs.bots import BOTS
from ..league.behaviour import behaviour_stats
from ..league.evaluation import evaluate, evaluation_engine
from ..league.matches import MatchResult, play_match
from ..league.state import Conclusion, League
from ..policies.agents import DEFAULT_TEMPERATURE
from ..policies.process import tune_process
from ..rollout.game_batch import GameResult
from .samplers import Samplers, WeightsSource

EVALUATION_THREAD = "evaluation"


def evaluation_temperature(config: Config) -> float:
    return DEFAULT_TEMPERATURE if config.league.eval_temperature is None else config.league.eval_temperature


class LeagueActor:
    def __init__(self, config: Config, source: WeightsSource, league: League) -> None:
        self._config = config
        self._source = source
        self._league = league

    def opponent_probs(self, update: int) -> dict[str, dict[str, float]]:
        return self._league.opponent_probs(self._config, update)

    def record(self, results: list[GameResult]) -> League:
        self._league.record(results)
        return self._league

    def nominate(self, update: int) -> League:
        self._league.nominate(self._config, update)
        return self._league

    def conclude(self, conclusion: Conclusion) -> League:
        self._league.conclude(self._config, conclusion)
        return self._league

    @ray.method(concurrency_group=EVALUATION_THREAD)
    def evaluate(self, league: League) -> tuple[Conclusion, dict[str, Any]]:
        """`league` is a copy from the moment of nomination."""
        return evaluate(self._config, league, self._samplers())

    @ray.method(concurrency_group=EVALUATION_THREAD)
    def play_bot(self, snapshot: str, bot: str) -> MatchResult:
        engine, games = evaluation_engine(self._config), self._config.run.final_games
        return play_match(engine, self._samplers()(snapshot), BOTS[bot], games, seed=0)

    @ray.method(concurrency_group=EVALUATION_THREAD)
    def portray(self, agent: str, members: list[str]) -> dict[str, Any]:
        return behaviour_stats(self._config, agent, members, self._samplers())

    def _samplers(self) -> Samplers:
        tune_process(threads=1)  # here, because PyTorch keeps a count for each calling thread
        return Samplers(self._source, evaluation_temperature(self._config))
