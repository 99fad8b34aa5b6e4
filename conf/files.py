"""The YAML files of groups and presets, which follow Hydra's conventions: a `defaults` list and a `@package` header.

Hydra's own `compose` is not used. It keeps global state, so it fails inside a user's Hydra application, it does not say
which file set a value, and it lets any file read the environment through its defaults list.
"""

import copy
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from .errors import ConfigError, suggest
from .origin import PRESET, Choice
from .trees import Tree, assign, flatten

GROUPS = ("policy", "algo", "serving", "reward", "cluster", PRESET)
PAIRING = "pairing"
_SUFFIXES = (".yaml", ".yml")
_MAX_FILES = 100  # that one option includes


class Composition(NamedTuple):
    tree: Tree  # with its interpolations still in it
    groups: dict[str, Choice]
    stored_keys: set[str]  # whose values came from a run's or a sweep's folder, which may be somebody else's


class Record(NamedTuple):
    """What a sweep remembers of the files. The runs that are added to it are composed from this in their place."""

    options: Mapping[tuple[str, str], Choice] = {}  # by group and option
    base: Choice | None = None  # config.yaml
    defaults: Tree | None = None  # the schema's


def calls_a_resolver(value: object) -> bool:
    """Whether a value has any interpolation, such as `${oc.env:NAME}`, that is more than a plain `${section.key}`."""
    return bool(re.search(r"\$\{(?![\w.]+\})", str(value)))


class Files:
    """Détente's own folder of groups, and then the user's."""

    def __init__(self, folder: Path, config_dirs: Sequence[str | Path] = (), record: Record | None = None) -> None:
        self.folders = list(dict.fromkeys(Path(one).expanduser().resolve() for one in (folder, *config_dirs)))
        for one in self.folders:
            if not one.is_dir():
                raise ConfigError(f"--config-dir {one} is not a folder.")
        self.record = record or Record()
        self._read_before: dict[tuple[str, str], tuple[Choice, bool]] = {}  # a sweep asks again for each of its runs

    def groups(self) -> list[str]:
        theirs = [path.parent.name for folder in self.folders[1:] for path in _yaml_files(folder, "*/*")]
        recorded = [group for group, _ in self.record.options if group != PAIRING]
        return list(dict.fromkeys([*GROUPS, *theirs, *recorded]))

    def options(self, group: str) -> list[str]:
        return sorted({option for option, _ in self._files_of(group)})

    def is_shipped(self, group: str, option: str) -> bool:
        return any(name == option and self._is_ours(path) for name, path in self._files_of(group))

    def checked(self, group: str, option: str) -> str:
        """The option, if it exists. A preset may also be the path of a file, which is made absolute."""
        if recorded := self.record.options.get((group, option)):
            return recorded.option
        path = self._path(group, option)
        return str(path) if _is_path(group, option) else option

    def base(self) -> Choice:
        """What config.yaml holds: some values, and the groups in their order with the default option of each."""
        return self.record.base or self._option("", "config")[0]

    def compose(self, choices: Mapping[str, str]) -> Composition:
        """Later groups win, except that a preset yields to a group that the command line chooses."""
        base = self.base()
        usual, picked, read = base.chooses or {}, dict[str, str | None](), dict[str, tuple[Choice, bool]]()
        order = list({**usual, **choices})
        # An option may choose for the groups before it, and the pairing is named after the others.
        for group in sorted(order, key=lambda group: (group == PAIRING, -order.index(group))):
            option = {**usual, **picked, **choices}[group]
            if option and group == PAIRING:
                option = re.sub(r"\$\{(\w+)\}", lambda name: read[name[1]][0].option if name[1] in read else "", option)
                if (group, option) not in self.record.options and option not in self.options(group):
                    continue
            if option:
                read[group] = self._option(group, option)
                picked = (read[group][0].chooses or {}) | picked
        groups = {group: read[group][0] for group in order if group in read}
        tree, stored_keys = assign({}, base.values), set(base.values if self.record.base else ())
        for group, choice in groups.items():
            values = kept_of_preset(groups, choices, usual | picked) if group == PRESET else choice.values
            assign(tree, copy.deepcopy(values))
            stored_keys = stored_keys | values.keys() if read[group][1] else stored_keys - values.keys()
        return Composition(tree, groups, stored_keys)

    def _option(self, group: str, option: str) -> tuple[Choice, bool]:
        """What an option's files hold, and whether that came from a run's or a sweep's folder."""
        if recorded := self.record.options.get((group, option)):
            return recorded, True
        if (group, option) not in self._read_before:
            choice, paths = Choice(option=option, values={}, chooses={}, shipped=[]), list[Path]()
            try:
                self._add(choice, group, self._path(group, option) if group else self.folders[0] / "config.yaml", paths)
            except (OmegaConfBaseException, YAMLError, OSError, ValueError, RecursionError) as error:
                raise ConfigError(f"Cannot compose {group or 'config'}={option}: {str(error).strip()}") from error
            self._read_before[group, option] = choice, any(map(_is_stored, paths))
        return self._read_before[group, option]

    def _add(self, choice: Choice, group: str, path: Path, paths: list[Path]) -> None:
        """Add a file to a choice, with the files that its defaults list includes. `paths` collects them all."""
        paths.append(path)
        if len(paths) > _MAX_FILES:
            raise ValueError(f"it includes itself, or more than {_MAX_FILES} files")
        if not (text := path.read_text("utf-8-sig")).strip():
            raise ValueError(f"{path} is empty")
        content: Any = OmegaConf.to_container(OmegaConf.load(path), resolve=False)
        if not isinstance(content, dict) or not isinstance(entries := content.pop("defaults", []), list):
            raise ValueError("a config file holds sections such as `algo:`, and perhaps a list of `defaults:`")
        assert choice.chooses is not None
        assert choice.shipped is not None
        for entry in entries if "_self_" in entries else [*entries, "_self_"]:
            if entry == "_self_":
                values = dict(flatten(content, _prefix(group, text)))
                choice.values |= values
                if self._is_ours(path):
                    choice.shipped.append(f"{group}/{path.stem}")
                else:
                    choice.own += values
                continue
            other, option, is_optional = _entry(entry, group)
            if not group or (other in GROUPS and other != group):
                choice.chooses[other] = option
            elif option and (option in self.options(other) or not is_optional):
                self._add(choice, other, self._path(other, re.sub(r"(?i)\.ya?ml$", "", option)), paths)

    def _path(self, group: str, option: str) -> Path:
        if _is_path(group, option):
            if not (path := Path(option).expanduser().absolute()).is_file():
                raise ConfigError(f"There is no preset file {path}.")
            return path
        if not (paths := [path for name, path in self._files_of(group) if name == option]):
            valid = self.options(group)
            raise ConfigError(f"Unknown {group} {option!r}.{suggest(option, valid)} Choose from: {', '.join(valid)}.")
        if len(paths) > 1:
            raise ConfigError(f"{group}={option} is both {paths[0]} and {paths[1]}. Give yours another name.")
        return paths[0]

    def _files_of(self, group: str) -> Iterator[tuple[str, Path]]:
        """Each option of a group, and its file."""
        for folder in self.folders:
            for path in _yaml_files(folder / group, "**/*"):
                yield path.relative_to(folder / group).with_suffix("").as_posix(), path

    def _is_ours(self, path: Path) -> bool:
        return path.is_relative_to(self.folders[0])


