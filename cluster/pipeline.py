"""Keeps rollouts and the learner working side by side, as far apart as `run.max_staleness` allows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import ray

from actors.team import Team
from conf.schema import Config
from envs.bots import BOTS
from league.state import Snapshot
from rollout.fragments import Plan
from rollout.table import SELF, GameResult, Table


class Pipeline:
    def __init__(self, config: Config, team: Team, version: int, tables: Mapping[int, dict[str, Table]]) -> None:
        self.version = version
        self.tables = dict(tables)  # the games in progress, as each actor last returned them
        self._config = config
        self._team = team
        self._playing: dict[Any, tuple[Plan, Any]] = {}  # by the reference to what was played: its plan and fragment
        self._played: list[tuple[Plan, dict[str, list[GameResult]]]] = []  # since the last update
        self._buffered = 0  # fragments in replay
        self._learning: Any = None

    def step(self, progress: float) -> tuple[dict[str, Any], dict[str, list[GameResult]]]:
        """Run until the next update is published. Returns its metrics, and by member the games that ended."""
        replay = self._team.replay
        while True:
            if self._learning is None:
                self._buffered = ray.get(replay.count_fresh.remote(self.version))
                if self._buffered >= self._config.rollout.actors:
                    self._learning = self._team.learner.update.remote(replay.take.remote(self.version), progress)
                    self._buffered -= self._config.rollout.actors
            self._start_rollouts()
            (ready,), _ = ray.wait([*self._playing, *filter(None, [self._learning])])
            if ready == self._learning:
                return self._finish_update()
            plan, fragment = self._playing.pop(ready)
            self.tables[plan.actor], results = ray.get(ready)
            self._played.append((plan, results))
            ray.get(replay.add.remote(fragment))
            self._buffered += 1

    def snapshots_in_use(self) -> set[str]:
        playing = {snapshot for plan, _ in self._playing.values() for snapshot in plan.snapshots.values()}
        return playing | set(map(self._current, self._config.members))

    def _current(self, member: str) -> str:
        return Snapshot(member=member, update=self.version).name

    def _start_rollouts(self) -> None:
        config = self._config
        busy = {plan.actor for plan, _ in self._playing.values()}
        for actor in sorted(set(range(config.rollout.actors)) - busy):
            # The update that this fragment would feed, given those that are ahead of it.
            update = self.version + (self._learning is not None)
            update += (self._buffered + len(self._playing)) // config.rollout.actors
            if update > self.version + config.run.max_staleness or update == config.run.max_updates:
                return
            odds = ray.get(self._team.league.odds.remote(update))
            names = set(odds).union(*odds.values()) - {SELF, *BOTS}
            snapshots = {name: self._current(name) if name in config.members else name for name in names}
            plan = Plan(actor, self.version, config.env.at(update), odds, snapshots)
            play = self._team.rollouts[actor].play.options(num_returns=2)
            fragment, played = play.remote(plan, self.tables.get(actor, {}))
            self._playing[played] = plan, fragment

    def _finish_update(self) -> tuple[dict[str, Any], dict[str, list[GameResult]]]:
        metrics, self._learning = ray.get(self._learning), None
        self.version += 1
        results: dict[str, list[GameResult]] = {}
        # Sorted, so that nothing depends on which actor finished first.
        for plan, by_member in sorted(self._played, key=lambda one: (one[0].version, one[0].actor)):
            metrics["opponent_probabilities"] = plan.odds
            for member, games in by_member.items():
                results.setdefault(member, []).extend(games)
        self._played = []
        return metrics | _summarise([game for games in results.values() for game in games]), results


def _summarise(games: list[GameResult]) -> dict[str, Any]:
    by_opponent: dict[str, list[float]] = {}
    for game in games:
        by_opponent.setdefault(game.opponent, []).append(game.outcome)
    return {
        "games": len(games),
        "outcome": np.mean([game.outcome for game in games]) if games else None,
        "solo_rate": np.mean([game.solo for game in games]) if games else None,
        "outcome_by_opponent": {opponent: np.mean(outcomes) for opponent, outcomes in by_opponent.items()},
    }
