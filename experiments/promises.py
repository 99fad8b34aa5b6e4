"""The precision and recall with which promises are read in other people's press, against model-labelled messages.

Run it with `python -m experiments.promises FOLDER...`. It scores the games of `promises.yaml` that it
finds there, and `--errors` lists each disagreement. `--reader AGENT` adds a language model's figures beside the rules'.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import typer
import yaml
from scipy.stats import binomtest

from detente.envs.orders import CONVOY, is_support, kind_of
from detente.envs.positions import state_board
from detente.envs.press.commitments import province_of_order, read_commitments
from detente.envs.press.deeds import aim_of
from detente.envs.saved.games import SavedGame, read_games
from detente.policies.reader import Reader
from detente.reports.judge import as_read

LABELS = Path(__file__).parent / "promises.yaml"


class Promise(NamedTuple):
    game: str
    phase: str
    message: int
    label: str


def compare(folders: list[Path], reader: Reader | None = None) -> Iterator[tuple[str, set[Promise], set[Promise]]]:
    """Yield each source of games with the promises that were labelled in it, and those that are found."""
    for source, games in yaml.safe_load(LABELS.read_text(encoding="utf-8")).items():
        labelled, found = set[Promise](), set[Promise]()
        for name, phases in games.items():
            if file := next((folder / name for folder in folders if (folder / name).is_file()), None):
                game = _with_first(next(read_games(file)), phases.pop("first", None))
                found |= set(_found(name, as_read(game, reader)[0] if reader else game))
                labelled |= set(_labelled(name, phases))
        if labelled:
            yield source, labelled, found


def _labelled(name: str, phases: dict[str, dict[int, Any]]) -> Iterator[Promise]:
    for phase, messages in phases.items():
        for number, own in messages.items():
            yield from (Promise(name, phase, number, label) for label in ([own] if isinstance(own, str) else own))


def _with_first(game: SavedGame, first: dict[str, int] | None) -> SavedGame:
    """Keep only the messages that were labelled, so that a reader is asked about no others."""
    phases = [replace(one, messages=one.messages[: first.get(one.name, 0) if first else None]) for one in game.phases]
    return replace(game, phases=phases)


def _found(name: str, game: SavedGame) -> Iterator[Promise]:
    for phase in game.phases:
        if not (messages := phase.messages):
            continue
        numbers = {id(message): number for number, message in enumerate(messages)}
        said = read_commitments(game.map, state_board(game.map, phase.state)[0], messages).statements
        for message, kind, order in (one for one in said if one.kind != "request"):
            aim = aim_of(game.map, order)
            place = game.map.locations[aim.place if aim else province_of_order(game.map, order)]
            helps = is_support(kind_of(order)) or kind_of(order) == CONVOY
            yield Promise(name, phase.name, numbers[id(message)], "not " * (kind == "denial") + "S " * helps + place)


def _share(part: int, whole: int) -> str:
    if not whole:
        return "None found"
    low, high = binomtest(part, whole).proportion_ci(method="wilson")
    return f"{part} of {whole}, {part / whole:.0%} ({low:.0%} to {high:.0%})"


def main(folders: list[Path], errors: bool = False, reader: str | None = None) -> None:
    if not (compared := list(compare(folders))):
        raise typer.BadParameter(f"None of the games that {LABELS} names is there.")
    if reader:
        model = Reader(reader)
        compared += [(f"{name}, read by {model.name}", own, found) for name, own, found in compare(folders, model)]
    print("| Games | Precision | Recall |\n|---|---|---|")
    for source, labelled, found in compared:
        right = len(labelled & found)
        print(f"| {source} | {_share(right, len(found))} | {_share(right, len(labelled))} |")
        for one in sorted(labelled ^ found) if errors else ():
            print("Missed" if one in labelled else "Not labelled", *one)


if __name__ == "__main__":
    typer.run(main)
