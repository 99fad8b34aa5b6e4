"""`python -m detente.cli.job` trains with the overrides that `make submit` sent along with the code."""

import json
from pathlib import Path

from ..cluster.aws.job import OVERRIDES
from ..cluster.restarts import restart_if_lost
from .main import run_alone
from .train import train

if __name__ == "__main__":
    restart_if_lost(lambda: run_alone(lambda: train(json.loads(Path(OVERRIDES).read_text()))))
