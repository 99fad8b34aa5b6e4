"""`detente train`"""

from typing import Annotated

import typer

from . import api

Overrides = Annotated[
    list[str] | None,
    typer.Argument(help="Such as policy=lm, algo=grpo, experiment=strong, run.dir=runs/mine or run.max_minutes=10."),
]


def train(overrides: Overrides = None) -> None:
    """Train on the Ray cluster in RAY_ADDRESS, or else on a local one. The same run.dir resumes."""
    api.train(overrides or [])
