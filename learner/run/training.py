"""A run's state between updates: whom to play, when to evaluate, when to checkpoint and when to stop.

The loop without Ray and the Ray driver both drive it: `begin`, then `plan` and `record` for each update, then `finish`.
"""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from ...conf.league import RESPONSE
from ...conf.schema import Config
from ...league.evaluator import Evaluator
from ...league.state import Snapshot
from ...policies.base import Weights
from ...reports.runs.reading import SAMPLE_GROUPS
from ...rollout.fragments import Plan
from ...rollout.games import SELF, GameBatch, Results
from ...rollout.samples import Samples
from ...store.errors import StoreError
from ...store.resuming import mend_champion
from ...store.run import RunFolder
from ..update import LearnerState
from .interrupts import Interrupts
from .log import SECONDS_BETWEEN_LINES, RunLog
from .results import by_member, final_report, save_games, summarise
from .state import RunState, pack


class Training:
    def __init__(
        self,
        config: Config,
        run: RunFolder,
        state: RunState,
        log: RunLog,
        first_weights: Weights | None,
        demonstrations: Samples | None,
        interrupts: Interrupts,
    ) -> None:
        self.config, self.run, self.state, self.log = config, run, state, log
        self.first_weights, self.demonstrations, self.interrupts = first_weights, demonstrations, interrupts
        self._is_resumed = bool(state.members)
        state.games = {slot: games for slot, games in state.games.items() if slot < config.rollout.actors}
        self._saved, self._saved_at = state.update, time.monotonic()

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

    def warm_start(
        self, steps: Callable[[Samples, int], Iterator[dict[str, float]]], learner: Callable[[], LearnerState]
    ) -> None:
        """Follow the learner's steps of imitation, if the run has any left. Checkpoint 0 holds their progress."""
        if not self.demonstrations:
            return
        losses, turns = list(self.state.warm_start), len(self.demonstrations)
        self.log.say(f"Warm start on {turns:,} turns" + (f", from step {len(losses)}" if losses else ""))
        started = said = time.monotonic()
        with self.interrupts.held():
            for step in steps(self.demonstrations, len(losses)):
                losses.append(step["loss"])
                if (is_last := step["done"] == 1) or time.monotonic() - said >= SECONDS_BETWEEN_LINES:
                    self.log.say(f"  {step['done']:.0%}  loss {step['loss']:.3f} per order")
                    said = time.monotonic()
                if is_last:
                    figures = {"turns": turns, "seconds": time.monotonic() - started, "losses": losses}
                    self.run.write_json("evals/warm-start.json", figures)
                if (is_stopping := self.interrupts.is_asked) or is_last or self._is_checkpoint_old():
                    _, self.state.members, self.state.optimiser = learner()
                    self.state.warm_start = () if is_last else tuple(losses)
                    self._keep_snapshots()
                    self.checkpoint()
                if is_stopping:
                    self._say_interrupted()
                    self.interrupts.check()
        self.demonstrations = None

    def begin(self, learner: LearnerState, evaluator: Evaluator) -> None:
        """Start the clock. An evaluation that was under way at the last checkpoint begins again."""
        self._evaluator = evaluator
        self.log.log("resume" if self._is_resumed else "start")
        if self._is_resumed:
            self.log.say(f"Resumed at update {self.state.update}")
        _, self.state.members, self.state.optimiser = learner
        self._keep_snapshots()
        if self.state.league.pending:
            evaluator.begin(self.state.league.model_copy(deep=True))
        self._started = time.monotonic() - self.state.seconds
        if self._is_evaluation_due():  # the run was stopped while it waited for a verdict
            with self.interrupts.held():
                self._evaluate()

    @contextmanager
    def saved_on_exit(self) -> Iterator[None]:
        """However the block ends, the last update is saved, unless a second Ctrl-C gives that up."""
        with self.interrupts.held():
            try:
                with self.interrupts.held(False):
                    yield
            except KeyboardInterrupt:
                if not self.interrupts.is_forced:
                    self.save_if_new()
                    self._say_interrupted()
                raise
            except BaseException:
                with suppress(StoreError):  # it would hide the cause
                    self.save_if_new()
                raise
            self.save_if_new()

    @property
    def is_over_dollars(self) -> bool:
        return self.log.dollars >= (self.config.run.max_dollars or math.inf)

    def reason_to_stop(self) -> str | None:
        return "its budget is spent" if self._share_spent() >= 1 else self.state.league.reason_to_stop(self.config)

    def plan(self, slot: int, update: int) -> Plan:
        """Plan one rollout actor's next fragment. It plays the latest weights, for an update that may lie ahead."""
        config, probs = self.config, self.state.league.opponent_probs(self.config, update)
        names = set(probs).union(*probs.values()) - {SELF, *config.league.opponents.fixed}
        snapshots = {name: self._latest(name) if name in config.members else name for name in names}
        return Plan(slot, self.state.update, config.env.at(update), probs, snapshots)

    def record(
        self,
        metrics: Mapping[str, Any],
        played: Sequence[tuple[Plan, Results]],
        learner: LearnerState,
        games: Mapping[int, Mapping[str, GameBatch]],
    ) -> None:
        """Take in an update: write its metrics and games, and evaluate or checkpoint if that is due."""
        (update, members, optimiser), seconds = learner, time.monotonic() - self._started
        row, results = {"update": update, "policy_version": update, "seconds": seconds, **metrics}, by_member(played)
        row |= {"opponent_probabilities": played[-1][0].opponent_probs, **summarise(results)}
        row |= {f"{count}_per_second": row[count] / (seconds - self.state.seconds) for count in ("decisions", "tokens")}
        row |= {"dollars": self.log.dollars, "restarts": self.log.restarts}
        with self.interrupts.held():
            if group := row.pop("sample_group", None):
                self.run.write_json(f"{SAMPLE_GROUPS}/{update:08d}.json", {"update": update, **group})
            self.run.append_metrics(row)
            # Only now, or a checkpoint could be ahead of the metrics and a resume would leave a gap in them.
            self.state = replace(
                self.state, update=update, seconds=seconds, games=dict(games), members=members, optimiser=optimiser
            )
            self.state.league.record(results.get(RESPONSE, ()))
            save_games(self.run, update, results)
            spent = self._share_spent()
            self.log.update(row, results, spent, seconds * (1 - spent) / spent if spent else math.inf)
            if self._is_evaluation_due():
                self._evaluate()
            elif update % self.config.run.checkpoint_every == 0:
                self.checkpoint()
            self.save_if_old()
        self.interrupts.check()

    def finish(self) -> None:
        """Evaluate the final weights, promote them if they pass the gate, and play the closing games.

        No checkpoint follows, so a run that is later extended goes on exactly as though it had never stopped. If the
        loop ended before the run had a reason to stop, this raises KeyboardInterrupt.
        """
        reason, every, update = self.reason_to_stop(), self.config.league.eval_every, self.state.update
        if reason is None:
            self._say_interrupted()
            raise KeyboardInterrupt
        self.log.log("stop", reason=reason)
        self.log.say(f"Training has stopped, because {reason}.")
        self._conclude_evaluation()
        if 0 < every < update and update % every:
            self._begin_evaluation()
            self._conclude_evaluation()
        mend_champion(self.run, self.state.league.champion.model_dump())
        final_report(self.config, self.run, self._evaluator, self.log)

    def save_if_new(self) -> None:
        if self._saved != self.state.update:
            self.checkpoint()

    def save_if_old(self) -> None:
        if self._is_checkpoint_old():
            self.save_if_new()

    def checkpoint(self) -> None:
        """Save the last update. It calls no actor, so a lost one cannot block it."""
        state, started = replace(self.state, dollars=self.log.dollars, restarts=self.log.restarts), time.monotonic()
        with self.interrupts.held():
            self.run.write_checkpoint(state.update, *pack(self.config, state))
            self._saved, self._saved_at = state.update, time.monotonic()
        protect = {snapshot.update for snapshot in (state.league.champion, *state.league.pending)}
        self.run.prune_checkpoints(self.config.run.keep_checkpoints, protect)
        self.log.checkpoint(state.update, time.monotonic() - started)

    def _is_checkpoint_old(self) -> bool:
        return time.monotonic() - self._saved_at >= 60 * (self.config.run.checkpoint_minutes or math.inf)

    def _say_interrupted(self) -> None:
        if not self.is_over_dollars:  # the driver stops a run in this way, and explains that itself
            self.log.log("stop", reason="interrupted")
            self.log.say(f"Interrupted, and saved. To resume, start again with run.dir={self.run.path}")

    def _latest(self, member: str) -> str:
        return Snapshot(member=member, update=self.state.update).name

    def _share_spent(self, *, by_clock: bool = True) -> float:
        """The share that is spent of whichever budget is nearest its end."""
        updates, minutes = self.config.run.max_updates, self.config.run.minutes
        if not updates and not minutes:
            return min(self.log.dollars / (self.config.run.max_dollars or math.inf), 0.999)  # the driver stops it
        by_updates = self.state.update / updates if updates else 0
        by_time = self.state.seconds / (60 * minutes) if minutes and by_clock else 0
        return min(max(by_updates, by_time), 1)

    def _keep_snapshots(self) -> None:
        self.state.snapshots = {name: self.weights[name] for name in self.state.league.snapshots()}

    def _is_evaluation_due(self) -> bool:
        every, update = self.config.league.eval_every, self.state.update
        has_begun = any(snapshot.update == update for snapshot in self.state.league.pending)
        return bool(every and update and update % every == 0 and not has_begun)

    def _evaluate(self) -> None:
        """An evaluation takes effect when the next begins, however soon it ended, so timing changes nothing."""
        self._conclude_evaluation()
        self._begin_evaluation()
        self.checkpoint()  # a snapshot that is promoted is played from its checkpoint

    def _begin_evaluation(self) -> None:
        self.state.league.nominate(self.config, self.state.update)
        self._keep_snapshots()
        self._evaluator.begin(self.state.league.model_copy(deep=True))

    def _conclude_evaluation(self) -> None:
        if not self.state.league.pending:
            return
        with self.interrupts.held(False):  # a verdict can take longer than SIGTERM leaves
            conclusion, report = self._evaluator.verdict()
        self.run.write_json(f"evals/{report['update']:08d}.json", report)
        if conclusion.promoted:
            self.run.set_champion(conclusion.champion.model_dump() | {"reason": report["gate"]["reason"]})
        # Only now, so that a checkpoint after a failed write still has this evaluation pending.
        self.state.league.conclude(self.config, conclusion)
        self._keep_snapshots()
        self.log.evaluation(report, conclusion)
