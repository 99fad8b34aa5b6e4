"""Each event of a run goes to the terminal, the JSON log and the exports."""

import json
import sys
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from ...conf.schema import Config
from ...league.state import Conclusion
from ...rollout.games import Results
from ...store.documents import plain
from ...store.recovery import DRIVER_LOG
from ...store.run import RunFolder
from .progress import Progress
from .state import RunState

LOG = DRIVER_LOG


class RunLog:
    def __init__(
        self, config: Config, run: RunFolder, state: RunState, progress: Progress, export: Callable[[Any], None]
    ) -> None:
        self.run_id, self.version, self.say = str(run.path), state.update, progress.say
        self.restarts, self.dollars = state.restarts, state.dollars  # only a cluster adds to them
        self._config, self._run, self._progress, self._export = config, run, progress, export

    def log(self, event: str, **fields: object) -> None:
        self._log_all(event, [fields])

    def _log_all(self, event: str, entries: Iterable[Mapping[str, object]]) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        common = {"time": now, "event": event, "run": self.run_id, "version": self.version}
        if lines := "".join(f"{json.dumps(plain({**common, **entry}))}\n" for entry in entries):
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
