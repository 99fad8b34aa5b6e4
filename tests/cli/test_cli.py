import json
import os
import pty
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from detente.cli import main as cli
from detente.learner.run.log import Progress

ROOT = Path(__file__).parents[2]


def test_a_mistake_gives_one_message_and_status_2_before_anything_heavy_is_imported():
    command = [sys.executable, "-X", "importtime", "-m", "detente.cli.main", "train", "run.sed=1"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines() if line.startswith("import time")}
    (message,) = (line for line in done.stderr.splitlines() if not line.startswith("import time"))
    assert (done.returncode, done.stdout) == (2, "")
    assert message.startswith("Error: Unknown key 'run.sed'. Did you mean 'run.seed'?")
    assert "pydantic" in imported
    assert not imported & {"ray", "torch", "numba"}


def test_bench_json_is_alone_on_standard_output(monkeypatch, capsys):
    result = {"ours": 6.0, "peer": 2.0, "ratio": 3.0, "unit": "phases/s"}
    monkeypatch.setattr("detente.benchmarks.engine.run", lambda: print("chatter") or result)
    monkeypatch.setattr("sys.argv", ["detente", "bench", "engine", "--json"])
    with pytest.raises(SystemExit, match="0"):
        cli.main()
    printed = json.loads(capsys.readouterr().out)
    assert printed.pop("hardware")["cores"] >= 1
    assert printed == result


def test_a_log_gets_throttled_plain_lines_and_the_last_one(capsys):
    with Progress() as progress:
        progress.say("[red]text[/red] :smile:")
        progress.update({"update": 1, "decisions_per_second": 12345.6, "reward": 0.25}, 0.01, 125)
        for update in range(2, 100):
            progress.update({"update": update, "reward": float("nan")}, update / 100, None)
    assert capsys.readouterr().out.splitlines() == [
        "[red]text[/red] :smile:",
        "1%  update 1  12,346 decisions/s  reward 0.250  2:05 left",
        "99%  update 99",
    ]


def test_a_terminal_gets_a_live_line(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    with open(theirs, "w", closefd=False) as terminal, redirect_stdout(terminal), Progress() as progress:
        progress.update({"update": 7, "reward": 0.5}, 0.5, 3)
        progress.say("[/not markup]")
    os.write(theirs, b"END")
    shown = b""
    while not shown.endswith(b"END"):
        shown += os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
    assert all(part in shown for part in (b"\x1b[2K", b"update 7  reward 0.500  0:03 left", b"[/not markup]"))
