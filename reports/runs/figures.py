"""Which charts a report has, and the series in each."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...envs.rewards import LEVELS
from ...store.documents import Document
from . import charts
from .reading import Run

Columns = Callable[[Document], Mapping[str, Any]]  # a row's values, by series


class Chart(NamedTuple):
    title: str
    caption: str
    picture: str | None


def sections(runs: Sequence[Run]) -> dict[str, list[Chart]]:
    def chart(title: str, caption: str, columns: str | Columns) -> Chart:
        return Chart(title, caption, charts.curves(series(runs, columns)))

    def for_each(shown: Sequence[Run], title: str, caption: str, columns: Columns) -> list[Chart]:
        """A chart with many curves would be illegible with several runs in it."""
        return [
            Chart(f"{title} {_label(runs, run, '')}", caption, charts.curves(series([run], columns))) for run in shown
        ]

    talking = [run for run in runs if run.manifest["config"]["env"]["press_rounds"]]
    has_tokens = any(run.last.get("tokens") for run in runs)
    found = {
        "Learning": [
            chart("Reward", "Per turn (PPO) or per fork (GRPO), without the MEP bonus", "reward"),
            chart("Outcome", "Of the training games that ended, from 0 to 1", "outcome"),
            chart("Solo rate", "Share of those games won outright", "solo_rate"),
            chart("Entropy", "Nats per choice", "entropy"),
            chart("KL from the sampler", "Nats per choice", "kl"),
            chart("Value loss", "Mean over the update's steps", "value_loss"),
            *for_each(talking, "Reward levels", "Before their weights", _levels),
        ],
        "Strength": [
            Chart("Rating", "Elo, with random play at 0, and its 95% interval", charts.bands(ratings(runs))),
            *for_each(runs, "Outcome by opponent", "In training, whose opponents change", _by_opponent),
        ],
        "Population": [
            chart("Population entropy", "PE and its upper bound PD, in nats per choice", _population),
            *(one for run in runs for one in _pairwise_kl(run, _label(runs, run, ""))),
        ],
        "Throughput": [
            chart("Decisions per second", "Orders trained on", "decisions_per_second"),
            *([chart("Tokens per second", "Answer tokens trained on", "tokens_per_second")] if has_tokens else []),
            chart("Learner's time", "Seconds per update", "learner_seconds"),
        ],
    }
    return {title: [one for one in own if one.picture] for title, own in found.items()}


def series(runs: Sequence[Run], columns: str | Columns) -> dict[str, list[tuple[float, float, float]]]:
    found: dict[str, list[tuple[float, float, float]]] = {}
    for run in runs:
        for row in run.rows:
            # Games end in waves, and those that end between them are defeats, so a plain mean would be too low.
            weight = row["games"] if columns in ("outcome", "solo_rate", _by_opponent) else 1
            for name, value in ({"": row.get(columns)} if isinstance(columns, str) else columns(row)).items():
                if isinstance(value, int | float):
                    found.setdefault(_label(runs, run, name), []).append((row["update"], value, weight))
    return found


def ratings(runs: Sequence[Run]) -> dict[str, list[tuple[float, float, float, float]]]:
    found: dict[str, list[tuple[float, float, float, float]]] = {}
    for run in runs:
        for report in run.evaluations:
            for snapshot, entry in report["snapshots"].items():
                (member, _, update), rating = snapshot.rpartition(".v"), entry["rating"]
                point = int(update), rating["elo"], rating["low"], rating["high"]
                found.setdefault(_label(runs, run, member), []).append(point)
    return found


def _label(runs: Sequence[Run], run: Run, name: str) -> str:
    return f"{run.name} {name}".strip() if len(runs) > 1 else name


def _levels(row: Document) -> dict[str, Any]:
    return {level: row.get(f"reward_{level}") for level in LEVELS}


def _population(row: Document) -> dict[str, Any]:
    return {"PE": row.get("population_entropy"), "PD": row.get("population_diversity")}


def _by_opponent(row: Document) -> dict[str, float]:
    """Snapshots come and go, so they share a curve."""
    kinds: dict[str, list[float]] = {}
    for name, outcome in (row.get("outcome_by_opponent") or {}).items():
        kinds.setdefault("snapshots" if ".v" in name else "members" if "-" in name else name, []).append(outcome)
    return {kind: float(np.mean(outcomes)) for kind, outcomes in kinds.items()}


def _pairwise_kl(run: Run, label: str) -> Iterator[Chart]:
    row = next((row for row in reversed(run.rows) if row.get("pairwise_kl")), None)
    if row and len(row["pairwise_kl"]) > 1:
        names = [f"member-{number}" for number in range(len(row["pairwise_kl"]))]
        picture = charts.heat_map(np.array(row["pairwise_kl"], float), names)
        yield Chart(f"Pairwise KL {label}", f"KL(row, column) at update {row['update']}, in nats per choice", picture)
