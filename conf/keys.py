"""The schema as dotted keys: which exist, how text becomes their values, and what to say when it cannot."""

import re
from collections.abc import Iterator, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from pydantic import BaseModel, ValidationError

from .errors import ConfigError, suggest
from .schema import Config

MAX_BRACKETS = 100  # Hydra's parser recurses on them


def _alternatives(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Annotated:
        return _alternatives(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [kind for member in get_args(annotation) for kind in _alternatives(member)]
    return [annotation]


def _is_section(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel)


def sections_of(annotation: Any) -> list[type[BaseModel]]:
    """The sections that a field of this type may hold."""
    return list(filter(_is_section, _alternatives(annotation)))


def _walk(model: type[BaseModel], prefix: str, needs: str) -> Iterator[tuple[str, list[Any], str]]:
    """Each key, its possible types, and the group choice that it needs, such as `algo=grpo`."""
    for name, field in model.model_fields.items():
        yield prefix + name, _alternatives(field.annotation), needs
        for section in sections_of(field.annotation):
            choice = f"{prefix}{name}={section.model_fields['name'].default}" if field.discriminator else needs
            yield from _walk(section, f"{prefix}{name}.", choice)


KINDS = {key: kinds for key, kinds, _ in _walk(Config, "", "")}  # the types that each key may hold
NEEDS = {key: needs for key, _, needs in _walk(Config, "", "")}  # the group choice that each key needs


def unknown_key(key: str) -> ConfigError:
    section, _, last = key.rpartition(".")
    siblings = [other.rpartition(".")[2] for other in KINDS if other.rpartition(".")[0] == section]
    elsewhere = [other for other in KINDS if other.endswith(f".{last}")]
    hint = f" Did you mean {' or '.join(map(repr, elsewhere))}?" if elsewhere else suggest(key, [*KINDS, "experiment"])
    listing = f" {section or 'The config'} has: {', '.join(siblings)}." if siblings else ""
    return ConfigError(f"Unknown key {key!r}.{hint}{listing}")


def check_key(key: str) -> None:
    """Refuse a key that the schema lacks, unless its section takes names of the user's own."""
    if key.startswith(("hydra.", "hydra/")):
        raise ConfigError(f"{key} has no effect here. run.dir is the folder of a run or a sweep, and Ray launches it.")
    parent = KINDS.get(key.rpartition(".")[0], [])
    is_open = (get_origin(k) is dict or (_is_section(k) and k.model_config["extra"] == "allow") for k in parent)
    if key not in KINDS and not any(is_open):
        raise unknown_key(key)


def holds_text(key: str) -> bool:
    """Whether a key's value is free text, such as a path, a note or an agent's name."""
    parent = KINDS.get(key.rpartition(".")[0], [])
    values = [kind for one in parent if get_origin(one) is dict for kind in _alternatives(get_args(one)[1])]
    return str in KINDS.get(key, values)


def unquoted(text: str) -> str:
    is_quoted = len(text) >= 2 and text[0] == text[-1] and text[0] in "'\"" and text[0] not in text[1:-1]
    return text[1:-1] if is_quoted else text


def parse_value(key: str, text: str) -> Any:
    """Text stays text, for Pydantic to convert. Only lists and mappings go through Hydra's grammar."""
    check_key(key)
    kinds = KINDS.get(key, [])
    if unquoted(text) != text:
        return unquoted(text)
    if NoneType in kinds and text in ("null", "None"):
        return None
    if not text and kinds != [str]:
        raise ConfigError(f"{key}= has no value. Give it one, or leave it out.")
    if any(get_origin(kind) in (tuple, list) for kind in kinds):
        return _parse_container(key, text if text.startswith("[") else f"[{text}]")
    if any(get_origin(kind) is dict or _is_section(kind) for kind in kinds):
        if not text.startswith("{"):
            raise ConfigError(f"{key} holds several settings. Set one of them, as {key}.NAME=VALUE.")
        return _parse_container(key, text)
    return text


def _parse_container(key: str, text: str) -> Any:
    if text.count("[") + text.count("{") > MAX_BRACKETS:
        raise ConfigError(f"The value of {key} has more than {MAX_BRACKETS} lists and mappings.")
    try:
        return OverridesParser.create().parse_override(f"value={text}").value()
    except HydraException as error:
        raise ConfigError(f"Cannot read {key}={text}. Write a list as [a,b] and a mapping as {{a:1,b:2}}.") from error


def explain(error: ValidationError) -> ConfigError:
    return ConfigError("\n".join(dict.fromkeys(_explain_one(problem) for problem in error.errors())))


def _explain_one(problem: Mapping[str, Any]) -> str:
    parts = [str(part) for part in problem["loc"]]
    chosen = ""
    if len(parts) > 1 and parts[0] in Config.model_fields and Config.model_fields[parts[0]].discriminator:
        chosen = f"{parts[0]}={parts.pop(1)}"
    key = ".".join(parts)
    if problem["type"] == "extra_forbidden":
        return (
            f"{key} is a setting of {NEEDS[key]}, but this run has {chosen}." if key in NEEDS else str(unknown_key(key))
        )
    if problem["type"] == "value_error":
        return f"Bad settings{f' in {key}' if key else ''}: {problem['ctx']['error']}."
    if problem["type"] == "missing":
        return f"{key} needs a value."
    valid = re.findall(r"'([^']*)'", problem["ctx"]["expected"]) if problem["type"] == "literal_error" else []
    text = str(problem["input"])
    is_sweep = isinstance(problem["input"], str) and ("," in text or text.startswith("range("))
    hint = " To sweep over several values, add --multirun." if is_sweep else suggest(text, valid)
    return f"Bad value {problem['input']!r} for {key}. {problem['msg']}.{hint}"
