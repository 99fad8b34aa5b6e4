"""The error for a user's mistake in a setting."""

import difflib
from collections.abc import Iterable


class ConfigError(ValueError):
    """Its message names the setting and the remedy, and the command line shows it without a traceback."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or nothing if none is near."""
    nearest = difflib.get_close_matches(name.lower(), list(valid), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""
