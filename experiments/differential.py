"""Holds the compiled engine to the `diplomacy` package on generated phases.

`python -m experiments.differential` compares legal orders, result flags and next positions,
and exits with status 1 on any difference.
"""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from detente.envs.board import BOARD, WINTER, Array, is_movement, is_retreats
from detente.envs.engine.batch import Engine
from detente.envs.notation import order_text, orders_text
from detente.envs.orders import HOLD, ILLEGAL, kind_of
from detente.envs.positions import board_state
from detente.envs.submission import submit

from .referee import Referee, checksum

CHUNK = 2000  # phases
# The maps of successive chunks. Large maps cost the package more, and `pure` has few rules to test.
ROTATION = (
    *("standard", "ancmed", "modern", "standard_france_austria", "standard_germany_italy", "pure"),
    *("standard", "ancmed", "standard", "standard"),
)


def _legal_digests(engine: Engine, boards: Array) -> Array:
    """Our legal orders in the referee's form. To keep a unit in winter is an option of ours alone."""
    game, turns = engine.turns(boards)
    game_of_row = game[turns.turn_of_row]
    codes, which = np.unique(turns.options, return_inverse=True)
    sums = np.array([checksum(order_text(engine.map, code)) for code in codes.tolist()], np.int64)[which]
    in_winter = np.repeat(boards["phase"][game_of_row] == WINTER, np.diff(turns.first_option))
    sums[in_winter & (kind_of(turns.options) == HOLD)] = 0
    powers = np.array([checksum(power) for power in engine.map.powers])[turns.power[turns.turn_of_row]]
    digests = np.zeros((len(boards), engine.map.provinces), np.int64)
    digests[game_of_row, turns.province] = powers + np.add.reduceat(sums, turns.first_option[:-1])
    return digests


def differences(engine: Engine, answers: dict[str, Array]) -> Iterator[dict[str, Any]]:
    """Each phase on which the engine departs from the referee's answers, with all that is needed to repeat it."""
    game_map, before, orders = engine.map, answers["before"], answers["orders"].copy()
    texts = json.loads(answers["notes"].tobytes())["texts"]
    for row, given in enumerate(texts):
        if given is not None:
            orders[row] = submit(game_map, before[row], given)[0]
    after = before.copy()
    results = engine.step(after, orders)
    wrong = {
        "legal orders": _legal_digests(engine, before) != answers["legal"],
        "results": results != answers["results"],
        **{field: (after[field] != answers["after"][field]).reshape(len(after), -1) for field in BOARD.names or ()},
    }
    # The referee has no codes for orders that went in as text, so it cannot say which ones the board should remember.
    wrong["conduct"] = wrong["conduct"].any(axis=1, keepdims=True)
    for field in ("last_order", "conduct"):
        wrong[field][[given is not None for given in texts]] = False
    for row in np.flatnonzero(np.any([cells.any(axis=1) for cells in wrong.values()], axis=0)):
        yield {
            "map": game_map.name,
            "differs": {
                what: [game_map.locations[place] for place in np.flatnonzero(cells[row])] if cells.shape[1] > 1 else []
                for what, cells in wrong.items()
                if cells[row].any()
            },
            "results, ours and the package's": {
                game_map.locations[place]: [int(results[row, place]), int(answers["results"][row, place])]
                for place in np.flatnonzero(wrong["results"][row])
            },
            "state": board_state(game_map, before[row]),
            "orders": texts[row] or orders_text(game_map, before["phase"][row], orders[row]),
        }


def coverage(map_name: str, answers: dict[str, Array]) -> Counter[str]:
    """How often the phases reached each part of the rules."""
    notes, phase = json.loads(answers["notes"].tobytes()), answers["before"]["phase"]
    counts = {
        "phases": len(phase),
        "phases from text": sum(texts is not None for texts in notes["texts"]),
        "illegal codes": np.count_nonzero(answers["results"] & ILLEGAL),
        "finished games": answers["after"]["done"].sum(),
        f"{map_name}: movement": is_movement(phase).sum(),
        f"{map_name}: retreats": is_retreats(phase).sum(),
        f"{map_name}: adjustments": (phase == WINTER).sum(),
    }
    return Counter(notes["reached"] | {name: int(count) for name, count in counts.items()})


def _answers(map_name: str, seed: str, cache: Path | None) -> dict[str, Array]:
    if cache is None:
        return Referee(map_name).answers(seed, CHUNK)
    path = cache / f"{map_name}-{seed}-{checksum(str(BOARD))}.npz"  # boards of another layout would not compare
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".part").open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **Referee(map_name).answers(seed, CHUNK))
        path.with_suffix(".part").replace(path)
    with np.load(path) as stored:
        return {name: stored[name] for name in stored}


def main(
    phases: Annotated[int, typer.Option(help="At least this many phases are compared.")] = 20_000,
    seed: int = 0,
    cache: Annotated[Path | None, typer.Option(help="A folder that keeps the package's answers for a re-run.")] = None,
) -> None:
    """Compare the compiled engine with the diplomacy package. Prints each difference, then the counts."""
    counts: Counter[str] = Counter(differences=0)
    for chunk in range(-(-phases // CHUNK)):
        map_name = ROTATION[chunk % len(ROTATION)]
        answers = _answers(map_name, f"{seed}-{chunk}", cache)
        for difference in differences(Engine(map_name), answers):
            typer.echo(json.dumps(difference))
            counts["differences"] += 1
        counts.update(coverage(map_name, answers))
        typer.echo(f"{counts['phases']} phases, {counts['differences']} differences", err=True)
    typer.echo(json.dumps(counts, indent=2, sort_keys=True))
    raise typer.Exit(1 if counts["differences"] else 0)


if __name__ == "__main__":
    typer.run(main)
