"""The training loop: updates, with evaluations and checkpoints at fixed points between them."""

import gzip
import json
import time
from collections.abc import Callable
from typing import Any

import ray

from actors.team import Team
from cluster.pipeline import Pipeline
from cluster.progress import Progress
from cluster.saving import RunState, pack
from conf.league import RESPONSE
from conf.schema import Config
from rollout.table import GameResult
from store.run import RunFolder


class Training:
    def __init__(self, config: Config, run: RunFolder, team: Team, state: RunState, progress: Progress) -> None:
        self._config = config
        self._run = run
        self._team = team
        self._progress = progress
        self._pipeline = Pipeline(config, team, state.update, state.tables)
        self._league = state.league  # as of the last evaluation
        self._evaluation = team.league.evaluate.remote(state.league) if state.league.pending else None
        self._seconds = state.seconds
        self._saved = state.update

    def run(self, interrupted: Callable[[], bool]) -> str | None:
        """Train until there is a reason to stop, and return it; None if interrupted. Either way it checkpoints."""
        config, pipeline = self._config, self._pipeline
        started = time.monotonic() - self._seconds
        while not (reason := self._reason_to_stop()) and not interrupted():
            metrics, results = pipeline.step(self._share_spent(reproducible=config.run.max_staleness == 0))
            before, self._seconds = self._seconds, time.monotonic() - started
            row = {"update": pipeline.version, "policy_version": pipeline.version, "seconds": self._seconds, **metrics}
            row |= {f"{count}_per_second": row[count] / (self._seconds - before) for count in ("decisions", "tokens")}
            self._run.append_metrics(row)
            spent = self._share_spent()
            self._progress.update(row, spent, self._seconds * (1 - spent) / spent)
            self._save_games(results)
            if RESPONSE in results:
                self._team.league.record.remote(results[RESPONSE])

            # An evaluation takes effect when the next begins, however soon it ended, so timing changes nothing.
            if config.league.eval_every and pipeline.version % config.league.eval_every == 0:
                self._conclude_evaluation()
                self._begin_evaluation()
                self.checkpoint()  # a champion is a checkpoint
            elif pipeline.version % config.run.checkpoint_every == 0:
                self.checkpoint()
            in_use = pipeline.snapshots_in_use() | set(self._league.snapshots())
            # Waited for, or it could overtake the next publication and drop it.
            ray.get(self._team.source.store.retain.remote(set(map(self._team.source.weights_id, in_use))))
        if self._saved != pipeline.version:
            self.checkpoint()
        return reason

    def close(self) -> None:
        """Give the last weights their chance at the title.

        No checkpoint follows, so a run that is later extended goes on exactly as though it had never stopped.
        """
        every, update = self._config.league.eval_every, self._pipeline.version
        self._conclude_evaluation()
        if 0 < every < update and update % every:
            self._begin_evaluation()
            self._conclude_evaluation()

    def _save_games(self, results: dict[str, list[GameResult]]) -> None:
        update = self._pipeline.version
        for member, games in results.items():
            for number, saved in enumerate(game.saved for game in games if game.saved):
                data = json.dumps({"agent": member, "update": update, **saved}).encode()
                self._run.write_bytes(f"games/{update:08d}-{member}-{number}.json.gz", gzip.compress(data, mtime=0))

    def _share_spent(self, *, reproducible: bool = False) -> float:
        """Of the budget that is nearest its end. A reproducible share ignores the clock if updates are limited."""
        updates, minutes = self._config.run.max_updates, self._config.run.minutes
        by_updates = self._pipeline.version / updates if updates else 0
        by_time = self._seconds / (60 * minutes) if minutes and not (reproducible and updates) else 0
        return min(max(by_updates, by_time), 1)

    def _reason_to_stop(self) -> str | None:
        return "its budget is spent" if self._share_spent() >= 1 else self._league.reason_to_stop(self._config)

    def _begin_evaluation(self) -> None:
        self._league = ray.get(self._team.league.nominate.remote(self._pipeline.version))
        self._evaluation = self._team.league.evaluate.remote(self._league)

    def _conclude_evaluation(self) -> None:
        if self._evaluation is None:
            return
        (conclusion, report), self._evaluation = ray.get(self._evaluation), None
        self._league = ray.get(self._team.league.conclude.remote(conclusion))
        self._run.write_json(f"evals/{report['update']:08d}.json", report)
        gate: dict[str, Any] = report["gate"]
        rating = report["snapshots"][gate["candidate"]]["rating"]["elo"]
        verdict = "is the new champion" if conclusion.promoted else "is not promoted"
        self._progress.say(f"{gate['candidate']}, rated {rating:.0f}, {verdict}: {gate['reason']}")
        if conclusion.promoted:
            self._run.set_champion(conclusion.champion.model_dump() | {"reason": gate["reason"]})

    def checkpoint(self) -> None:
        team, update = self._team, self._pipeline.version
        league, (members, optimiser) = ray.get([team.league.state.remote(), team.learner.state.remote()])
        names = list(league.snapshots())
        weights = ray.get([team.source.store.fetch.remote(team.source.weights_id(name)) for name in names])
        snapshots = dict(zip(names, weights, strict=True))
        state = RunState(update, self._seconds, league, self._pipeline.tables, members, snapshots, optimiser)
        self._run.write_checkpoint(update, *pack(self._config, state))
        protect = {snapshot.update for snapshot in (league.champion, *league.pending)}
        self._run.prune_checkpoints(self._config.run.keep_checkpoints, protect)
        self._saved = update
