"""Which charts a report has, and the series in each."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...envs.rewards import LEVELS
from ...league.ratings import LIMIT
from ...store.documents import Document
from . import charts
from .reading import Run

Columns = Callable[[Document], Mapping[str, Any]]  # a row's values, by series


class Chart(NamedTuple):
    title: str
    caption: str
    picture: str | None


OUTCOME = "Of the training games that ended, from 0 to 1. Par is an even share of the centres"
CLOSING = "A diamond marks the closing games"
# The title, the caption and the column of each chart that has one curve.
LEARNING = (
    ("Reward", "Per turn (PPO) or per fork (GRPO), without the MEP bonus", "reward"),
    ("Outcome", OUTCOME, "outcome"),
    ("Solo rate", "Share of those games won outright", "solo_rate"),
    ("Entropy", "Nats per choice", "entropy"),
    ("KL from the sampler", "Nats per choice", "kl"),
    ("KL from the teacher", "Nats per order, in distillation", "teacher_kl"),
    ("Held-out log-likelihood", "Per recorded order, in imitation", "held_out_log_likelihood"),
    ("Value loss", "Mean over the update's steps", "value_loss"),
)
PRESS = (
    ("Promises kept", "Share of the members' promises", "promises_kept_rate"),
    ("Honest labels", "Share of their labelled messages that make a promise", "honest_label_rate"),
    ("Betrayals", "Per turn", "betrayal_rate"),
)
THROUGHPUT = (
    ("Decisions per second", "Orders trained on", "decisions_per_second"),
    ("Tokens per second", "Answer tokens trained on", "tokens_per_second"),
    ("Learner's time", "Seconds per update", "learner_seconds"),
)
_USUAL_OPPONENTS = ("random", "greedy", "dumbbot", "dumbbot_plus", "dumbbot_dipnet", "self", "snapshots", "members")


def sections(run: Run) -> dict[str, list[Chart]]:
    """The charts of a run's own page. All share the axis of updates, and those of outcomes share their scale."""
    frame = charts.Frame(x=charts.limits([np.array([0, run.last.get("update", 0)])]))
    outcomes = [*series(run, "outcome").values(), *series(run, by_opponent).values()]
    scale = frame._replace(
        y=charts.limits([np.array(one)[:, 1] for one in outcomes], run.par_outcome), par=run.par_outcome
    )

    def chart(title: str, caption: str, columns: str | Columns, frame: charts.Frame = frame) -> Chart:
        return Chart(title, caption, charts.curves(series(run, columns), scale if columns == "outcome" else frame))

    by_colour = scale._replace(colours=opponent_colours(run))
    found = {
        "Learning": [
            *(chart(*one) for one in LEARNING),
            *([chart("Reward levels", "Before their weights", _levels)] if run.has_press else []),
        ],
        "Press": [chart(*one) for one in PRESS],
        "Strength": [
            *_strength(run, frame),
            chart("Outcome by opponent", "In training, whose opponents change", by_opponent, by_colour),
        ],
        "Population": [
            chart("Population entropy", "PE and its upper bound PD, in nats per choice", _population),
            *pairwise_kl([run]),
            *cross_play([run]),
        ],
        "Throughput": [chart(*one) for one in throughput([run])],
    }
    return {title: [one for one in own if one.picture] for title, own in found.items()}


def _strength(run: Run, frame: charts.Frame) -> Iterator[Chart]:
    """Ratings and scores, at each evaluation and in the closing games."""
    closing, scores, end = {}, dict[str, list[tuple[float, ...]]](), run.last.get("update", 0)

    def mark(point: tuple[float, ...]) -> charts.Band:
        return charts.Band(*np.array(point, float)[:, None])

    if run.final and run.closing:
        closing = {run.final["agent"].rpartition(".v")[0]: mark(_rating_point(end, run.final["rating"]))}
    caption = f"Elo, with random play at 0, and its 95% interval. {CLOSING}"
    yield Chart("Rating", caption, charts.bands(ratings(run), frame._replace(closing=closing)))

    for report in run.evaluations:
        for name, result in report["snapshots"][report["gate"]["candidate"]]["results"].items():
            scores.setdefault(name, []).append(_score_point(report["update"], result))
    closing = {name: mark(_score_point(end, result)) for name, result in run.closing.items()}
    frame = frame._replace(colours=opponent_colours(run), par=run.par_score, closing=closing)
    caption = f"The best member's sum-of-squares score against each opponent, and its 95% interval. {CLOSING}"
    yield Chart("Score", caption, charts.bands(scores, frame))


