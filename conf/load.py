"""From command-line overrides to a validated `Config`.

Later layers win: the schema's defaults, the default groups, the experiment, groups chosen on the command line, keys
set on the command line.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError
from yaml import YAMLError

from .errors import ConfigError, suggest
from .keys import explain, parse_value
from .schema import Config

__all__ = ["ConfigError", "load_config"]

FOLDER = Path(__file__).resolve().parent
GROUPS = ("policy", "algo", "serving", "reward", "cluster", "experiment")
Tree = dict[str, Any]


def load_config(overrides: list[str]) -> Config:
    """Each override is `GROUP=OPTION` or `section.key=VALUE`. Of two for the same thing, the last wins."""
    choices, values = _split(overrides)
    try:
        with initialize_config_dir(str(FOLDER), version_base="1.3"):
            tree = _compose_with_choices_on_top(choices)
        # The files' interpolations see the user's values, but the user's own text is never interpolated.
        _assign(tree, {key: value for key, value in values.items() if "${" not in str(value)})
        tree = _plain(OmegaConf.create(tree), resolve=True)
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        raise ConfigError(f"Cannot compose the files in {FOLDER}: {error}") from error
    _assign(tree, values)
    try:
        return Config.model_validate(tree)
    except ValidationError as error:
        raise explain(error) from error


def options(group: str) -> list[str]:
    return sorted(path.stem for path in (FOLDER / group).glob("*.yaml"))


def flatten(tree: Tree, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _split(overrides: list[str]) -> tuple[dict[str, str], Tree]:
    choices, values = {}, {}
    for override in overrides:
        key, equals, text = override.lstrip("+").partition("=")
        if not equals:
            whole = [f"{group}={option}" for group in GROUPS for option in options(group)]
            hint = suggest(key, [choice for choice in whole if choice.endswith(f"={key}")] or whole)
            raise ConfigError(f"{override!r} is not of the form KEY=VALUE.{hint} Quote a value that has spaces.")
        if (group := key.removesuffix(".name")) not in GROUPS:
            values[key] = parse_value(key, text)
        elif text in (valid := options(group)):
            choices[group] = text
        else:
            raise ConfigError(f"Unknown {group} {text!r}.{suggest(text, valid)} Choose from: {', '.join(valid)}.")
    return choices, values


def _compose_with_choices_on_top(choices: dict[str, str]) -> Tree:
    """Hydra lets an experiment's keys beat a group chosen on the command line, so those groups are laid on again."""
    tree, final = _compose(choices)
    if "experiment" not in choices or len(choices) == 1:
        return tree
    _, own = _compose({"experiment": choices["experiment"]})
    chosen, _ = _compose({**final, "experiment": "null"})
    replaced, _ = _compose({**own, "experiment": "null"})
    for group in choices.keys() - {"experiment"}:
        section = chosen.get(group, {})
        # An experiment's tuning of PPO survives `algo=ppo`, but means nothing under `algo=grpo`.
        if "name" not in section or final[group] != own[group]:
            tree[group] = section
    before = dict(flatten(replaced))
    changed = {key: value for key, value in flatten(chosen) if key not in before or before[key] != value}
    # A group resizes the other sections to suit itself, but whom to play is for the experiment to say.
    _assign(tree, {key: value for key, value in changed.items() if not key.startswith("league.opponents.")})
    return tree


def _compose(choices: dict[str, str]) -> tuple[Tree, dict[str, str]]:
    """The composed files, and the option that each group ended with."""
    overrides = [f"{group}={option}" for group, option in choices.items() if option != "null"]
    composed = compose("config", overrides, return_hydra_config=True)
    final = {group: composed.hydra.runtime.choices[group] for group in GROUPS}
    return {key: value for key, value in _plain(composed, resolve=False).items() if key != "hydra"}, final


def _plain(config: Any, resolve: bool) -> Any:
    return OmegaConf.to_container(config, resolve=resolve)


def _assign(tree: Tree, values: Tree) -> None:
    for key, value in values.items():
        *sections, last = key.split(".")
        node = tree
        for section in sections:
            if not isinstance(node.get(section), dict):
                node[section] = {}
            node = node[section]
        node[last] = value
