"""Stored runs and sweeps keep their settings whatever the defaults become.

The `capture` scripts say how they were made. Each test runs under defaults and files that no release has had.
"""

import json
import shutil
from pathlib import Path

import pytest
import yaml
from fastapi.testclient import TestClient

import detente
from detente.cli.api import train_with
from detente.cli.training_command import TrainingCommand
from detente.cluster.sweeps import driver
from detente.conf import load
from detente.conf.base import Section
from detente.conf.defaults import current_defaults, first_defaults
from detente.conf.game import RewardConfig
from detente.conf.load import Settings, load_config
from detente.conf.policies import LmConfig, NetConfig
from detente.conf.schema import Config, PpoConfig, RolloutConfig
from detente.conf.trees import flatten
from detente.play.app import make_app
from detente.play.lobby import open_lobby
from detente.play.roster import Roster
from detente.policies.agents import load_weights
from detente.store.run import RunFolder
from detente.store.sweep import SweepFolder
from tests.play_server import Seat
from tests.released.test_stored import losses

OTHER_DEFAULTS = {
    NetConfig: {"architecture": "shared", "temperature": 0.9},
    LmConfig: {"prompt": "own", "reasoning_tokens": 0},
    PpoConfig: {"optimiser": "muon", "clip": 0.11},
    RewardConfig: {"centres": 0.11},
    RolloutConfig: {"scatter": 0.11},
}


@pytest.fixture(scope="module", autouse=True)
def other_defaults(tmp_path_factory):
    folder = shutil.copytree(load.FOLDER, tmp_path_factory.mktemp("other") / "conf")
    for name in ("config", "policy/lm", "experiment/selfplay", "experiment/strong", "experiment/mep"):
        content = yaml.safe_load((file := folder / f"{name}.yaml").read_text())
        content["env"] = {**content.get("env", {}), "max_year": 1911, "fog": True}
        file.write_text("# @package _global_\n" + yaml.safe_dump(content))
    (folder / "pairing/net_ppo.yaml").write_text("# @package _global_\nalgo: {epochs: 11}")

    def rebuild():
        for model in (*OTHER_DEFAULTS, Config):
            model.model_rebuild(force=True)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(load, "FOLDER", folder)
        for model, defaults in OTHER_DEFAULTS.items():
            for key, value in defaults.items():
                patch.setattr(model.model_fields[key], "default", value)
        rebuild()
        for field in Config.model_fields.values():
            if isinstance(field.default, Section):
                patch.setattr(field, "default", type(field.default)())
        rebuild()
        config = load_config([])
        assert (config.policy.temperature, config.reward.centres, config.env.fog) == (0.9, 0.11, True)
        yield
    rebuild()


def settings_of(*overrides, multirun=False):
    return [config.model_dump(mode="json") for config in TrainingCommand(overrides, multirun=multirun).configs()]


@pytest.fixture
def in_process(monkeypatch):
    def run_jobs(jobs, *_):
        for name, job in jobs.items():
            train_with(Settings(job.settings, job.origin))
            yield name, "finished", None

    monkeypatch.setattr(driver, "run_jobs", run_jobs)
    monkeypatch.setattr("detente.reports.runs.page.write_sweep_report", lambda _: None)
    monkeypatch.setattr("detente.learner.run.training.final_report", lambda *_: None)
    monkeypatch.setattr("detente.learner.run.start.write_report", lambda *_: None)


def test_every_key_says_what_it_means_in_a_run_that_lacks_it():
    first, current = dict(flatten(first_defaults())), dict(flatten(current_defaults()))
    assert first.keys() ^ current.keys() == set(), "conf/defaults.py says how to add a key"


@pytest.mark.parametrize("groups", [[], ["policy=net", "algo=ppo", "reward=default", "experiment=strong"]])
def test_the_first_release_knew_only_the_seat_net_and_adam(stored, groups):
    written = json.loads(Path("run/manifest.json").read_text())["config"]
    (now,) = settings_of(*groups, *(stored["overrides"] if groups else ()), "run.dir=run")
    assert losses(written, now) == []
    assert (now["policy"]["architecture"], now["algo"]["optimiser"], now["rollout"]["scatter"]) == ("seat", "adam", 0)
    assert (load_weights("run")[0].architecture, load_weights("adapter")[0].reasoning_tokens) == ("seat", None)


