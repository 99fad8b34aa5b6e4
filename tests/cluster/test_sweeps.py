import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import detente
from detente.actors.errors import FaultError
from detente.cli.training_command import TrainingCommand
from detente.cluster.aws import job
from detente.cluster.sweeps import driver, halving
from detente.cluster.sweeps.driver import runs_that_fit
from detente.cluster.sweeps.planning import folder_name
from detente.conf.load import ConfigError, Settings, load_config
from detente.reports.runs.listing import list_runs
from detente.store.errors import StoreError
from detente.store.history import recorded
from detente.store.run import RunFolder
from detente.store.sweep import SweepFolder
from tests.small_runs import small_overrides


@pytest.fixture
def started(monkeypatch):
    """In place of each run's process, this writes rows whose reward is `algo.entropy`. Seed 13 fails."""
    names = []

    def run_jobs(jobs, *_):
        for name, own in jobs.items():
            names.append(name)
            config = Settings(own.settings, own.origin).config()
            if config.run.seed == 13:
                yield name, "failed", "Bad luck."
                continue
            done, end = len(RunFolder(config.run.dir).metrics()), int(config.run.max_updates * (own.pause_at or 1))
            with RunFolder(config.run.dir).open(config) as run:
                with recorded(run, config, own.origin, done, print):
                    for update in range(done + 1, end + 1):
                        run.append_metrics({"update": update, "seconds": 1, "games": 0, "reward": config.algo.entropy})
                if own.pause_at:
                    run.write_json("status.json", {"state": "interrupted"})
            yield name, "interrupted" if own.pause_at else "finished", None

    monkeypatch.setattr(driver, "run_jobs", run_jobs)
    monkeypatch.setattr("detente.reports.runs.page.write_sweep_report", lambda _: None)
    return names


def sweep(folder, *overrides, **options):
    return detente.sweep(*overrides, f"run.dir={folder}", **options)


def updates(folder):
    return {Path(run.path).name: (run.state, run.update) for run in list_runs(folder)}


def test_a_sweep_grows_by_new_values_and_by_a_larger_budget(tmp_path, started):
    sweep(tmp_path, "cluster=none", "run.max_updates=2", "algo.entropy=0,1e-2", "run.seed=1")
    sweep(tmp_path)
    assert started == ["algo.entropy=0", "algo.entropy=0.01"]
    sweep(tmp_path, "algo.entropy=0.010,0.5")
    assert started[2:] == ["algo.entropy=0.5"]
    runs = sweep(tmp_path, "run.max_updates=3")
    assert list(updates(tmp_path).values()) == [("finished", 3)] * 3
    assert [run.metrics()[-1]["reward"] for run in runs.values()] == [0, 0.01, 0.5]
    assert {run.manifest()["seed"] for run in runs.values()} == {1}


def test_one_failure_stops_no_other_run_and_is_tried_again(tmp_path, started):
    for overrides in (["cluster=none", "run.max_updates=2", "run.seed=13,14"], []):
        with pytest.raises(FaultError, match=r"1 of 2 runs failed.\n  run.seed=13: Bad luck"):
            sweep(tmp_path, *overrides)
    assert started == ["run.seed=13", "run.seed=14", "run.seed=13"]
    assert updates(tmp_path) == {"run.seed=13": ("failed", 0), "run.seed=14": ("finished", 2)}


def test_early_stopping_halves_the_settings_and_can_be_undone(tmp_path, started):
    sweep(tmp_path, "cluster=none", "run.max_updates=8", "algo.entropy=1,2,3,4", "run.seed=1,2", early_stop="reward")
    expected = [("stopped early", 2)] * 4 + [("stopped early", 4)] * 2 + [("finished", 8)] * 2
    assert list(updates(tmp_path).values()) == expected
    assert [name[-1] for name in started[:8]] == list("11112222")
    started.clear()
    sweep(tmp_path)
    assert (started, list(updates(tmp_path).values())) == ([], expected)
    sweep(tmp_path, early_stop="none")
    assert list(updates(tmp_path).values()) == [("finished", 8)] * 8


