"""`detente analyze`: promises, betrayals, alliances and turning points in saved games."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from ..envs.errors import InputError
from . import playing


def analyze(
    file: Annotated[Path, typer.Argument(help="Saved games: JSON, one game or several, gzipped or not.")],
    judge: Annotated[str | None, typer.Option(help="An API model that reads free text, such as openai:MODEL.")] = None,
    as_json: playing.AsJson = False,
) -> None:
    """Hold a game's press against its orders, and find who helped and who betrayed whom."""
    from ..conf.api import is_api_model, parse_api_model, without_limits
    from ..envs.saved.games import read_games
    from ..policies.api.client import ApiClient
    from ..policies.api.player import keeping_replies
    from ..reports.analysis import analyse
    from ..reports.judge import judge_game

    if judge and not is_api_model(judge):
        raise InputError("--judge takes an API model: openai:MODEL or anthropic:MODEL.")
    client = ApiClient(parse_api_model(judge)) if judge else None
    report: dict[str, Any] = {}
    with keeping_replies([client] if client else [], f"analyze {file.resolve()} {without_limits(judge or '')}"):
        for number, game in enumerate(read_games(file), 1):
            found = analyse(game) | ({"model_labelled": judge_game(game, client)} if client else {})
            _add(report, {"games": 1, **found}, number)
            if not as_json:
                print("\n".join([f"Game {number}", *_lines(found)]))
        if as_json:
            print(json.dumps(report))


def _add(total: dict[str, Any], found: dict[str, Any], game: int) -> None:
    """Counts add up over a file's games, and each finding says which game it is from."""
    for key, value in found.items():
        if isinstance(value, dict):
            _add(total.setdefault(key, {}), value, game)
        elif isinstance(value, list):
            total.setdefault(key, []).extend({"game": game, **finding} for finding in value)
        else:
            total[key] = value if isinstance(value, str) else total.get(key, 0) + value


def _lines(found: dict[str, Any]) -> Iterator[str]:
    """The report as lines of text. No message's own text is printed, so none can send codes to the terminal."""
    yield f"Messages: {found['messages']}, and {found['unread_messages']} that could not be read"
    if found["labels"]:
        yield f"Honest truth labels: {found['honest_labels']} of {found['labels']}"
    yield from _section("Promises", found["promises"], _promise)
    yield f"Agreements: {len(found['agreements'])}, of which {sum(one['held'] for one in found['agreements'])} held"
    yield from _section(
        "Betrayals", found["betrayals"], "{phase} {power} broke {broke} to {victim}: {order}".format_map
    )
    yield from _section("Coordinated attacks", found["coordinated_attacks"], _attack)
    yield from _section("Alliances", found["alliances"], "{powers[0]} and {powers[1]}, {from} to {to}".format_map)
    yield from _section("Turning points", found["turning_points"], "{phase} {power} {what}".format_map)
    if judged := found.get("model_labelled"):
        yield f"{judged['judge']} read {judged['messages']} messages: {judged['unusable_replies']} unusable replies"
        yield from _section("Model-labelled promises", judged["promises"], _promise)


def _section(title: str, findings: list[dict[str, Any]], describe: Any) -> Iterator[str]:
    yield f"{title}: {len(findings)}"
    yield from (f"  {describe(finding)}" for finding in findings)


def _promise(one: dict[str, Any]) -> str:
    order = f"not {one['order']}" if one.get("negated") else one["order"]
    return f"{one['phase']} {one['sender']} to {one['recipient']}: {order}, {'kept' if one['kept'] else 'BROKEN'}"


def _attack(one: dict[str, Any]) -> str:
    powers, result = ", ".join([one["power"], *one["helpers"]]), "succeeded" if one["succeeded"] else "failed"
    return f"{one['phase']} {powers} against {one['victim']}: {one['order']}, {result}"
