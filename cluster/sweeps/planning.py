"""From a command to the settings of each run of a sweep. All are checked before any run starts."""

import hashlib
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from ...conf.errors import ConfigError
from ...conf.files import Files
from ...conf.load import Settings, config_files, load_settings
from ...conf.overrides import MAX_SWEEP, key_of, swept_values
from ...conf.trees import assign
from ...store.manifest import forbidden_changes
from ...store.resuming import require_trusted
from ...store.sweep import Plan, PlannedRun, SweepFolder
from .halving import check_metric

MULTIRUN = "--multirun"  # a submitted job has no flags, so this may stand among its overrides
_LONGEST_NAME = 120


class Request(NamedTuple):
    command: list[str]
    axes: dict[str, list[str]]
    shared: list[str]
    files: Files
    at_once: int | None
    early_stop: str | None  # None keeps the sweep's own choice


def split(overrides: Sequence[str], files: Files, *, multirun: bool) -> tuple[dict[str, list[str]], list[str]]:
    """The values of each swept key, and the overrides that all runs share."""
    axes, shared = dict[str, list[str]](), list[str]()
    for override in overrides:
        axes.pop(key_of(override), None)
        if multirun and (values := swept_values(override, files)):
            axes[key_of(override)] = values
        else:
            shared.append(override)
    return axes, [override for override in shared if key_of(override) not in axes]


def plan_for(folder: SweepFolder, request: Request) -> Plan:
    plan = _extended(folder, folder.plan() or Plan(), request.axes, request.shared, request.files)
    plan.early_stop = None if request.early_stop == "none" else request.early_stop or plan.early_stop
    if plan.early_stop:
        check_metric(plan.early_stop, [Settings(run.settings, run.origin).config() for run in plan.runs.values()])
    return plan


def _extended(
    folder: SweepFolder, before: Plan, axes: Mapping[str, list[str]], shared: Sequence[str], files: Files
) -> Plan:
    """The sweep as a command leaves it: its runs take the shared overrides, and new values add runs."""
    if before.runs and (new := axes.keys() - before.axes.keys()):
        known = ", ".join(before.axes) or "nothing"
        raise ConfigError(f"{folder.path} sweeps over {known}. To sweep over {min(new)}, choose a new run.dir.")
    for override in (one for one in shared if key_of(one) in before.axes):
        if override.startswith("~"):
            raise ConfigError(f"{folder.path} sweeps over {key_of(override)}, so {override} cannot remove it.")
        axes = {**axes, key_of(override): [override.partition("=")[2]]}
    shared = [one for one in shared if key_of(one) not in (*axes, "run.dir")]
    grid = before.axes | {key: _respelled(values, before.axes.get(key, [])) for key, values in axes.items()}
    if (size := math.prod(map(len, grid.values()))) > MAX_SWEEP:
        raise ConfigError(f"A sweep has at most {MAX_SWEEP:,} runs, and this one would have {size:,} or more.")
    plan = before.model_copy(deep=True)
    plan.axes = {key: list(dict.fromkeys([*before.axes.get(key, ()), *values])) for key, values in grid.items()}
    plan.shared = [*(one for one in before.shared if one not in shared), *shared]
    plan.config_dirs = list(dict.fromkeys([*before.config_dirs, *map(str, files.folders[1:])]))

    # What this command says by itself is the user's. Whatever else a run has was read from the folder.
    asked = [load_settings([*shared, *own], files).tree for own in _one_at_a_time(axes)]
    for name, run in plan.runs.items():
        own = {key: value for key, value in run.values.items() if "." in key and not key.endswith(".name")}
        settings = load_settings([*shared, *_overrides(own)], files, run.latest(folder.run(name)))
        plan.runs[name] = _planned_run(folder, name, run.values, settings)
    if axes or not before.runs:
        files = config_files(plan.config_dirs)
        for combination in itertools.product(*grid.values()):
            values = dict(zip(grid, combination, strict=True))
            if (name := folder_name(values)) not in plan.runs:
                settings = load_settings([*plan.shared, *_overrides(values)], files)
                plan.runs[name] = _planned_run(folder, name, values, settings)
    for run in plan.runs.values():
        require_trusted(Settings(run.settings, run.origin), asked, folder.path)
    return plan


def folder_name(values: Mapping[str, str]) -> str:
    """Such as `algo.entropy=0,run.seed=1`. Where a value had to be shortened or respelled, a hash keeps it distinct."""
    whole = ",".join(_overrides(values)) or "run"
    name = re.sub(r"[^\w.,=+-]+", "_", whole, flags=re.ASCII)[:_LONGEST_NAME]
    return name if name == whole else f"{name}-{hashlib.sha256(ascii(whole).encode()).hexdigest()[:8]}"


def _overrides(values: Mapping[str, str]) -> list[str]:
    return [f"{key}={value}" for key, value in values.items()]


def _one_at_a_time(axes: Mapping[str, list[str]]) -> list[list[str]]:
    return [[], *([f"{key}={value}"] for key, values in axes.items() if key != "run.seed" for value in values)]


def _respelled(values: Sequence[str], known: Sequence[str]) -> list[str]:
    """Each number once, as the sweep first spelled it, so that 1e-4 finds the runs of 0.0001."""

    def meaning(value: str) -> float | str:
        with suppress(ValueError):
            return float(value)
        return value

    first = {meaning(value): value for value in reversed([*known, *values])}
    return list(dict.fromkeys(first[meaning(value)] for value in values))


def _planned_run(folder: SweepFolder, name: str, values: dict[str, str], settings: Settings) -> PlannedRun:
    run = folder.run(name)
    settings.origin.swept = _overrides(values)
    tree = assign(settings.tree, {"run.dir": str(run.path)})
    try:
        config = settings.config()
    except ConfigError as error:
        raise ConfigError(f"With {' '.join(settings.origin.swept)}: {error}" if values else error) from error
    changes = forbidden_changes(manifest["config"], config) if (manifest := run.manifest()) else []
    # A model's name is completed when its run opens, which checks it again.
    if changes := [change for change in changes if not change.startswith(("policy.model ", "policy.revision "))]:
        raise ConfigError(f"Cannot resume {run.path}: {'; '.join(changes)}. Restore that, or choose a new run.dir.")
    return PlannedRun(values=values, settings=tree, origin=settings.origin, changes_seen=PlannedRun.versions(run))
