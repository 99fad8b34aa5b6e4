"""The errors for a run folder or checkpoint that cannot be used."""


class StoreError(Exception):
    """Stored data cannot be used. The command line shows the file, the cause and the remedy, with no traceback."""


class DamageError(StoreError):
    """A file is missing or corrupt, as opposed to out of reach. Only then may a reader fall back to an older one."""
