"""Each run of a sweep has a process of its own, so that even a crash ends only that run."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Literal

from pydantic import BaseModel

from ...conf.origin import Origin
from ...conf.trees import Tree

INTERRUPTED = 130  # the exit status of a run that was stopped and can go on
Ending = Literal["finished", "interrupted", "failed"]


class Job(BaseModel):
    """What `detente.cli.sweep_run` reads from its standard input."""

    settings: Tree
    origin: Origin
    pause_at: float | None = None  # a share of the budget


class RunProcess:
    def __init__(self, name: str, job: Job, variables: Mapping[str, str]) -> None:
        self.name, self._error, self._last_line, self._is_asked_to_stop = name, "", "", False
        path = os.pathsep.join(one or os.getcwd() for one in sys.path)  # the same Détente, and the same plug-ins
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "detente.cli.sweep_run"],
            env={**os.environ, **variables, "PYTHONPATH": path},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,  # or a terminal's Ctrl-C would reach it twice
        )
        assert self._process.stdin
        print(json.dumps(job.model_dump()), file=self._process.stdin, flush=True)
        self._relay = threading.Thread(target=self._print_output, daemon=True)
        self._relay.start()

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def interrupt(self) -> None:
        if not self._is_asked_to_stop:
            self._is_asked_to_stop = True
            self._process.terminate()

    def close(self) -> tuple[Ending, str | None]:
        """End the process if it is still alive. Returns how it ended, and any error."""
        self._process.kill()
        status = self._process.wait()
        self._relay.join(timeout=5)
        assert self._process.stdin
        self._process.stdin.close()
        if status in (INTERRUPTED, -signal.SIGTERM) or (status and self._is_asked_to_stop):
            return "interrupted", None
        if status < 0:
            return "failed", f"Its process was ended by {signal.Signals(-status).name}."
        return ("failed", self._error or self._last_line) if status else ("finished", None)

    def _print_output(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            for line in filter(None, map(str.rstrip, output)):
                self._last_line = line
                self._error = line.removeprefix("Error: ") if line.startswith("Error: ") else self._error
                print(f"[{self.name}] {line}\n", end="", flush=True)


def run_jobs(
    jobs: Mapping[str, Job], at_once: int, variables: Mapping[str, str], interrupted: Callable[[], bool]
) -> Iterator[tuple[str, Ending, str | None]]:
    """Run the jobs in order, some at a time, and yield each one's name, ending and error as it ends."""
    waiting, running = list(jobs), list[RunProcess]()
    try:
        while running or (waiting and not interrupted()):
            while waiting and len(running) < at_once and not interrupted():
                name = waiting.pop(0)
                running.append(RunProcess(name, jobs[name], variables))
            for process in list(running):
                if process.has_ended():
                    running.remove(process)
                    yield process.name, *process.close()
                elif interrupted():
                    process.interrupt()
            time.sleep(0.1)
    except GeneratorExit:  # the caller failed, as when its terminal has closed, and the runs can still save
        for process in running:
            process.interrupt()
        while not all(process.has_ended() for process in running):
            time.sleep(0.1)
        raise
    finally:
        for process in running:
            process.close()
