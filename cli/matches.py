"""The commands that measure agents: `eval`, `tournament`, `puzzles`, `agreement` and `exploit`."""

import gzip
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from ..conf.evaluation import DEFAULT_GAMES, DEFAULT_MAX_YEAR, DEFAULT_OPPONENTS
from ..envs.errors import InputError
from . import api

AGENT_HELP = (
    "A bot's name, pretrained, a run folder, a checkpoint, hf:MODEL, openai:MODEL, anthropic:MODEL,"
    " search:AGENT, diplomat:AGENT, muted:AGENT or py:MODULE:NAME."
)
Agent = Annotated[str, typer.Argument(help=AGENT_HELP)]
SavedGames = Annotated[Path, typer.Argument(help="Saved games: JSON, one game or several, gzipped or not.")]
GameNumber = Annotated[int, typer.Option(min=1, max=10**9, help="Which of the file's games, from 1.")]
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


@contextmanager
def _saving_games(path: Path, command: str) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Write each game as it ends. Until the last, a hidden file beside `path` records which command is writing.

    If that command is interrupted and run again, it plays the games again into a second file, which replaces the first
    once it has caught up. Any other command refuses a file that exists.
    """
    note, spare = (path.with_name(f".{path.name}.{suffix}") for suffix in ("unfinished", "partial"))
    try:
        is_behind = path.exists() and note.exists() and note.read_bytes() == command.encode()
        file = spare.open("wb") if is_behind else path.open("xb")
        note.write_text(command)
    except OSError as error:
        raise InputError(f"Cannot create {path}: {error.strerror}. Give --save-games a new file's name.") from error

    def save(game: dict[str, Any]) -> None:
        nonlocal is_behind
        line = f"{json.dumps(game)}\n".encode()
        # Each game is a gzip stream of its own and is written at once, so the file is whole however the command ends.
        file.write(gzip.compress(line) if path.name.endswith(".gz") else line)
        file.flush()
        if is_behind and file.tell() >= path.stat().st_size:
            spare.replace(path)
            is_behind = False

    try:
        with file:
            yield save
        if is_behind:
            spare.replace(path)
        note.unlink(missing_ok=True)
    finally:
        spare.unlink(missing_ok=True)
        if path.exists() and not path.stat().st_size:
            path.unlink()
            note.unlink(missing_ok=True)


def _seats(pairs: Iterable[str]) -> dict[str, str]:
    split = [pair.partition("=") for pair in pairs]
    if not all(agent for _, _, agent in split):
        raise InputError("--seat takes POWER=AGENT, such as --seat FRANCE=pretrained.")
    if len({power.upper() for power, _, _ in split}) < len(split):
        raise InputError("--seat names the same power twice. Give each power one agent.")
    return {power: agent for power, _, agent in split}


class EvalCommand(TyperCommand):
    """Counts the agents in `eval A B --vs C D`. An option takes one value, so B and D both arrive as arguments."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = (one for one in self.params if isinstance(one, TyperOption) and not one.is_flag)
        with_value = {name for one in options for name in one.opts}
        words, passed = iter(args), list[str]()
        before, after, strays = 0, 0, []
        for word in words:
            if word.startswith("-"):
                passed.append(word.partition("=")[0])
                if word in with_value:
                    next(words, None)
            elif "--vs" not in passed:
                before += 1
            else:
                after += 1
                if not before or passed[-1] != "--vs":
                    strays.append(word)
        rest = super().parse_args(ctx, args)
        if strays and before + after > 1 and not ctx.resilient_parsing:
            raise InputError(
                f"{strays[0]} could be an agent or an opponent. Put agents before --vs and opponents right after."
            )
        ctx.meta["more_agents"] = max(before - 1, 0)
        return rest


