"""`detente train`, the completion of its overrides, and `detente doctor`, which takes the same ones."""

import glob
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal, get_args, get_origin

import typer

from ..actors.errors import FaultError
from ..envs.errors import InputError
from ..store.errors import StoreError
from . import api


def complete_override(context: typer.Context, incomplete: str) -> list[str]:
    from ..conf.errors import ConfigError
    from ..conf.keys import KINDS
    from ..conf.load import config_files

    try:
        files = config_files(context.params.get("config_dir") or ())
    except ConfigError:
        return []
    groups, before = files.groups(), list(context.params.get("overrides") or ())

    def values(key: str, start: str) -> list[str]:
        if key in groups:
            return files.options(key)
        if key in ("run.dir", "run.init_from"):
            return sorted(glob.glob(f"{glob.escape(start)}*/"))
        kinds = KINDS.get(key, [])
        named = [str(value) for kind in kinds if get_origin(kind) is Literal for value in get_args(kind)]
        return [*named, *(["true", "false"] if bool in kinds else [])]

    key, equals, start = incomplete.partition("=")
    if equals:
        return [f"{key}={value}" for value in values(key, start)]
    # Bash makes a word of each `=`, and then completes only what follows it.
    if len(before) > 1 and before[-1] == "=":
        return values(before[-2], incomplete)
    if (
        before
        and not incomplete
        and before[-2:-1] != ["="]
        and "=" not in before[-1]
        and before[-1] in (*groups, *KINDS)
    ):
        return values(before[-1], "")
    sections = {key.rpartition(".")[0] for key in KINDS}
    return [f"{key}=" for key in (*groups, *KINDS) if key in groups or key not in sections]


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


def doctor(overrides: Overrides = None) -> None:
    """Check this machine, and the Ray cluster in RAY_ADDRESS, against the settings of a run. It trains nothing."""
    from ..cluster.doctor import machine, sampling
    from .training_command import TrainingCommand

    config, failed = TrainingCommand(overrides or []).configs()[0], set[str]()
    checks = {"GPU": machine.gpu, "Storage": machine.storage, "Ray": machine.nodes}
    if not config.cluster.groups:  # with groups, other nodes hold the model
        checks |= {"Memory": machine.memory, "Sampler": sampling.gap}
    for name, check in checks.items():
        if name == "Sampler" and "Memory" in failed:
            print(f"skip  {name}: the model may not fit")
            continue
        try:
            print(f"ok    {name}: {check(config)}", flush=True)
        except (InputError, StoreError, FaultError) as error:
            failed.add(name)
            print(f"FAIL  {name}: {error}", flush=True)
    raise typer.Exit(1 if failed else 0)
