"""The error for a fault that the run could not recover from."""


class FaultError(RuntimeError):
    """Its message names the actor and the cause, and the command line shows it without a traceback."""
