"""The errors for a run folder or checkpoint that cannot be used."""


class StoreError(Exception):
    """Its message names the file, the cause and the remedy, and the command line shows it without a traceback."""


class DamageError(StoreError):
    """The store answered, and what it holds is wrong. Only this error lets a reader fall back to something older."""
