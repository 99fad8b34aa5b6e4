"""The YAML files. Hydra finds them and works out their defaults list, and each is then read once."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

# Hydra's `compose` keeps global state, so it fails inside a user's own Hydra application. These parts keep none.
from hydra._internal.config_repository import CachingConfigRepository, ConfigRepository
from hydra._internal.defaults_list import create_defaults_list
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.default_element import GroupDefault
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from .errors import ConfigError, suggest
from .origin import PRESET, Choice
from .trees import Tree, assign, flatten

GROUPS = ("policy", "algo", "serving", "reward", "cluster", PRESET)
_PRIMARY, _PAIRING, _OWN_FILE = "config", "pairing", "_file_"


class Composition(NamedTuple):
    tree: Tree  # with its interpolations still in it
    groups: dict[str, Choice]
    chosen_by_preset: set[str]  # groups


class Files:
    """Détente's own folder of groups, and then the user's."""

    def __init__(self, folder: Path, config_dirs: Sequence[str | Path] = ()) -> None:
        self.folders = list(dict.fromkeys(Path(one).expanduser().resolve() for one in (folder, *config_dirs)))
        for one in self.folders:
            if not one.is_dir():
                raise ConfigError(f"--config-dir {one} is not a folder.")
        self._composed: dict[frozenset[tuple[str, str]], Composition] = {}

    def groups(self) -> list[str]:
        theirs = (path.parent.name for folder in self.folders[1:] for path in sorted(folder.glob("*/*.yaml")))
        return list(dict.fromkeys([*GROUPS, *theirs]))

    def options(self, group: str) -> list[str]:
        files = [(folder / group, path) for folder in self.folders for path in (folder / group).rglob("*.yaml")]
        return sorted({path.relative_to(folder).with_suffix("").as_posix() for folder, path in files})

    def checked(self, group: str, option: str) -> str:
        """The option, if it exists. A preset may also be the path of a file, which is made absolute."""
        if group == PRESET and option.endswith((".yaml", ".yml")):
            if not (path := Path(option).expanduser().absolute()).is_file():
                raise ConfigError(f"There is no preset file {path}.")
            return str(path)
        if option not in (valid := self.options(group)):
            raise ConfigError(f"Unknown {group} {option!r}.{suggest(option, valid)} Choose from: {', '.join(valid)}.")
        first, *others = filter(Path.is_file, (folder / group / f"{option}.yaml" for folder in self.folders))
        if others:
            raise ConfigError(f"{group}={option} is both {first} and {others[0]}. Give yours another name.")
        return option

    def compose(self, choices: Mapping[str, str]) -> Composition:
        """Later files win, except that a preset yields to a group that the command line chooses."""
        if (key := frozenset(choices.items())) not in self._composed:  # a sweep asks again for each of its runs
            self._composed[key] = self._compose(choices)
        return copy.deepcopy(self._composed[key])

    def _compose(self, choices: Mapping[str, str]) -> Composition:
        try:
            groups, unasked, chosen_by_preset = self._read(choices)
        except (HydraException, OmegaConfBaseException, YAMLError, OSError, ValueError, RecursionError) as error:
            what = f"{PRESET}={choices[PRESET]}" if PRESET in choices else "the config files"
            raise ConfigError(
                f"Cannot compose {what}: {str(error).partition('Config search path')[0].strip()}"
            ) from error
        tree: Tree = {}
        for group, choice in groups.items():
            assign(tree, _kept_of_preset(groups, choices, unasked) if group == PRESET else choice.values)
        del groups[_PRIMARY]
        return Composition(tree, groups, chosen_by_preset)

    def _read(self, choices: Mapping[str, str]) -> tuple[dict[str, Choice], dict[str, str], set[str]]:
        """Each group's values in order, its option had the command line chosen none, and the preset's groups."""
        search_path = create_config_search_path(f"file://{self.folders[0]}")
        for folder in self.folders[1:]:
            search_path.prepend("command-line", f"file://{folder}", SearchPathQuery(provider="schema"))
        named = dict(choices)
        if own := self._own_preset(named.get(PRESET, "")):  # stored like this, it needs no `@package` header
            ConfigStore.instance().store(_OWN_FILE, _mapping(OmegaConf.load(own)), PRESET, "_global_")
            named[PRESET] = _OWN_FILE
        repository = CachingConfigRepository(ConfigRepository(search_path))
        overrides = [f"{'+' * (group not in GROUPS)}{group}='{option}'" for group, option in named.items()]
        parsed = OverridesParser.create().parse_overrides(overrides)
        found = create_defaults_list(repository, _PRIMARY, parsed, prepend_hydra=False, skip_missing=False)
        options, parents = (
            {**found.overrides.known_choices, **choices},
            {one.config_path: one.parent for one in found.defaults},
        )
        groups, unasked, chosen_by_preset = dict[str, Choice](), dict[str, str](), set[str]()
        for default in found.defaults:
            path = default.config_path
            while parents.get(path) not in (None, _PRIMARY):  # a file counts for the group that included it
                path = parents[path]
            group, file = str(path).partition("/")[0], repository.load_config(str(default.config_path))
            assert file
            prefix = "" if default.package in ("", PRESET) else f"{default.package}."  # a preset needs no header
            values = dict(flatten(OmegaConf.to_container(_mapping(file.config)), prefix))  # type: ignore[arg-type]
            groups.setdefault(group, Choice(option=options.get(group) or "", values={})).values.update(values)
            for entry in file.defaults_list or ():
                if isinstance(entry, GroupDefault) and (name := str(entry.group).lstrip("/")) in GROUPS:
                    unasked[name] = str(entry.value)
                    chosen_by_preset |= {name} if group == PRESET else set()
        return groups, unasked, chosen_by_preset

    def _own_preset(self, option: str) -> Path | None:
        if "/" in option:
            return Path(option) if Path(option).is_absolute() else None
        return next(filter(Path.is_file, (folder / PRESET / f"{option}.yaml" for folder in self.folders[1:])), None)


def _mapping(config: object) -> DictConfig:
    if not isinstance(config, DictConfig):
        raise ValueError("a config file holds sections such as `algo:`, and not a list")
    return config


def _kept_of_preset(groups: Mapping[str, Choice], choices: Mapping[str, str], unasked: Mapping[str, str]) -> Tree:
    """The preset's values, less those that the command line's groups take over."""
    asked = [group for group in choices if group in GROUPS and group != PRESET]
    changed = {group for group in asked if choices[group] != unasked.get(group)}
    # A preset's tuning of PPO survives `algo=ppo`, but means nothing under `algo=grpo`.
    replaced = changed | {group for group in asked if f"{group}.name" not in groups[group].values}
    if changed & {"policy", "algo"} and _PAIRING in groups:
        changed.add(_PAIRING)
    # A group resizes the other sections to suit itself, but whom to play is for the preset to say.
    taken = {key for group in changed for key in groups[group].values if not key.startswith("league.opponents.")}
    values = groups[PRESET].values.items()
    return {key: value for key, value in values if key not in taken and key.partition(".")[0] not in replaced}
