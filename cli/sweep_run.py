"""One run of a sweep, as a process. It reads its job from standard input, and ends at once if the sweep does."""

import json
import os
import signal
import sys
import threading

from ..cluster.sweeps.halving import share_spent
from ..cluster.sweeps.processes import INTERRUPTED, Job
from ..conf.load import Settings
from ..store.documents import Document
from .api import train_with
from .main import mistakes_explained


def _end_with_the_sweep() -> None:
    os.read(0, 1)  # returns when the sweep's end of the pipe closes
    os._exit(INTERRUPTED)


def main() -> None:
    job = Job.model_validate(json.loads(sys.stdin.readline()))
    threading.Thread(target=_end_with_the_sweep, daemon=True).start()
    settings, paused = Settings(job.settings, job.origin), threading.Event()
    config = settings.config()

    def pause_if_due(row: Document) -> None:
        if job.pause_at and job.pause_at <= share_spent(config, row) < 1 and not paused.is_set():
            paused.set()
            print(f"Pausing at update {row['update']}, until the other settings get here.")
            for stream in (1, 2):  # the run's advice on resuming would mislead, since the sweep will resume it
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            signal.raise_signal(signal.SIGTERM)

    try:
        with mistakes_explained():
            train_with(settings, pause_if_due)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


if __name__ == "__main__":
    main()
