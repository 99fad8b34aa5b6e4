import base64
import csv
import gzip
import json
import re
import shutil
import threading
from collections import Counter

import numpy as np
import pytest
from typer.testing import CliRunner

from detente.conf.arena import read_arena
from detente.conf.errors import ConfigError
from detente.envs.errors import InputError
from detente.league import arena, arena_results
from detente.league.ratings import Rating
from detente.policies.agents import PRETRAINED
from detente.policies.api import client
from detente.policies.api.store import read_rows
from tests.small_arenas import KEY, app, arena_in, reply_to

BOTS = {name: name for name in ("dumbbot", "greedy")}


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)
    with arena_in(tmp_path) as site:
        yield site


def table(report):
    """What two arenas with the same replies must agree on."""
    results = {name: {**row, "seconds": None} for name, row in report["results"].items()}
    return json.dumps([report["ratings"], results, report["differences"]])


def games_in(folder):
    return {path.stem: json.loads(path.read_text()) for path in (folder / "games").iterdir()}


def test_an_arena_that_stops_twice_ends_as_one_that_did_not_and_keeps_no_key(site, tmp_path):
    model = site.model(key_env="TEST_KEY")
    players = {
        "a": model,
        "b": model,
        "=c": site.model("anthropic", key_env="TEST_KEY"),
        **BOTS,
        "dumbbot": "negotiator",
    }
    forecast = site.run(players, "--estimate", press_rounds=1)
    assert (site.given, site.folder.exists()) == (0, False)
    whole, needed = site.run(players, f"--out={tmp_path / 'whole'}", press_rounds=1), site.given
    assert forecast["requests"] == pytest.approx(needed, rel=0.25)
    site.given = 0
    for site.most in (10, needed - 5):
        with pytest.raises(InputError, match="refused the key"):
            site.run(players, press_rounds=1)
    site.most = 10**6
    report = site.run(players, press_rounds=1)
    assert table(report) == table(whole)
    assert site.given == needed == sum(row["replies"] or 0 for row in report["results"].values())
    assert report["spent"] == pytest.approx(0.19 * needed)

    row = report["results"]["a"]
    assert (row["tokens"], row["cost"]) == (100 * row["replies"], pytest.approx(0.19 * row["replies"]))
    assert row["promises"] == row["promises_kept"] == 2 * 7
    assert (row["invalid_orders"], row["seats"]) == (0, 7)
    assert row["orders"] >= 2 * 22
    rows = [row for row in read_rows(site.folder / "replies.jsonl") if "charge" not in row]
    assert all(f"You are {row['power'].title()}" in row["prompt"] and "Thinking" in row["reasoning"] for row in rows)
    assert all(games_in(site.folder)[row["game"]]["players"][row["power"]] == row["player"] for row in rows[::20])

    texts = [path.read_text() for path in site.folder.rglob("*.*")]
    packed = re.findall(r'id="game-.*">(.*)<', (site.folder / "index.html").read_text())
    texts += [gzip.decompress(base64.b64decode(one)).decode() for one in packed]
    assert "[key]" in texts[-1]
    assert not any(KEY in text for text in texts)
    names = [row["player"] for row in csv.DictReader((site.folder / "leaderboard.csv").read_text().splitlines())]
    assert names == [name.replace("=", "'=") for name in report["ratings"]]


def test_players_that_join_play_only_their_own_games_and_one_that_leaves_keeps_its_rating(site):
    field = {f"bot {number}": "random" for number in range(8)}
    site.run(field, rounds=2)
    before = games_in(site.folder)
    report = site.run({**field, "new": "dumbbot"}, rounds=2)
    added = [game for name, game in games_in(site.folder).items() if name not in before]
    assert games_in(site.folder).items() >= before.items()
    assert (len(before), len(added), report["results"]["new"]["games"]) == (16, 14, 14)
    for games, names in ((before.values(), field), (added, ["new"])):
        seats = Counter(
            (game["id"][0], *seat) for game in games for seat in game["players"].items() if seat[1] in names
        )
        assert list(seats.values()) == [1] * (2 * 7 * len(names))
    assert table(site.run(field, rounds=2)) == table(report)


def test_a_round_that_needs_a_player_who_has_left_is_played_again_by_the_others(site):
    site.most = 3
    with pytest.raises(InputError, match="refused the key"):
        site.run({"retired": site.model(), **BOTS})
    report = site.run(BOTS)
    assert (report["finished"], {name: row["seats"] for name, row in report["results"].items()}) == (
        True,
        dict.fromkeys(BOTS, 7),
    )


