"""Strict JSON that carries a format version."""

import json
import math
from typing import Any

from .errors import DamageError, StoreError
from .folder import Folder

FORMAT_VERSION = 1
Document = dict[str, Any]


class NewerFormatError(StoreError):
    """A newer Détente wrote the file. It is not damaged, so nothing may skip or overwrite it."""


def plain(value: Any) -> Any:
    """What JSON makes of a value: arrays and tuples become lists, keys text, and non-finite numbers null."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def encode(document: Document) -> bytes:
    versioned = {"format_version": FORMAT_VERSION, **plain(document)}
    return (json.dumps(versioned, indent=1, ensure_ascii=False) + "\n").encode(errors="backslashreplace")


def read(folder: Folder, name: str, **required: type) -> Document | None:
    """The document without its version, or None if there is no such file. `required` gives keys and their types."""
    if (data := folder.read(name)) is None:
        return None
    path = folder.path / name
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise DamageError(f"{path} is damaged: {error}.") from error
    version = document.pop("format_version", None) if isinstance(document, dict) else None
    if not isinstance(version, int):
        raise DamageError(f"{path} is damaged, or is not Détente's: it has no format version.")
    if version > FORMAT_VERSION:
        raise NewerFormatError(
            f"{path} has format {version}, and this Détente reads up to {FORMAT_VERSION}. Upgrade it."
        )
    for key, kind in required.items():
        if key not in document or not isinstance(document[key], kind):
            raise DamageError(f"{path} is damaged: {key!r} is missing or has the wrong type.")
    return document
