"""`detente bench`, which measures speed beside a peer."""

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Annotated, Any, Literal

import typer

from .matches import AsJson

app = typer.Typer(help="Measure speed beside a peer, in one run.", no_args_is_help=True)
Rounds = Annotated[int, typer.Option(min=1, max=20, help="How often the sides take turns.")]


@app.command()
def engine(as_json: AsJson = False) -> None:
    """Phases per second of random games, beside the `diplomacy` package."""
    from ..benchmarks.engine import run

    _report(run, as_json)


@app.command()
def ppo(
    seconds: Annotated[int, typer.Option(min=1, max=3600, help="How long each side trains after warming up.")] = 40,
    as_json: AsJson = False,
    rounds: Rounds = 2,
) -> None:
    """Decisions trained per second, beside RLlib's PPO on the `diplomacy` package and on our engine."""
    from ..benchmarks.ppo import run

    _report(lambda: run(seconds, rounds=rounds), as_json)


@app.command()
def grpo(
    model: Annotated[str | None, typer.Option(help="A name or a folder.", show_default="SmolLM2-135M-Instruct")] = None,
    groups: Annotated[int, typer.Option(min=1, max=256, help="Groups of 8 samples in each step.")] = 2,
    steps: Annotated[int, typer.Option(min=1, max=1000, help="Steps that each side takes after warming up.")] = 2,
    as_json: AsJson = False,
    rounds: Rounds = 2,
    dtype: Annotated[Literal["auto", "float32", "bfloat16"], typer.Option(help="As policy.dtype.")] = "auto",
    lora_layers: Annotated[int, typer.Option(min=1, help="As policy.lora_layers, for both sides.")] = 12,
) -> None:
    """Samples back-propagated per second by a language model, beside TRL's GRPOTrainer."""
    from ..benchmarks.grpo import run

    _report(lambda: run(model, groups, steps, rounds, dtype=dtype, lora_layers=lora_layers), as_json)


@app.command()
def scale(
    seconds: Annotated[int, typer.Option(min=1, max=600, help="How long each part is timed.")] = 4,
    as_json: AsJson = False,
) -> None:
    """Turns per second through the driver, beside Ray's bare calls, and what else limits a cluster."""
    from ..benchmarks.scale import run

    _report(lambda: run(seconds), as_json)


def _report(run: Callable[[], dict[str, Any]], as_json: bool) -> None:
    from ..benchmarks.measuring import hardware
    from ..conf.load import flatten

    with redirect_stdout(sys.stderr):
        result = {**run(), "hardware": hardware()}
    if as_json:
        print(json.dumps(result, allow_nan=False))
        return
    ours, peer, ratio, unit = (result.pop(key) for key in ("ours", "peer", "ratio", "unit"))
    print(f"Détente: {_number(ours)} {unit}\nPeer:    {_number(peer)} {unit}\nRatio:   {ratio:,.1f}\n")
    for key, value in flatten(result):
        print(f"{key}: {_number(value)}" if isinstance(value, float) else f"{key}: {value}")


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
