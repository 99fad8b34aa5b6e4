"""The error for a run folder or checkpoint that cannot be used."""


class StoreError(Exception):
    """Its message names the file, the cause and the remedy, and the command line shows it without a traceback."""
