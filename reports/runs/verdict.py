"""Which setting is better, and how surely."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from statistics import fmean
from typing import NamedTuple

from ...store.documents import Document
from .groups import Group, Lead, Sample, lead_of, seeds_needed
from .reading import Run

# A difference in one of these changes the test itself, and not only the agent that takes it.
_THE_GAME = ("env.map", "env.max_year", "env.fog", "env.press_rounds", "env.teams")
_CLOSING_TEST = (*_THE_GAME, "league.eval_temperature")
_TABLE = ("opponents.*", "seats.*", "agents.*", "rivals")
_TRAINING_TEST = (*_THE_GAME, "env.curriculum", "reward.*", *(f"league.{key}" for key in _TABLE))
_BUDGETS = ("run.max_updates", "run.max_minutes", "run.max_dollars")
_MOST_SEEDS_ADVISED = 200
_BY_CLOSING_GAMES = "A run's score is its mean sum-of-squares score in the closing games against"


@dataclass
class Standing:
    group: Group
    sample: Sample | None
    behind: Lead | None = None  # the leader's lead over it


@dataclass
class Verdict:
    headline: str
    detail: str = ""
    measure: str = ""
    standings: list[Standing] = field(default_factory=list)  # the best first, and those with no figure last
    is_clear: bool = False
    warning: str = ""  # of runs that failed or cannot be read

    @property
    def has_closed(self) -> bool:
        """Whether its figures are scores in the closing games, and not outcomes in training."""
        return self.measure.startswith(_BY_CLOSING_GAMES)

    def __str__(self) -> str:
        return " ".join(filter(None, (self.headline, self.detail, self.warning.strip(), self.measure)))


class _Training(NamedTuple):
    """What a setting was allowed to spend, and what its runs spent on average."""

    budget: dict[str, object]
    updates: float
    minutes: float
    decisions: float

    @classmethod
    def of(cls, group: Group, has_closed: bool) -> "_Training":
        runs = [run for run in group.runs if run.rows and (run.closing or not has_closed)] or group.runs
        return cls(
            {key: group.labels.get(key) for key in _BUDGETS},
            fmean(run.last.get("update", 0) for run in runs),
            fmean(run.last.get("seconds", 0) / 60 for run in runs),
            fmean(sum(row["decisions"] for row in run.rows) for run in runs),
        )

    def is_like(self, other: "_Training") -> bool:
        """Whether both had the same time, or else the same updates on batches of a like size."""
        has_same_updates = math.isclose(self.updates, other.updates, rel_tol=0.1)
        has_like_batches = math.isclose(self.decisions, other.decisions, rel_tol=1 / 3)
        return math.isclose(self.minutes, other.minutes, rel_tol=0.1) or (has_same_updates and has_like_batches)

    def __str__(self) -> str:
        return f"{self.updates:,.0f} updates ({self.decisions:,.0f} decisions, {self.minutes:,.1f} minutes)"


def judge(groups: Sequence[Group], keys: Sequence[str]) -> Verdict:
    """Rank the settings by their closing games if at least two have played them, or else by their training games."""
    measure, samples, test = _by_closing_games(groups) or _by_training_games(groups)
    standings = sorted(map(Standing, groups, samples), key=lambda one: -one.sample.mean if one.sample else math.inf)
    ranked = [(one, one.sample) for one in standings if one.sample]
    if not ranked:
        return Verdict("No game has ended yet, so there is nothing to compare.", standings=standings)
    (best, sample), rivals = ranked[0], ranked[1:]
    if unlike := [key for key in keys if any(fnmatchcase(key, pattern) for pattern in test)]:
        detail = f"They differ in {unlike[0]}, which changes the test. Play them all with the same `detente eval`."
        return Verdict("These settings cannot be ranked.", detail, measure, standings)
    if not rivals:
        seeds = f"{len(sample.values)} seeds" if len(sample.values) > 1 else "one seed"
        within = " (95% interval {:.3f} to {:.3f})".format(*sample.interval) if sample.interval else ""
        headline = "The runs share one setting." if len(groups) == 1 else f"Only {best.group.name} has a result so far."
        return Verdict(headline, f"It scores {sample.mean:.3f}{within} over {seeds}.", measure, standings)
    # The leader was picked after the fact, so every pair of settings counts as a comparison.
    pairs = math.comb(len(ranked), 2)
    for rival, theirs in rivals:
        rival.behind = lead_of(sample, theirs, pairs)
    if pairs > 1:
        measure += f" Leads and p are corrected for the {pairs:,} pairs of settings."
    is_clear = all(one.behind and one.behind.is_clear for one, _ in rivals)
    headline, detail = _words(best.group.name, sample, rivals, is_clear)
    # Training games are compared at the same updates, however much further a setting went on.
    has_closed = test is not _TRAINING_TEST
    for rival, _ in rivals:
        ours, other = (_Training.of(one.group, has_closed) for one in (best, rival))
        if ours.budget != other.budget or (has_closed and not ours.is_like(other)):
            headline, is_clear = f"{best.group.name} is ahead, but the budgets differ.", False
            detail += f" It trained for {ours}, and {rival.group.name} for {other}."
            break
    return Verdict(headline, detail, measure, standings, is_clear)


def _words(best: str, ours: Sample, rivals: Sequence[tuple[Standing, Sample]], is_clear: bool) -> tuple[str, str]:
    (second, theirs), several = rivals[0], len(rivals) > 1
    detail = f"It scores {ours.mean:.3f} against {theirs.mean:.3f} for {second.group.name}"
    if not (lead := second.behind):
        reason = "Each setting needs at least two seeds that differ before a lead can be told from luck."
        return f"{best} is ahead, but that may be luck.", f"{detail}. {reason}"
    p = "p < 0.001" if lead.p < 0.001 else f"p = {lead.p:.2g}"
    detail += f", a lead of {lead.size:.3f} (95% interval {lead.low:.3f} to {lead.high:.3f}, {p})."
    if is_clear:
        return f"{best} is {'best' if several else 'better'}.", detail
    if several:
        beaten = sum(bool(one.behind and one.behind.is_clear) for one, _ in rivals)
        detail += f" It is clearly better than {beaten} of the other {len(rivals)} settings."
    elif lead.size and (needed := seeds_needed(ours, theirs)) <= _MOST_SEEDS_ADVISED:
        needed = max(math.ceil(needed), min(len(ours.values), len(theirs.values)) + 1)
        detail += f" If that lead is real, about {needed} seeds of each would show it."
    return f"No clear winner: {best} is ahead, but that may be luck.", detail


def score_noise(result: Document) -> float:
    """The variance of a match's mean score, read from its interval. Stored intervals may have no width."""
    low, high = result["intervals"]["sum_of_squares"]
    return float(max(high - low, 1 / result["games"]) / 2 / 1.96) ** 2


