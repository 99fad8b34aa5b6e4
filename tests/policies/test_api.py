"""Both official clients, against a stand-in on loopback."""

import json
import pickle
import re
from pathlib import Path
from types import SimpleNamespace

import diplomacy
import numpy as np
import pytest
from typer.testing import CliRunner

import detente
from detente.cli.main import app
from detente.conf.api import Price, without_limits
from detente.conf.errors import ConfigError
from detente.conf.load import load_config
from detente.conf.plugins import plugins_in
from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.errors import InputError
from detente.envs.text.chat import Chat
from detente.envs.text.prompt import FREE_INSTRUCTIONS
from detente.league.matches import play_tables
from detente.learner.update import Learner
from detente.policies.agents import Agent, load_player
from detente.policies.api import client
from detente.policies.api.player import take_usage
from detente.store.manifest import new_manifest
from tests.api_server import api_server
from tests.press_games import Game
from tests.small_runs import play, small_config, small_run

KEY = "sk-test-0123456789"
GOOD = "Here goes.\n<orders>\na par - bur\nF BRE-MAO\nA MAR - SPA\n</orders>"
MOVES, HOLDS = ["F BRE - MAO", "A MAR - SPA", "A PAR - BUR"], ["F BRE H", "A MAR H", "A PAR H"]
ROWS = [json.loads(line) for line in (Path(__file__).parent / "api_errors.jsonl").read_text().splitlines()]
both = pytest.mark.parametrize("provider", ["openai", "anthropic"])


@pytest.fixture(autouse=True)
def waits(monkeypatch, tmp_path):
    """The client's clock, which only its own sleeping moves."""
    slept = []
    monkeypatch.setattr(client, "time", SimpleNamespace(monotonic=lambda: sum(slept)))
    monkeypatch.setattr(client, "_pause", lambda seconds, _: slept.append(seconds))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    for variable in ("TEST_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(variable, KEY)
    return slept


def ending(text, openai, anthropic):
    """A response that either client can read, with each API's word for why it ended."""
    choice = {"message": {"content": text}, "finish_reason": openai}
    return 200, {"choices": [choice], "content": [{"type": "text", "text": text}], "stop_reason": anthropic}


def french(player):
    return Agent(player, 0).orders(diplomacy.Game(), "FRANCE")


def counts(player):
    return {name.removeprefix("api_"): count for name, count in take_usage([player]).items() if count}


@both
@pytest.mark.cluster
def test_it_waits_as_told_and_tries_again(provider, waits):
    with api_server(429, 500, ending("", None, None), GOOD) as server:
        player = load_player(server.name(provider, "key_env=TEST_KEY&temperature=0.3"))
        assert french(player) == MOVES
    assert [wait for wait in waits if wait > 0.1] == [7, 7, 2]
    assert counts(player) == {"requests": 4, "retries": 3, "tokens": 100}
    assert (server.requests[0].key, server.requests[0].body["temperature"]) == (KEY, 0.3)


@pytest.mark.parametrize("row", ROWS, ids=[row["name"] for row in ROWS])
def test_a_failure_ends_in_the_models_answer_or_in_its_cause(row, monkeypatch):
    def step(_):
        when = row["when"]
        fails = when == "always" or when in server.requests[-1].body or (when, len(server.requests)) == ("once", 1)
        return (row["status"], row["body"]) if fails else GOOD

    with api_server(step) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url("openai"))
        player = load_player("openai:stand-in" if "url_in" in row else server.name(row["provider"]))
        if "answer" in row["right"]:
            assert french(player) == MOVES
            assert server.requests[-1].key == (KEY if "url_in" in row else "none")
        else:
            with pytest.raises(InputError, match="|".join(row["cause"])):
                french(player)
            assert len(server.requests) == (7 if row["status"] == 200 else 1)


@both
@pytest.mark.parametrize(
    ("step", "requests", "cause"),
    [
        *[(429, 3, "429"), (503, 3, "503"), (400, 1, "400.*Trouble with"), (402, 1, "credit"), (404, 1, "model")],
        *[(body, 3, "format") for body in (b"<html>", b"{}", b"[]", b'{"choices": [], "content": null}')],
        ((200, {"error": {"code": 401, "message": "No."}}), 1, "key"),
        ((200, {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}), 3, "Overloaded"),
        ((400, {"error": {"message": f"Unknown: {KEY[:5]}***{KEY[-4:]} \x1b[2J"}}), 1, r"Unknown: \[key\]"),
        (ending(GOOD, "abort", "refusal"), 3, "broke off"),
        (ending("", None, None), 3, "never finished"),
    ],
)
def test_a_failure_of_the_service_is_never_played(provider, step, requests, cause):
    with api_server(step) as server, pytest.raises(InputError, match=cause) as error:
        french(load_player(server.name(provider, "retries=2&key_env=TEST_KEY")))
    message = str(pickle.loads(pickle.dumps(error.value)))
    assert len(server.requests) == requests
    assert KEY[-4:] not in message
    assert message.isprintable()


