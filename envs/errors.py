"""The error for a user's mistake in a map name, an order, a saved game or an agent."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Its message names the cause and the remedy, and the command line shows it without a traceback."""


def unknown(what: str, name: str, valid: Iterable[str]) -> InputError:
    """The error for a name that is not one of `valid`."""
    names = sorted(valid)
    nearest = difflib.get_close_matches(name, names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"Unknown {what} {name!r}.{hint} Choose from: {', '.join(names)}.")