def _by_closing_games(groups: Sequence[Group]) -> tuple[str, list[Sample | None], Sequence[str]] | None:
    played = [run.closing for group in groups for run in group.runs if run.closing]
    common = [name for name in (played[0] if played else ()) if all(name in results for results in played)]
    if not common or sum(any(run.closing for run in group.runs) for group in groups) < min(2, len(groups)):
        return None

    def score(run: Run) -> float | None:
        return fmean(run.closing[name]["sum_of_squares"] for name in common) if run.closing else None

    def noise(run: Run) -> float | None:
        return fmean(score_noise(run.closing[name]) for name in common) / len(common) if run.closing else None

    measure = f"{_BY_CLOSING_GAMES} {', '.join(common)}."
    test = (*_CLOSING_TEST, *(f"league.agents.{name}" for name in common))
    return measure, [group.sample(score, noise) for group in groups], test


def _by_training_games(groups: Sequence[Group]) -> tuple[str, list[Sample | None], Sequence[str]]:
    reached = [max(run.last.get("update", 0) for run in group.runs) for group in groups]
    end = min(filter(None, reached), default=0)

    def score(run: Run) -> float | None:
        rows = [row for row in run.rows if end // 2 < row["update"] <= end and row.get("outcome") is not None]
        if not rows or run.last["update"] < end:
            return None
        return fmean([row["outcome"] for row in rows], [row["games"] for row in rows])

    measure = (
        "Too few runs have played their closing games, so a run's score is the mean outcome of its training games in "
        f"updates {end // 2 + 1:,} to {end:,}."
    )
    return measure, [group.sample(score, lambda _: 0) for group in groups], _TRAINING_TEST