@pytest.mark.parametrize(
    ("script", "orders", "usage"),
    [
        (["I resign.", GOOD], MOVES, {"requests": 2, "asked_again": 1}),
        (["I resign.", ""], HOLDS, {"requests": 3, "asked_again": 2, "unusable": 1, "invalid_orders": 3}),
        (["<orders>A PAR - MOS; A MAR H</orders>"], HOLDS, {"requests": 1, "invalid_orders": 2}),
    ],
)
def test_a_reply_without_orders_is_asked_for_again_and_then_means_holds(script, orders, usage):
    with api_server(*script) as server:
        player = load_player(server.name("openai"))
        assert french(player) == orders
    assert counts(player) == usage | {"tokens": 100 * usage["requests"]}
    first, *later = (request.body["messages"][-1]["content"] for request in server.requests)
    assert all(prompt.startswith(first) and "<orders>" in prompt.removeprefix(first) for prompt in later)


def test_a_reply_without_a_legal_order_is_asked_for_again_with_the_reason():
    with api_server("<orders>A PAR - MOS\nA MUN H</orders>", GOOD) as server:
        player = load_player(server.name("openai"))
        assert french(player) == MOVES
    first, second = (request.body["messages"][-1]["content"] for request in server.requests)
    assert second.removeprefix(first).splitlines()[2:4] == [
        '"A PAR - MOS": Paris is not adjacent to Moscow.',
        '"A MUN H": The unit in Munich is Germany\'s, not yours.',
    ]
    assert counts(player) == {"requests": 2, "asked_again": 1, "tokens": 200}


@pytest.mark.parametrize(("last", "sent", "unusable"), [("To Italy: Hello", ["Hello"], 0), ("Hm.", [], 1)])
def test_a_reply_without_messages_is_asked_for_again_and_then_means_silence(last, sent, unusable):
    game = Game()
    with api_server("Hm.", "Hm.", last) as server:
        player = load_player(server.name("openai"))
        game.phase.talk([(player, (np.arange(7) == game.index("FRANCE"))[None])], 0)
    assert [one.text for one in game.parleys[0].messages] == sent
    assert (len(server.requests), take_usage([player])["api_unusable"]) == (3, unusable)


@both
@pytest.mark.parametrize(("needed", "most", "cut"), [(9_000, 10**6, 0), (30_000, 40_000, 1), (3_000, 4096, 0)])
def test_a_reasoning_model_plays_with_no_options(provider, needed, most, cut):
    def reasoner(_):
        body = server.requests[-1].body
        limit = body.get("max_tokens") or body.get("max_completion_tokens") or most
        if limit > most:
            return 400, {"error": {"message": f"max_tokens is too large. The most is {most}."}}
        return GOOD if limit >= needed else ending("<orders>A PAR - PIC\n", "length", "max_tokens")

    with api_server(reasoner) as server:
        player = load_player(server.name(provider))
        assert french(player) == MOVES
        assert take_usage([player])["api_cut_off"] == cut
        assert french(player) == MOVES
    assert counts(player)["requests"] == 1


@both
def test_a_model_that_is_always_cut_off_is_not_scored(provider):
    with api_server(ending("", "length", "max_tokens")) as server, pytest.raises(InputError, match="max_tokens"):
        french(load_player(server.name(provider, "max_tokens=50")))
    assert [request.body["max_tokens"] for request in server.requests] == [50] * 3


@both
def test_another_server_gets_nothing_from_the_environment(provider, monkeypatch):
    for variable in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(variable, "private")
    headers = "X-Team: private\nauthorization: Bearer private\nX-Api-Key: private\nUser-Agent: private"
    monkeypatch.setenv(f"{provider.upper()}_CUSTOM_HEADERS", headers)
    with api_server(GOOD) as server:
        assert french(load_player(server.name(provider))) == MOVES
        monkeypatch.setenv(f"{provider.upper()}_BASE_URL", server.url(provider))
        assert french(load_player(f"{provider}:stand-in")) == MOVES
    other, own = server.requests
    assert "private" not in str(other.headers)
    assert (other.key, own.headers["X-Team"]) == ("none", "private")
    assert other.headers["Anthropic-Version"] == own.headers["Anthropic-Version"]


