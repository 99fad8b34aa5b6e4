"""A run's state between updates: whom to play, when to evaluate, when to checkpoint and when to stop.

The loop without Ray and the Ray driver both drive it: `begin`, then `plan` and `record` for each update, then `finish`.
"""

import gzip
import json
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...conf.league import RESPONSE
from ...conf.schema import Config
from ...league.evaluation import Evaluator
from ...league.state import Snapshot
from ...policies.base import Weights
from ...rollout.fragments import Plan
from ...rollout.game_batch import SELF, GameBatch, GameResult, Results
from ...rollout.samples import Samples
from ...store.run import RunFolder
from ..update import LearnerState
from .final_report import final_report
from .first_weights import warm_start
from .log import RunLog
from .state import RunState, pack


class Training:
    def __init__(
        self,
        config: Config,
        run: RunFolder,
        state: RunState,
        log: RunLog,
        first_weights: Weights | None = None,
        demonstrations: Samples | None = None,
    ) -> None:
        self.config, self.run, self.state, self.log = config, run, state, log
        self.first_weights, self.demonstrations = first_weights, demonstrations  # only a new run has them
        state.tables = {slot: games for slot, games in state.tables.items() if slot < config.rollout.actors}
        self._saved = state.update

    @property
    def weights(self) -> dict[str, Weights]:
        """The league's snapshots and the members' latest weights, by snapshot name."""
        return self.state.snapshots | {self._latest(member): one for member, one in self.state.members.items()}

    @property
    def progress(self) -> float:
        """The share of the budget that is spent, for schedules. A synchronous run ignores the clock if it can."""
        settings = self.config.run
        is_reproducible = settings.max_updates and not (settings.max_staleness and self.config.cluster.ray)
        return self._share_spent(by_clock=not is_reproducible)

    def warm_start(self, steps: Iterator[dict[str, float]]) -> None:
        assert self.demonstrations
        warm_start(self.run, steps, len(self.demonstrations), self.log)

    def begin(self, learner: LearnerState, evaluator: Evaluator) -> None:
        """Start the clock. An evaluation that was under way at the last checkpoint begins again."""
        is_resumed, self._evaluator = bool(self.state.members), evaluator
        self.log.log("resume" if is_resumed else "start")
        if is_resumed:
            self.log.say(f"Resumed at update {self.state.update}")
        _, self.state.members, self.state.optimiser = learner
        self._keep_snapshots()
        if self.state.league.pending:
            evaluator.begin(self.state.league.model_copy(deep=True))
        if self.demonstrations:
            self.checkpoint()
        self._started = time.monotonic() - self.state.seconds

    def reason_to_stop(self) -> str | None:
        return "its budget is spent" if self._share_spent() >= 1 else self.state.league.reason_to_stop(self.config)

    def plan(self, slot: int, update: int) -> Plan:
        """What a slot of games should play with the latest weights, for an update that may lie ahead."""
        config, probs = self.config, self.state.league.opponent_probs(self.config, update)
        names = set(probs).union(*probs.values()) - {SELF, *config.league.opponents.fixed}
        snapshots = {name: self._latest(name) if name in config.members else name for name in names}
        return Plan(slot, self.state.update, config.env.at(update), probs, snapshots)

    def record(
        self,
        metrics: Mapping[str, Any],
        played: Sequence[tuple[Plan, Results]],
        learner: LearnerState,
        games: Mapping[int, dict[str, GameBatch]],
    ) -> None:
        """Take in an update: write its metrics and games, and evaluate or checkpoint if that is due."""
        (update, members, optimiser), seconds = learner, time.monotonic() - self._started
        results: Results = {}
        for member, ended in (item for _, by_member in played for item in by_member.items()):
            results.setdefault(member, []).extend(ended)
        row = {"update": update, "policy_version": update, "seconds": seconds, **metrics}
        row["opponent_probabilities"] = played[-1][0].opponent_probs
        row |= _summarise([game for ended in results.values() for game in ended])
        row |= {f"{count}_per_second": row[count] / (seconds - self.state.seconds) for count in ("decisions", "tokens")}
        row |= {"dollars": self.log.dollars, "restarts": self.log.restarts}
        self.run.append_metrics(row)
        # Only now, or a checkpoint could be ahead of the metrics and a resume would leave a gap in them.
        self.state = replace(
            self.state, update=update, seconds=seconds, tables=dict(games), members=members, optimiser=optimiser
        )
        self.state.league.record(results.get(RESPONSE, ()))
        self._save_games(results)
        spent = self._share_spent()
        self.log.update(row, results, spent, seconds * (1 - spent) / spent)

        # An evaluation takes effect when the next begins, however soon it ended, so timing changes nothing.
        if (every := self.config.league.eval_every) and update % every == 0:
            self._conclude_evaluation()
            self._begin_evaluation()
            self.checkpoint()  # a champion is a checkpoint
        elif update % self.config.run.checkpoint_every == 0:
            self.checkpoint()

    def finish(self) -> None:
        """Evaluate the final weights, promote them if they pass the gate, and play the closing games.

        No checkpoint follows, so a run that is later extended goes on exactly as though it had never stopped. If the
        loop ended before the run had a reason to stop, this raises KeyboardInterrupt.
        """
        reason, every, update = self.reason_to_stop(), self.config.league.eval_every, self.state.update
        self.log.log("stop", reason=reason or "interrupted")
        if reason is None:
            self.log.say(f"Interrupted, and saved. To resume, start again with run.dir={self.run.path}")
            raise KeyboardInterrupt
        self.log.say(f"Training has stopped, because {reason}.")
        self._conclude_evaluation()
        if 0 < every < update and update % every:
            self._begin_evaluation()
            self._conclude_evaluation()
        final_report(self.config, self.run, self._evaluator, self.log)

    def save_if_new(self) -> None:
        if self._saved != self.state.update:
            self.checkpoint()

    def checkpoint(self) -> None:
        """Save the last update from this process's copy, so that a lost actor cannot block it."""
        state, started = replace(self.state, dollars=self.log.dollars, restarts=self.log.restarts), time.monotonic()
        self.run.write_checkpoint(state.update, *pack(self.config, state))
        protect = {snapshot.update for snapshot in (state.league.champion, *state.league.pending)}
        self.run.prune_checkpoints(self.config.run.keep_checkpoints, protect)
        self._saved = state.update
        self.log.checkpoint(state.update, time.monotonic() - started)

    def _latest(self, member: str) -> str:
        return Snapshot(member=member, update=self.state.update).name

    def _share_spent(self, *, by_clock: bool = True) -> float:
        """The share that is spent of whichever budget is nearest its end."""
        updates, minutes = self.config.run.max_updates, self.config.run.minutes
        by_updates = self.state.update / updates if updates else 0
        by_time = self.state.seconds / (60 * minutes) if minutes and by_clock else 0
        return min(max(by_updates, by_time), 1)

    def _save_games(self, results: Results) -> None:
        update = self.state.update
        for member, games in results.items():
            for number, saved in enumerate(game.saved for game in games if game.saved):
                data = json.dumps({"agent": member, "update": update, **saved}).encode()
                self.run.write_bytes(f"games/{update:08d}-{member}-{number}.json.gz", gzip.compress(data, mtime=0))

    def _keep_snapshots(self) -> None:
        self.state.snapshots = {name: self.weights[name] for name in self.state.league.snapshots()}

    def _begin_evaluation(self) -> None:
        self.state.league.nominate(self.config, self.state.update)
        self._keep_snapshots()
        self._evaluator.begin(self.state.league.model_copy(deep=True))

    def _conclude_evaluation(self) -> None:
        if not self.state.league.pending:
            return
        conclusion, report = self._evaluator.verdict()
        self.state.league.conclude(self.config, conclusion)
        self._keep_snapshots()
        self.run.write_json(f"evals/{report['update']:08d}.json", report)
        self.log.evaluation(report, conclusion)
        if conclusion.promoted:
            self.run.set_champion(conclusion.champion.model_dump() | {"reason": report["gate"]["reason"]})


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
