"""Runs grouped by setting: those that differ only in their seed are repeats of one experiment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from .charts import GREY
from .naming import SEED, Labels, differing, labels_of, natural_order, setting_names, swept_in
from .reading import Run
from .statistics import Sample


@dataclass(eq=False)
class Group:
    name: str
    labels: Labels
    runs: list[Run]
    colour: str = GREY

    @property
    def by_seed(self) -> list[list[Run]]:
        """Runs with the same seed may be copies of one another, so they count once."""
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