def test_the_cap_stops_it_cleanly_and_the_estimate_then_follows_its_replies(site):
    players = {"model": site.model(concurrency=1), **BOTS}
    stopped = site.run(players, max_cost=5, rounds=2)
    assert (stopped["finished"], stopped["games"] + stopped["games_due"]) == (False, 6)
    assert 3 < stopped["spent"] == pytest.approx(0.19 * site.given)
    assert stopped["spent"] <= 5
    assert "not finished" in (site.folder / "index.html").read_text()
    assert site.run(players, max_cost=5, rounds=2)["spent"] <= 5
    forecast, before = site.run(players, "--estimate", rounds=4), site.given
    assert site.run(players, rounds=4)["finished"]
    assert forecast["tokens"] == pytest.approx(100 * (site.given - before), rel=0.25)
    assert forecast["cost"] == pytest.approx(0.19 * (site.given - before), rel=0.25)


@pytest.mark.parametrize("loss", [None, 504, lambda _: ConnectionError])
def test_requests_that_were_lost_count_against_the_cap_in_later_runs_too(site, monkeypatch, loss):
    monkeypatch.setattr(client, "_pause", lambda *_: None)
    site.most, site.then = 0, loss
    price = {"input": 0, "output": 20_000}  # the most that a reply can cost is 1
    players = {"model": site.model(timeout=0.05, concurrency=1, price=price), **BOTS}
    assert site.run(players, max_cost=2.5)["spent"] == 2
    site.most = 10**6
    assert (site.run(players, max_cost=2.5)["games"], site.given) == (0, 0)


def test_a_reply_that_was_filtered_counts_as_the_tokens_that_it_gave(site, monkeypatch):
    def filtered(prompt):
        site.most, (status, body) = 10**6, reply_to(prompt)
        body["choices"][0]["finish_reason"] = "content_filter"
        return status, body

    monkeypatch.setattr(client, "_pause", lambda *_: None)
    site.most, site.then = 0, filtered
    report = site.run({"model": site.model(concurrency=1), **BOTS})
    assert report["results"]["model"]["tokens"] == 100 * (site.given + 1)
    assert report["spent"] == pytest.approx(0.19 * (site.given + 1))


def test_a_reply_that_was_cut_off_is_not_asked_for_at_the_same_limit_after_a_stop(site):
    def cut_off(prompt):
        site.then, (status, body) = 401, reply_to(prompt)
        body["choices"][0]["finish_reason"] = "length"
        return status, body

    players = {"model": site.model(concurrency=1, max_tokens=None, price={"input": 0, "output": 0}), **BOTS}
    site.most, site.then = 0, cut_off
    with pytest.raises(InputError):
        site.run(players)
    site.most, before = 10**6, len(site.requests)
    site.run(players)
    first = site.requests[0].body
    assert first["max_tokens"] == 16_384
    assert first | {"max_tokens": 65_536} in [one.body for one in site.requests[before:]]


def test_with_no_money_nothing_is_played_and_a_cost_without_a_price_is_unknown(site):
    report = site.run({"model": site.model(price={"input": 0, "output": 0}), **BOTS}, max_cost=0)
    assert (report["games"], site.requests, (site.folder / "index.html").exists()) == (0, [], True)
    file = site.folder.with_name("unpriced.yaml")
    file.write_text("players: {model: 'openai:m', greedy: greedy}\nmax_year: 1901\npositions: 0")
    assert "Give a price for model" in CliRunner().invoke(app, [str(file), "--estimate"]).stdout


def test_replies_under_another_seed_do_not_lower_the_estimate(site):
    players = {"model": site.model(concurrency=1), **BOTS}
    whole, site.most = site.run(players, "--estimate", seed=1)["requests"], 2
    with pytest.raises(InputError):
        site.run(players)
    assert site.run(players, "--estimate", seed=1)["requests"] == whole


def test_a_request_counts_in_full_while_it_is_under_way(site):
    """So that one which a kill cuts short stays counted."""
    charged = []
    site.most, site.then = 0, lambda _: charged.extend(read_rows(site.folder / "replies.jsonl")) or 401
    with pytest.raises(InputError):
        site.run({"model": site.model(concurrency=1, price={"input": 0, "output": 20_000}), **BOTS})
    assert charged[0]["charge"] == 1


