"""`detente play` as people run it."""

import json
import os
import random
from concurrent.futures import ThreadPoolExecutor

import diplomacy
import httpx
import psutil
import pytest

from detente.play.app import MAX_STREAMS
from tests.play_server import Seat, play_server

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        play_server(tmp_path_factory.mktemp("games"), "--agent=dumbbot") as (url, process),
        httpx.Client(base_url=url, timeout=300, trust_env=False) as client,
    ):
        assert {one.laddr.ip for one in psutil.Process(process.pid).net_connections()} == {"127.0.0.1"}
        yield client


def play_through(client, number):
    rng, opponent = random.Random(number), ("dumbbot", "pretrained", "negotiator")[number % 3]
    settings = {"opponent": opponent, "fog": number % 4 == 0, "press_rounds": number % 2, "max_year": 1902}
    seat = Seat.create(client, rng.choice(sorted(diplomacy.Game().powers)), seed=number, **settings)
    view, given = seat.get(), {}
    while not view["finished"]:
        given[view["phase"]] = [rng.choice(own) for own in view["legal_orders"].values()][: abs(view["quota"]) or None]
        view = seat.post("orders", phase=view["phase"], orders=given[view["phase"]]).json()
    return view, given, seat.get("saved")


def test_fifty_games_at_once_end_as_the_referee_says(client):
    with ThreadPoolExecutor(50) as pool:
        games = list(pool.map(lambda number: play_through(client, number), range(50)))
    for view, given, saved in games:
        referee = diplomacy.Game()
        for phase in saved["phases"][:-1]:
            for power, orders in (phase["orders"] | {view["power"]: given.get(phase["name"], [])}).items():
                referee.set_orders(power, orders)
            referee.process()
        assert view["phase"] == "COMPLETED"
        assert {power: set(own) for power, own in referee.get_centers().items()} == {
            power: set(own) for power, own in view["position"]["centers"].items()
        }
    assert len({json.dumps(saved["phases"]) for _, _, saved in games}) == 50


def views(stream):
    return (json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:"))


def test_a_stream_tells_of_each_change_and_ends_with_the_game(client):
    france = Seat.create(client, max_year=1901, opponent="first", seats={"ITALY": "human"})
    with client.stream("GET", f"{france.path}/events", headers=france.headers) as stream:
        events = views(stream)
        assert next(events)["open_seats"] == ["ITALY"]
        italy = france.invite("ITALY")
        assert next(events)["open_seats"] == []
        for seat in (italy, france, italy, france):
            seat.order()
        assert list(events)[-1]["finished"]


def test_a_seat_has_only_so_many_streams(client):
    seat = Seat.create(client)
    request = client.build_request("GET", f"{seat.path}/events", headers=seat.headers)
    streams = [client.send(request, stream=True) for _ in range(MAX_STREAMS + 1)]
    assert [stream.status_code for stream in streams] == [200] * MAX_STREAMS + [429]
    for stream in streams:
        stream.close()


def test_it_runs_on_ray_serve_and_on_loopback(tmp_path, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    with (
        play_server(tmp_path, "--ray-serve") as (url, process),
        httpx.Client(base_url=url, timeout=300, trust_env=False) as client,
    ):
        assert play_through(client, 1)[0]["phase"] == "COMPLETED"
        seat = Seat.create(client)
        with client.stream("GET", f"{seat.path}/events", headers=seat.headers) as stream:
            assert next(views(stream))["phase"] == "S1901M"
        assert seat.post("orders", phase="S1901M", orders=["A PAR - MUN"]).status_code == 422
        family = psutil.Process(process.pid).children(recursive=True)
        listening = [one for child in family for one in child.net_connections() if one.status == "LISTEN"]
        assert {one.laddr.ip.removeprefix("::ffff:") for one in listening} == {"127.0.0.1"}
    assert process.returncode == 0
    assert len([name for name in os.listdir(tmp_path) if name.endswith(".json")]) == 2
