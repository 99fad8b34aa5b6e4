"""`python -m cluster.train [OVERRIDES]` is `detente train`, as an entry point for `ray job submit`."""

from detente.cluster.cli import run_alone
from detente.cluster.commands.train import train

if __name__ == "__main__":
    run_alone(train)
