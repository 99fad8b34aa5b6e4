"""Wrote `stored-4679e87.tar.xz`, which records what commit 4679e87 stored and so is never written again.

It ran as `PYTHONPATH=CHECKOUT python -P capture_4679e87.py`, where CHECKOUT held that commit.
"""

import json
import os
import shutil
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

from fastapi.testclient import TestClient

import detente
from detente.cli.api import train_with
from detente.cli.training_command import TrainingCommand
from detente.cluster.sweeps import driver
from detente.conf.load import Settings
from detente.play.app import make_app
from detente.play.lobby import open_lobby
from detente.play.roster import Roster
from tests.play_server import Seat

HERE = Path(__file__).resolve().parent
SMALL = [
    *["policy.width=4", "policy.board_layers=1", "policy.seat_layers=1", "policy.order_width=4", "rollout.games=3"],
    *["env.max_year=1902", "league.eval_every=0", "run.final_games=0", "run.save_games=0", "run.keep_checkpoints=1"],
    *["cluster=none", "run.threads=1", "run.max_updates=2", "population.size=1"],
]
RUNS = {
    "shared": ["experiment=selfplay", *SMALL],
    "grpo": ["algo=grpo", "algo.group_size=2", "algo.horizon=1", "reward=sum_of_squares", *SMALL],
}
SWEEP = [*SMALL, "algo.entropy=0,0.01,0.02"]
PRESET = "defaults: [strong, _self_]\nrun:\n  checkpoint_every: ${population.size}\n  notes: ${oc.env:LAB}\n"
# Sweeps of which no run has started: the command that made each, and one that adds runs to it.
PLANS = {
    "plain": (["run.seed=1,2"], ["run.seed=3"]),
    "own-preset": (["experiment=mine.yaml", "population.size=1,2"], ["population.size=3"]),
    "rewards": (["experiment=selfplay", "reward=sparse,margin"], ["reward=jitter"]),
    "lm": (["policy=lm", "algo=ppo,grpo", "run.seed=1,2"], ["run.seed=3"]),
    "lm-preset": (["experiment=lm_games", "algo=grpo", "run.seed=1,2"], ["run.seed=3"]),
    "preset-and-policy": (["experiment=mep", "policy=lm", "run.seed=1,2"], ["run.seed=3"]),
    "inheriting": (["run.init_from=pretrained", "run.seed=1,2"], ["run.seed=3"]),
}


def settings_of(*overrides, multirun=False):
    configs = TrainingCommand(overrides, multirun=multirun).configs()
    return [config.model_dump(mode="json", exclude={"run": {"dir"}}) for config in configs]


def interrupt(_):
    signal.raise_signal(signal.SIGTERM)


def one_and_a_half_runs(jobs, *_):
    for (name, job), on_update in zip(jobs.items(), (None, interrupt), strict=False):
        train_with(Settings(job.settings, job.origin), on_update)
        yield name, "finished", None


def no_run(*_):
    raise KeyboardInterrupt


def store_sweep(folder, overrides, run_jobs):
    driver.run_jobs = run_jobs
    with suppress(KeyboardInterrupt):
        detente.sweep(*overrides, f"run.dir={folder}", jobs=1)


def store_game():
    """Two people, one of whom has spoken in the fall's first round."""
    with open_lobby("games", 1) as lobby:
        client = TestClient(make_app(lobby, Roster(["negotiator"], 0.5), None))
        settings = {"opponent": "negotiator", "seats": {"ENGLAND": "human"}, "press_rounds": 1}
        france = Seat.create(client, "FRANCE", **settings, max_year=1901, seed=5)
        england = france.invite("ENGLAND")
        france.say(("ENGLAND", "Ça va? I will stay out of ENG."), ("GERMANY", "I will move A PAR - PIC."))
        england.say(("GLOBAL", "Good luck."))
        france.order("A PAR - BUR", "A MAR - SPA", "F BRE - MAO")
        england.order("F LON - ENG")
        france.say(("ENGLAND", "Leave the Channel."))
        tickets = {seat.power: {"id": seat.id, "power": seat.power, "token": seat.token} for seat in (france, england)}
        return {"tickets": tickets, "views": {seat.power: seat.get() for seat in (france, england)}}


if __name__ == "__main__":
    os.chdir(tempfile.mkdtemp(prefix="stored-"))
    os.environ["LAB"] = "our lab"
    Path("mine.yaml").write_text(PRESET)
    expected = {"runs": {}, "plans": {}, **store_game()}
    for folder, overrides in RUNS.items():
        detente.train(*overrides, f"run.dir={folder}")
        expected["runs"][folder] = {"command": overrides, "settings": settings_of(f"run.dir={folder}")}
    store_sweep("sweep", SWEEP, one_and_a_half_runs)
    expected["sweep"] = {"command": SWEEP, "settings": settings_of("run.dir=sweep", "algo.entropy=0.03", multirun=True)}
    driver._room = no_run  # so that no Ray starts
    for folder, (first, second) in PLANS.items():
        store_sweep(folder, first, no_run)
        settings = settings_of(f"run.dir={folder}", *second, multirun=True)
        expected["plans"][folder] = {"command": first, "adding": second, "settings": settings}
    store_sweep("escaped", [*SMALL, "league.agents.foe=muted:greedy,random", "run.notes=a b,c"], no_run)
    Path("expected.json").write_text(json.dumps(expected))
    for pattern in ("*.html", "*.parquet", "events.out.*"):  # they are large, and are written again from the rest
        for file in Path().rglob(pattern):
            file.unlink()
    shutil.make_archive(str(HERE / "stored-4679e87"), "xztar", owner="root", group="root")
