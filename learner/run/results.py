"""A run's results: the training games that ended during an update, and the closing games of its agent."""

import gzip
import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from ...conf.league import RESPONSE
from ...conf.schema import Config
from ...league.evaluator import BEHAVIOUR, Evaluator, evaluation_temperature, trained_members
from ...league.ratings import rate_against
from ...league.results import MatchResult
from ...league.state import Snapshot
from ...policies.agents import MEMBERS, load_weights
from ...rollout.fragments import Plan
from ...rollout.games import Results
from ...store.run import RunFolder
from .log import RunLog


def by_member(played: Sequence[tuple[Plan, Results]]) -> Results:
    results: Results = {}
    for _, of_fragment in played:
        for member, ended in of_fragment.items():
            results.setdefault(member, []).extend(ended)
    return results


def summarise(results: Results) -> dict[str, Any]:
    games = [game for ended in results.values() for game in ended]
    by_opponent: dict[str, list[float]] = {}
    for game in games:
        by_opponent.setdefault(game.opponent, []).append(game.outcome)
    return {
        "games": len(games),
        "outcome": np.mean([game.outcome for game in games]) if games else None,
        "solo_rate": np.mean([game.solo for game in games]) if games else None,
        "outcome_by_opponent": {opponent: np.mean(outcomes) for opponent, outcomes in by_opponent.items()},
    }


def save_games(run: RunFolder, update: int, results: Results) -> None:
    for member, games in results.items():
        for number, saved in enumerate(game.saved for game in games if game.saved):
            data = json.dumps({"agent": member, "update": update, **saved}).encode()
            run.write_bytes(f"games/{update:08d}-{member}-{number}.json.gz", gzip.compress(data, mtime=0))


def final_report(config: Config, run: RunFolder, evaluator: Evaluator, log: RunLog) -> None:
    """Print and store the closing results. The agent is read from the folder, so `detente eval RUN` plays the same."""
    checkpoint = run.latest_checkpoint()
    assert checkpoint
    latest = Snapshot(member=checkpoint.state["lead"], update=checkpoint.update)
    agent = Snapshot.model_validate(run.champion() or latest)
    if config.population.response_after and latest.member != RESPONSE:
        log.say(f"No best response was trained: stage two begins at update {config.population.response_after}.")
    elif latest.member == RESPONSE != agent.member:
        folder = checkpoint.path / MEMBERS / RESPONSE
        log.say(f"The best response did not become champion. To play it, give {folder} as the agent.")
    if log.dollars:
        log.say(f"Estimated cost: ${log.dollars:,.2f}")
    if not config.run.final_games:
        return
    _, weights = load_weights(str(run.path))
    assert weights
    evaluator.offer(agent.name, weights)
    temperature, results = evaluation_temperature(config), dict[str, MatchResult]()
    log.say(f"{agent.name} against the bots, to {config.env.max_year}, at temperature {temperature:g}:")
    for bot in config.league.final_opponents:
        results[bot] = evaluator.play(agent.name, bot)
        log.say(f"  {bot}: {results[bot]}")
    rating = rate_against(results)
    log.say(f"Rating: {rating}")
    summaries = {name: result.summary() for name, result in results.items()}
    when = {"update": checkpoint.update, "temperature": temperature}
    run.write_json("evals/final.json", {"agent": agent.name, **when, "results": summaries, "rating": asdict(rating)})
    members = [member.name for member in trained_members(config, checkpoint.update)]
    run.write_json(BEHAVIOUR, when | evaluator.behaviour(agent.name, members))