@pytest.mark.parametrize("folder", ["shared", "grpo"])
def test_a_run_goes_on_by_its_folder_or_its_command(stored_later, in_process, folder):
    run, before = stored_later["runs"][folder], RunFolder(folder).metrics()
    assert losses(run["settings"], settings_of(f"run.dir={folder}")) == []
    *kept, new = detente.train(*run["command"], f"run.dir={folder}", "run.max_updates=3").metrics()
    assert (kept, new["update"]) == (before, 3)
    assert new["ratio_error"] < 1e-4
    assert RunFolder(folder).manifest()["resumes"][0]["changes"] == {"run.max_updates": [2, 3]}


@pytest.mark.cluster
def test_a_half_finished_sweep_goes_on_and_grows(stored_later, in_process):
    folder = SweepFolder("sweep")
    before = [folder.run(name).metrics() for name in folder.plan().runs]
    assert list(map(len, before)) == [2, 1, 0]
    runs = detente.sweep("run.dir=sweep", "algo.entropy=0.03", jobs=1).values()
    assert [len(run.metrics()) for run in runs] == [2] * 4
    assert all(run.metrics()[: len(rows)] == rows for run, rows in zip(runs, before, strict=False))
    assert losses(stored_later["sweep"]["settings"], [run.manifest()["config"] for run in runs]) == []
    assert [[one["changes"] for one in run.manifest()["resumes"]] for run in runs] == [[], [{}], [], []]


@pytest.mark.parametrize("repeats_its_command", [False, True])
def test_waiting_and_added_runs_get_the_settings_of_their_sweep(stored_later, monkeypatch, repeats_its_command):
    monkeypatch.setenv("LAB", "another lab")
    for folder, plan in stored_later["plans"].items():
        if repeats_its_command:
            again = TrainingCommand([*plan["command"], f"run.dir={folder}"], multirun=True)
            SweepFolder(folder).save(driver.plan_for(SweepFolder(folder), again._request))
        if folder == "inheriting":  # its runs take their architecture from `pretrained` as they start
            plan["settings"] = [{**run, "policy": {"temperature": 1}} for run in plan["settings"]]
        assert losses(plan["settings"], settings_of(f"run.dir={folder}", *plan["adding"], multirun=True), folder) == []
    assert not any("width" in run.settings["policy"] for run in SweepFolder("inheriting").plan().runs.values())


def test_a_sweep_that_escaped_its_text_gets_it_as_typed(stored_later):
    for command in ([], ["league.agents.foe=muted:greedy,random", "run.notes=a b,c"]):
        runs = settings_of("run.dir=escaped", *command, multirun=True)
        assert [(run["league"]["agents"]["foe"], run["run"]["notes"]) for run in runs] == [
            (foe, notes) for foe in ("muted:greedy", "random") for notes in ("a b", "c")
        ]


def test_a_game_in_play_goes_on(stored_later):
    with open_lobby("games", 1) as lobby:
        client = TestClient(make_app(lobby, Roster(["negotiator"], 0.5), None))
        france, england = (Seat(client, stored_later["tickets"][power]) for power in ("FRANCE", "ENGLAND"))
        views = {"FRANCE": france.get(), "ENGLAND": england.get()}
        for phase in (phase for view in views.values() for phase in view["previous"]):  # that release had no such card
            phase["deals"] = [deal for deal in phase["deals"] if deal["kind"] != "denial"]
        assert losses(stored_later["views"], views) == []
        england.say()
        while not france.get()["finished"]:
            for seat in (france, england):
                if seat.power in seat.get()["waiting_for"]:
                    seat.order()
        messages = [one for phase in france.get("saved")["phases"] for one in phase["messages"]]
    said = [one["message"] for one in messages if one["sender"] == "FRANCE"]
    assert said == ["Ça va? I will stay out of ENG.", "I will move A PAR - PIC.", "Leave the Channel."]
