"""`python -m detente.cli.head`, which `make cluster-up` and `make cluster-down` run on an EC2 cluster's head."""

import typer

from ..cluster.aws import head, stack
from .main import mistakes_explained

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def end_when_idle(name: str, minutes: float) -> None:
    """End the cluster once it has run nothing for this long."""
    head.end_when_idle(name, stack.default_region(), minutes)


@app.command()
def stop_runs() -> None:
    """Stop every submitted run with a checkpoint."""
    head.stop_runs()


if __name__ == "__main__":
    with mistakes_explained():
        app()
