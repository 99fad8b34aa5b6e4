"""`detente train`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from . import api
from .completion import complete_override

_CONF = Path(__file__).parents[1] / "conf"
GROUPS_HELP = "Groups, chosen as GROUP=OPTION:\n\n" + "\n\n".join(
    f"{group}: {', '.join(sorted(path.stem for path in (_CONF / group).glob('*.yaml')))}"
    for group in ("policy", "algo", "serving", "reward", "cluster", "experiment")
)

Overrides = Annotated[
    list[str] | None,
    typer.Argument(
        help="Such as policy=lm, experiment=strong, experiment=mine.yaml, run.dir=runs/mine, run.max_minutes=10, or "
        "~run.max_updates for a key's default.",
        autocompletion=complete_override,
    ),
]


class Shown(StrEnum):
    JOB = "job"


def train(
    overrides: Overrides = None,
    multirun: Annotated[
        bool,
        typer.Option("--multirun", "-m", help="Sweep: train each combination of values such as a,b or range(1,6)."),
    ] = False,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="How many runs of a sweep train at once.", show_default="as many as fit")
    ] = None,
    early_stop: Annotated[
        str | None,
        typer.Option(
            metavar="METRIC",
            help="Stop the worse half of a sweep's settings at a quarter and at half of the budget, judged by rating, "
            "outcome, solo_rate or reward. none turns it off again.",
        ),
    ] = None,
    config_dir: Annotated[
        list[Path] | None,
        typer.Option("--config-dir", "-cd", help="A folder of your own options, such as experiment/mine.yaml."),
    ] = None,
    cfg: Annotated[Shown | None, typer.Option("--cfg", "-c", help="Print the settings as YAML, and stop.")] = None,
    resolve: Annotated[bool, typer.Option("--resolve", hidden=True)] = False,  # Hydra's users add it; --cfg always does
) -> None:
    """Train on the Ray cluster in RAY_ADDRESS, or else on a local one.

    The run.dir of a run or a sweep resumes it, with its latest settings and whatever the command changes.
    """
    import yaml

    from ..cluster.sweeps.planning import MULTIRUN
    from .training_command import TrainingCommand

    given = [override for override in overrides or () if override != MULTIRUN]
    command = TrainingCommand(given, config_dir or (), multirun or given != (overrides or []), jobs, early_stop)
    if cfg:
        trees = [config.model_dump(mode="json") for config in command.configs()]
        print(yaml.safe_dump_all(trees, sort_keys=False, allow_unicode=True), end="")
    elif command.is_sweep:
        command.sweep()
    else:
        api.train_with(command.settings())
