"""`python scripts/reference_pages.py` rewrites the parts of the manual that come from the source.

Each lies between `<!-- generated: NAME -->` and `<!-- end -->`. With `--check` it changes nothing, and fails if any is
out of date.
"""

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
from detente.conf.load import GROUPS, load_config  # noqa: E402
from detente.conf.schema import Config  # noqa: E402
from detente.conf.search import SearchSettings  # noqa: E402

_BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}
_KEY_COLUMNS = ("Key", "Default", "Allowed", "Meaning")
_COMMON_KEYS = {
    "run": ("dir", "seed", "max_minutes", "max_updates", "init_from", "max_staleness"),
    "env": ("map", "max_year", "press_rounds", "fog"),
    "policy": ("width", "board_layers", "model", "lora_rank", "prompt"),
    "algo": ("learning_rate", "entropy", "minibatch", "group_size", "kl", "advantages", "loss"),
    "population": ("size", "alpha"),
    "rollout": ("actors", "games"),
    "league": ("agents", "anchors", "eval_every"),
    "distil": ("updates",),
}


def regenerated(page: str) -> str:
    writers = {"commands": commands, "config": config, "python": python, "search": search}

    def written(found: re.Match[str]) -> str:
        return "\n\n".join([f"<!-- generated: {found[1]} -->", *filter(None, writers[found[1]]()), "<!-- end -->"])

    return re.sub(r"<!-- generated: (\w+) -->.*?<!-- end -->", written, page, flags=re.DOTALL)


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
    sections: dict[str, list[Sequence[str]]] = {}
    for name, field in Config.model_fields.items():
        for number, model in enumerate(_models(field.annotation)):
            choice = [f"{name}={model.model_fields['name'].default}"] if number else []
            heading = f"### With `{choice[0]}`" if choice else f"## `{name}`"
            sections[heading] = list(_keys(name, model, load_config(choice).model_dump(mode="json")[name]))
    by_key = {row[0]: row for rows in reversed(sections.values()) for row in rows}
    yield "## The keys that people set most"
    yield _table(_KEY_COLUMNS, (by_key[f"`{name}.{key}`"] for name, keys in _COMMON_KEYS.items() for key in keys))
    yield "## Groups and presets"
    files = [file for group in GROUPS for file in sorted((ROOT / "conf" / group).glob("*.yaml"))]
    yield _table(("Choice", "When to pick it"), ((f"`{one.parent.name}={one.stem}`", _purpose(one)) for one in files))
    listed: list[Sequence[str]] = []
    for heading, rows in sections.items():
        yield heading
        yield _table(_KEY_COLUMNS, (row for row in rows if row not in listed))
        listed += rows


def _purpose(file: Path) -> str:
    return next(line for line in file.read_text().splitlines() if line.startswith("# Pick it ")).removeprefix("# ")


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
    return "\n".join(
        "| " + " | ".join(" ".join(cell.replace("|", r"\|").split()) for cell in line) + " |" for line in lines
    )


def main(checks: bool) -> None:
    for path in sorted((ROOT / "docs").rglob("*.md")):
        if (page := regenerated(path.read_text())) != path.read_text():
            if checks:
                sys.exit(f"{path} is out of date. Run `make docs`, and commit it.")
            path.write_text(page)


if __name__ == "__main__":
    main(checks="--check" in sys.argv)
