"""The games that ended during an update: their summary for the metrics, and those that are kept."""

import gzip
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...rollout.fragments import Plan
from ...rollout.games import Results
from ...store.run import RunFolder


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