def _yaml_files(folder: Path, pattern: str) -> list[Path]:
    return sorted(path for path in folder.glob(pattern) if path.suffix.lower() in _SUFFIXES)


def _is_path(group: str, option: str) -> bool:
    return group == PRESET and option.lower().endswith(_SUFFIXES)


def _is_stored(path: Path) -> bool:
    """Whether a file, or a link to it, lies within a sweep's or a run's folder."""
    return any(
        (folder / "sweep.json").exists() or ((folder / "manifest.json").exists() and (folder / "checkpoints").exists())
        for folder in {*path.parents, *path.resolve().parents}
    )


def _prefix(group: str, text: str) -> str:
    """The section that a file's keys belong to. That is its group's, unless it is a preset or its header names one."""
    header = re.match(r"(?:[ \t]*(?:#.*)?\n)*?[ \t]*#\s*@package\s+(\S+)", text)
    package = header[1].replace("_group_", group) if header else group
    return "" if package in ("", "_global_", PRESET) else f"{package.removeprefix('_global_.')}."


def _entry(entry: object, group: str) -> tuple[str, str | None, bool]:
    """The group and the option that an entry of a defaults list names, and whether its file may be missing."""
    if isinstance(entry, str):
        other, _, option = entry[1:].partition("/") if entry.startswith("/") else (group, "", entry)
        return other, option.removesuffix("@_here_").removesuffix("@_global_"), False
    if isinstance(entry, dict) and len(entry) == 1:
        ((key, value),) = entry.items()
        if (found := re.fullmatch(r"(override )?(optional )?/?([\w-]+)", str(key))) and isinstance(value, str | None):
            return found[3], value, bool(found[2])
    raise ValueError(f"write its default {entry} as OPTION, `override /GROUP: OPTION` or _self_")


def kept_of_preset(groups: Mapping[str, Choice], choices: Mapping[str, str], unasked: Mapping[str, object]) -> Tree:
    """The preset's values, less those that the command line's groups take over."""
    asked = [group for group in choices if group in GROUPS and group != PRESET]
    changed = {group for group in asked if choices[group] != unasked.get(group)}
    # A preset's tuning of PPO survives `algo=ppo`, but means nothing under `algo=grpo`.
    replaced = changed | {group for group in asked if f"{group}.name" not in groups[group].values}
    if changed & {"policy", "algo"} and PAIRING in groups:
        changed.add(PAIRING)
    # A group resizes the other sections to suit itself, but whom to play is for the preset to say.
    taken = {key for group in changed for key in groups[group].values if not key.startswith("league.opponents.")}
    values = groups[PRESET].values.items()
    return {key: value for key, value in values if key not in taken and key.partition(".")[0] not in replaced}
