"""One evaluation during a run: rate the nominees against the anchors, and let the best challenge the champion."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any, Protocol

from ..conf.league import RESPONSE
from ..conf.schema import Config
from ..envs.engine.batch import Engine
from ..envs.turns import Player
from ..policies.agents import DEFAULT_TEMPERATURE, shared_player
from ..policies.base import Weights
from .matches import play_match
from .promotion import HeadToHead, head_to_head, judge, judge_by_rating
from .ratings import rate_against
from .results import MatchResult
from .state import Conclusion, League, Snapshot, best_candidate

CHAMPION = "champion"  # the opponent in an evaluation that has no anchors


class Evaluator(Protocol):
    """Plays a run's evaluations, in this process or in the league actor. Players are known by snapshot name."""

    def begin(self, league: League) -> None:
        """Start to evaluate the league's nominees."""

    def verdict(self) -> tuple[Conclusion, dict[str, Any]]:
        """Wait for the result of `evaluate`."""

    def offer(self, snapshot: str, weights: Weights) -> None:
        """Make weights that the league no longer keeps available to `play` and `behaviour`."""

    def play(self, snapshot: str, anchor: str) -> MatchResult:
        """Play `closing_match`."""

    def behaviour(self, agent: str, members: list[str]) -> dict[str, Any]:
        """Measure `behaviour_stats`."""


def evaluation_temperature(config: Config) -> float:
    return DEFAULT_TEMPERATURE if config.league.eval_temperature is None else config.league.eval_temperature


def closing_match(config: Config, player: Player, anchor: str) -> MatchResult:
    opponent = shared_player(config.league.agent(anchor))
    return play_match(evaluation_engine(config), player, opponent, config.run.final_games, seed=0)


def evaluation_engine(config: Config) -> Engine:
    """Evaluations always play the final game of a curriculum, so that all of a run's ratings compare."""
    env = config.env
    return Engine(env.map, fog=env.fog, max_year=env.max_year, press_rounds=env.press_rounds, teams=env.teams)


def evaluate(config: Config, league: League, player_for: Callable[[str], Player]) -> tuple[Conclusion, dict[str, Any]]:
    """Returns what the league should conclude, and the report for `evals/`. `player_for` takes a snapshot's name."""
    settings, engine, update = config.league, evaluation_engine(config), league.pending[0].update
    # This is far from any seed that a user gives `detente eval`.
    seed = (config.run.seed + 1) << 32 | (update if settings.gate_games else 0)
    report: dict[str, Any] = {"update": update, "snapshots": {}}

    champion = league.champion
    anchors = {name: shared_player(settings.agent(name)) for name in settings.anchors}

    def rated(snapshot: Snapshot) -> Snapshot:
        player, opponents = player_for(snapshot.name), anchors or {CHAMPION: player_for(champion.name)}
        results = {name: play_match(engine, player, one, settings.eval_games, seed) for name, one in opponents.items()}
        rating = rate_against(results, others=0 if anchors else champion.rating or 0)
        summaries = {name: result.summary() for name, result in results.items()}
        report["snapshots"][snapshot.name] = {"rating": asdict(rating), "results": summaries}
        return snapshot.model_copy(update={"rating": rating.elo})

    nominees = [rated(snapshot) for snapshot in league.pending]
    candidate = best_candidate(config, nominees)
    player = player_for(candidate.name)
    assert candidate.rating is not None
    if settings.gate_games:
        # The champion plays the same games again, because the rating that won it the title was partly luck.
        champion = rated(champion) if anchors else champion.model_copy(update={"rating": champion.rating or 0})
        assert champion.rating is not None
        match = head_to_head(engine, player, player_for(champion.name), settings.gate_games, seed)
        gain = candidate.rating - champion.rating
        verdict = judge(match, gain, settings.min_games, settings.min_win_rate, settings.min_rating_gain)
    else:
        match, verdict = HeadToHead(0, 0, 0), judge_by_rating(candidate.rating, champion.rating)
    report["gate"] = {"candidate": candidate.name, "champion": champion.name, **asdict(match), **asdict(verdict)}
    if candidate.member == RESPONSE:
        report["held_out"] = {}
        for other in league.held_out(config):  # in a game of teams it is the ally
            stranger = player_for(other.name)
            opponent = shared_player(settings.rivals) if engine.teams else stranger
            result = play_match(engine, player, opponent, settings.eval_games, seed, ally=stranger)
            report["held_out"][other.name] = result.summary()
    winner = candidate if verdict.promoted else champion
    return Conclusion(rated=nominees, champion=winner, promoted=verdict.promoted), report
