"""`detente.train` and `detente.evaluate`: the commands as functions."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..conf.evaluation import DEFAULT_OPPONENTS

if TYPE_CHECKING:
    from ..store.run import RunFolder


def train(*overrides: str | Sequence[str]) -> "RunFolder":
    """Train or resume as `detente train` does, with the same overrides, given one by one or as a list.

    The finished run has `path`, `metrics()` and `champion()`, and `load_agent` and `evaluate` take it as an agent.
    """
    from ..conf.load import load_config
    from ..store.run import RunFolder

    # Before the slow imports, so that a mistake is reported at once.
    config = load_config([one for item in overrides for one in ([item] if isinstance(item, str) else item)])
    if config.cluster.ray:
        from ..cluster.driver import train as run
    else:
        from ..learner.loop import train as run
    return RunFolder(run(config))


def evaluate(
    agent: "str | Path | RunFolder",
    vs: "str | Path | RunFolder | Sequence[str | Path | RunFolder]" = DEFAULT_OPPONENTS,
    **settings: Any,
) -> dict[str, Any]:
    """Play an agent against a table of each opponent, and return what `detente eval --json` prints.

    The settings are `games`, `seed`, `max_year`, `map_name`, `fog`, `press_rounds`, `temperature`, and `seats`, which
    maps powers to agents.
    """
    from ..league.trials import Trial

    opponents = vs if isinstance(vs, Sequence) and not isinstance(vs, str) else [vs]
    trial = Trial(str(agent), [str(one) for one in opponents], **settings)
    for name in trial.opponents:
        trial.play(name)
    return trial.report()
