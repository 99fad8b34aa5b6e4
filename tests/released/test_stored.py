"""A run, an adapter and a game in play that 0.1 stored. `capture.py` says how they were made."""

import gzip
import json
from pathlib import Path

import diplomacy
import pytest
from fastapi.testclient import TestClient
from safetensors.numpy import load

import detente
from detente.cli.training_command import TrainingCommand
from detente.envs.saved.games import read_game, read_games
from detente.envs.saved.replay import mismatches
from detente.learner.run.state import pack, unpack
from detente.play.app import make_app
from detente.play.lobby import open_lobby
from detente.play.roster import Roster
from detente.reports.runs.page import write_report
from detente.store.run import RunFolder
from tests.play_server import Seat
from tests.released.surface import fields
from tests.tiny_model import build_tiny_model


def losses(old, new, path=""):
    """Where `new` lacks or changes something in `old`. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [one for key in old for one in losses(old[key], new.get(key, "(missing)"), f"{path}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [one for at, pair in enumerate(zip(old, new, strict=True)) for one in losses(*pair, f"{path}[{at}]")]
    return [] if old == new else [f"{path} was {old!r:.80} and is {new!r:.80}"]


@pytest.mark.parametrize("agent", ["run", "run/checkpoints/00000002/members/member-1", "adapter"])
def test_stored_weights_give_the_orders_that_they_gave(stored, agent):
    if agent == "adapter":
        build_tiny_model("model")
    game, player = diplomacy.Game(), detente.load_agent(agent, temperature=0)
    for given in stored["orders"][agent]:
        assert {power: player.orders(game, power) for power in game.powers} == given
        for power, orders in given.items():
            game.set_orders(power, orders)
        game.process()


def test_a_checkpoint_that_is_read_and_written_again_has_lost_nothing(stored):
    (config,), checkpoint = TrainingCommand(["run.dir=run"]).configs(), RunFolder("run").latest_checkpoint()
    document, files = pack(config, unpack(config, checkpoint))
    assert any(table["press"] for table in checkpoint.state["tables"].values())
    assert losses(checkpoint.state, json.loads(json.dumps(document))) == []

    def arrays(files):
        return {file: {name: one.tolist() for name, one in load(data).items()} for file, data in files.items()}

    assert losses(arrays(checkpoint.files()), arrays(files)) == []


@pytest.mark.parametrize("repeats_its_settings", [pytest.param(True, marks=pytest.mark.cluster), False])
def test_a_run_goes_on(stored, capsys, repeats_its_settings):
    before, games = RunFolder("run").metrics(), {path: path.read_bytes() for path in Path("run/games").iterdir()}
    written = {name: RunFolder("run").read_json(f"evals/{name}.json") for name in ("final", "portrait")}
    settings = stored["overrides"] if repeats_its_settings else []
    run = detente.train(*settings, "cluster=none", "run.max_updates=3", "run.dir=run")
    assert "Resumed at update 2" in capsys.readouterr().out

    *kept, new = run.metrics()
    assert (kept, new["update"]) == (before, 3)
    assert new["ratio_error"] < 1e-4
    assert set(before[0]) - set(new) == set()
    # Games last three years and a fragment two, so the stored games are now in their second year, and they all end.
    assert new["games"] == 6
    assert {path: path.read_bytes() for path in games} == games
    assert all(list(mismatches(game)) == [] for path in games for game in read_games(path))
    for name, old in written.items():
        assert set(old) - set(run.read_json(f"evals/{name}.json")) == set()
    assert set(fields(written["final"])) - set(fields(run.read_json("evals/final.json"))) == set()
    assert run.read_json("evals/00000002.json")
    assert "member-0" in (run.path / "report.html").read_text()


def test_a_saved_game_keeps_its_press_and_probabilities(stored):
    written = json.loads(gzip.decompress(Path("saved.json.gz").read_bytes()))["phases"][0]
    first = next(read_games("saved.json.gz")).phases[0]
    assert [one.text for one in first.messages] == [one["message"] for one in written["messages"]] != []
    assert first.probabilities == written["probabilities"] != {}


def test_a_game_in_play_goes_on_from_the_middle_of_a_round(stored):
    with open_lobby("games", 1) as lobby:
        client = TestClient(make_app(lobby, Roster(["negotiator"], 0.5), None))
        france, england = (Seat(client, stored["tickets"][power]) for power in ("FRANCE", "ENGLAND"))
        assert losses(stored["views"], {"FRANCE": france.get(), "ENGLAND": england.get()}) == []
        assert (england.get()["round"], england.get()["waiting_for"]) == (1, ["ENGLAND"])
        england.say()
        while not (view := france.get())["finished"]:
            for seat in (france, england):
                if seat.power in seat.get()["waiting_for"]:
                    seat.order()
        saved = france.get("saved")
    assert view["phase"] == "COMPLETED"
    assert list(mismatches(read_game(saved, "The game"))) == []
    said = [one["message"] for phase in saved["phases"] for one in phase["messages"] if one["sender"] == "FRANCE"]
    assert said == [*["Ça va? I will stay out of ENG."] * 2, "Leave the Channel.", "Help me."]


def test_a_report_sends_no_key_that_only_the_folder_names(stored, caplog):
    manifest = json.loads((file := Path("run/manifest.json")).read_text())
    manifest["config"]["env"] |= {"teams": [["FRANCE", "ENGLAND"]], "press_rounds": 0}
    manifest["config"]["league"] |= {"rivals": "openai:m?url=http://127.0.0.1:1&key_env=MY_KEY", "gate_games": 0}
    file.write_text(json.dumps(manifest))
    Path("run/evals/portrait.json").unlink()
    write_report(RunFolder("run"))
    assert "would send your MY_KEY" in caplog.text
