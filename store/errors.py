"""The errors for a run folder or checkpoint that cannot be used."""


class StoreError(Exception):
    """Stored data cannot be used. The command line shows the file, the cause and the remedy, with no traceback."""


class DamageError(StoreError):
    """The store answered, and what it holds is wrong. Only this error lets a reader fall back to something older."""
