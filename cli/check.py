"""`detente check`: replay saved games on the compiled engine."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer


def check(
    files: Annotated[
        list[Path], typer.Argument(help="Saved games: JSON, one game or several, gzipped or not. Or folders of them.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Replay saved games and compare units and centres with the record.

    Exit status 1 on a mismatch, and 2 on a file that cannot be read. The other files are still checked.
    """
    from ..envs.errors import InputError
    from ..envs.saved.files import game_files
    from ..envs.saved.games import read_games
    from ..envs.saved.replay import mismatches

    report: dict[str, Any] = {"games": 0, "phases": 0, "mismatches": [], "unreadable": []}

    def refuse(path: Path, error: InputError) -> None:
        report["unreadable"].append({"file": str(path), "error": str(error)})
        typer.echo(f"Error: {error}", err=True)

    found_files: list[Path] = []
    for path in files:
        try:
            found_files += game_files(path)
        except InputError as error:
            refuse(path, error)
    for file in found_files:
        try:
            for number, game in enumerate(read_games(file), 1):
                report["games"] += 1
                report["phases"] += len(game.phases) - 1
                for found in mismatches(game):
                    entry = {"file": str(file), "game": number, "phase": found.phase, "what": found.what}
                    report["mismatches"].append(entry)
                    if not as_json:
                        typer.echo("{file}, game {game}, {phase}: {what}".format(**entry))
        except InputError as error:
            refuse(file, error)
    if as_json:
        typer.echo(json.dumps(report))
    elif report["games"]:
        typer.echo(f"Games: {report['games']}. Phases: {report['phases']}. Mismatches: {len(report['mismatches'])}.")
    raise typer.Exit(2 if report["unreadable"] else 1 if report["mismatches"] else 0)
