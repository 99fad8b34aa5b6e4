"""`detente bench`"""

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Annotated, Any

import typer

app = typer.Typer(help="Measure speed beside a peer, in one run.", no_args_is_help=True)
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


@app.command()
def engine(as_json: AsJson = False) -> None:
    """Phases per second of random games, beside the `diplomacy` package."""
    from benchmarks.engine import run

    _report(run, as_json)


@app.command()
def ppo(
    seconds: Annotated[int, typer.Option(min=1, max=3600, help="How long each side trains after warming up.")] = 40,
    as_json: AsJson = False,
) -> None:
    """Decisions trained per second, beside RLlib's PPO on the `diplomacy` package."""
    from benchmarks.ppo import run

    _report(lambda: run(seconds), as_json)


def _report(run: Callable[[], dict[str, Any]], as_json: bool) -> None:
    from benchmarks.hardware import hardware
    from conf.load import flatten

    with redirect_stdout(sys.stderr):
        result = {**run(), "hardware": hardware()}
    if as_json:
        print(json.dumps(result, allow_nan=False))
        return
    ours, peer, ratio, unit = (result.pop(key) for key in ("ours", "peer", "ratio", "unit"))
    print(f"Détente: {ours:,.0f} {unit}\nPeer:    {peer:,.0f} {unit}\nRatio:   {ratio:,.1f}\n")
    for key, value in flatten(result):
        print(f"{key}: {value:,.1f}" if isinstance(value, float) else f"{key}: {value}")
