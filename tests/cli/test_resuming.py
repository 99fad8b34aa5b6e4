"""A resume starts from the run's latest settings, and records what it changes."""

import signal

import pytest
import yaml
from typer.testing import CliRunner

import detente
from detente.cli.main import app
from detente.cli.training_command import TrainingCommand
from detente.conf.errors import ConfigError
from detente.envs.errors import InputError
from detente.store.history import recorded, settings_in_effect
from detente.store.run import RunFolder
from detente.store.status import current_status
from tests.small_runs import small_overrides

OWN = ["algo.learning_rate=1e-4", "population.size=2", "population.alpha=0", "run.max_updates=3", "env.max_year=1902"]


def begin(folder, *overrides, update=0):
    """Start or resume a run as `detente train` would, but train nothing. Returns its config."""
    settings = TrainingCommand([*overrides, f"run.dir={folder}"]).settings()
    with (
        RunFolder(folder).open(config := settings.config()) as run,
        recorded(run, config, settings.origin, update, print),
    ):
        return config


@pytest.mark.cluster
def test_a_run_resumed_by_its_folder_alone_reaches_the_same_weights(tmp_path):
    alone, stopped = detente.train(small_overrides(*OWN, f"run.dir={tmp_path}/alone")), RunFolder(tmp_path / "stopped")
    with pytest.raises(KeyboardInterrupt):
        detente.train(
            small_overrides(*OWN, f"run.dir={stopped}"), on_update=lambda _: signal.raise_signal(signal.SIGTERM)
        )
    assert (len(stopped.metrics()), current_status(stopped).state) == (1, "interrupted")
    detente.train(f"run.dir={stopped}")
    assert stopped.latest_checkpoint().files() == alone.latest_checkpoint().files()
    assert current_status(stopped).state == "finished"
    (resume,) = stopped.manifest()["resumes"]
    assert (resume["update"], resume["changes"], resume["command"]) == (1, {}, [f"run.dir={stopped}"])


def test_a_change_is_printed_recorded_and_kept(tmp_path, capsys):
    begin(tmp_path, "experiment=strong", "algo.learning_rate=1e-4", "run.notes=a")
    changed = begin(tmp_path, "algo.learning_rate=1e-5", "~run.notes", update=40)
    assert capsys.readouterr().out.splitlines() == [
        'From update 40, run.notes changes from a to "".',
        "From update 40, algo.learning_rate changes from 0.0001 to 1e-05.",
    ]
    assert begin(tmp_path, update=50) == changed
    manifest = RunFolder(tmp_path).manifest()
    assert (manifest["preset"], manifest["command"][0]) == ("strong", "experiment=strong")
    assert settings_in_effect(manifest, 60)["algo.learning_rate"] == [(0, 1e-4), (40, 1e-5)]
    assert settings_in_effect(manifest, 40)["algo.learning_rate"] == [(0, 1e-4)]


def test_naming_a_preset_again_applies_only_what_was_edited_in_it(tmp_path):
    preset = tmp_path / "mine.yaml"
    preset.write_text("algo: {learning_rate: 0.01}\nrun: {max_updates: 10}")
    begin(tmp_path / "run", f"experiment={preset}", "algo.learning_rate=0.02")
    preset.write_text("algo: {learning_rate: 0.01}\nrun: {max_updates: 20}")
    assert begin(tmp_path / "run").run.max_updates == 10
    config = begin(tmp_path / "run", f"experiment={preset}")
    assert (config.run.max_updates, config.algo.learning_rate) == (20, 0.02)


def test_a_run_moves_to_another_cluster_and_to_another_folder(tmp_path):
    begin(tmp_path / "old", "cluster=none", "algo.entropy=0.5")
    (tmp_path / "old").rename(tmp_path / "new")
    config = begin(tmp_path / "new", "cluster=local")
    assert (config.cluster.ray, config.algo.entropy, config.run.dir) == (True, 0.5, str(tmp_path / "new"))


def test_cfg_shows_what_a_resume_would_use_and_writes_nothing(tmp_path):
    begin(tmp_path, "algo.entropy=0.5")
    before = RunFolder(tmp_path).manifest()
    shown = CliRunner().invoke(app, ["train", "--cfg", "job", f"run.dir={tmp_path}", "run.max_updates=9"]).output
    tree = yaml.safe_load(shown)
    assert (tree["algo"]["entropy"], tree["run"]["max_updates"]) == (0.5, 9)
    assert RunFolder(tmp_path).manifest() == before


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("reward.function=py:examples.plugins.reward:units", "examples.plugins.reward"),
        ("league.agents.far=openai:model?url=http://127.0.0.1:1/v1&key_env=MY_KEY", "would send your MY_KEY"),
        ("league.rivals=muted:openai:model?key_env=MY_KEY", "would send your MY_KEY to openai"),
        ("monitor.traces_url=http://127.0.0.1:1", "would send your OTEL_EXPORTER_OTLP_HEADERS"),
    ],
)
def test_a_folder_alone_runs_no_code_and_sends_no_key(tmp_path, override, message, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "key=secret")
    settings = TrainingCommand([override]).settings()
    RunFolder(tmp_path).write_json("manifest.json", {"config": settings.tree})
    with pytest.raises((ConfigError, InputError), match=message):
        TrainingCommand([f"run.dir={tmp_path}"]).settings()
    assert TrainingCommand([f"run.dir={tmp_path}", override]).settings().config().run.dir == str(tmp_path)
