"""Orders as players type them, through the game API."""

import json
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from detente.play.app import make_app
from detente.play.lobby import open_lobby
from detente.play.roster import Roster
from tests.play_server import Seat

ROWS = [json.loads(line) for line in (Path(__file__).parent / "typed-orders.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with open_lobby(str(tmp_path_factory.mktemp("games")), len(ROWS)) as lobby:
        yield TestClient(make_app(lobby, Roster(["dumbbot"], 0.5), ["testserver"]))


@pytest.mark.parametrize("row", ROWS, ids=[row["name"] for row in ROWS])
def test_typed_orders_are_read_or_refused(client, row):
    seat = Seat.create(client, row["power"], seed=1)
    if "before" in row:
        seat.order(*row["before"])
    read = seat.post("check", phase=seat.get()["phase"], orders=[row["text"]]).json()["orders"]
    if "suports" in row["text"]:
        assert "suports" in read[0]["problem"].lower()
    else:
        assert [one["order"] for one in read] == row["orders"]
