"""The `detente` command."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import typer

from ..actors.errors import FaultError
from ..conf.errors import ConfigError
from ..envs.errors import InputError
from ..store.errors import StoreError
from . import arena, bench, export, games, grade, join, matches, runs, train


def _application(*, completes: bool) -> typer.Typer:
    return typer.Typer(
        help="Train agents to play Diplomacy by self-play, and measure them.",
        add_completion=completes,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


app = _application(completes=True)
app.command("train", epilog=train.GROUPS_HELP)(train.train)
app.command("doctor")(train.doctor)
app.command("runs")(runs.runs)
app.command("eval", cls=matches.EvalCommand)(matches.evaluate)
app.command("tournament")(matches.tournament)
app.command("arena")(arena.arena)
app.command("grade")(grade.grade)
app.command("puzzles")(matches.puzzles)
app.command("advise")(games.advise)
app.command("agreement")(matches.agreement)
app.command("exploit")(matches.exploit)
app.command("check")(games.check)
app.command("analyze")(games.analyze)
app.command("replay")(runs.replay)
app.command("report")(runs.report)
app.command("export")(export.export)
app.command("dataset")(export.dataset)
app.command("play")(games.play)
app.command("join")(join.join)
app.add_typer(bench.app, name="bench")


@contextmanager
def mistakes_explained() -> Iterator[None]:
    logging.basicConfig(format="%(levelname)s: %(message)s")
    try:
        yield
    except (ConfigError, InputError, StoreError, FloatingPointError) as error:
        # Ray wraps an actor's error in a subclass of its own type, whose text is a traceback.
        print(f"Error: {getattr(error, 'cause', error)}", file=sys.stderr)
        sys.exit(2)
    except FaultError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)


def main() -> None:
    with mistakes_explained():
        app(prog_name="detente")


def run_alone(command: Callable[..., Any]) -> None:
    """Run one command as a program of its own, as `python -m cluster.train` does."""
    alone = _application(completes=False)
    alone.command()(command)
    with mistakes_explained():
        alone()


if __name__ == "__main__":
    main()
