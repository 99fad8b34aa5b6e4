import errno
import json
import os
import random
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from diplomacy.utils.export import from_saved_game_format
from fastapi.testclient import TestClient

from detente.cli.main import main
from detente.envs.bots import BOTS
from detente.envs.errors import InputError
from detente.envs.maps import MAP_NAMES, load_map
from detente.envs.saved.games import read_game
from detente.envs.saved.replay import mismatches
from detente.play.app import make_app
from detente.play.lobby import open_lobby
from detente.play.roster import Roster
from detente.policies.api.player import ApiPlayer
from detente.reports.analysis import analyse
from detente.store import disk
from tests.api_server import api_server
from tests.play_server import Seat


@pytest.fixture(scope="module")
def roster():
    return Roster(["dumbbot"], 0.5)


@pytest.fixture
def client(roster, tmp_path):
    with open_lobby(str(tmp_path), 3) as lobby:
        yield TestClient(make_app(lobby, roster, ["testserver"]))


def stored(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("name", MAP_NAMES)
def test_any_offered_orders_are_taken_and_the_record_follows_the_rules(client, name):
    rng, seat = random.Random(1), Seat.create(client, load_map(name).powers[0], map=name, max_year=1903, seed=1)
    view, given = seat.get(), {}
    while not view["finished"]:
        orders = [rng.choice(own) for own in view["legal_orders"].values()][: abs(view["quota"]) or None]
        given[view["phase"]], view = sorted(orders), seat.order(*orders)
    saved = seat.get("saved")
    assert {one["name"]: sorted(own) for one in saved["phases"] if (own := one["orders"].get(seat.power))} == given
    assert list(mismatches(read_game(saved, name))) == []
    assert len(from_saved_game_format(saved).get_phase_history()) == len(saved["phases"]) - 1
    assert seat.post("orders", phase=view["phase"], orders=[]).json() == {"detail": "The game is over."}
    assert set(client.get(f"/api/maps/{name}").json()["places"]) == set(load_map(name).locations)


def test_orders_may_be_typed_loosely_and_replaced_until_everyone_has_ordered(client):
    france = Seat.create(client, "france", seats={"germany": "human"})
    assert france.order("par-pic")["waiting_for"] == ["GERMANY"]
    assert france.order("a par -> bur", "Marseilles S par - bur")["orders"] == ["A PAR - BUR", "A MAR S A PAR - BUR"]
    germany = france.invite("GERMANY")
    assert "A PAR - BUR" not in json.dumps(germany.get()["position"]) + json.dumps(germany.get("saved"))
    view = germany.order("A MUN - BUR")
    results = {order["text"]: order["results"] for order in view["previous"][0]["orders"]}
    assert (view["phase"], results["A PAR - BUR"], results["A MUN - BUR"]) == ("F1901M", [], ["bounce"])


ORDERS = {"phase": "S1901M", "orders": []}
PRESS = {"phase": "S1901M", "round": 0, "messages": []}
POSITION = {"power": "FRANCE", "phase": "S1901M", "units": {"FRANCE": ["A PAR"]}, "centers": {}}


@pytest.mark.parametrize(
    ("route", "body", "status", "says"),
    [
        ("orders", ORDERS | {"orders": ["A MAR H", "A PAR - MUN"]}, 422, "'A PAR - MUN' is not a legal order"),
        ("orders", ORDERS | {"orders": ["A MUN - BUR"]}, 422, "not a legal order"),
        ("orders", ORDERS | {"orders": ["A PAR H", "A PAR - BUR"]}, 422, "both for PAR"),
        ("orders", ORDERS | {"orders": ["WAIVE"]}, 422, "not a legal order"),
        ("orders", ORDERS | {"phase": "F1901M"}, 409, "The phase is S1901M"),
        ("orders", ORDERS | {"orders": "A PAR H"}, 422, "orders: Input should be a valid list"),
        ("orders", ORDERS | {"power": "ITALY"}, 422, "power: Extra inputs"),
        ("orders", b'{"phase": "S1901M", "orders": ["\\ud800"]}', 422, "orders.0"),
        ("orders", b'{"\\ud800": NaN}', 422, ""),
        ("orders", b'{"phase": ', 422, "JSON object"),
        ("orders", b"[]", 422, "JSON object"),
        pytest.param("orders", b"[" * 100_000, 400, "parsing", id="deep"),
        pytest.param("orders", b" " * 300_000, 413, "262,144 bytes", id="large"),
        ("check", ORDERS | {"phase": "F1901M"}, 409, "The phase is S1901M"),
        ("check", ORDERS | {"orders": ["par h\n" * 201]}, 422, "At most 200 orders"),
        ("press", PRESS | {"round": 1}, 409, "The round is 0"),
        ("press", PRESS | {"messages": [{"recipient": "Prussia", "text": "Hi"}]}, 422, "Did you mean 'RUSSIA'"),
        ("press", PRESS | {"messages": [{"recipient": "ITALY", "text": " "}]}, 422, "messages.0.text"),
        ("press", PRESS | {"messages": [{"recipient": "ITALY", "text": "x" * 1001}]}, 422, "1000 characters"),
        ("press", PRESS | {"messages": [{"recipient": "ITALY", "text": "x"}] * 25}, 422, "at most 24"),
        ("press", PRESS | {"messages": [{"recipient": "ITALY", "text": "x", "confirmed": ["y"]}]}, 422, "0.confirmed"),
        ("check", ORDERS | {"messages": [{"recipient": "Prussia", "text": "Hi"}]}, 422, "Did you mean 'RUSSIA'"),
        ("join", {"power": "FRANCE"}, 409, "Open seats: none"),
        ("join", {"power": "ITALY"}, 409, "taken"),
        ("/api/games", {"power": "NARNIA"}, 422, "Unknown power"),
        ("/api/games", {"power": "FRANCE", "map": "../standard"}, 422, "map: Input should be 'standard'"),
        ("/api/games", {"power": "FRANCE", "opponent": "policies/pretrained"}, 422, "Unknown agent"),
        ("/api/games", {"power": "FRANCE", "seats": {"ITALY": "hf:model"}}, 422, "Unknown agent"),
        ("/api/games", {"power": "FRANCE", "seats": {"FRANCE": "random"}}, 422, "is your seat"),
        ("/api/games", {"power": "FRANCE", "max_year": True}, 422, "max_year"),
        ("/api/orders", POSITION | {"agent": "policies/pretrained"}, 422, "Unknown agent"),
        ("/api/orders", POSITION | {"units": {"FRANCE": ["F PAR"]}}, 422, "not a unit that can stand"),
        ("/api/orders", POSITION | {"centers": {"FRANCE": ["BUR"]}}, 422, "not a supply centre"),
        ("/api/orders", POSITION | {"phase": "W1901M"}, 422, "not a phase"),
    ],
)
def test_a_bad_request_is_explained_and_changes_nothing(client, tmp_path, route, body, status, says):
    seat = Seat.create(client, press_rounds=2)
    before = seat.get(), stored(tmp_path)
    content = body if isinstance(body, bytes) else json.dumps(body)
    headers = seat.headers | {"Content-Type": "application/json"}
    reply = client.post(route if "/" in route else f"{seat.path}/{route}", content=content, headers=headers)
    assert (reply.status_code, says in reply.json()["detail"]) == (status, True), reply.text
    assert (seat.get(), stored(tmp_path)) == before


def test_every_route_of_a_seat_needs_its_own_token(client, tmp_path):
    seat, stranger = Seat.create(client, opponent="human"), Seat.create(client)
    guest, before = seat.invite("ITALY"), stored(tmp_path)
    routes = client.get("/openapi.json").json()["paths"].items()
    of_games = [(method, path) for path, methods in routes for method in methods if "{game_id}" in path]
    public = [("get", "/api/games/{game_id}"), ("post", "/api/games/{game_id}/join")]
    assert len(of_games) == 14
    for method, path in set(of_games) - set(public):
        for headers in ({}, stranger.headers, {"Authorization": "Basic x"}, {"Authorization": b"Bearer \xe9"}):
            assert client.request(method, path.format(game_id=seat.id), headers=headers, json=ORDERS).status_code == 401
        assert client.request(method, path.format(game_id="0" * 32), headers=seat.headers, json={}).status_code == 404
    assert client.delete(seat.path, headers=guest.headers).status_code == 403
    assert client.get(seat.path, headers={"Host": "elsewhere.invalid"}).status_code == 400
    assert stored(tmp_path) == before
    assert seat.token.encode() not in b"".join(before.values())


def test_the_number_of_games_is_limited_until_one_is_deleted(client):
    first, *_ = [Seat.create(client) for _ in range(3)]
    assert client.post("/api/games", json={"power": "ITALY"}).status_code == 429
    assert client.delete(first.path, headers=first.headers).status_code == 204
    assert client.get(first.path).status_code == 404
    Seat.create(client)


def test_press_is_simultaneous_private_and_checked(client):
    france = Seat.create(
        client, opponent="dumbbot", press_rounds=2, max_year=1901, seats={"ITALY": "human", "TURKEY": "human"}
    )
    italy, turkey = france.invite("ITALY"), france.invite("TURKEY")
    assert "I will order A MAR H." in france.get("sentences")["ITALY"]
    france.say(("italy", "I will order A MAR H.", "LIE"), ("ALL", "Good luck"))
    assert italy.get()["position"]["messages"] == []
    turkey.order()
    heard = italy.say()["position"]["messages"]
    assert [(one["text"], one["truth"]) for one in heard] == [("I will order A MAR H.", None), ("Good luck", None)]
    france.order("A MAR - PIE")
    assert italy.order()["previous"][0]["messages"][0]["promises"] == [{"text": "I will order A MAR H.", "kept": False}]
    for seat in (france, italy, turkey):
        seat.order()
    assert turkey.get()["finished"]
    replay = client.get(f"{turkey.path}/replay", headers=turkey.headers).text
    assert "Good luck" in replay
    assert "I will order A MAR" not in replay + json.dumps([turkey.get(), turkey.get("saved")])
    assert ["LIE" in json.dumps(seat.get("saved")) for seat in (france, italy)] == [True, False]


def test_the_default_opponent_talks_in_a_game_with_press(client):
    seats = [Seat.create(client, press_rounds=rounds).get()["seats"]["ITALY"] for rounds in (0, 2)]
    assert seats == ["dumbbot", "diplomat:pretrained"]


def test_a_reader_is_asked_only_on_request_and_its_failure_stops_no_message(tmp_path):
    with api_server("<orders>\nI propose peace.\n</orders>", 401) as api, open_lobby(str(tmp_path), 3) as lobby:
        roster = Roster([f"diplomat:pretrained?reader={api.name('openai')}"], 0.5)
        client = TestClient(make_app(lobby, roster, None))
        assert "127.0.0.1" not in client.get("/api/agents").text
        seat = Seat.create(client, opponent="first", seats={"ITALY": "diplomat:pretrained"}, press_rounds=2)
        plain = {"recipient": "ITALY", "text": "Facciamo la pace."}
        letter, other = plain | {"use_reader": True}, plain | {"text": "Ciao.", "use_reader": True}
        found = seat.post("check", phase="S1901M", messages=[letter, plain, letter | {"recipient": "TURKEY"}]).json()
        assert (found["unconfirmed"], found["by_model"]) == ([["I propose peace."], [], []], [True, False, False])
        assert seat.post("check", phase="S1901M", messages=[other]).status_code == 502
        assert seat.post("press", **PRESS | {"messages": [letter | {"confirmed": ["Si."]}]}).status_code == 422
        view = seat.post("press", **PRESS | {"messages": [other, letter | {"confirmed": ["I propose peace."]}]}).json()
        said = [one["understood"] for one in view["position"]["messages"] if one["sender"] == "FRANCE"]
        assert (said, len(api.requests)) == ([[], ["I propose peace."]], 2)


def test_the_negotiator_answers_a_human(client):
    seat = Seat.create(client, opponent="negotiator", press_rounds=3, seed=0)
    seat.say(("TURKEY", "I propose peace."))
    messages = seat.say()["position"]["messages"]
    assert ("TURKEY", "I accept peace.") in [(one["sender"], one["text"]) for one in messages]
    assert all("FRANCE" in (one["sender"], one["recipient"]) for one in messages)


def test_a_human_meets_the_net_that_talks_and_can_ask_it_for_a_hint_in_a_round(client):
    seat = Seat.create(client, opponent="pretrained_press", press_rounds=3, seed=0)
    assert len(seat.get("hint?agent=pretrained_press")["orders"]) == 3
    seat.say(("GERMANY", "I propose peace."), ("ITALY", "I propose peace."), ("ENGLAND", "I propose peace."))
    heard = {one["text"] for one in seat.say()["position"]["messages"] if one["recipient"] == "FRANCE"}
    assert heard & {"I accept peace.", "I propose peace.", "I propose an alliance."}


def test_under_fog_a_view_does_not_depend_on_what_is_hidden(client):
    views = []
    for order in ("A CON - BUL", "A CON H"):
        france = Seat.create(client, fog=True, press_rounds=1, opponent="first", seats={"TURKEY": "human"}, seed=0)
        turkey = france.invite("TURKEY")
        turkey.order(order)
        france.order()
        turkey.order("A BUL - CON" if "BUL" in order else "A CON H")
        france.say(("ITALY", "I will order A PAR S BUL."), ("ITALY", "I will order A PAR S CON."))
        views.append([france.order("A PAR - BUR") | {"id": ""}, france.get("hint?agent=pretrained")])
    assert views[0] == views[1]
    assert "BUL" in views[0][0]["position"]["hidden"]
    assert views[0][0]["seeded"]
    assert client.get(f"{france.path}/saved", headers=france.headers).status_code == 409


@pytest.mark.parametrize("fog", [False, True])
def test_search_plays_and_gives_candidates_that_can_be_ordered(client, fog):
    seat = Seat.create(client, opponent="first", seats={"ITALY": "search:pretrained"}, fog=fog, seed=0)
    legal, found = seat.get()["legal_orders"], seat.get("advice?agent=search:pretrained")["candidates"]
    assert all(text in legal[text[2:5]] for one in found for text in one["orders"])
    assert 1 < len({tuple(one["orders"]) for one in found}) == len(found) <= 5
    assert all(isinstance(one["value"], float) for one in found)
    assert [(len(one["orders"]), one["value"]) for one in seat.get("advice?agent=dumbbot")["candidates"]] == [(3, None)]
    assert seat.order(*found[0]["orders"])["phase"] == "F1901M"


def test_an_agent_orders_in_any_position(client):
    position = POSITION | {
        "phase": "F1905R",
        "units": {"FRANCE": ["*A PAR"], "ITALY": ["A PAR"]},
        "agent": "pretrained",
    }
    advice = client.post("/api/orders", json=position | {"retreats": {"FRANCE": {"A PAR": ["GAS"]}}}).json()
    assert advice["orders"] in (["A PAR R GAS"], ["A PAR D"])
    assert 0 < advice["probabilities"][advice["orders"][0]] <= 1
    assert client.post("/api/orders", json=position | {"power": "TURKEY"}).json()["orders"] == []


def test_a_position_may_be_in_any_case_and_its_retreats_must_be_places(client):
    position = POSITION | {
        "phase": "s1901r",
        "units": {"france": ["*a par"], "Germany": ["A Paris"]},
        "agent": "dumbbot",
    }

    def ask(*ends):
        return client.post("/api/orders", json=position | {"retreats": {"FRANCE": {"a par": ends}}})

    assert ask("bur").json()["orders"] == ask("Burgundy").json()["orders"] == ask("BUR").json()["orders"]
    assert ask("bur").json()["orders"] == ["A PAR R BUR"]
    assert (ask("bur", "narnia").status_code, ask("MOS").status_code) == (422, 422)
    assert "'NARNIA', a retreat of A PAR, is not a place" in ask("narnia").json()["detail"]


def test_orders_and_messages_are_read_without_being_handed_in(client, tmp_path):
    france = Seat.create(client, press_rounds=2, opponent="first", seats={"ITALY": "human"})
    france.invite("ITALY").say(("FRANCE", "I propose peace."))
    france.say()
    before = stored(tmp_path)
    letters = [{"recipient": name, "text": "I accept."} for name in ("Italy", "TURKEY")]
    found = france.post("check", phase="S1901M", orders=["Paris to Burgundy\nmar - mun, bre - mao"], messages=letters)
    assert [tuple(one.values()) for one in found.json()["orders"]] == [
        ("Paris to Burgundy", "A PAR - BUR", None),
        ("mar - mun", None, "Marseilles is not adjacent to Munich."),
        ("bre - mao", "F BRE - MAO", None),
    ]
    assert found.json()["messages"] == [["I accept peace."], []]
    assert stored(tmp_path) == before


def test_the_conversation_keeps_every_phase_and_an_alliance_stands_until_it_is_broken(client):
    france = Seat.create(client, press_rounds=2, opponent="first", seats={"ITALY": "human", "TURKEY": "human"})
    italy, turkey = france.invite("ITALY"), france.invite("TURKEY")
    turkey.order()
    italy.say(("FRANCE", "I propose an alliance."))
    assert [deal["state"] for deal in france.say()["position"]["deals"]] == ["open"]
    france.say(("ITALY", "I accept.", None, ["I accept an alliance."]))
    for orders in ((), ("A VEN - PIE",), ("A PIE - MAR",)):
        italy.order(*orders)
        assert [(deal["terms"], deal["is_standing"]) for deal in france.get()["position"]["deals"]] == [
            ("an alliance", True)
        ]
        for seat in [one for one in (turkey, france) if one.get()["orders"] is None]:
            seat.order()
    talks = france.get("conversation")
    assert [(one["name"], one["deals"][0]["state"], one["deals"][0]["by"]) for one in talks] == [
        ("S1901M", "kept", []),
        ("F1901M", "kept", []),
        ("S1902M", "broken", ["ITALY"]),
    ]
    assert [one["understood"] for one in talks[0]["messages"]] == [
        ["I propose an alliance."],
        ["I accept an alliance."],
    ]
    assert france.get()["position"]["deals"] == turkey.get("conversation") == []


@pytest.mark.parametrize("confirms", [False, True])
def test_english_binds_only_once_it_is_confirmed_and_structured_sentences_always(client, confirms):
    france = Seat.create(client, press_rounds=2, opponent="first", seats={"ITALY": "human"})
    italy = france.invite("ITALY")
    italy.say(("FRANCE", "I propose peace."))
    france.say()
    texts = ["Deal.", "I'm taking Burgundy. I will order F BRE - MAO."]
    found = france.post("check", phase="S1901M", messages=[{"recipient": "ITALY", "text": one} for one in texts]).json()
    assert found["unconfirmed"] == [["I accept peace."], ["I will order A MAR - BUR or A PAR - BUR."]]
    stated = found["messages"] if confirms else [[], []]
    france.say(*(("ITALY", text, None, own) for text, own in zip(texts, stated, strict=True)))
    italy.order()
    (played,) = france.order()["previous"]
    assert [one["text"] for one in played["messages"][1:]] == texts
    assert [deal["state"] for deal in played["deals"]] == (
        ["kept", "broken", "broken"] if confirms else ["unanswered", "broken"]
    )
    report = analyse(read_game(france.get("saved"), "The game"))
    assert [one["order"] for one in report["promises"]] == ["F BRE - MAO", "A MAR - BUR"][: 1 + confirms]
    assert len(report["agreements"]) == confirms


def test_a_game_stored_before_readings_were_confirmed_keeps_its_deals_and_goes_on(roster, client, tmp_path):
    france = Seat.create(client, press_rounds=2, opponent="first", seats={"ITALY": "human"})
    italy = france.invite("ITALY")
    italy.say(("FRANCE", "Peace?"))
    france.say()
    france.say(("ITALY", "Deal."))
    text = (tmp_path / f"{france.id}.json").read_text()
    (folder := tmp_path / "old").mkdir()
    (folder / f"{france.id}.json").write_text(text.replace(',"confirmed":[]', ""))
    with open_lobby(str(folder), 3) as lobby:
        france.client = italy.client = TestClient(make_app(lobby, roster, None))
        italy.order()
        assert [deal["state"] for deal in france.order()["previous"][0]["deals"]] == ["kept"]


def test_a_copied_game_file_is_a_game_of_its_own(roster, client, tmp_path):
    seat = Seat.create(client)
    (folder := tmp_path / "other").mkdir()
    for name in (seat.id, "1" * 32):
        (folder / f"{name}.json").write_bytes(original := (tmp_path / f"{seat.id}.json").read_bytes())
    with open_lobby(str(folder), 3) as lobby:
        copy = Seat(TestClient(make_app(lobby, roster, None)), {"id": "1" * 32, "power": "FRANCE", "token": seat.token})
        assert copy.order("A PAR - BUR")["id"] == "1" * 32
        assert copy.client.delete(copy.path, headers=copy.headers).status_code == 204
    assert {name: data for name, data in stored(folder).items() if name.endswith(".json")} == {
        f"{seat.id}.json": original
    }


@pytest.mark.parametrize(
    "damage",
    [
        {"position": {}},
        {"position": {"name": "S1901M", "units": {"FRANCE": ["F PAR"]}, "centers": {}, "retreats": {}}},
        {"history": [{"name": "S1901M", "state": {}, "orders": {}}]},
        {"map": "atlantis"},
        {"seats": {}},
        {"creator": "NARNIA"},
        {"seed": -1},
        {"max_year": 10**9},
    ],
    ids=str,
)
def test_a_game_file_that_cannot_be_played_is_left_alone(roster, client, tmp_path, caplog, damage):
    seat = Seat.create(client)
    (folder := tmp_path / "other").mkdir()
    text = json.dumps(json.loads((tmp_path / f"{seat.id}.json").read_text()) | damage)
    (file := folder / f"{seat.id}.json").write_text(text)
    with open_lobby(str(folder), 3) as lobby:
        reply = TestClient(make_app(lobby, roster, None)).get(f"{seat.path}/view", headers=seat.headers)
    assert (reply.status_code, file.read_text()) == (404, text)
    assert f"{file} is left alone" in caplog.text


def test_a_restart_in_the_middle_of_a_round_changes_nothing(roster, tmp_path, caplog):
    def play(folder, restart):
        with open_lobby(str(folder), 3) as lobby:
            client = TestClient(make_app(lobby, roster, None))
            france = Seat.create(client, opponent="negotiator", seats={"ITALY": "human"}, press_rounds=2, seed=4)
            italy = france.invite("ITALY")
            france.order("A PAR - BUR")
            italy.order()
            france.say(("ITALY", "Hello"))
            with pytest.raises(InputError, match="another server"), open_lobby(str(folder), 3):
                pass
        (folder / f"{'0' * 32}.json").write_text("{")
        with open_lobby(str(folder), 3) as again:
            france.client = italy.client = TestClient(make_app(again if restart else lobby, roster, None))
            italy.order("A VEN - PIE")
            return [france.order() | {"id": ""}, france.get("saved") | {"id": ""}]

    assert play(tmp_path / "a", restart=True) == play(tmp_path / "b", restart=False)
    assert "is left alone" in caplog.text


def test_a_full_disk_refuses_the_move_and_keeps_the_game(client, monkeypatch):
    seat = Seat.create(client)

    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(disk, "_write_through", full)
    assert seat.post("orders", **ORDERS).status_code == 507
    assert seat.get()["phase"] == "S1901M"


@pytest.fixture(scope="module")
def api_roster():
    """The tests replace its model's answers, so nothing is sent to that address."""
    return Roster([f"{name}openai:m?url=http://127.0.0.1:1/v1" for name in ("model=", "quiet=muted:")], 0.5)


@pytest.mark.parametrize("agent", ["model", "quiet"])
def test_requests_that_wait_for_an_api_model_stall_no_other_game(api_roster, tmp_path, monkeypatch, agent):
    waiting, answer = threading.Semaphore(0), threading.Event()

    def choose(_, turns):
        if not answer.is_set() and "GERMANY" not in [turns.map.powers[power] for power in turns.power]:
            waiting.release()
            answer.wait(60)
        return BOTS["first"].choose(turns)

    monkeypatch.setattr(ApiPlayer, "choose", choose)
    with (
        open_lobby(str(tmp_path), 3) as lobby,
        TestClient(make_app(lobby, api_roster, None)) as client,
        ThreadPoolExecutor(42) as pool,
    ):
        slow, other = (Seat.create(client, opponent="first", seats={power: agent}) for power in ("ITALY", "GERMANY"))
        try:
            stalled = [pool.submit(slow.get, f"hint?agent={agent}") for _ in range(41)] + [pool.submit(slow.order)]
            assert all(waiting.acquire(timeout=30) for _ in stalled)
            assert other.order()["phase"] == "F1901M"
            assert not any(one.done() for one in stalled)
        finally:
            answer.set()
        assert stalled[-1].result()["phase"] == "F1901M"


def test_an_api_models_hint_claims_no_probabilities(tmp_path):
    with api_server("<orders>A PAR - BUR</orders>") as api, open_lobby(str(tmp_path), 3) as lobby:
        client = TestClient(make_app(lobby, Roster([f"model={api.name('openai')}"], 0.5), None))
        hint = Seat.create(client, opponent="first").get("hint?agent=model")
    assert ("A PAR - BUR" in hint["orders"], hint["probabilities"]) == (True, {})


def test_an_api_model_that_fails_changes_nothing_and_the_game_goes_on_later(tmp_path):
    script = 401, 401, 401, "No message.", "<orders>A VEN - PIE</orders>"
    with api_server(*script) as api, open_lobby(str(tmp_path), 3) as lobby:
        client = TestClient(make_app(lobby, Roster([f"model={api.name('openai')}"], 0.5), None))
        seat = Seat.create(client, opponent="first", seats={"ITALY": "model"}, press_rounds=1)
        before = seat.get(), stored(tmp_path)
        hint = client.get(f"{seat.path}/hint?agent=model", headers=seat.headers)
        for reply in (hint, seat.post("press", **PRESS), seat.post("orders", **ORDERS)):
            assert (reply.status_code, "key" in reply.text, "127.0.0.1" in reply.text) == (502, True, False)
        assert (seat.get(), stored(tmp_path)) == before
        assert "A PIE" in seat.order()["position"]["units"]["ITALY"]


def test_a_port_in_use_is_explained(tmp_path, monkeypatch, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        monkeypatch.setattr("sys.argv", ["detente", "play", f"--port={port}", f"--games-dir={tmp_path}"])
        with pytest.raises(SystemExit) as ending:
            main()
    assert (ending.value.code, "Change --port" in capsys.readouterr().err) == (2, True)


def test_the_roster_shows_names_and_never_places(tmp_path, monkeypatch):
    agents = ["policies/pretrained/members/member-0", "mine=greedy", "openai:small?url=http://127.0.0.1:1/v1"]
    assert [one.name for one in Roster(agents, 0.5).agents][:4] == ["member-0", "mine", "openai:small", "pretrained"]
    assert Roster(["search:policies/pretrained/members/member-0?candidates=2"], 0.5).checked(None) == "search:member-0"
    with pytest.raises(InputError, match="'random' is taken"):
        Roster(["random=greedy"], 0.5)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert Roster([], 0.5).checked(None) == "pretrained"


def test_an_agent_is_given_the_past_as_its_seat_saw_it(client, monkeypatch):
    seat, asked = Seat.create(client, opponent="first", fog=True, seed=0), []
    for _ in range(2):
        seat.order()
    monkeypatch.setattr(Roster, "advise", lambda _, name, turns: asked.extend(turns.histories) or [])
    seat.get("hint")
    (history,) = asked
    assert history.game == seat.id
    assert [int((one.board["owner"] >= 0).sum()) < 22 for one in history.phases[:2]] == [True, True]
