"""Users' code, named as `py:MODULE:NAME`.

A name on a command line, in a config or in a call is imported. One that is read from a stored run or checkpoint may be
somebody else's, so it is imported only if the user has named it too, or lists it in `DETENTE_ALLOW_CODE`.
"""

import hashlib
import importlib
import inspect
import os
import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel

from .api import is_api_model, parse_api_model, unmuted
from .errors import ConfigError

PREFIX, ALLOW = "py:", "DETENTE_ALLOW_CODE"
_FORM = re.compile(r"py:((?!\d)\w+(?:\.\w+)*):((?!\d)\w+)")
_NO_CODE = ("dir", "notes", "games", "model")  # keys whose text is never an import path
_named: set[str] = set()  # by the user, in this process


class PluginError(ConfigError):
    """Users' code cannot be found, has raised, or has given a wrong answer. The message names it."""


def _checked(name: str) -> str:
    if not _FORM.fullmatch(name):
        raise PluginError(f"{name!r} is not of the form py:MODULE:NAME, such as py:lab.bots:Holder")
    return name


PluginName = Annotated[str, AfterValidator(_checked)]


def load_plugin(name: str) -> Any:
    """Import the object. Modules are also looked for in the current folder, as `python -m` would."""
    _, module, attribute = _checked(name).split(":")
    if not {"", os.getcwd()} & set(sys.path):
        sys.path.append(os.getcwd())
    with blamed_on(name, "could not be imported"):
        found = getattr(importlib.import_module(module), attribute)
    if not callable(found):
        raise PluginError(f"{name} is a {type(found).__name__}. Name a function or a class.")
    _named.add(name)
    return found


@contextmanager
def blamed_on(name: str, what: str = "failed") -> Iterator[None]:
    """Turn an error in users' code into one that names that code, and the last line of its module that ran."""
    try:
        yield
    except PluginError:
        raise
    except Exception as error:
        module = name.split(":")[1]
        own = [one for one in traceback.walk_tb(error.__traceback__) if one[0].f_globals.get("__name__") == module]
        where = f" at line {own[-1][1]} of {own[-1][0].f_code.co_filename}" if own else ""
        raise PluginError(f"{name} {what}{where}: {type(error).__name__}: {error}") from error


def plugins_in(settings: BaseModel | Any) -> list[str]:
    """Every import path in a config, or in a section of one. Nothing is imported."""
    if isinstance(settings, str):
        name = unmuted(settings)
        if is_api_model(name):
            return plugins_in(parse_api_model(name).prompt)
        return [name] if name.startswith(PREFIX) else []
    if isinstance(settings, BaseModel):
        settings = [value for key, value in settings if key not in _NO_CODE]
    elif isinstance(settings, dict):
        settings = list(settings.values())
    elif not isinstance(settings, list | tuple):
        return []
    return list(dict.fromkeys(name for part in settings for name in plugins_in(part)))


def source_hashes(config: BaseModel) -> dict[str, str | None]:
    """Import a config's plug-ins, and give the SHA-256 of the file that defines each, or None if there is no file."""
    hashes: dict[str, str | None] = {}
    for name in plugins_in(config):
        module = inspect.getmodule(load_plugin(name)) or sys.modules[name.split(":")[1]]
        file = getattr(module, "__file__", None)
        hashes[name] = hashlib.sha256(Path(file).read_bytes()).hexdigest() if file and Path(file).is_file() else None
    return hashes


def require_allowed(names: Iterable[str], source: object = "The stored agent") -> None:
    """Refuse import paths that were read from `source`, unless the user has named or allowed them."""
    allowed = _named | {name.strip() for name in os.environ.get(ALLOW, "").split(",")}
    if refused := [name for name in names if name not in allowed]:
        listed = ",".join(refused)
        raise PluginError(f"{source} would import and run {listed}. If you trust that code, set {ALLOW}={listed}")
