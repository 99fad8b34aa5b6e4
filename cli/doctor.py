"""`detente doctor`"""

import typer

from ..actors.errors import FaultError
from ..envs.errors import InputError
from ..store.errors import StoreError
from .train import Overrides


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