@both
def test_the_provider_is_sent_the_environments_key(provider, monkeypatch):
    with api_server(GOOD) as server:
        monkeypatch.setenv(f"{provider.upper()}_BASE_URL", server.url(provider))
        assert french(load_player(f"{provider}:stand-in")) == MOVES
    assert server.requests[0].key == KEY


@both
def test_a_wrong_key_stops_at_once_and_is_not_repeated(provider):
    with api_server(401) as server, pytest.raises(InputError, match="refused the key") as error:
        french(load_player(server.name(provider, "key_env=TEST_KEY")))
    assert len(server.requests) == 1
    assert KEY not in str(error.value)
    assert error.value.__suppress_context__


@both
def test_requests_are_paced_and_stop_at_the_budget(provider, waits):
    with api_server(GOOD) as server:
        player = load_player(server.name(provider, "rpm=6&max_tokens=50&budget=1500"))
        with pytest.raises(InputError, match="budget of 1,500"):
            [french(player) for _ in range(16)]
    assert [wait for wait in waits if wait] == [10] * (len(server.requests) - 1) != []
    assert counts(player)["tokens"] == 100 * len(server.requests) <= 1500


def test_a_budget_below_the_default_limit_lowers_the_limit():
    with api_server(GOOD) as server:
        assert french(load_player(server.name("openai", "budget=5000"))) == MOVES
    assert 1024 <= server.requests[0].body["max_tokens"] < 5000


def test_no_request_without_a_limit_is_sent_on_what_is_left_of_a_budget():
    with api_server((400, {"error": {"message": "max_tokens is too large."}})) as server:
        player = load_player(server.name("openai", "budget=5000"))
        with pytest.raises(InputError, match="budget of 5,000"):
            french(player)
    assert all(request.body.keys() & {"max_tokens", "max_completion_tokens"} for request in server.requests)


def test_a_stored_run_may_not_import_a_models_prompt_function_unasked():
    assert plugins_in("muted:openai:model?prompt=py:lab.prompts:terse") == ["py:lab.prompts:terse"]


def test_a_request_that_timed_out_counts_against_the_budget():
    with api_server(None) as server, pytest.raises(InputError, match=r"spent 4\d,\d+ of its budget"):
        french(load_player(server.name("openai", "timeout=0.05&max_tokens=20000&budget=41000")))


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
    return "<orders>A PAR - BUR; F BRE H</orders>"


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


def test_a_failure_stops_training(tmp_path):
    with api_server(402) as server, pytest.raises(InputError, match="credit"):
        small_run(tmp_path, f"league.seats.france={server.name('openai')}")


@pytest.mark.parametrize(
    ("settings", "refuses", "sent"),
    [("", False, None), ("temperature=0.3", False, 0.3), ("temperature=0.3", True, None)],
)
def test_only_a_temperature_that_was_used_is_reported(settings, refuses, sent):
    def step(_):
        is_refused = refuses and "temperature" in server.requests[-1].body
        return (400, {"error": {"message": "Not supported.", "param": "temperature"}}) if is_refused else GOOD

    with api_server(step) as server:
        name = server.name("openai", settings)
        report = detente.evaluate(name, vs="random", games=1, max_year=1901, temperature=0.9)
    assert server.requests[-1].body.get("temperature") == sent
    assert (report["temperature"], report["temperatures"]) == (sent, {name: sent})


def test_eval_seats_an_api_model_and_reports_its_use():
    with api_server(talker) as server:
        name = server.name("anthropic")
        options = ["--games=2", "--max-year=1901", "--press-rounds=2", f"--seat=FRANCE={name}", "--json"]
        report = json.loads(CliRunner().invoke(app, ["eval", "greedy", "--vs=random", *options]).stdout)
    assert report["results"]["random"]["api"][name]["api_requests"] == len(server.requests) == 2 * 2 * 3
    assert report["rating"] is None


@pytest.mark.parametrize(
    ("provider", "fields"),
    [
        ("openai", {"reasoning_effort": "low", "thinking_token_budget": 20_000}),
        ("anthropic", {"output_config": {"effort": "low"}, "thinking": {"type": "enabled", "budget_tokens": 20_000}}),
    ],
)
def test_reasoning_a_system_prompt_and_other_fields_are_sent(provider, fields):
    settings = 'reasoning_effort=low&thinking_budget=20000&system=Trust%20nobody.&extra={"stop": ["END"]}'
    with api_server(GOOD) as server:
        assert french(load_player(server.name(provider, settings))) == MOVES
    body = server.requests[0].body
    assert body.items() >= {**fields, "stop": ["END"], "max_tokens": 20_000 + 16_384}.items()
    assert (body.get("system") or body["messages"][0]["content"]) == f"{FREE_INSTRUCTIONS}\n\nTrust nobody."


