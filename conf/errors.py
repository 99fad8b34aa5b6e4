"""The error for a user's mistake in a setting."""

import difflib
from collections.abc import Iterable


class ConfigError(ValueError):
    """A setting is wrong. The command line shows the message, which names it and the remedy, without a traceback."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or nothing if none is near."""
    nearest = difflib.get_close_matches(name.lower(), list(valid), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""
