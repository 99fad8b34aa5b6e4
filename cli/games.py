"""The commands about single games: `check`, `analyze` and `advise` read saved ones, and `play` serves new ones."""

import itertools
import json
import signal
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from ..envs.errors import InputError
from . import matches

_SHOWN = 10  # turns that `advise` prints


def check(
    files: Annotated[list[Path], typer.Argument(help="Saved games, as JSON or as text. Or folders or tar archives.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Replay saved games and compare units and centres with the record.

    Exit status 1 on a mismatch, and 2 on a file that cannot be read. The other files are still checked.
    """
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


def analyze(
    file: matches.SavedGames,
    judge: Annotated[
        str | None,
        typer.Option("--reader", "--judge", help="A model that reads free text: openai:MODEL or hf:MODEL, say."),
    ] = None,
    as_json: matches.AsJson = False,
) -> None:
    """Compare a game's press with its orders, and find who helped and who betrayed whom."""
    from ..conf.api import without_limits
    from ..envs.saved.games import read_games
    from ..policies.api.player import keeping_replies
    from ..policies.reader import Reader
    from ..reports.analysis import analyse
    from ..reports.judge import judge_game

    reader = Reader(judge) if judge else None
    clients = [reader.client] if reader and reader.client else []
    report: dict[str, Any] = {}
    with keeping_replies(clients, f"analyze {file.resolve()} {without_limits(judge or '')}"):
        for number, game in enumerate(read_games(file), 1):
            found = analyse(game) | ({"model_labelled": judge_game(game, reader)} if reader else {})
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


def advise(
    file: matches.SavedGames,
    power: Annotated[str, typer.Option(help="Such as FRANCE.")],
    phase: Annotated[str | None, typer.Option(help="Such as F1903M.", show_default="the last")] = None,
    agent: Annotated[str, typer.Option(help=matches.AGENT_HELP)] = "search:pretrained",
    game: matches.GameNumber = 1,
    seed: matches.Seed = 0,
    temperature: matches.Temperature = None,
    as_json: matches.AsJson = False,
) -> None:
    """Show the turns that an agent considers for a power, with their probabilities and expected final scores."""
    import numpy as np

    from ..envs.board import empty_boards
    from ..envs.engine.batch import Engine
    from ..envs.history import positions, recall
    from ..envs.positions import phase_moment
    from ..envs.saved.games import read_games
    from ..league.matches import evaluation_seeds
    from ..policies.agents import DEFAULT_TEMPERATURE, load_player
    from ..policies.search import advice

    if (saved := next(itertools.islice(read_games(file), game - 1, None), None)) is None:
        raise InputError(f"{file} has no game {game}.")
    played = list(positions(saved))
    moment = phase_moment(saved.map, phase) if phase else None
    if not (found := [one for one in played if moment in (None, phase_moment(saved.map, one[0].name))]):
        raise InputError(
            f"The game has no phase {phase} to order in. It has: {' '.join(one.name for one, _ in played)}"
        )
    (chosen, boards), seat = found[-1], saved.map.power_index(power)
    boards["seed"] = evaluation_seeds(1, seed)
    _, turns = Engine(saved.map.name).turns(boards, np.arange(len(saved.map.powers))[None] == seat)
    if not len(turns):
        raise InputError(f"{saved.map.powers[seat]} has no order to give in {chosen.name}.")
    earlier = itertools.takewhile(lambda one: one is not chosen, saved.phases)
    turns = replace(
        turns, histories=(recall(saved.map, empty_boards(1), ((one.state, one.orders) for one in earlier)),)
    )
    given = advice.advise(load_player(agent, DEFAULT_TEMPERATURE if temperature is None else temperature), turns)
    if as_json:
        print(json.dumps({"agent": agent, "phase": chosen.name, "power": saved.map.powers[seat], **asdict(given)}))
        return
    print(f"{saved.map.powers[seat]} in {chosen.name}, by {agent}\nChance  Value  Orders")
    for one in given.candidates[:_SHOWN]:
        value = "" if one.value is None else f"{one.value:.3f}"
        print(f"{one.probability:6.0%} {value:>6}  {', '.join(one.orders) or 'none'}")
    if given.values:
        print("Expected final scores:", ", ".join(f"{name} {value:.2f}" for name, value in given.values.items()))


def play(
    agents: Annotated[
        list[str] | None,
        typer.Option(
            "--agent",
            help=f"AGENT or NAME=AGENT, to offer beside pretrained and the bots. May be repeated. {matches.AGENT_HELP}",
            show_default="the newest champion under runs/",
        ),
    ] = None,
    temperature: Annotated[float, typer.Option(min=0, help="For trained agents.")] = 0.5,
    host: Annotated[str, typer.Option(help="Anyone who can reach this address can start games.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="With 0, any free one.")] = 8000,
    games_dir: Annotated[Path, typer.Option(help="Where games are kept.")] = Path("~/.detente/games"),
    max_games: Annotated[int, typer.Option(min=1, help="The most that are kept, finished or not.")] = 500,
    ray_serve: Annotated[bool, typer.Option("--ray-serve", help="Deploy on RAY_ADDRESS, or on a local Ray.")] = False,
) -> None:
    """Play against agents in a browser, or through the game API."""
    from ..play.servers import Settings, on_ray_serve, run_alone

    settings = Settings(tuple(agents or ()), temperature, str(games_dir.expanduser().absolute()), max_games, host, port)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        if not ray_serve:
            return run_alone(settings)
        from ..cluster.local import connect

        with connect(), on_ray_serve(settings):
            signal.signal(signal.SIGTERM, signal.default_int_handler)  # Ray has put in its own
            while True:
                signal.pause()