def _describe_difference(row: Mapping[str, Any]) -> str:
    figures = (
        "{} {:{form}} ({:{form}} to {:{form}})".format(label, row[key], *row["intervals"][key], form=form)
        for label, key, form in (
            ("score", "sum_of_squares", "+.3f"),
            ("solo", "solo", "+.1%"),
            ("centres", "mean_centers", "+.1f"),
        )
    )
    return f"{row['agent']} minus {row['minus']}, against {row['opponent']}: {', '.join(figures)}"


def evaluate(
    context: typer.Context,
    agent: Agent,
    more: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="[AGENT...] [--vs AGENT...]")] = None,
    vs: Annotated[
        list[str] | None, typer.Option(help="One or more opponents.", show_default=" ".join(DEFAULT_OPPONENTS))
    ] = None,
    games: Annotated[int, typer.Option(min=1, help="Games against each opponent.")] = DEFAULT_GAMES,
    seed: Seed = 0,
    max_year: MaxYear = DEFAULT_MAX_YEAR,
    map_name: MapName = "standard",
    fog: Fog = False,
    press_rounds: PressRounds = 0,
    seat: Annotated[
        list[str] | None, typer.Option(help="POWER=AGENT plays that power in place of the opponent.")
    ] = None,
    temperature: Temperature = None,
    save_games: Annotated[Path | None, typer.Option(help="A new file for the games, one on each line.")] = None,
    as_json: AsJson = False,
    ally: Annotated[str | None, typer.Option(help="An agent that plays the other power of a team.")] = None,
    team: Annotated[
        list[str] | None,
        typer.Option(help="POWER+POWER. Each game draws one.", show_default="ENGLAND+FRANCE and AUSTRIA+ITALY"),
    ] = None,
) -> None:
    """Play an agent in one seat against a table of each opponent, with the seat rotating.

    Several agents before --vs play the same seeds and seats, and their paired differences are reported.
    """
    from ..league.evaluate import Evaluation

    more, split = more or [], context.meta.get("more_agents", 0)
    if more and not vs:
        raise InputError(
            f"To play against others, write: --vs {' '.join(more)}. To compare agents, add --vs and their opponents."
        )
    evaluation = Evaluation(
        [agent, *more[:split]],
        [*(vs or DEFAULT_OPPONENTS), *more[split:]],
        games=games,
        seed=seed,
        max_year=max_year,
        map_name=map_name,
        fog=fog,
        press_rounds=press_rounds,
        seats=_seats(seat or ()),
        temperature=temperature,
        ally=ally,
        teams=[one.split("+") for one in team or ()],
    )
    with (
        evaluation.keeping_replies(),
        _saving_games(save_games, evaluation.command) if save_games else nullcontext() as save,
    ):
        for name in evaluation.agents:
            if not as_json:
                print(f"{name}: {describe_games(map_name, fog, max_year, seed)}; 95% intervals", flush=True)
            for opponent in evaluation.opponents:
                result = evaluation.play(name, opponent, save)
                if not as_json:
                    print(f"against {opponent}: {result}", flush=True)
                    print_usage(evaluation.usage[name, opponent])
        report = evaluation.report()
    if as_json:
        print(json.dumps(report))
        return
    print(describe_temperatures(report))  # a server may refuse one, so it is known only now
    for name in evaluation.agents:
        if rating := evaluation.rating(name):
            print(f"rating {rating} for {name}" if split else f"rating {rating}")
    for row in report.get("differences", ()):
        print(_describe_difference(row))


