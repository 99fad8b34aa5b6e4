"""Shell completion of overrides: groups and their options, and keys and the values that they allow."""

import glob
from typing import Literal, get_args, get_origin

import typer


def complete_override(context: typer.Context, incomplete: str) -> list[str]:
    from ..conf.errors import ConfigError
    from ..conf.keys import KINDS
    from ..conf.load import config_files

    try:
        files = config_files(context.params.get("config_dir") or ())
    except ConfigError:
        return []
    groups, before = files.groups(), list(context.params.get("overrides") or ())

    def values(key: str, start: str) -> list[str]:
        if key in groups:
            return files.options(key)
        if key in ("run.dir", "run.init_from"):
            return sorted(glob.glob(f"{glob.escape(start)}*/"))
        kinds = KINDS.get(key, [])
        named = [str(value) for kind in kinds if get_origin(kind) is Literal for value in get_args(kind)]
        return [*named, *(["true", "false"] if bool in kinds else [])]

    key, equals, start = incomplete.partition("=")
    if equals:
        return [f"{key}={value}" for value in values(key, start)]
    # Bash makes a word of each `=`, and then completes only what follows it.
    if len(before) > 1 and before[-1] == "=":
        return values(before[-2], incomplete)
    if (
        before
        and not incomplete
        and before[-2:-1] != ["="]
        and "=" not in before[-1]
        and before[-1] in (*groups, *KINDS)
    ):
        return values(before[-1], "")
    sections = {key.rpartition(".")[0] for key in KINDS}
    return [f"{key}=" for key in (*groups, *KINDS) if key in groups or key not in sections]
