"""Both official clients, against a stand-in on loopback."""

import json
import logging
from types import SimpleNamespace

import diplomacy
import pytest
from typer.testing import CliRunner

from detente.cli.main import app
from detente.conf.errors import ConfigError
from detente.conf.load import load_config
from detente.envs.errors import InputError
from detente.learner.update import Learner
from detente.policies.agents import Agent, load_player
from detente.policies.api import client
from detente.policies.api.player import take_usage
from detente.store.manifest import new_manifest
from tests.api_server import api_server
from tests.small_runs import play, small_config

KEY = "sk-test-0123456789"
GOOD = "Here goes.\n<orders>\na par - bur\nF BRE-MAO\nA MAR - SPA\n</orders>"
MOVES, HOLDS = ["F BRE - MAO", "A MAR - SPA", "A PAR - BUR"], ["F BRE H", "A MAR H", "A PAR H"]
both = pytest.mark.parametrize("provider", ["openai", "anthropic"])


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The client's clock, which only its own sleeping moves."""
    slept = []
    monkeypatch.setattr(client, "time", SimpleNamespace(sleep=slept.append, monotonic=lambda: sum(slept)))
    for variable in ("TEST_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(variable, KEY)
    return slept


def french(player):
    return Agent(player, 0).orders(diplomacy.Game(), "FRANCE")


def counts(player):
    return {name.removeprefix("api_"): count for name, count in take_usage([player]).items() if count}


@both
def test_it_waits_as_told_and_tries_again(provider, waits):
    with api_server(429, 500, None, GOOD) as server:
        player = load_player(server.name(provider, "timeout=2&key_env=TEST_KEY&temperature=0.3"))
        assert french(player) == MOVES
    assert [wait for wait in waits if wait > 0.1] == [7, 7, 2]
    assert counts(player) == {"requests": 4, "retries": 3, "tokens": 100}
    assert (server.requests[0].key, server.requests[0].body["temperature"]) == (KEY, 0.3)


@both
@pytest.mark.parametrize(
    ("step", "requests", "failed"),
    [
        *[(429, 3, 1), (503, 3, 1), (400, 1, 1), (b"<html>", 1, 1), (b"{}", 1, 1), (b"[]", 1, 1)],
        *[("I resign.", 1, 0), ("", 1, 0), ("<orders>A PAR - MOS</orders>", 1, 0)],
    ],
)
def test_an_unusable_reply_means_holds_and_is_counted(provider, step, requests, failed, caplog):
    with api_server(step) as server, caplog.at_level(logging.INFO):
        player = load_player(server.name(provider, "retries=2&key_env=TEST_KEY"))
        assert french(player) == HOLDS
    usage = counts(player)
    assert (usage["requests"], usage.get("failed", 0), usage["unusable"]) == (requests, failed, 1)
    assert KEY not in caplog.text


@both
def test_a_wrong_key_stops_at_once_and_is_not_repeated(provider):
    with api_server(401) as server, pytest.raises(InputError, match="refused the key") as error:
        french(load_player(server.name(provider, "key_env=TEST_KEY")))
    assert len(server.requests) == 1
    assert KEY not in str(error.value)
    assert error.value.__suppress_context__


@both
def test_requests_are_paced_and_stop_at_the_budget_and_another_server_gets_no_key(provider, waits):
    with api_server(GOOD) as server:
        player = load_player(server.name(provider, "rpm=6&max_tokens=50&budget=1000"))
        played = [french(player) for _ in range(12)]
    paid = played.index(HOLDS)
    assert played == [MOVES] * paid + [HOLDS] * (12 - paid)
    assert [wait for wait in waits if wait] == [10] * (paid - 1) != []
    usage = counts(player)
    assert (usage["tokens"], usage["over_budget"]) == (100 * paid, 12 - paid)
    assert usage["tokens"] <= 1000
    assert {request.key for request in server.requests} == {"none"}


@pytest.mark.parametrize("settings", [f"key={KEY}", KEY, f"key_env={KEY}", f"url=http://me:{KEY}@127.0.0.1/v1"])
def test_a_name_that_holds_a_key_is_refused_without_repeating_it(settings):
    with pytest.raises(ConfigError, match="openai:model") as error:
        load_config([f"league.seats.FRANCE=openai:model?{settings}"])
    assert KEY not in str(error.value)


def test_a_missing_key_is_named(monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    with pytest.raises(InputError, match="ANTHROPIC_API_KEY"):
        load_player("anthropic:model")


def talker(prompt):
    if "Write your messages" in prompt:
        return "To All: Hello <truth_status>TRUTH</truth_status>\nTo Atlantis: Psst"
    return "<orders>A PAR - BUR</orders>"


def test_an_api_model_plays_one_power_in_training():
    with api_server(talker) as server:
        seat = f"league.seats.france={server.name('openai', 'key_env=TEST_KEY')}"
        config = small_config(seat, "rollout.games=1", "env.max_year=1901", "rollout.years=1", "env.press_rounds=1")
        fragment, _, results = play(Learner(config))
    assert all("You are France." in request.body["messages"][-1]["content"] for request in server.requests)
    assert fragment.counts["api_requests"] == len(server.requests) == 4
    spring = results["member-0"][0].saved["phases"][0]
    assert [(one["sender"], one["recipient"], one["message"]) for one in spring["messages"]] == [
        ("FRANCE", "GLOBAL", "Hello")
    ]
    assert "A PAR - BUR" in spring["orders"]["FRANCE"]
    assert list(spring["probabilities"]) == ["AUSTRIA"]
    assert KEY not in json.dumps(new_manifest(config))


def test_eval_seats_an_api_model_and_reports_its_use():
    with api_server(talker) as server:
        name = server.name("anthropic")
        options = ["--games=2", "--max-year=1901", "--press-rounds=2", f"--seat=FRANCE={name}", "--json"]
        report = json.loads(CliRunner().invoke(app, ["eval", "greedy", "--vs=random", *options]).stdout)
    assert report["results"]["random"]["api"][name]["api_requests"] == len(server.requests) == 2 * 2 * 3
    assert report["rating"] is None
