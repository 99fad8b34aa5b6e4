"""`detente.train`, `detente.sweep` and `detente.evaluate`: the commands as functions."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..conf.errors import ConfigError
from ..conf.evaluation import DEFAULT_OPPONENTS

if TYPE_CHECKING:
    from ..conf.load import Settings
    from ..store.documents import Document
    from ..store.run import RunFolder

OnUpdate = Callable[["Document"], None]


def train(
    *overrides: str | Sequence[str], config_dir: str | Path | None = None, on_update: OnUpdate | None = None
) -> "RunFolder":
    """Train or resume as `detente train` does, with the same overrides, given one by one or as a list.

    `on_update` is given each row of the metrics. The finished run has `path`, `metrics()` and `champion()`, and
    `load_agent` and `evaluate` take it as an agent.
    """
    from .training_command import TrainingCommand

    command = TrainingCommand(_listed(overrides), [config_dir] if config_dir else [])
    if command.is_sweep:
        raise ConfigError(f"{command.folder} is a sweep. To resume it, call detente.sweep with the same run.dir.")
    return train_with(command.settings(), on_update)


def sweep(
    *overrides: str | Sequence[str],
    config_dir: str | Path | None = None,
    jobs: int | None = None,
    early_stop: str | None = None,
) -> dict[str, "RunFolder"]:
    """Run or resume a sweep as `detente train --multirun` does, and return its runs by name.

    If some runs fail, it raises an error that lists them once the others have ended.
    """
    from .training_command import TrainingCommand

    return TrainingCommand(_listed(overrides), [config_dir] if config_dir else [], True, jobs, early_stop).sweep()


def train_with(settings: "Settings", on_update: OnUpdate | None = None) -> "RunFolder":
    from ..store.run import RunFolder

    config = settings.config()  # before the slow imports, so that a mistake is reported at once
    if config.cluster.ray:
        from ..cluster.driver import train as run
    else:
        from ..learner.loop import train as run
    return RunFolder(run(config, settings.origin, on_update))


def _listed(overrides: Sequence[str | Sequence[str]]) -> list[str]:
    return [one for item in overrides for one in ([item] if isinstance(item, str) else item)]


def evaluate(
    agent: "str | Path | RunFolder | Sequence[str | Path | RunFolder]",
    vs: "str | Path | RunFolder | Sequence[str | Path | RunFolder]" = DEFAULT_OPPONENTS,
    **settings: Any,
) -> dict[str, Any]:
    """Play an agent against a table of each opponent, and return what `detente eval --json` prints.

    A list of two or more agents plays the same seeds and seats, and the report has their paired `differences`.

    The settings are `games`, `seed`, `max_year`, `map_name`, `fog`, `press_rounds`, `temperature`, `ally`, `teams`,
    which lists pairs of powers, and `seats`, which maps powers to agents.
    """
    from ..league.evaluate import Evaluation

    evaluation = Evaluation(_names(agent), _names(vs), **settings)
    with evaluation.keeping_replies():
        for name, opponent in itertools.product(evaluation.agents, evaluation.opponents):
            evaluation.play(name, opponent)
        return evaluation.report()


def _names(agents: object) -> list[str]:
    return [str(one) for one in (agents if isinstance(agents, Sequence) and not isinstance(agents, str) else [agents])]
