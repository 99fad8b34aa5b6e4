"""`python -m cluster.train [OVERRIDES]` is `detente train`, as an entry point for `ray job submit`."""

from detente.cli.main import run_alone
from detente.cli.train import train

if __name__ == "__main__":
    run_alone(train)
