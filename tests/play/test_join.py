"""Seats on the `diplomacy` package's real server. JOIN_YEAR=1905 in the environment plays a longer game."""

import json
import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import bcrypt
import psutil
import pytest
from diplomacy.utils.common import hash_password
from typer.testing import CliRunner

from detente.cli import join as command
from detente.cli.main import app
from detente.envs.errors import InputError
from detente.envs.maps import load_map
from detente.envs.positions import phase_moment
from detente.play import join
from tests.diplomacy_server import diplomacy_server

LAST_YEAR = int(os.environ.get("JOIN_YEAR", "1901"))
with mock.patch("bcrypt.gensalt", return_value=bcrypt.gensalt(4)):  # the package's own salt takes a second to check
    FRIENDS = hash_password("friends")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with diplomacy_server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(autouse=True)
def _password(monkeypatch):
    monkeypatch.setenv(command.PASSWORD, "secret")


def wait_until(condition, playing):
    deadline = time.monotonic() + 300 * (LAST_YEAR - 1900)
    while not condition():
        assert not playing.done(), playing.result()
        assert time.monotonic() < deadline
        time.sleep(0.2)


@pytest.mark.cluster
def test_seven_seats_play_with_press_through_a_restart_of_the_server(server, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv(command.GAME_PASSWORD, "friends")
    server.create("seven", rules=["POWER_CHOICE"], deadline=0, registration_password=FRIENDS)
    listening = [one for one in psutil.Process(server.process.pid).net_connections() if one.status == "LISTEN"]
    assert [one.laddr.ip for one in listening] == ["127.0.0.1"] * 2  # the second is the game's DAIDE port
    agents = ["diplomat:pretrained", "negotiator", "negotiator", "pretrained", "dumbbot", "greedy", "random"]
    standard = load_map("standard")
    halfway = phase_moment(standard, f"F{(1901 + LAST_YEAR) // 2}M")
    with ThreadPoolExecutor(1) as pool:
        address, powers = f"127.0.0.1:{server.port}", list(standard.powers)
        playing = pool.submit(command.join, address, "seven", powers, agents, press_seconds=2, as_json=True)
        try:
            wait_until(
                lambda: phase_moment(standard, server.phase("seven")) >= halfway,
                playing,
            )
            server.kill()
            server.start()
            wait_until(lambda: int(server.phase("seven")[1:5]) > LAST_YEAR, playing)
        finally:
            saved = server.end("seven")
        playing.result()
    printed = capsys.readouterr()
    seats = json.loads(printed.out.splitlines()[-1])["seats"]
    assert [seat["power"] for seat in seats] == powers
    assert all(seat["ended"] == "eliminated" or (seat["ended"], seat["rejoined"]) == ("completed", 1) for seat in seats)
    assert all(seat["phases"] >= 2 and not seat["refused_orders"] for seat in seats)
    assert "secret" not in printed.err
    for power, orders in saved["phases"][0]["orders"].items():
        assert f"S1901M {power} ordered, and the server has: {', '.join(orders)}" in printed.err
    senders = {one["sender"] for phase in saved["phases"] for one in phase["messages"]}
    assert senders - {"ENGLAND"} == {"AUSTRIA", "FRANCE"}  # England may draw its only neighbour as its target
    (tmp_path / "game.json").write_text(json.dumps(saved))
    checked = CliRunner().invoke(app, ["check", str(tmp_path / "game.json")])
    assert checked.exit_code == 0, checked.output
    print(checked.output, seats)


@pytest.mark.cluster
def test_a_slow_agent_keeps_its_seat_and_an_order_that_the_server_drops_is_reported(server):
    too_late, log = threading.Event(), []

    def orders(game, power):
        if game.current_short_phase == "S1901M":
            too_late.wait()
            return ["A PAR - PIC"]
        first, second, *_ = game.get_units(power)
        return [f"{first} H", f"{second} - MOS"] if game.current_short_phase.endswith("M") else []

    server.create("slow", n_controls=1, deadline=3)
    table = join.Table("127.0.0.1", server.port, "slow", "secret")
    seat = join.Seat(table, "FRANCE", "slow", SimpleNamespace(orders=orders), log.append)
    with ThreadPoolExecutor(1) as pool:
        playing = pool.submit(seat.play)
        try:
            wait_until(lambda: any(line.startswith("F1901M FRANCE holds the phase") for line in log), playing)
            too_late.set()
            wait_until(lambda: seat.outcome.refused_orders, playing)
        finally:
            too_late.set()
            saved = server.end("slow")
        assert playing.result().ended == "completed"
    assert len(saved["phases"][0]["orders"]["FRANCE"]) == 3
    assert any("dropped by the server" in line and line.endswith(' - MOS"]') and " H" not in line for line in log)


@pytest.mark.cluster
def test_a_seat_with_nothing_to_order_does_not_keep_the_server_waiting(server):
    async def prepare(channel):
        game = await channel.create_game(game_id="idle", n_controls=1, deadline=0, power_name="FRANCE")
        watcher = await (await channel.connection.authenticate("admin", "password")).join_game(game_id="idle")
        await watcher.clear_units(power_name="FRANCE")
        await game.set_orders(orders=[], wait=True)

    server.as_admin(prepare)
    table, log = join.Table("127.0.0.1", server.port, "idle", "password"), []
    seat = join.Seat(table, "FRANCE", "admin", SimpleNamespace(orders=lambda *_: []), log.append)
    with ThreadPoolExecutor(1) as pool:
        playing = pool.submit(seat.play)
        try:
            wait_until(
                lambda: not server.as_admin(lambda one: one.join_game(game_id="idle")).powers["FRANCE"].wait, playing
            )
        finally:
            server.end("idle")


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("game", "power", "user", "error"),
    [
        ("none", "FRANCE", "new", "has no game 'none'"),
        ("open", "SPAIN", "new", "Invalid map power SPAIN"),
        ("open", "FRANCE", "admin", "refused admin as FRANCE"),
        ("locked", "FRANCE", "new", "password"),
    ],
)
def test_a_refusal_names_its_cause(server, game, power, user, error):
    server.create(name := f"{game}-{power}-{user}", registration_password=FRIENDS if game == "locked" else None)
    with pytest.raises(InputError, match=error):
        command.join(f"127.0.0.1:{server.port}", "none" if game == "none" else name, [power], ["random"], user)


@pytest.mark.parametrize(
    ("address", "powers", "agents", "error"),
    [
        ("localhost", ["FRANCE"], ["random"], "not HOST:PORT"),
        ("localhost:port", ["FRANCE"], ["random"], "not HOST:PORT"),
        (None, ["FRANCE", "france"], ["random"], "each --power once"),
        (None, ["FRANCE"], ["random", "greedy"], "one for each"),
        (None, ["FRANCE"], ["nobody"], "agent"),
        (None, ["FRANCE"], ["random"], "No diplomacy server answers"),
    ],
)
def test_a_wrong_command_is_refused_at_once(address, powers, agents, error):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=error):
            command.join(address or f"127.0.0.1:{deaf.getsockname()[1]}", "game", powers, agents)


def test_the_password_must_be_in_the_environment(monkeypatch):
    monkeypatch.delenv(command.PASSWORD)
    with pytest.raises(InputError, match=command.PASSWORD):
        command.join("never.invalid:8432", "game", ["FRANCE"], ["nobody"])
