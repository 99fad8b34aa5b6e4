"""A command's overrides: the groups that they choose, the keys that they set, and the values that they sweep over."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob
from hydra.errors import HydraException

from .errors import ConfigError, suggest
from .files import Files
from .keys import MAX_BRACKETS, check_key, parse_value
from .origin import PRESET
from .trees import ABSENT, Tree, flatten

MAX_SWEEP = 1000  # runs
_WHOLE = "league.opponents"  # its weights are shares of one another, so a mapping states all of them


class Overrides(NamedTuple):
    choices: dict[str, str]  # by group
    values: Tree  # by dotted key, in the order in which they apply


def key_of(override: str) -> str:
    return override.lstrip("+~").partition("=")[0]


def parse(overrides: Iterable[str], files: Files) -> Overrides:
    """Each is `GROUP=OPTION`, `section.key=VALUE` or `~section.key`. Of two for the same thing, the last wins."""
    choices, values, groups = dict[str, str](), Tree(), files.groups()
    for override in overrides:
        key, (_, equals, text) = key_of(override), override.partition("=")
        if override.startswith("~") or (key, text) == (PRESET, "null"):
            if equals and key != PRESET:
                raise ConfigError(f"{override} has a value. To give {key} its default, write ~{key}.")
            if key not in groups:
                check_key(key)
            choices.pop(key, None)
            edits: Tree = {} if key == PRESET else {key: ABSENT}
        elif not equals:
            whole = [f"{group}={option}" for group in groups for option in files.options(group)]
            hint = suggest(key, [choice for choice in whole if choice.endswith(f"={key}")] or whole)
            raise ConfigError(f"{override!r} is not of the form KEY=VALUE.{hint} Quote a value that has spaces.")
        elif key.removesuffix(".name") in groups and not text.startswith("{"):
            edits = {f"{key.removesuffix('.name')}.name": text.strip("'\"")}
        elif isinstance(value := parse_value(key, text), dict):
            edits = ({key: ABSENT} if key == _WHOLE else {}) | dict(flatten(value, f"{key}."))
        else:
            edits = {key: value}
        for name, value in edits.items():
            if name.endswith(".name") and (group := name.removesuffix(".name")) in groups and value is not ABSENT:
                choices[group] = files.checked(group, str(value))
            else:
                values.pop(name, None)
                values[name] = value
    return Overrides(choices, values)


def swept_values(override: str, files: Files) -> list[str] | None:
    """The values of a list, a range or a glob, in Hydra's grammar. None if the override has just one."""
    key, text = key_of(override), override.partition("=")[2]
    if key == "run.dir" or not ("," in text or re.match(r"(range|choice|glob|sort|shuffle|interval|tag)\(", text)):
        return None
    if sum(map(text.count, "[{(")) > MAX_BRACKETS:
        raise ConfigError(f"The value of {key} has more than {MAX_BRACKETS} brackets.")
    try:
        parsed = OverridesParser.create().parse_override(f"value={text}")
        if not parsed.is_sweep_override():
            return None
        if isinstance(parsed._value, Glob):
            found = parsed._value.filter(files.options(key))
        elif parsed.is_discrete_sweep():
            parsed._value.shuffle = False  # type: ignore[union-attr]  # a sweep must find its runs again
            found = list(islice(parsed.sweep_string_iterator(), MAX_SWEEP + 1))
        else:
            raise ConfigError(f"{override} has no end of values. Give a list, or range(START,STOP,STEP).")
    except (HydraException, ArithmeticError) as error:
        raise ConfigError(
            f"Cannot read {override} as a sweep. Write a,b,c or range(START,STOP,STEP), and put a value that has other "
            "signs in quotes of its own."
        ) from error
    if not found:
        raise ConfigError(f"{override} has no values.")
    return list(dict.fromkeys(found))