def tournament(
    agents: Annotated[list[str], typer.Argument(help=AGENT_HELP)],
    games: Annotated[
        int, typer.Option(min=1, help="Games for each ordered pair, or in all with --mixed.")
    ] = DEFAULT_GAMES,
    seed: Seed = 0,
    max_year: MaxYear = DEFAULT_MAX_YEAR,
    map_name: MapName = "standard",
    fog: Fog = False,
    press_rounds: PressRounds = 0,
    temperature: Temperature = None,
    as_json: AsJson = False,
    mixed: Annotated[bool, typer.Option("--mixed", help="Seat different agents together at each table.")] = False,
) -> None:
    """Rate agents by a round robin. The first bot named anchors the scale; if there is none, dumbbot joins."""
    from rich.console import Console
    from rich.table import Column, Table

    from ..envs.engine.batch import Engine
    from ..league.evaluate import Lineup, play_mixed, play_tournament

    engine = Engine(map_name, fog=fog, max_year=max_year, press_rounds=press_rounds)
    lineup = Lineup(agents, temperature)
    kind, play = ("mixed", play_mixed) if mixed else ("tournament", play_tournament)
    with lineup.keeping_replies(kind, games, seed, max_year, map_name, fog, press_rounds):
        played = play(engine, lineup.players, games, seed)
    used = lineup.temperatures_and_usage()
    if as_json:
        report = {"games": played.games, "map": map_name, "fog": fog, "max_year": max_year, "seed": seed, **used}
        report |= ({"mixed": True} if mixed else {}) | ({"press_rounds": press_rounds} if press_rounds else {})
        ratings = {name: asdict(rating) for name, rating in played.ratings.items()}
        print(json.dumps({**report, "anchor": played.anchor, "ratings": ratings, "results": played.results}))
        return
    settings = f"{describe_games(map_name, fog, max_year, seed)}, {describe_temperatures(used)}"
    settings += f", {press_rounds} rounds of press" if press_rounds else ""
    print(f"{played.games} games {'at mixed tables' if mixed else 'for each ordered pair'}: {settings}")
    table = Table(Column("Agent", overflow="fold"), Column("Rating", justify="right"), "95% interval", box=None)
    for name, rating in played.ratings.items():
        interval = "anchor" if name == played.anchor else rating.span
        table.add_row(name, f"{rating.elo:.0f}", interval)
    Console(markup=False, emoji=False).print(table)
    print_usage(used["api"])


def puzzles(
    agent: Agent,
    attempts: Annotated[int, typer.Option(min=1, max=10_000, help="Attempts at each puzzle.")] = 100,
    seed: Seed = 0,
    fog: Fog = False,
    temperature: Temperature = None,
    as_json: AsJson = False,
) -> None:
    """Give an agent tactical puzzles on the standard map, with random play's pass rate beside each."""
    from rich.console import Console
    from rich.table import Column, Table

    from ..league.evaluate import Lineup
    from ..league.puzzles import set_puzzles
    from ..league.puzzles_book import PUZZLES

    lineup = Lineup([agent], temperature)
    with lineup.keeping_replies("puzzles", attempts, seed, fog):
        report = set_puzzles(PUZZLES, lineup.players[agent], attempts, seed, fog)
    report |= lineup.temperatures_and_usage()
    if as_json:
        print(json.dumps({"agent": agent, "fog": fog, "seed": seed, **report}))
        return
    used = describe_temperatures(report)
    print(f"{agent}: {attempts} attempts at each{' with fog' if fog else ''}, seed {seed}, {used}")
    table = Table("Puzzle", *(Column(name, justify="right") for name in ("Passed", "95% interval", "Random")), box=None)
    for name, result in {**report["puzzles"], "all": report}.items():
        low, high = result["interval"]
        table.add_row(
            name, f"{result['pass_rate']:.0%}", f"{low:.0%} to {high:.0%}", f"{result['random_pass_rate']:.1%}"
        )
    Console().print(table)
    print_usage(report["api"])


