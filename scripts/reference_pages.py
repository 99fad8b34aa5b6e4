"""A MkDocs hook that replaces each `<!-- generated: NAME -->` in the manual with a reference made from the source."""

import inspect
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))  # so that the manual describes this checkout, and not an installed copy

import detente  # noqa: E402
from detente.cli.main import app  # noqa: E402
from detente.conf.load import load_config  # noqa: E402
from detente.conf.schema import Config  # noqa: E402
from detente.conf.search import SearchSettings  # noqa: E402

_BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}


def on_page_markdown(markdown: str, **_: Any) -> str:
    writers = {"commands": commands, "config": config, "python": python, "search": search}
    return re.sub(r"<!-- generated: (\w+) -->", lambda found: "\n\n".join(writers[found[1]]()), markdown)


def commands() -> Iterator[str]:
    return _command("detente", typer.main.get_command(app))


def _command(name: str, command: Any) -> Iterator[str]:
    if hasattr(command, "commands"):
        for word, below in command.commands.items():
            yield from _command(f"{name} {word}", below)
    elif not command.hidden:
        yield f"## `{name}`"
        yield command.help or ""
        if shown := [one for one in command.params if not one.hidden]:
            yield _table(("Argument", "Default", "Meaning"), map(_parameter, shown))


def _parameter(one: Any) -> tuple[str, str, str]:
    if one.param_type_name == "argument":
        name = f"`{one.name.upper()}{'...' if one.nargs == -1 else ''}`"
    else:
        name = ", ".join(f"`{word}`" for word in one.opts)
    if one.required or isinstance(one.show_default, str):
        default = "required" if one.required else one.show_default
    else:
        default = "" if one.default is None or one.default is False else f"`{one.default}`"
    return name, default, one.help or ""


def config() -> Iterator[str]:
    for name, field in Config.model_fields.items():
        yield f"## `{name}`"
        for model in _models(field.annotation):
            choice = [f"{name}={model.model_fields['name'].default}"] if field.discriminator else []
            yield from (f"### With `{one}`" for one in choice)
            defaults = load_config(choice).model_dump(mode="json")[name]
            yield _table(("Key", "Default", "Allowed", "Meaning"), _keys(name, model, defaults))
    yield "## Groups and presets"
    for file in sorted((ROOT / "conf").glob("*/*.yaml")):
        text = file.read_text().removeprefix("# @package _global_\n")
        yield f"### `{file.parent.name}/{file.stem}`\n\n```yaml\n{text}```"


def _keys(prefix: str, model: type[BaseModel], defaults: Any) -> Iterator[Sequence[str]]:
    for name, field in model.model_fields.items():
        key, inner, default = f"{prefix}.{name}", _models(field.annotation), defaults.get(name)
        if field.description:
            shown = "" if name not in defaults or (inner and default) else f"`{json.dumps(default)}`"
            yield f"`{key}`", shown, _allowed(field), field.description
        for one in inner:
            is_list = isinstance(default, list)
            yield from _keys(f"{key}[]" if is_list else key, one, {} if is_list else default or {})


def _within(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from _within(argument)


def _models(annotation: Any) -> list[type[BaseModel]]:
    return [one for one in _within(annotation) if isinstance(one, type(BaseModel))]


def _allowed(field: FieldInfo) -> str:
    parts = list(_within(field.annotation))
    values = [f"`{value}`" for one in parts if get_origin(one) is Literal for value in get_args(one)]
    limits = [limit for one in (field, *parts) if isinstance(one, FieldInfo) for limit in one.metadata]
    bounds = [f"{sign} {getattr(one, name)}" for one in limits for name, sign in _BOUNDS.items() if hasattr(one, name)]
    return ", ".join(values + bounds)


def search() -> Iterator[str]:
    keys = _keys("", SearchSettings, SearchSettings().model_dump())
    yield _table(("Setting", "Default", "Allowed", "Meaning"), ((key.replace(".", ""), *rest) for key, *rest in keys))


def python() -> Iterator[str]:
    for name in detente.__all__:
        yield f"## `detente.{name}`"
        yield from _callable(name, thing := getattr(detente, name))
        for method, function in vars(thing).items() if inspect.isclass(thing) else ():
            if inspect.isfunction(function) and function.__doc__ and not method.startswith("_"):
                yield from _callable(f"{name}.{method}", function)


def _callable(name: str, thing: Any) -> Iterator[str]:
    given = inspect.signature(thing).parameters.values()
    bare = inspect.Signature([one.replace(annotation=one.empty) for one in given if one.name != "self"])
    yield f"```python\n{name}{bare}\n```"
    yield inspect.getdoc(thing) or ""


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (heading, ["---"] * len(heading), *rows)
    return "\n".join("| " + " | ".join(" ".join(cell.split()) for cell in line) + " |" for line in lines)