def test_models_and_games_overlap_within_their_servers_limit(site):
    meeting, busy, crowds, lock = threading.Barrier(9), [], [], threading.Lock()

    def answer(prompt):
        with lock:
            busy.append(prompt)
            crowds.append(len(busy))
            is_early = len(crowds) <= 9
        if is_early:
            meeting.wait(60)  # a game has only seven powers, and neither model has nine seats
        with lock:
            busy.remove(prompt)
        return reply_to(prompt)

    site.most, site.then = 0, answer
    assert site.run({"a": site.model(concurrency=9), "b": site.model(concurrency=50, system="Win.")})["finished"]
    assert max(crowds) == 9


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"max_year": 1902}, "played with max_year: 1901"),
        ({"players": {**BOTS, "greedy": "first"}}, "greedy has played"),
    ],
)
def test_games_of_other_rules_or_agents_are_never_mixed(site, change, cause):
    site.run(BOTS)
    with pytest.raises(InputError, match=cause):
        site.run(**{"players": BOTS, **change})


def test_a_run_whose_weights_have_changed_is_refused(site, tmp_path):
    players = {"net": str(shutil.copytree(PRETRAINED, tmp_path / "net")), "greedy": "greedy"}
    site.run(players)
    shutil.copytree(PRETRAINED.with_name("pretrained_v1"), tmp_path / "net", dirs_exist_ok=True)
    with pytest.raises(InputError, match="other weights"):
        site.run(players, rounds=2)


def test_a_folder_of_other_files_is_left_alone(site, tmp_path):
    with pytest.raises(InputError, match="holds other files"):
        site.run(BOTS, f"--out={tmp_path}")


def test_regret_is_that_of_the_same_positions_and_is_measured_once(site):
    players = {"model": site.model(), "greedy": "greedy"}
    report, given = site.run(players, positions=2), site.given
    turns = arena.grading_positions(2, 0)
    grades = arena.Grader(turns).grade(arena.Lineup(["greedy"], None).players["greedy"].choose(turns))
    assert report["results"]["greedy"]["regret"] == np.mean([grade.regret for grade in grades])
    (pair,), results = report["differences"], report["results"]
    assert pair["regret"] == pytest.approx(results[pair["agent"]]["regret"] - results[pair["minus"]]["regret"])
    assert given == report["results"]["model"]["replies"] + 2
    assert (table(site.run(players, positions=2)), site.given) == (table(report), given)


def test_a_clear_lead_is_real_and_an_open_one_is_told_its_games(site):
    report = site.run({"twin": "dumbbot", "dumbbot": "dumbbot", "idle": "first"}, rounds=6, max_year=1902)
    assert (report["anchor"], report["ratings"]["twin"]["elo"]) == ("twin", 876)
    assert [(row["minus"] == "idle", row["is_real"]) for row in report["differences"]] == [(0, 0), (1, 1), (1, 1)]
    # A lead of one standard error is 2.80 errors, as a test of 80% power needs, after 2.80^2 times the games.
    assert arena_results._difference(Rating(50, 50 - 98, 148), 100)["more_games"] == 785 - 100


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("players: {a: random, a: greedy}", "line 1: found duplicate key a"),
        ("players: {a: random}", "at least 2"),
        ("- random", "dictionary"),
        (f"players: [\napi_key: {KEY}", "line 2"),
        ("round: 3\nplayers: {a: random, b: greedy}", "Did you mean 'rounds'"),
        (f"players: {{a: random, b: {{agent: 'openai:m', api_key: {KEY}}}}}", "players.b.*from the environment"),
        ("players: {a: random, b: {agent: greedy, rpm: 3}}", "only an API model"),
        ("players: {a: random, b: {agent: 'openai:m?rpm=2', rpm: 3}}", "rpm is given twice"),
        ("max_cost: 5\nplayers: {a: random, b: 'openai:m'}", "needs a price for b"),
        ('players: {a: random, "b\\e": greedy}', "printable"),
    ],
)
def test_a_mistake_in_the_file_is_named_without_its_value(tmp_path, text, cause):
    (file := tmp_path / "arena.yaml").write_text(text)
    with pytest.raises(ConfigError, match=cause) as error:
        read_arena(file)
    assert KEY not in str(error.value)
    assert str(error.value).isprintable()


def test_a_models_settings_keep_their_text(tmp_path):
    text = "players:\n  a: random\n  b:\n    agent: openai:m\n    system: 100% & ${sure}?\n    extra: {top_p: 0.5}\n"
    (file := tmp_path / "arena.yaml").write_text(text, "utf-16")
    model = read_arena(file).players["b"].api
    assert (model.system, model.extra) == ("100% & ${sure}?", {"top_p": 0.5})
