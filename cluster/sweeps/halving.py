"""Early stopping by successive halving. It judges a setting by the mean of its seeds, and stops them all together.

Ray Tune's schedulers stop single trials, which would leave only the lucky seeds in each setting's mean.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

from ...conf.errors import ConfigError
from ...conf.schema import Config
from ...store.documents import Document
from ...store.run import RunFolder
from ...store.status import evaluations_of

RUNGS = (0.25, 0.5)  # the shares of the budget at which the worse half of the settings stops
METRICS = ("rating", "outcome", "solo_rate", "reward")


def check_metric(metric: str, configs: Sequence[Config]) -> None:
    """Refuse a metric that would not mean the same for each run."""
    if metric not in METRICS:
        raise ConfigError(f"--early-stop takes {', '.join(METRICS)} or none, and not {metric!r}.")
    if metric == "rating" and not all(config.league.eval_every and config.league.anchors for config in configs):
        raise ConfigError("--early-stop rating needs league.eval_every above 0, and some league.anchors.")
    for config in configs:
        first, games = configs[0], config.env.model_dump(exclude={"engine", "curriculum"})
        if games != first.env.model_dump(exclude={"engine", "curriculum"}):
            raise ConfigError("The runs differ in env, so early stopping has no common measure for them.")
        if metric != "rating" and (config.reward, config.league.opponents) != (first.reward, first.league.opponents):
            raise ConfigError(f"The runs differ in reward or opponents, so {metric} does not compare them. Use rating.")


def share_spent(config: Config, row: Document) -> float:
    """The share of its budget that a run had spent at a row of its metrics."""
    updates, minutes = config.run.max_updates or math.inf, config.run.minutes or math.inf
    return max(row["update"] / updates, row["seconds"] / 60 / minutes)


def has_reached(run: RunFolder, config: Config, rung: float) -> bool:
    rows = run.metrics()
    return bool(rows) and share_spent(config, rows[-1]) >= rung


def score_at(run: RunFolder, config: Config, metric: str, rung: float) -> float | None:
    """The last rating before the rung, or a metric's mean over the later half of the updates up to it."""
    rows = run.metrics()
    rows = rows[: 1 + next((n for n, row in enumerate(rows) if share_spent(config, row) >= rung), len(rows))]
    if rows and metric == "rating":
        # An evaluation is concluded only when the next begins. Later ones must not change the decision on a resume.
        reports = evaluations_of(run, rows[-1]["update"] - config.league.eval_every)
        return reports[-1]["snapshots"][reports[-1]["gate"]["candidate"]]["rating"]["elo"] if reports else None
    known = [row for row in rows[len(rows) // 2 :] if row.get(metric) is not None]
    weights = [1 if metric == "reward" else row["games"] for row in known]
    return fmean([row[metric] for row in known], weights) if known else None


def losers(scores: Mapping[str, Sequence[float | None]]) -> dict[str, float]:
    """The settings to stop, with their means. One that has no score yet goes on, and so does a tie with the median."""
    known = {setting: [one for one in own if one is not None] for setting, own in scores.items()}
    means = {setting: fmean(own) for setting, own in known.items() if own}
    kept = sorted(means.values(), reverse=True)[: math.ceil(len(means) / 2)]
    return {setting: mean for setting, mean in means.items() if mean < kept[-1]}
