"""`python -m cluster.train [OVERRIDES]` is `detente train`, as an entry point for `ray job submit`."""

from detente.cli.main import run_alone
from detente.cli.train import train
from detente.cluster.restarts import restart_if_lost

if __name__ == "__main__":
    restart_if_lost(lambda: run_alone(train))
