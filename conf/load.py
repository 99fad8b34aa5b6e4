"""From command-line overrides to a validated `Config`.

Later layers win: the schema's defaults, the default groups, the experiment, groups chosen on the command line, keys
set on the command line. A resumed run starts from its latest settings instead, and takes only what the command changes.
"""

import copy
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError

from .errors import ConfigError
from .files import GROUPS, Composition, Files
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
    tree = _interpolated(composed.tree, values)
    groups = composed.groups
    if latest:
        fresh, tree, groups = dict(flatten(tree)), copy.deepcopy(latest.tree), dict(latest.origin.groups)
        for group in _named(choices, composed, latest.origin):
            groups[group] = composed.groups[group]
            changed = differences(_taken_in(latest, group, groups[group]), groups[group].values)
            assign(tree, {key: fresh.get(key, ABSENT) for key in changed})
    return Settings(assign(tree, values), Origin(command=list(overrides), groups=groups))


def _interpolated(tree: Tree, values: Tree) -> Tree:
    """The files' interpolations see the user's values and the defaults, but the user's text is never interpolated."""
    leaves = dict(flatten(assign(tree, {key: value for key, value in values.items() if "${" not in str(value)})))
    if not (keys := [key for key, value in leaves.items() if "${" in str(value)]):
        return tree
    try:
        whole = OmegaConf.create(assign(Config().model_dump(mode="json"), leaves))
        resolved = dict(flatten(OmegaConf.to_container(whole, resolve=True)))  # type: ignore[arg-type]
    except OmegaConfBaseException as error:
        raise ConfigError(f"Cannot interpolate {error.full_key}: {str(error).splitlines()[0]}") from error
    return assign(tree, {name: value for name, value in resolved.items() if _is_under(name, keys)})


def _is_under(name: str, keys: Sequence[str]) -> bool:
    return any(f"{name}.".startswith(f"{key}.") for key in keys)


def _named(choices: dict[str, str], composed: Composition, origin: Origin) -> Iterator[str]:
    """The groups that a resume chooses, by itself or through a preset that is new to the run."""
    by_preset = composed.chosen_by_preset if choices.get(PRESET) != origin.preset else ()
    return (group for group in composed.groups if group in choices or group in by_preset)


def _taken_in(latest: Settings, group: str, choice: Choice) -> Tree:
    """The values that a run already has from a group. Without a record of them, its whole section stands in."""
    section = dict(flatten({group: latest.tree.get(group, {})}))
    name, recorded = f"{group}.name", latest.origin.groups.get(group)
    if section.get(name) == choice.values.get(name):
        return recorded.values if recorded else choice.values if name in section else section
    # Each policy and each algorithm has keys of its own, while both back ends of `serving` share theirs.
    return {name: section.get(name)} if group == "serving" else section