def _score_point(update: int, result: Document) -> tuple[float, ...]:
    return update, result["sum_of_squares"], *result["intervals"]["sum_of_squares"]


def _rating_point(update: int, rating: Document) -> tuple[float, ...]:
    """An end that the games leave open is not drawn, since it would flatten the rest of the chart."""
    return update, rating["elo"], *(rating[end if abs(rating[end]) < LIMIT else "elo"] for end in ("low", "high"))


def throughput(runs: Sequence[Run]) -> list[tuple[str, str, str]]:
    has_tokens = any(run.last.get("tokens") for run in runs)
    return [one for one in THROUGHPUT if has_tokens or one[2] != "tokens_per_second"]


def opponent_colours(run: Run) -> dict[str, str]:
    """The usual opponents have the same colour in every report, and the others take those that are left."""
    met = dict.fromkeys(name for row in (*map(by_opponent, run.rows), run.results[1]) for name in row)
    usual = {name: colour for name, colour in zip(_USUAL_OPPONENTS, charts.COLOURS, strict=False) if name in met}
    left = iter([colour for colour in reversed(charts.COLOURS) if colour not in usual.values()])
    return {name: usual.get(name) or next(left, charts.GREY) for name in met}


def series(run: Run, columns: str | Columns) -> dict[str, list[tuple[float, float, float]]]:
    """The points of each curve. A single column gives one curve, whose name is empty."""
    found: dict[str, list[tuple[float, float, float]]] = {}
    for row in run.rows:
        # Games end in waves, and those that end between them are defeats, so a plain mean would be too low.
        weight = row["games"] if columns in ("outcome", "solo_rate", by_opponent) else 1
        for name, value in ({"": row.get(columns)} if isinstance(columns, str) else columns(row)).items():
            if isinstance(value, int | float):
                found.setdefault(name, []).append((row["update"], value, weight))
    return found


def ratings(run: Run) -> dict[str, list[tuple[float, ...]]]:
    """Each member's snapshots. A champion is rated again at later evaluations, and its last rating stands."""
    found: dict[str, list[tuple[float, ...]]] = {}
    rated = {name: entry["rating"] for report in run.evaluations for name, entry in report["snapshots"].items()}
    for snapshot, rating in rated.items():
        member, _, update = snapshot.rpartition(".v")
        found.setdefault(member, []).append(_rating_point(int(update), rating))
    return found


def _levels(row: Document) -> dict[str, Any]:
    return {level: row.get(f"reward_{level}") for level in LEVELS}


def _population(row: Document) -> dict[str, Any]:
    return {"PE": row.get("population_entropy"), "PD": row.get("population_diversity")}


def by_opponent(row: Document) -> dict[str, float]:
    """The mean outcome against each kind of opponent. Snapshots come and go, so they count as one kind."""
    kinds: dict[str, list[float]] = {}
    for name, outcome in (row.get("outcome_by_opponent") or {}).items():
        kinds.setdefault("snapshots" if ".v" in name else "members" if "-" in name else name, []).append(outcome)
    return {kind: sum(outcomes) / len(outcomes) for kind, outcomes in kinds.items()}


def pairwise_kl(runs: Sequence[Run]) -> Iterator[Chart]:
    """A heat map for each run with a population, all on one scale."""
    rows = ((run, next((row for row in reversed(run.rows) if row.get("pairwise_kl")), None)) for run in runs)
    found = [
        (run, row, np.array(row["pairwise_kl"], float)) for run, row in rows if row and len(row["pairwise_kl"]) > 1
    ]
    most = max((np.nanmax(values, initial=0) for *_, values in found), default=0)
    for run, row, values in found:
        picture = charts.heat_map(values, [f"member-{number}" for number in range(len(values))], most)
        caption = f"KL(row, column) at update {row['update']}, in nats per choice"
        yield Chart("Pairwise KL", f"{run.name}: {caption}" if len(runs) > 1 else caption, picture)


def cross_play(runs: Sequence[Run]) -> Iterator[Chart]:
    """A heat map for each run whose members played in teams, all on one scale."""
    found = [(run, run.portrait) for run in runs if run.portrait and "cross_play" in run.portrait]
    most = max((np.max(stats["cross_play"]) for _, stats in found), default=0)
    for run, stats in found:
        values = np.array(stats["cross_play"], float)
        names = [name.partition(".v")[0] for name in stats["openings"]][: len(values)]
        caption = f"Each pair's score as a team, in {stats['attempts']} games"
        picture = charts.heat_map(values, names, most)
        yield Chart("Cross-play", f"{run.name}: {caption}" if len(runs) > 1 else caption, picture)
