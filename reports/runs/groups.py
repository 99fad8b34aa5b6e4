"""Runs grouped by their settings, short names that say how the groups differ, and intervals over a group's seeds.

A seed is the unit of every interval, because the games and updates of one run are not independent.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy import stats

from ...conf.origin import PRESET
from ...envs.board import Array
from ...league.results import CONFIDENCE, Interval
from ...store.documents import Document
from ...store.history import settings_in_effect, show
from ...store.run import RunFolder
from .charts import GREY
from .reading import Run

# These do not change what a run learns, so they set it apart only if a sweep varies them.
_INCIDENTAL = (
    *(f"run.{key}" for key in ("dir", "notes", "threads", "checkpoint_every", "keep_checkpoints", "save_games")),
    *("monitor.*", "export.*", "cluster.prices.*", "cluster.max_faults"),
)
# A run whose budget was raised, or that moved to other machines, is still a seed of the same setting.
_LAST_VALUE_ONLY = ("run.max_updates", "run.max_minutes", "run.final_games", "cluster.*", "serving.*")
_MOST_KEYS_IN_NAME = 3
SEED, UNSET = "run.seed", "unset"
Labels = dict[str, str]  # by dotted key


def labels_of(manifest: Document, last_update: int) -> Labels:
    """Each setting as text. One that a resume changed reads as `0.003, then 0.001 from update 40`."""
    labels = {}
    for key, values in settings_in_effect(manifest, last_update).items():
        (_, first), *later = values[-1:] if _matches(key, _LAST_VALUE_ONLY) else values
        labels[key] = show(first) + "".join(f", then {show(value)} from update {since}" for since, value in later)
    return labels


def swept_in(manifests: Sequence[Document]) -> list[str]:
    return list(dict.fromkeys(one.partition("=")[0] for manifest in manifests for one in manifest.get("swept", ())))


def differing(labels: Sequence[Labels], swept: Sequence[str]) -> list[str]:
    """The keys that differ between runs, swept ones first."""
    keys = dict.fromkeys([*swept, *(key for own in labels for key in own)])
    varied = (key for key in keys if len({own.get(key) for own in labels}) > 1)
    return [key for key in varied if key in swept or not _matches(key, _INCIDENTAL)]


def setting_names(labels: Sequence[Labels], manifests: Sequence[Document], keys: Sequence[str]) -> list[str]:
    """For each run, its values of `keys`. Where those are many, the groups and keys that suffice to tell runs apart."""
    swept = [key for key in swept_in(manifests) if key != SEED]
    known = [own | _options(manifest) for own, manifest in zip(labels, manifests, strict=True)]

    def kinds(chosen: Sequence[str]) -> int:
        return len({tuple(own.get(key) for key in chosen) for own in known})

    chosen = list(keys)
    if len(keys) > _MOST_KEYS_IN_NAME or set(swept) - set(labels[0]):
        # A group may stand for its keys only if it does not separate runs whose settings are the same.
        groups = [key for key in (*swept, PRESET) if kinds([*keys, key]) == kinds(keys)]
        chosen = []
        for key in (*groups, *sorted(keys, key=lambda key: not key.endswith(".name"))):
            chosen += [key] if kinds([*chosen, key]) > kinds(chosen) else []
    return [" ".join(f"{key}={own.get(key, UNSET)}" for key in chosen) for own in known]


def folder_names(folders: Sequence[RunFolder]) -> list[str]:
    """The shortest ends of their paths that tell them apart."""
    paths = [str(folder.path).split("/") for folder in folders]
    depths = range(1, max(map(len, paths)) + 1)
    choices = [["/".join(parts[-depth:]) for parts in paths] for depth in depths]
    return next((names for names in choices if len(set(names)) == len(names)), choices[-1])


def natural_order(text: str) -> list[str | float]:
    """A key that sorts the numbers within names by value."""
    parts = re.split(r"(\d+(?:\.\d+)?(?:e-?\d+)?)", text, flags=re.ASCII)
    return [float(part) if number % 2 else part for number, part in enumerate(parts)]


def _options(manifest: Document) -> Labels:
    options = {group: choice["option"].rpartition("/")[2] for group, choice in manifest.get("groups", {}).items()}
    return options | dict(one.partition("=")[::2] for one in manifest.get("swept", ()) if "." not in one.split("=")[0])


def _matches(key: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in patterns)


class Sample(NamedTuple):
    """A figure of each seed of one setting."""

    values: Sequence[float]
    noise: float = 0  # the variance of one value that is due to its games alone

    @property
    def mean(self) -> float:
        return float(np.mean(self.values))

    @property
    def variance(self) -> float:
        """The variance between the seeds, or that of their games if the seeds happen to agree more closely."""
        return max(float(np.var(self.values, ddof=1)), self.noise)

    @property
    def interval(self) -> Interval | None:
        """Student's interval for the mean. A bootstrap's is too narrow with a handful of seeds."""
        if (seeds := len(self.values)) < 2 or not self.variance:
            return None
        reach = float(stats.t.ppf((1 + CONFIDENCE) / 2, seeds - 1)) * math.sqrt(self.variance / seeds)
        return self.mean - reach, self.mean + reach


class Lead(NamedTuple):
    size: float
    low: float
    high: float
    p: float

    @property
    def is_clear(self) -> bool:
        return self.low > 0


def lead_of(first: Sample, second: Sample, comparisons: int = 1) -> Lead | None:
    """Welch's test and interval, with Bonferroni's correction. None if the seeds give no measure of their spread."""
    if min(len(first.values), len(second.values)) < 2 or not first.variance + second.variance:
        return None
    parts = [(one.variance / len(one.values), len(one.values) - 1) for one in (first, second)]
    error = math.sqrt(sum(part for part, _ in parts))
    spread = stats.t(error**4 / sum(part**2 / freedom for part, freedom in parts))
    size, reach = first.mean - second.mean, error * float(spread.isf((1 - CONFIDENCE) / 2 / comparisons))
    return Lead(size, size - reach, size + reach, min(1.0, 2 * comparisons * float(spread.sf(abs(size) / error))))


def seeds_needed(first: Sample, second: Sample) -> float:
    """About how many seeds of each would show a lead of the present size four times in five."""
    z = stats.norm.ppf((1 + CONFIDENCE) / 2) + stats.norm.ppf(0.8)
    return float(z**2 * (first.variance + second.variance) / (first.mean - second.mean) ** 2 + 1)


def student_band(curves: Array) -> tuple[Array, Array, Array]:
    """The mean of [seeds, points] curves, and the ends of Student's interval for it. NaN marks a missing seed."""
    known = np.ma.masked_invalid(curves)
    seeds, mean = known.count(axis=0), known.mean(axis=0).filled(np.nan)
    error = np.sqrt(known.var(axis=0, ddof=1) / seeds).filled(np.nan)
    reach = stats.t.ppf((1 + CONFIDENCE) / 2, seeds - 1) * error
    return mean, mean - reach, mean + reach


