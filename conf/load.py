"""From command-line overrides to a validated `Config`.

Later layers win: the schema's defaults, the default groups, the experiment, groups chosen on the command line, keys
set on the command line. A resumed run starts from its latest settings instead, and takes only what the command changes.
"""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError

from .defaults import FIRST_BASE, completed, current_defaults
from .errors import ConfigError
from .files import GROUPS, Composition, Files, calls_a_resolver
from .keys import explain
from .origin import PRESET, Choice, Origin
from .overrides import parse
from .schema import Config
from .trees import ABSENT, Tree, assign, differences, flatten

__all__ = ["GROUPS", "ConfigError", "flatten", "load_config"]

FOLDER = Path(__file__).resolve().parent


class Settings(NamedTuple):
    """A run's settings as plain data, and where they came from."""

    tree: Tree
    origin: Origin

    def config(self) -> Config:
        try:
            return Config.model_validate(self.tree)
        except ValidationError as error:
            raise explain(error) from error


def load_config(overrides: list[str]) -> Config:
    """The settings of a new run. Each override is `GROUP=OPTION`, `section.key=VALUE` or `~section.key`."""
    return load_settings(overrides, config_files()).config()


def config_files(config_dirs: Sequence[str | Path] = ()) -> Files:
    return Files(FOLDER, config_dirs)


def options(group: str) -> list[str]:
    return config_files().options(group)


def load_settings(overrides: Sequence[str], files: Files, latest: Settings | None = None) -> Settings:
    """The settings of a new run, or of one that goes on from its `latest`."""
    choices, values = parse(overrides, files)
    composed = files.compose(choices)
    tree, groups = _interpolated(composed, values, files), composed.groups
    if latest:
        fresh, tree, groups = dict(flatten(tree)), copy.deepcopy(latest.tree), dict(latest.origin.groups)
        is_new_preset = choices.get(PRESET) != latest.origin.preset and PRESET in composed.groups
        by_preset = (is_new_preset and composed.groups[PRESET].chooses) or {}
        for group, choice in composed.groups.items():
            if group in choices or group in by_preset:
                changed, groups[group] = _changes(latest, group, choice)
                assign(tree, {key: fresh.get(key, ABSENT) for key in changed})
    return Settings(assign(tree, values), Origin(command=list(overrides), groups=groups))


def users_own(overrides: Sequence[str], files: Files) -> Tree:
    """By dotted key, what a command and the user's files say. A file in a run's or a sweep's folder is not theirs."""
    choices, values = parse(overrides, files)
    composed = files.compose(choices)
    leaves = flatten(_interpolated(composed, values, files))
    return {key: value for key, value in leaves if key not in composed.stored_keys} | values


def _interpolated(composed: Composition, values: Tree, files: Files) -> Tree:
    """Resolve the files' `${...}`, which may refer to overrides and defaults. An override is never resolved."""
    typed = {key: value for key, value in values.items() if "${" not in str(value)}
    leaves = dict(flatten(tree := assign(composed.tree, typed)))
    if not (keys := {key for key, value in leaves.items() if "${" in str(value)}):
        return tree
    stored = keys & composed.stored_keys
    if refused := [key for key in stored if calls_a_resolver(leaves[key])]:
        raise ConfigError(
            f"{min(refused)} is set by a file in a run's or a sweep's folder, which may be somebody else's. Such a "
            "file may refer to other keys, but may not read the environment or call any other resolver."
        )
    defaults = flatten(completed(tree, files.record.defaults or current_defaults()))
    whole = {key: value for key, value in defaults if key in leaves or "${" not in str(value)}
    # A stored value may not reach the environment through a key that the user's own file sets, either.
    sealed = {key: value for key, value in whole.items() if not calls_a_resolver(value)}
    return assign(tree, _resolved(keys - stored, whole) | _resolved(stored, sealed))


def _resolved(keys: set[str], leaves: Tree) -> Tree:
    try:
        config = OmegaConf.create(assign({}, leaves))
        found = {key: OmegaConf.select(config, key) for key in sorted(keys)}
        plain = {key: OmegaConf.to_object(one) if OmegaConf.is_config(one) else one for key, one in found.items()}
    except OmegaConfBaseException as error:
        raise ConfigError(f"Cannot interpolate {error.full_key}: {str(error).splitlines()[0]}") from error
    return dict(flatten(plain))


def _changes(latest: Settings, group: str, choice: Choice) -> tuple[list[str], Choice]:
    """The keys that change when a resume names a group's option, and the run's record of that group afterwards.

    Naming the option that a run already has applies the edits to the user's own files. It never applies what a new
    version of Détente has changed in ours, so the command that began a run also resumes it.
    """
    section, name = dict(flatten({group: latest.tree.get(group, {})})), f"{group}.name"
    if section.get(name) != choice.values.get(name):
        # Each policy and each algorithm has keys of its own, while both back ends of `serving` share theirs.
        return differences({name: section.get(name)} if group == "serving" else section, choice.values), choice
    if recorded := latest.origin.groups.get(group):
        changed = differences(recorded.values, choice.values)
        has_new_base = not choice.shipped or (choice.own and recorded.shipped not in (None, choice.shipped))
        if has_new_base or Path(recorded.option).name != Path(choice.option).name:
            return changed, choice
        edited = [key for key in changed if key in (*recorded.own, *choice.own)]
        kept = {key: value for key, value in recorded.values.items() if key not in edited}
        kept |= {key: choice.values[key] for key in edited if key in choice.values}
        return edited, recorded.model_copy(update={"option": choice.option, "values": kept, "own": choice.own})
    # The oldest runs have no record of their groups, and were resumed by repeating the whole command.
    if name in section or (group == PRESET and not latest.origin.groups.keys() >= set(GROUPS) - {PRESET}):
        return choice.own, choice
    usual = dict(flatten(completed({})))
    unusual = {key: one for key, one in section.items() if one != usual.get(key)}
    was_default = choice.option == (FIRST_BASE.chooses or {}).get(group)  # which then held no values
    return differences(unusual, {} if was_default else choice.values), choice
