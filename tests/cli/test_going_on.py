"""A command that stops keeps an API model's replies and its games, and the same command goes on from them."""

import functools
import gzip
import json
import random
import signal
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from detente.cli.main import app
from detente.envs.errors import InputError
from detente.policies.api.store import Answer, Reply, ReplyStore
from detente.store.errors import StoreError
from tests.api_server import api_server

KEY = "sk-test-0123456789"
SHORT = ["--games=3", "--max-year=1901"]


@pytest.fixture
def model(monkeypatch, tmp_path):
    """A server whose orders follow from the prompt. Once it has given `most` replies, it does as `then` says."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("TEST_KEY", KEY)
    model, lock = SimpleNamespace(given=0, most=10**6, then=401, has_failed=threading.Event()), threading.Lock()

    def step(prompt):
        with lock:
            if model.given >= model.most:
                model.has_failed.set()
                return model.then
            model.given += 1
        rows = prompt.partition("Your legal orders:\n")[2].splitlines()
        return f"<orders>{'; '.join(random.Random(prompt).choice(row.split(', ')) for row in rows)}</orders>"

    with api_server(step) as server:
        model.name = server.name("openai", "key_env=TEST_KEY&concurrency=2")
        model.kept = lambda: list(tmp_path.glob("state/detente/replies/*"))
        yield model


def run(*line):
    return json.loads(CliRunner().invoke(app, [*map(str, line), "--json"], catch_exceptions=False).stdout)


def stop_after(replies, model, *line):
    model.given, model.most = 0, replies
    with pytest.raises(InputError, match="refused the key"):
        run(*line)
    model.most = 10**6


def games_in(file):
    data = file.read_bytes()
    return [json.loads(line) for line in (gzip.decompress(data) if file.suffix == ".gz" else data).splitlines()]


@pytest.mark.parametrize("command", ["eval", "paired", "tournament", "mixed", "puzzles", "agreement", "analyze"])
def test_the_same_command_goes_on_and_asks_for_no_reply_twice(model, tmp_path, command):
    file = tmp_path / "game.json"
    if command in ("agreement", "analyze"):
        run("eval", "greedy", "--vs=random", "--games=1", "--max-year=1901", f"--save-games={file}")
        (game,) = games_in(file)
        game["phases"][0]["messages"] = [{"sender": "FRANCE", "recipient": "ITALY", "message": "Hello"}] * 5
        file.write_text(json.dumps(game))
    line = {
        "eval": [model.name, "--vs", "random", "greedy", *SHORT],
        "tournament": [model.name, "random", "--games=1", "--max-year=1901"],
        "paired": ["greedy", model.name, "--vs=random", *SHORT],
        "mixed": [model.name, "random", "--mixed", "--games=2", "--max-year=1901"],
        "puzzles": [model.name, "--attempts=1"],
        "agreement": [model.name, file],
        "analyze": [file, f"--judge={model.name}"],
    }[command]
    command = {"paired": "eval", "mixed": "tournament"}.get(command, command)
    whole, needed = run(command, *line), model.given
    stop_after(needed - 2, model, command, *line)
    assert KEY not in model.kept()[0].read_text()
    assert run(command, *line) == whole
    assert (model.given, model.kept()) == (needed, [])


def test_equal_prompts_get_replies_of_their_own(model):
    line = ["eval", model.name, "--vs", "random", "greedy", "--games=8", "--max-year=1901"]
    results = run(*line)["results"]
    assert model.given == sum(result["api"][model.name]["api_requests"] for result in results.values()) >= 2 * 8 * 2


@pytest.mark.parametrize("change", ["seed", "model", "url", "temperature", "fog"])
def test_another_command_takes_none_of_the_replies_and_leaves_them(model, change):
    stop_after(4, model, "eval", model.name, "--vs=random", *SHORT)
    line = {
        "seed": [model.name, "--seed=1"],
        "model": [model.name.replace("stand-in", "other")],
        "url": [model.name.replace("/v1", "/v1/")],
        "temperature": [f"{model.name}&temperature=1"],
        "fog": [model.name, "--fog"],
    }[change]
    usage = run("eval", *line, "--vs=random", *SHORT)["results"]["random"]["api"][line[0]]
    assert (model.given, len(model.kept())) == (4 + usage["api_requests"], 1)


def test_a_higher_budget_goes_on(model):
    with pytest.raises(InputError, match="budget="):
        run("eval", f"{model.name}&max_tokens=50&budget=900", "--vs=random", *SHORT)
    assert model.given > 0
    assert run("eval", model.name, "--vs=random", *SHORT)["results"]["random"]["api"][model.name]["api_requests"] == (
        model.given
    )


@pytest.mark.parametrize("name", ["games.jsonl", "games.jsonl.gz"])
def test_games_are_saved_as_they_end_and_only_the_same_command_adds_to_them(model, tmp_path, name):
    line, whole, file = ["eval", model.name, "--vs=random", *SHORT], tmp_path / "whole.jsonl", tmp_path / name
    run(*line, f"--save-games={whole}")
    needed, line = model.given, [*line, f"--save-games={file}"]
    stop_after(1, model, *line)
    assert not file.exists()
    stop_after(needed - 2, model, *line)
    assert games_in(file) == games_in(whole)[:2]
    with pytest.raises(InputError, match="File exists"):
        run(*line, "--seed=1")
    run(*line)
    assert games_in(file) == games_in(whole)
    assert {path.name for path in tmp_path.iterdir()} == {"state", whole.name, name}


@pytest.mark.cluster
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_ends_a_command_whose_server_hangs_and_loses_no_reply(model, tmp_path, stop):
    name = model.name.replace("concurrency=2", "concurrency=1")
    line = ["eval", name, "--vs=random", *SHORT, f"--save-games={tmp_path / 'games.jsonl'}"]
    model.most, model.then = 5, None
    heed_ctrl_c = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    with subprocess.Popen([sys.executable, "-m", "detente.cli.main", *line], preexec_fn=heed_ctrl_c) as process:
        try:
            assert model.has_failed.wait(200)
            process.send_signal(stop)
            assert process.wait(60) != 0  # the request would time out after ten minutes
        finally:
            process.kill()
    assert games_in(tmp_path / "games.jsonl")
    model.most = 10**6
    assert run(*line)["results"]["random"]["api"][name]["api_requests"] == model.given
    assert len(games_in(tmp_path / "games.jsonl")) == 3


def test_the_store_passes_over_half_a_line_and_refuses_a_second_user_and_a_later_format(tmp_path):
    path, answer = tmp_path / "replies.jsonl", Answer(Reply("Hello"), 0.5, {"tokens": 9})
    for key in "ab":
        store = ReplyStore(path)
        store.put(key, answer)
        with pytest.raises(StoreError, match="running already"):
            ReplyStore(path)
        store.close()
        path.write_text(f'{path.read_text()}{{"format": 1, "requ')
    store = ReplyStore(path)
    store.close()
    assert (store.get("a"), store.get("b"), store.count) == (answer, answer, 2)
    path.write_text('{"format": 2}\n')
    with pytest.raises(StoreError, match="format 2"):
        ReplyStore(path)


def test_saved_games_name_who_played_each_power(tmp_path):
    line = ["eval", "greedy", "--vs=random", "--seat=england=first", "--games=2", "--max-year=1901"]
    run(*line, f"--save-games={tmp_path / 'seat'}")
    run(*line, "--seat=italy=first", "--ally=dumbbot", "--team=ENGLAND+FRANCE", f"--save-games={tmp_path / 'ally'}")
    games = games_in(tmp_path / "seat") + games_in(tmp_path / "ally")
    assert [{power: name for power, name in game["players"].items() if name != "random"} for game in games] == [
        {"AUSTRIA": "greedy", "ENGLAND": "first"},
        {"ENGLAND": "greedy"},
        {"ENGLAND": "greedy", "FRANCE": "dumbbot", "ITALY": "first"},
        {"ENGLAND": "dumbbot", "FRANCE": "greedy", "ITALY": "first"},
    ]