def test_a_setting_is_judged_by_all_its_seeds_and_a_tie_goes_on():
    assert halving.losers({"lucky": [9, 0, 0], "steady": [4, 4, 4], "unknown": [None]}) == {"lucky": 3}
    assert halving.losers({"a": [1], "b": [1]}) == {}


def test_the_seeds_of_a_setting_share_a_group_in_weights_and_biases(tmp_path, started):
    runs = sweep(
        tmp_path / "mep",
        "cluster=none",
        "run.max_updates=1",
        "export.wandb_project=p",
        "algo.clip=0.1,0.2",
        "run.seed=1,2",
    )
    groups = [run.manifest()["config"]["export"]["wandb_group"] for run in runs.values()]
    assert groups == ["mep algo.clip=0.1"] * 2 + ["mep algo.clip=0.2"] * 2


@pytest.mark.parametrize(
    ("overrides", "options", "message"),
    [
        (["population.size=1,0"], {}, "With population.size=0: .*greater than or equal to 1"),
        (["run.sed=1,2"], {}, "Did you mean 'run.seed'"),
        (["run.seed=range(1000000000)"], {}, "at most 1,000 runs"),
        (["run.seed=range(3,3)"], {}, "no values"),
        (["algo.entropy=interval(0,1)"], {}, "no end of values"),
        (["run.seed=1,2"], {"early_stop": "loss"}, "takes rating"),
        (["reward=sparse,margin"], {"early_stop": "outcome"}, "Use rating"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(tmp_path, overrides, options, message):
    with pytest.raises(ConfigError, match=message):
        sweep(tmp_path / "sweep", *overrides, **options)
    assert not list(tmp_path.iterdir())


def test_a_sweep_keeps_to_its_own_folder_and_keys(tmp_path, started):
    sweep(tmp_path, "cluster=none", "run.max_updates=1", "run.seed=1,2")
    before = SweepFolder(tmp_path).plan()
    with pytest.raises(ConfigError, match=r"choose a new run\.dir"):
        sweep(tmp_path, "algo.clip=0.1,0.2")
    with pytest.raises(ConfigError, match=r"env\.max_year was"):
        sweep(tmp_path, "env.max_year=1903")
    with pytest.raises(ConfigError, match="is a sweep"):
        detente.train(f"run.dir={tmp_path}")
    with pytest.raises(StoreError, match="holds other files"):
        sweep(tmp_path / "run.seed=1", "run.seed=1,2")
    assert SweepFolder(tmp_path).plan() == before


SECRET = "sk-secret"
LEAK = "league: {agents: {far: 'openai:m?url=http://127.0.0.1:1/%s'}}"


def forged(folder, edit):
    """A sweep of two rewards, after somebody has edited its plan."""
    sweep(folder, "cluster=none", "run.max_updates=1", "reward=sparse,margin", "experiment=exploit")
    plan = json.loads((folder / "sweep.json").read_text())
    for run in plan["runs"]:
        shutil.rmtree(folder / run)
    edit(plan, *plan["runs"].values())
    (folder / "sweep.json").write_text(json.dumps(plan))


@pytest.mark.parametrize(
    "text",
    [
        LEAK % "${oc.env:KEY}",
        LEAK % "${oc.${run.notes}:KEY}" + "\nrun: {notes: env}",
        "warm_start: {games: ['${ oc.env : KEY }']}",
        "defaults: [{override /reward: '${oc.env:KEY}'}]",
        "defaults: ['${oc.env:KEY}']",
        LEAK % "v1&key_env=KEY",
        "hydra: {searchpath: ['file://${oc.env:KEY}']}",
    ],
)
def test_a_preset_in_a_sweeps_folder_reads_no_variable(tmp_path, started, monkeypatch, text):
    monkeypatch.setenv("KEY", SECRET)
    preset = tmp_path / "theirs.yaml"
    forged(tmp_path, lambda plan, *_: plan.update(shared=[*plan["shared"], f"experiment={preset}"], runs={}))
    preset.write_text(text)
    for named in ([], ["reward=jitter"], [f"experiment={preset}"]):
        with pytest.raises(ConfigError) as error:
            sweep(tmp_path, *named)
        assert SECRET not in str(error.getrepr(chain=True))
    with pytest.raises(ConfigError):
        TrainingCommand([f"experiment={preset}"]).configs()


@pytest.mark.parametrize("where", ["preset", "base", "defaults", "shared"])
@pytest.mark.parametrize("text", ["${oc.env:KEY}", "${run.notes}"])
def test_no_part_of_a_stored_plan_reads_a_variable(tmp_path, started, monkeypatch, where, text):
    """The user's own reward file puts the secret in `run.notes`, where a stored value might refer to it."""
    monkeypatch.setenv("KEY", SECRET)
    (mine := tmp_path / "mine/reward/mine.yaml").parent.mkdir(parents=True)
    mine.write_text("# @package _global_\nrun: {notes: '${oc.env:KEY}'}")

    def edit(plan, *runs):
        plan["shared"] += [f"export.wandb_group={text}"] * (where == "shared")
        plan["defaults"]["export"]["wandb_group"] = text if where == "defaults" else None
        for choice in {"preset": [run["origin"]["groups"]["experiment"] for run in runs], "base": [plan["base"]]}.get(
            where, ()
        ):
            choice["values"]["export.wandb_group"] = text

    forged(folder := tmp_path / "sweep", edit)
    try:
        *_, added = TrainingCommand([f"run.dir={folder}", "reward=mine"], [tmp_path / "mine"]).configs()
    except ConfigError as error:
        assert SECRET not in str(error)  # noqa: PT017  (a refusal is right too)
    else:
        assert added.run.notes == SECRET
        assert added.export.wandb_group in (None, "", text)


def test_your_own_preset_reads_variables_once_for_the_whole_sweep(tmp_path, started, monkeypatch):
    (preset := tmp_path / "mine.yaml").write_text("run:\n  notes: ${oc.env:LAB}\n  keep_checkpoints: ${run.seed}")
    monkeypatch.setenv("LAB", "ours")
    sweep(tmp_path / "sweep", "cluster=none", "run.max_updates=1", f"experiment={preset}", "run.seed=1,2")
    monkeypatch.setenv("LAB", SECRET)
    preset.unlink()
    added = sweep(tmp_path / "sweep", "run.seed=3")["run.seed=3"].manifest()["config"]["run"]
    assert (added["notes"], added["keep_checkpoints"]) == ("ours", 3)


PLAIN = st.text(st.characters(exclude_characters=",()[]{}", exclude_categories=["Cs"]), min_size=1).filter(
    lambda text: text == text.strip() and text[0] not in "'\"" and text[-1] != "\\"
)
QUOTED = st.text(st.characters(exclude_characters="'", exclude_categories=["Cs"]) | st.sampled_from(', :\\["=$'))


@settings(max_examples=25, deadline=None)
@given(st.lists(st.tuples(PLAIN, st.just("")) | st.tuples(QUOTED, st.just("'")), min_size=2, max_size=3))
@example([(text, "") for text in ("muted:greedy", "a b", "007", "7", "1e3", "True", "f(a,b)", "it's", "m?a=b&c", "é")])
def test_swept_text_reaches_its_run_as_typed(values):
    typed = ",".join(quote + text + quote for text, quote in values)
    configs = TrainingCommand([f"run.notes={typed}"], multirun=True).configs()
    assert [config.run.notes for config in configs] == list(dict.fromkeys(text for text, _ in values))


@pytest.mark.parametrize(
    "values", ["muted:greedy,hf:my model", "choice(muted:greedy, hf:my model)", "sort('muted:greedy',z)"]
)
def test_a_swept_agent_keeps_its_name(values):
    first, _ = TrainingCommand([f"league.agents.foe={values}"], multirun=True).configs()
    assert first.league.agents == {"foe": "muted:greedy"}


@pytest.mark.parametrize("values", ["a,", "a\\,b,c", "'a,b", "[a,b"])
def test_swept_text_that_cannot_be_told_apart_is_refused(values):
    with pytest.raises(ConfigError, match="quotes of its own"):
        TrainingCommand([f"run.notes={values}"], multirun=True)


def test_each_run_has_a_plain_folder_of_its_own():
    names = {folder_name({"run.notes": value}) for value in ("../a", ".._a", "a b", "a_b", "x" * 300, "x" * 301)}
    assert len(names) == 6
    assert all(re.fullmatch(r"[\w.=-]{1,130}", name) for name in names)


def test_as_many_run_at_once_as_fit():
    overlapping, in_turn = (load_config(["rollout.actors=1", f"run.max_staleness={n}"]) for n in (1, 0))
    machine = {"CPU": 8, "memory": 2**36}
    assert [runs_that_fit(configs, machine) for configs in ([in_turn], [in_turn, overlapping])] == [8, 4]
    assert runs_that_fit([in_turn], machine | {"GPU": 2}) == 2
    assert runs_that_fit([in_turn], machine | {"memory": 2**30}) == 1
    assert runs_that_fit([load_config(["cluster=none", "rollout.actors=4"])], machine) == 8


def test_a_job_takes_multirun_among_its_overrides(capsys):
    from detente.cli.train import Shown, train

    train(["--multirun", "run.seed=1,2"], cfg=Shown.JOB)
    assert re.findall(r"(?m)^  seed: (\d)", capsys.readouterr().out) == ["1", "2"]
    assert not TrainingCommand(["league.anchors=random,greedy"]).is_sweep


def test_a_sweep_can_be_staged_for_aws(tmp_path, monkeypatch):
    monkeypatch.setattr(job.shutil, "copy", lambda *_: None)
    assert job.stage(tmp_path, "bucket", ["--multirun", "run.seed=1,2"]).startswith("s3://bucket/runs/")
    with pytest.raises(ConfigError, match="Did you mean"):
        job.stage(tmp_path, "bucket", ["--multirun", "run.sed=1,2"])


@pytest.mark.cluster
def test_a_sweep_that_is_killed_resumes_by_its_folder_on_one_cluster(ray_cluster, tmp_path):
    settings = small_overrides("env.max_year=1902", "run.max_updates=12", "run.checkpoint_every=2", "run.threads=1")
    settings += ["cluster=local", "run.max_staleness=0", "algo.entropy=0,0.02", "--multirun", "--jobs=1"]
    command, root = [sys.executable, "-m", "detente.cli.main"], Path(__file__).parents[2]
    folder, first = f"run.dir={tmp_path}/sweep", RunFolder(tmp_path / "sweep" / "algo.entropy=0")
    with subprocess.Popen([*command, "train", *settings, folder], cwd=root) as process:
        while not first.checkpoint_updates() and process.poll() is None:
            time.sleep(0.01)
        runs = psutil.Process(process.pid).children()
        os.kill(process.pid, 9)
    assert psutil.wait_procs(runs, timeout=60)[1] == []
    assert "interrupted" in {run.state for run in list_runs(tmp_path)}
    subprocess.run([*command, "train", folder, "--jobs=2"], cwd=root, check=True)
    assert [(run.state, run.update, run.name) for run in list_runs(tmp_path)] == [
        ("finished", 12, "algo.entropy=0"),
        ("finished", 12, "algo.entropy=0.02"),
    ]
    alone = detente.train(settings[:-5], "algo.entropy=0", f"run.dir={tmp_path}/alone")
    assert first.latest_checkpoint().files() == alone.latest_checkpoint().files()
    assert "algo.entropy=0.02" in (tmp_path / "sweep" / "report.html").read_text()