def agreement(
    agent: Agent,
    files: Annotated[list[Path], typer.Argument(help="Saved games, or folders of them.")],
    seed: Seed = 0,
    temperature: Temperature = None,
    as_json: AsJson = False,
) -> None:
    """Show an agent each movement phase of saved games, and count the recorded orders that it gives too."""
    from ..envs.saved.files import game_files
    from ..envs.saved.games import read_games
    from ..league import recorded
    from ..league.evaluate import Lineup

    lineup = Lineup([agent], temperature)
    games = (game for path in files for file in game_files(path) for game in read_games(file))
    with lineup.keeping_replies("agreement", [str(path.resolve()) for path in files], seed):
        player = lineup.players[agent]
        report = recorded.agreement(player, games, seed, recorded.policy_of(agent, player))
    report |= lineup.temperatures_and_usage()
    if as_json:
        print(json.dumps({"agent": agent, "seed": seed, **report}))
        return
    print(f"{agent}: seed {seed}, {describe_temperatures(report)}; 95% intervals")
    for key, count in (("per_order", "orders"), ("per_turn", "turns")):
        low, high = report["intervals"][key]
        print(f"matches {report[key]:.1%} ({low:.1%} to {high:.1%}) of {report[count]:,} {count}")
    if report["log_likelihood"] is not None:
        print(f"log-likelihood {report['log_likelihood']:.3f} per order, at temperature 1")
    print_usage(report["api"])


def exploit(
    agent: Agent,
    overrides: Annotated[
        list[str] | None,
        typer.Argument(help="As for `detente train`, such as run.dir=runs/exploit or env.max_year=1912."),
    ] = None,
    minutes: Annotated[float, typer.Option(min=0.01, max=100_000, help="The budget for training.")] = 5,
    start: Annotated[
        str | None,
        typer.Option(help="The net that it starts from.", show_default="AGENT if that is a net, or pretrained"),
    ] = None,
    games: Annotated[int, typer.Option(min=1, max=1_000_000, help="Games that are played afterwards.")] = DEFAULT_GAMES,
    seed: Annotated[int, typer.Option(min=0, help="Of the training and of those games.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Train one seat against a table of an agent. A score far above par means that the agent can be exploited."""
    from ..envs.maps import load_map
    from ..policies.agents import net_inside
    from ..store.run import RunFolder
    from .training_command import TrainingCommand

    start = start or net_inside(agent) or "pretrained"
    settings = [
        "experiment=exploit",
        f"league.agents.target={agent}",
        f"run.init_from={start}",
        f"run.max_minutes={minutes}",
        f"run.seed={seed}",
        *(overrides or ()),
    ]
    command = TrainingCommand(settings)
    if command.folder is not None and (earlier := RunFolder(command.folder).manifest()):
        stored, asked = earlier["config"], command.configs()[0]
        trained = stored["league"].get("agents", {}).get("target"), stored["run"].get("init_from")
        if trained != (asked.league.agent("target"), asked.run.init_from):
            raise InputError(
                f"{command.folder} holds a run that is not the response to {agent} from {start}. Give another run.dir."
            )
    with redirect_stdout(sys.stderr):
        run = api.train(settings)
    manifest, last = run.manifest(), run.metrics()[-1]
    assert manifest
    env = manifest["config"]["env"]
    game = {"map_name": env["map"], **{key: env[key] for key in ("max_year", "fog", "press_rounds")}}
    before, after = (api.evaluate(one, agent, games=games, seed=seed, **game)["results"][agent] for one in (start, run))
    report = {
        "agent": agent,
        "start": start,
        "run": str(run),
        "updates": last["update"],
        "seconds": last["seconds"],
        "games": games,
        "max_year": env["max_year"],
        "score": after["sum_of_squares"],
        "interval": after["intervals"]["sum_of_squares"],
        "score_before": before["sum_of_squares"],
        "par": 1 / len(load_map(env["map"]).powers),
    }
    text = (
        "After {seconds:.0f} s of training from {start}, the best response scores {score:.3f} ({interval[0]:.3f} to "
        "{interval[1]:.3f}) against {agent}, in {games} games to {max_year}. It began at {score_before:.3f}, and "
        "par is {par:.3f}."
    )
    print(json.dumps(report) if as_json else text.format_map(report))