@dataclass(eq=False)
class Group:
    name: str
    labels: Labels
    runs: list[Run]
    colour: str = GREY

    @property
    def by_seed(self) -> list[list[Run]]:
        """The runs of each seed. They may be copies of one another, so together they count as one."""
        seeds: dict[int, list[Run]] = {}
        for run in self.runs:
            seeds.setdefault(run.manifest["config"]["run"]["seed"], []).append(run)
        return list(seeds.values())

    def values(self, figure: Callable[[Run], float | None]) -> list[float]:
        """The figure of each seed that has one."""
        found = ([value for run in runs if (value := figure(run)) is not None] for runs in self.by_seed)
        return [fmean(own) for own in found if own]

    def sample(self, figure: Callable[[Run], float | None], noise: Callable[[Run], float | None]) -> Sample | None:
        return Sample(values, fmean(self.values(noise) or [0])) if (values := self.values(figure)) else None


def grouped(runs: Sequence[Run]) -> tuple[list[Group], list[str]]:
    """The groups in the order of their names, and the keys that differ between them."""
    manifests = [run.manifest for run in runs]
    labels = [labels_of(run.manifest, run.last.get("update", 0)) for run in runs]
    keys = [key for key in differing(labels, swept_in(manifests)) if key != SEED]
    groups: dict[tuple[str | None, ...], Group] = {}
    for run, own, name in zip(runs, labels, setting_names(labels, manifests, keys), strict=True):
        groups.setdefault(tuple(map(own.get, keys)), Group(name or "all runs", own, [])).runs.append(run)
    return sorted(groups.values(), key=lambda group: natural_order(group.name)), keys
