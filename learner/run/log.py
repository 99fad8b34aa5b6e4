"""Each event of a run goes to the terminal, which shows one live line of progress, the JSON log and the exports."""

import json
import math
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, Self, TextIO

import rich.progress
from rich.console import Console
from rich.table import Column

from ...conf.schema import Config
from ...league.state import Conclusion
from ...rollout.games import Results
from ...store.documents import plain
from ...store.resuming import DRIVER_LOG
from ...store.run import RunFolder
from .state import RunState

SECONDS_BETWEEN_LINES = 10
LOG = DRIVER_LOG


class Progress:
    """The terminal's output. What cannot be written is dropped, and a closed pipe calls `on_broken_pipe`."""

    def __init__(self, on_broken_pipe: Callable[[], None] = lambda: None) -> None:
        self._on_broken_pipe = on_broken_pipe
        console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._live = rich.progress.Progress(
            rich.progress.BarColumn(bar_width=10),
            rich.progress.TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True)),
            console=console,
            refresh_per_second=2,
            disable=not (console.is_interactive and sys.stdout.isatty()),
        )
        self._task = self._live.add_task("", total=1, visible=False)
        self._printed_at = -math.inf
        self._unprinted = ""

    def __enter__(self) -> Self:
        if not self._live.disable:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live.disable:
            self._flush()
        else:
            with self.writing(sys.stdout):
                self._live.stop()

    @contextmanager
    def writing(self, stream: TextIO) -> Iterator[None]:
        """A closed terminal or pipe must not end a run before it has saved."""
        try:
            yield
        except OSError as error:
            with open(os.devnull, "wb") as nowhere:  # or Python would fail on the same text again as it exits
                os.dup2(nowhere.fileno(), stream.fileno())
            if isinstance(error, BrokenPipeError):
                self._on_broken_pipe()

    def say(self, text: str) -> None:
        self._flush()
        with self.writing(sys.stdout):
            if self._live.disable:
                print(text, flush=True)
            else:
                self._live.console.print(text)

    def update(self, row: Mapping[str, Any], fraction_done: float, seconds_left: float | None) -> None:
        """`row` is a row of metrics.jsonl."""
        line = _describe(row, fraction_done, seconds_left)
        self._live.update(self._task, completed=fraction_done, description=line, visible=True)
        if self._live.disable:
            self._unprinted = line
            if time.monotonic() - self._printed_at >= SECONDS_BETWEEN_LINES:
                self._flush()

    def _flush(self) -> None:
        if self._unprinted:
            with self.writing(sys.stdout):
                print(self._unprinted, flush=True)
            self._unprinted, self._printed_at = "", time.monotonic()


def _describe(row: Mapping[str, Any], fraction_done: float, seconds_left: float | None) -> str:
    parts = [f"{min(fraction_done, 1):.0%}", f"update {row['update']}"]
    if _is_known(rate := row.get("decisions_per_second", math.nan)):
        parts.append(f"{rate:,.{0 if rate >= 100 else 1}f} decisions/s")
    if _is_known(likelihood := row.get("held_out_log_likelihood")):
        parts.append(f"held-out log-likelihood {likelihood:.3f}")
    elif _is_known(reward := row.get("reward")):
        parts.append(f"reward {reward:.3f}")
    if seconds_left is not None and math.isfinite(seconds_left):
        minutes, seconds = divmod(round(max(seconds_left, 0)), 60)
        parts.append(f"{minutes}:{seconds:02d} left")
    return "  ".join(parts)


def _is_known(value: Any) -> bool:
    return value is not None and math.isfinite(value)


class RunLog:
    def __init__(
        self, config: Config, run: RunFolder, state: RunState, progress: Progress, export: Callable[[Any], None]
    ) -> None:
        self.run_id, self.version, self.say = str(run.path), state.update, progress.say
        self.restarts, self.dollars = state.restarts, state.dollars  # only a cluster adds to them
        self._config, self._run, self._progress, self._export = config, run, progress, export

    def log(self, event: str, **fields: object) -> None:
        self._log_all(event, [plain(fields)])

    def _log_all(self, event: str, entries: Iterable[Mapping[str, object]]) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        common = {"time": now, "event": event, "run": self.run_id, "version": self.version}
        if lines := "".join(f"{json.dumps({**common, **entry})}\n" for entry in entries):
            self._run.append_log(LOG, lines.encode())
            if self._config.monitor.print_log and event != "game":
                with self._progress.writing(sys.stderr):
                    print(lines, end="", file=sys.stderr, flush=True)

    def update(self, row: Mapping[str, Any], results: Results, spent: float, left: float) -> None:
        """Report an update. `spent` is the share of the budget that is used, and `left` the seconds that remain."""
        self.version = row["update"]
        self._progress.update(row, spent, left)
        self._export(row)
        self.log("update", **{name: row[name] for name in ("reward", "decisions", "games", "staleness")})
        games = ((member, game) for member, own in results.items() for game in own)
        self._log_all(
            "game", ({"game": g.id, "member": m, "opponent": g.opponent, "outcome": g.outcome} for m, g in games)
        )

    def evaluation(self, report: Mapping[str, Any], conclusion: Conclusion) -> None:
        gate = report["gate"]
        rating = report["snapshots"][gate["candidate"]]["rating"]["elo"]
        verdict = "is the new champion" if conclusion.promoted else "is not promoted"
        self.say(f"{gate['candidate']}, rated {rating:.0f}, {verdict}: {gate['reason']}")
        self.log("evaluation", candidate=gate["candidate"], rating=rating, promoted=conclusion.promoted)

    def checkpoint(self, update: int, seconds: float) -> None:
        self.log("checkpoint", version=update, seconds=seconds)
