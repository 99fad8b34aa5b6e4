"""A run's settings over its life. The manifest's `config` is how it began, and each entry of `resumes` what changed."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pydantic import ValidationError

from ..conf.load import Settings
from ..conf.origin import Origin
from ..conf.schema import Config
from ..conf.trees import Tree, differences, flatten
from .documents import Document
from .errors import DamageError, StoreError
from .manifest import code_in_use, now
from .run import MANIFEST, RunFolder
from .status import write_status


@contextmanager
def recorded(
    run: RunFolder, config: Config, origin: Origin | None, update: int, say: Callable[[str], None]
) -> Iterator[None]:
    """Record a start or a resume of an open run, say which settings it changes, and then record how it ended."""
    manifest = run.manifest()
    assert manifest
    latest, settings = latest_settings(manifest, run), config.model_dump(mode="json")
    before, after = complete(latest.tree), dict(flatten(settings))
    changes = {key: [before.get(key), after.get(key)] for key in differences(before, after) if key != "run.dir"}
    # Settings that were not read from a command leave the record of its groups true only if they change nothing.
    origin = origin or (Origin() if changes else latest.origin.model_copy(update={"command": []}))
    entry = {"preset": origin.preset, **origin.model_dump()}
    if manifest.get("resumes") == [] and "command" not in manifest and not changes:
        manifest |= entry
    else:
        entry |= {"time": now(), "update": update, "changes": changes, **code_in_use(config)}
        for key, (old, new) in changes.items():
            say(f"From update {update}, {key} changes from {show(old)} to {show(new)}.")
        for name, digest in _entries(manifest)[-1].get("plugins", {}).items():
            if entry["plugins"].get(name, digest) != digest:
                say(f"The source of {name} has changed since this run last started.")
        manifest["resumes"] = [*manifest.get("resumes", ()), entry | ({"config": settings} if changes else {})]
    run.write_json(MANIFEST, manifest)
    write_status(run, "running")
    try:
        yield
    except BaseException as error:
        with suppress(StoreError):  # it would hide the cause
            write_status(run, *(("failed", error) if isinstance(error, Exception) else ("interrupted",)))
        raise
    write_status(run, "finished")


def latest_settings(manifest: Document, run: RunFolder) -> Settings:
    try:
        entries = _entries(manifest)
        tree = next(entry["config"] for entry in reversed(entries) if "config" in entry)
        return Settings(dict(tree), Origin.model_validate(entries[-1]))
    except (TypeError, ValueError) as error:
        raise DamageError(f"{run.path / MANIFEST} is damaged: its record of commands cannot be read.") from error


def changes_made(manifest: Document) -> list[Document]:
    """The resumes that changed a setting, in order."""
    return [entry for entry in manifest.get("resumes", ()) if entry.get("changes")]


def settings_in_effect(manifest: Document, last_update: int) -> dict[str, list[tuple[int, Any]]]:
    """By dotted key, each value that the run has trained with and the update from which it held."""
    found = {key: [(0, value)] for key, value in complete(manifest["config"]).items()}
    for entry in changes_made(manifest):
        if (update := entry["update"]) < last_update or not update:
            for key, (_, value) in entry["changes"].items():
                kept = [(since, old) for since, old in found.get(key, [(0, None)]) if since < update]
                found[key] = kept if kept and kept[-1][1] == value else [*kept, (update, value)]
    return found


def complete(tree: Tree) -> Tree:
    """By dotted key, with each value in the form that a manifest records, and defaults for any that are missing."""
    with suppress(ValidationError):
        tree = Config.model_validate(tree).model_dump(mode="json")
    return dict(flatten(tree))


def show(value: Any) -> str:
    """A value as a command line would give it."""
    if isinstance(value, list):
        return f"[{','.join(map(show, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{show(item)}" for key, item in value.items() if item is not None) + "}"
    return value if isinstance(value, str) and value else json.dumps(value).removesuffix(".0")


def _entries(manifest: Document) -> list[Document]:
    return [manifest, *manifest.get("resumes", ())]
