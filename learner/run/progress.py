"""A run's progress: one live line in a terminal, and a plain line now and then in a log."""

import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self, TextIO

import rich.progress
from rich.console import Console
from rich.table import Column

SECONDS_BETWEEN_LINES = 10


class Progress:
    """Output that can no longer be written is dropped. `on_broken_pipe` hears when its reader has gone."""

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
    if _is_known(reward := row.get("reward")):
        parts.append(f"reward {reward:.3f}")
    if seconds_left is not None and _is_known(seconds_left):
        minutes, seconds = divmod(round(max(seconds_left, 0)), 60)
        parts.append(f"{minutes}:{seconds:02d} left")
    return "  ".join(parts)


def _is_known(value: Any) -> bool:
    return value is not None and math.isfinite(value)
