"""The error for a fault that the run could not recover from."""


class FaultError(RuntimeError):
    """A fault ended the run. The command line shows the actor and the cause, without a traceback."""
