"""A command's overrides: the groups that they choose, the keys that they set, and the values that they sweep over."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, QuotedString
from hydra.errors import HydraException

from .errors import ConfigError, suggest
from .files import Files
from .keys import MAX_BRACKETS, check_key, holds_text, parse_value, unquoted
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
                choices[group] = str(value)
            else:
                values.pop(name, None)
                values[name] = value
    return Overrides({group: files.checked(group, option) for group, option in choices.items()}, values)


def swept_values(override: str, files: Files) -> list[str] | None:
    """The values of a list, a range or a glob, in Hydra's grammar. None if the override has just one."""
    key, text = key_of(override), override.partition("=")[2]
    is_function = re.match(r"(range|choice|glob|sort|shuffle|interval|tag)\(", text)
    if key == "run.dir" or not ("," in text or is_function):
        return None
    # Hydra's grammar would respell text: it escapes colons and spaces, and reads 007 as 7.
    is_text = holds_text(key) or (key in files.groups() and not text.startswith("{"))
    if is_text and (chosen := re.fullmatch(r"choice\((.*)\)", text, re.DOTALL)):
        return list(dict.fromkeys(_texts(override, chosen[1])))
    if is_text and not is_function:
        return list(dict.fromkeys(texts)) if len(texts := _texts(override, text)) > 1 else None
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
            values = parsed.sweep_iterator(_as_typed) if is_text else parsed.sweep_string_iterator()
            found = [str(value) for value in islice(values, MAX_SWEEP + 1)]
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


def _texts(override: str, text: str) -> list[str]:
    """Split text at each comma that is outside quotes and brackets, and keep every part as it was typed."""
    parts, open_part = list[str](), ""
    for piece in re.findall(r""",(\s*'[^']*'\s*(?=,|\Z)|\s*"[^"]*"\s*(?=,|\Z)|[^,]*)""", f",{text}"):
        part = (whole := open_part + piece).strip()
        is_open = unquoted(part) == part and sum(map(part.count, "([{")) > sum(map(part.count, ")]}"))
        open_part = f"{whole}," if is_open else ""
        parts += [] if is_open else [part]
    is_unclear = (not part or part.endswith("\\") or (part[0] in "'\"" and part.count(part[0]) == 1) for part in parts)
    if open_part or any(is_unclear):
        raise ConfigError(
            f"Cannot tell the values of {override} apart. Put a value in quotes of its own if it is empty, or has a "
            "comma, an open bracket or a last backslash."
        )
    return parts


def _as_typed(value: Any) -> str:
    return value.with_quotes() if isinstance(value, QuotedString) else str(value)
