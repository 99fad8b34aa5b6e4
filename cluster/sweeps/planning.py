"""From a command to the settings of each run of a sweep. All are checked before any run starts."""

import hashlib
import itertools
import math
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from ...conf.defaults import FIRST_BASE, completed, completed_plan, current_defaults, first_defaults
from ...conf.errors import ConfigError
from ...conf.files import GROUPS, PAIRING, Files, Record, calls_a_resolver, kept_of_preset
from ...conf.keys import holds_text, unquoted
from ...conf.load import Settings, load_settings, users_own
from ...conf.origin import PRESET, Choice
from ...conf.overrides import MAX_SWEEP, key_of, parse, swept_values
from ...conf.trees import Tree, assign, differences, flatten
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
    before = folder.plan() or Plan(defaults=current_defaults(), base=request.files.base())
    plan = _extended(folder, before, request.axes, request.shared, request.files)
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
    grid = before.axes | {key: _respelled(key, values, before.axes.get(key, [])) for key, values in axes.items()}
    if (size := math.prod(map(len, grid.values()))) > MAX_SWEEP:
        raise ConfigError(f"A sweep has at most {MAX_SWEEP:,} runs, and this one would have {size:,} or more.")
    plan = before.model_copy(deep=True)
    plan.axes = {key: list(dict.fromkeys([*before.axes.get(key, ()), *values])) for key, values in grid.items()}
    plan.shared = [*(one for one in before.shared if one not in shared), *shared]

    # What this command says by itself is the user's. Whatever else a run has was read from the folder.
    commands = [[*shared, *own] for own in _one_at_a_time(axes)]
    asked = [users_own(command, files) for command in commands]
    for name, run in plan.runs.items():
        latest = run.latest(folder.run(name))
        settings = load_settings(shared, files, latest)
        swept = tuple(f"{key}." for key in run.values if "." in key)  # no shared override changes these
        assign(settings.tree, {key: value for key, value in flatten(latest.tree) if f"{key}.".startswith(swept)})
        plan.runs[name] = _planned_run(folder, plan, name, run.values, settings)
    if axes or not before.runs:
        remembered = Files(files.folders[0], files.folders[1:], _record(plan))
        planned = [run.values for run in plan.runs.values()]
        presets = {parse(command, files).choices.get(PRESET) for command in commands}
        for combination in itertools.product(*grid.values()):
            if (values := dict(zip(grid, combination, strict=True))) not in planned:
                settings, name = _added([*plan.shared, *_overrides(values)], remembered, presets), folder_name(values)
                plan.runs.setdefault(name, _planned_run(folder, plan, name, values, settings))
    for run in plan.runs.values():
        require_trusted(Settings(run.settings, run.origin), asked, folder.path)
    return plan


def _added(overrides: Sequence[str], files: Files, named_presets: Collection[str | None]) -> Settings:
    """The settings of a new run of a sweep. It opens no preset that only the sweep's folder names."""
    preset, recorded = parse(overrides, files).choices.get(PRESET), files.record.options
    if preset and (PRESET, preset) not in recorded:
        if preset not in named_presets:
            raise ConfigError(f"The sweep has no record of its preset. If you trust it, add {PRESET}={preset}.")
        if files.is_shipped(PRESET, preset):  # our presets are written against today's defaults, and not the sweep's
            theirs = {key: choice for key, choice in recorded.items() if not files.is_shipped(*key)}
            settings = load_settings(overrides, Files(files.folders[0], files.folders[1:], Record(theirs)))
            return Settings(completed_plan(settings.tree, current_defaults()), settings.origin)
    return load_settings(overrides, files)


