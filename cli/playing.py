"""The options that `eval`, `tournament` and `puzzles` share, and the loading of their agents."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from ..envs.turns import Player

AGENT_HELP = (
    "A bot's name, pretrained, a run folder, a checkpoint, hf:MODEL, openai:MODEL, anthropic:MODEL,"
    " search:AGENT or py:MODULE:NAME."
)

Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same results.")]
MaxYear = Annotated[int, typer.Option(min=1901, max=2000, help="The last year, as though every map began in 1901.")]
MapName = Annotated[str, typer.Option("--map", help="The map to play on.")]
Fog = Annotated[bool, typer.Option("--fog", help="Each power sees only its own and adjacent provinces.")]
PressRounds = Annotated[int, typer.Option(min=0, max=8, help="Rounds of messages before each movement phase.")]
Temperature = Annotated[
    float | None,
    typer.Option(min=0, help="For trained agents; 0 gives the likeliest orders. An API model takes its own."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


def load_players(names: Iterable[str], temperature: float | None) -> tuple[dict[str, "Player"], float]:
    """Load each named agent once. Returns the players, and the temperature that they play at."""
    from ..policies.agents import DEFAULT_TEMPERATURE, load_player

    temperature = DEFAULT_TEMPERATURE if temperature is None else temperature
    return {name: load_player(name, temperature) for name in dict.fromkeys(names)}, temperature


def describe_games(map_name: str, fog: bool, max_year: int, seed: int) -> str:
    return f"{map_name} map{' with fog' if fog else ''}, to {max_year}, seed {seed}"


def describe_temperatures(report: Mapping[str, Any]) -> str:
    if report["temperature"] is not None:
        return f"temperature {report['temperature']:g}"
    return ", ".join(
        f"{'no temperature set' if value is None else f'temperature {value:g}'} for {name}"
        for name, value in report["temperatures"].items()
    )


def print_usage(usage: Mapping[str, Mapping[str, int]]) -> None:
    for name, counts in usage.items():
        print(f"  {name}: {', '.join(f'{count:,} {key[4:]}' for key, count in counts.items())}")
