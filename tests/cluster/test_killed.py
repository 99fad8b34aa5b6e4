"""A synchronous run whose processes are all killed outright. KILLS=20 in the environment tries more moments."""

import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import detente
from detente.store.run import RunFolder
from tests.small_runs import SMALL_NET
from tests.watched_runs import kill, untimed

pytestmark = pytest.mark.cluster
KILLS = int(os.environ.get("KILLS", "1"))
SETTINGS = [
    *[*SMALL_NET, "rollout.games=7", "run.max_staleness=0", "run.threads=1", "run.final_games=0", "env.max_year=1905"],
    *["league.anchors=[random]", "league.eval_every=4", "league.eval_games=7", "league.opponents.snapshots=1"],
    *["algo.learning_rate=0.03", "run.checkpoint_every=3", f"run.max_updates={16 + 6 * KILLS}"],
]
# It stops for ever before the third file of checkpoint 8.
STALLING = """
import time, detente.store.disk as disk, detente.cli.main
write, count = disk._write_through, [0]
def stall(path, data):
    count[0] += "00000008.draft" in path.parts
    if count[0] == 3:
        print("stalled", flush=True)
        time.sleep(3600)
    write(path, data)
disk._write_through = stall
detente.cli.main.main()
"""


def start(folder, program=("-m", "detente.cli.main")):
    command = [sys.executable, *program, "train", *SETTINGS, f"run.dir={folder}"]
    return subprocess.Popen(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True)


def kill_all(process):
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    (node_command,) = (one.cmdline() for one in family[0].children() if "detente.cluster.node_process" in one.cmdline())
    kill(family)
    process.wait()
    shutil.rmtree(node_command[4], ignore_errors=True)  # Ray's folder, which the node process would have deleted


def test_it_resumes_to_the_same_metrics_and_weights(tmp_path):
    rng, run = random.Random(0), RunFolder(tmp_path / "killed")
    with start(run.path, ("-c", STALLING)) as process:
        assert "stalled\n" in process.stdout
        kill_all(process)
    assert (run.checkpoint_updates()[-1], len(run.metrics())) == (6, 8)
    for _ in range(KILLS):
        with start(run.path) as process:
            resumed = next(int(line.split()[-1]) for line in process.stdout if line.startswith("Resumed"))
            goal = resumed + rng.randint(1, 5)
            while len(run.metrics()) < goal and process.poll() is None:
                time.sleep(0.005)
            time.sleep(rng.uniform(0, 0.15))
            kill_all(process)
    with start(run.path) as process:
        process.communicate()
    assert process.returncode == 0
    other = detente.train(SETTINGS, "cluster=none", f"run.dir={tmp_path / 'alone'}")
    assert untimed(run.path) == untimed(other.path)
    assert run.latest_checkpoint().files() == other.latest_checkpoint().files()
    assert run.latest_checkpoint().state["league"] == other.latest_checkpoint().state["league"]
    assert run.champion() == other.champion()