@pytest.mark.parametrize(
    "extra", ["[1]", "{", '{"stream": true}', '{"reasoning_effort": "high"}', f'{{"auth": {{"API-Key": "{KEY}"}}}}']
)
def test_other_fields_may_not_replace_ours_or_hold_a_key(extra):
    with pytest.raises(ConfigError, match="bad extra") as error:
        load_player(f"openai:model?reasoning_effort=low&extra={extra}")
    assert KEY not in str(error.value)


def whole_chat(turns, turn):
    return Chat("", "Where does Paris go?", lambda text: [f"A PAR - {text}"])


def nothing(turns, turn):
    return None


def test_a_users_function_gives_the_turns_text_or_the_whole_chat_and_its_reader():
    with api_server(GOOD, "PIC") as server:
        assert french(load_player(server.name("openai", "prompt=py:examples.plugins.prompt:terse"))) == MOVES
        assert french(load_player(server.name("openai", f"prompt=py:{__name__}:whole_chat")))[-1] == "A PAR - PIC"
        with pytest.raises(ConfigError, match="nothing must return text"):
            french(load_player(server.name("openai", f"prompt=py:{__name__}:nothing")))
    terse, whole = ([one["content"] for one in request.body["messages"]] for request in server.requests)
    assert terse == [FREE_INSTRUCTIONS, "S1901M. You are FRANCE, with F BRE, A MAR, A PAR."]
    assert whole == ["Where does Paris go?"]


@pytest.mark.parametrize("fog", [False, True])
def test_the_history_shows_the_last_phases_orders_and_results(fog):
    orders = {"France": "A PAR - BUR; F BRE H", "Germany": "A MUN - BUR; F KIE H"}

    with api_server(lambda text: f"<orders>{orders[re.search('You are (.*?)[.]', text)[1]]}</orders>") as server:
        model = load_player(server.name("openai", "history=1"))
        tables = np.array([[1, 1, 0, 0, 1, 1, 1]])
        play_tables(Engine(max_year=1902, fog=fog), [model, BOTS["first"]], tables, np.ones(1, np.uint64))
    french = [text for one in server.requests if "You are France" in (text := one.body["messages"][-1]["content"])]
    assert french[0].startswith("Map:")
    assert french[1].startswith("Orders given in Spring 1901 moves:\n")
    assert "France: F BRE H; A MAR H; A PAR - BUR (bounce)\n" in french[1]
    assert ("A MUN - BUR (bounce)" in french[1]) != fog
    assert french[-1].count("Orders given in") == 1


def test_a_phases_prompts_share_a_prefix_which_is_marked_for_anthropics_cache(monkeypatch):
    game = Game()
    with api_server("To All: Hello") as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url("anthropic"))
        seats = [(load_player("anthropic:stand-in"), (np.arange(7) == game.index("FRANCE"))[None])]
        game.phase.talk(seats, 0)
        game.phase.talk(seats, 1)
    (start, end), (same_start, later_end) = (request.body["messages"][0]["content"] for request in server.requests)
    assert start == same_start
    assert start["cache_control"] == {"type": "ephemeral"}
    assert ("Your legal orders" in start["text"], "Hello" in end["text"], "Hello" in later_end["text"]) == (1, 0, 1)


def test_cached_tokens_are_counted_as_each_api_reports_them():
    openai = {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 130}
    anthropic = {"input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30}
    for provider, usage, cost in (
        ("openai", openai | {"prompt_tokens_details": {"cached_tokens": 60}}, 40 * 2 + 60 * 0.5 + 30 * 10),
        ("anthropic", anthropic | {"output_tokens": 30}, 10 * 2 + 60 * 0.5 + 30 * 2.5 + 30 * 10),
    ):
        with api_server((200, ending(GOOD, "stop", "end_turn")[1] | {"usage": usage})) as server:
            french(player := load_player(server.name(provider)))
        tokens = player.client.take_usage()
        assert (tokens["tokens"], Price(input=2, output=10, cached=0.5).of(tokens)) == (130, cost / 1e6)


def test_the_names_of_replies_that_earlier_versions_kept_are_unchanged():
    name = "openai:m?url=http://127.0.0.1:1&rpm=5"
    old = '{"provider":"openai","model":"m","url":"http://127.0.0.1:1","on_cut_off":"stop","temperature":null}'
    assert without_limits(name) == old != without_limits(f"{name}&history=2")
    assert load_player(name).client.identity == ("openai:m", "http://127.0.0.1:1", None)