def _record(plan: Plan) -> Record:
    """What the files held when the sweep's runs were planned, so that added runs differ only in the swept keys."""
    options: dict[tuple[str, str], Choice] = {}
    kinds = {str([one.option for one in run.origin.groups.values()]): run for run in plan.runs.values()}.values()
    for run in kinds:
        groups, settings = dict(run.origin.groups), dict(flatten(run.settings))
        typed = {key_of(one): one.partition("=")[2] for one in (*plan.shared, *_overrides(run.values))}
        if {"policy", "algo"} <= groups.keys():  # a pairing that has been written since is not this sweep's
            groups.setdefault(PAIRING, Choice(option=f"{groups['policy'].option}_{groups['algo'].option}", values={}))
        for group, choice in groups.items():
            # What a resolver gave then, such as the value of an environment variable, is not asked for again.
            values = {key: settings.get(key) if calls_a_resolver(one) else one for key, one in choice.values.items()}
            choice = choice.model_copy(update={"values": values})
            if group == PRESET and choice.chooses is None:
                known = options.get((group, choice.option), choice).chooses or {}
                choice.chooses = _chosen_by_preset(groups, typed, settings) | {k: v for k, v in known.items() if v}
            options[group, choice.option] = choice
            if group == PRESET and group in typed:  # its path may have been typed in another folder
                options[group, unquoted(typed[group])] = choice
    return Record(options, plan.base, plan.defaults or first_defaults())


def _chosen_by_preset(groups: Mapping[str, Choice], typed: Collection[str], settings: Tree) -> dict[str, str | None]:
    """The options that a run's preset chose, for the first sweeps, which did not record them.

    Where the command line chose a group too, the preset agreed with it if that explains the run's settings better.
    """
    options = {group: groups[group].option for group in GROUPS if group in groups and group != PRESET}
    asked = {group: option for group, option in options.items() if group in typed or f"{group}.name" in typed}

    def mismatches(chooses: Mapping[str, str | None]) -> int:
        tree = assign({}, FIRST_BASE.values)
        for group, choice in groups.items():
            assign(tree, kept_of_preset(groups, asked, chooses) if group == PRESET else choice.values)
        return len(differences(dict(flatten(completed(tree))), settings))

    guesses = itertools.product(*([None, option] if group in asked else [option] for group, option in options.items()))
    return min((dict(zip(options, guess, strict=True)) for guess in guesses), key=mismatches)


def folder_name(values: Mapping[str, str]) -> str:
    """Such as `algo.entropy=0,run.seed=1`. Where a value had to be shortened or respelled, a hash keeps it distinct."""
    whole = ",".join(_overrides(values)) or "run"
    name = re.sub(r"[^\w.,=+-]+", "_", whole, flags=re.ASCII)[:_LONGEST_NAME]
    return name if name == whole else f"{name}-{hashlib.sha256(ascii(whole).encode()).hexdigest()[:8]}"


def _overrides(values: Mapping[str, str]) -> list[str]:
    return [f"{key}={value}" for key, value in values.items()]


def _one_at_a_time(axes: Mapping[str, list[str]]) -> list[list[str]]:
    return [[], *([f"{key}={value}"] for key, values in axes.items() if key != "run.seed" for value in values)]


def _respelled(key: str, values: Sequence[str], known: Sequence[str]) -> list[str]:
    """Each value once, as the sweep first spelled it, so that 1e-4 finds the runs of 0.0001."""

    def meaning(value: str) -> float | str:
        with suppress(ValueError):
            return unquoted(value) if holds_text(key) and unquoted(value) not in ("null", "None") else float(value)
        return value

    first = {meaning(value): value for value in reversed([*known, *values])}
    return list(dict.fromkeys(first[meaning(value)] for value in values))


def _planned_run(folder: SweepFolder, plan: Plan, name: str, values: dict[str, str], settings: Settings) -> PlannedRun:
    run = folder.run(name)
    settings.origin.swept = _overrides(values)
    try:
        tree = assign(completed_plan(settings.tree, plan.defaults), {"run.dir": str(run.path)})
        config = Settings(tree, settings.origin).config()
    except ConfigError as error:
        raise ConfigError(f"With {' '.join(settings.origin.swept)}: {error}" if values else error) from error
    changes = forbidden_changes(manifest["config"], config) if (manifest := run.manifest()) else []
    # A model's name is completed when its run opens, which checks it again.
    if changes := [change for change in changes if not change.startswith(("policy.model ", "policy.revision "))]:
        raise ConfigError(f"Cannot resume {run.path}: {'; '.join(changes)}. Restore that, or choose a new run.dir.")
    return PlannedRun(values=values, settings=tree, origin=settings.origin, changes_seen=PlannedRun.versions(run))
