"""What Hydra's users expect of a command line."""

import pytest
import yaml
from typer.testing import CliRunner

from detente.cli.main import app
from detente.cli.training_command import TrainingCommand
from detente.conf.load import ConfigError, config_files, load_config, options
from detente.conf.overrides import swept_values


def test_a_mapping_merges_and_a_tilde_restores_the_default():
    strong = load_config(["experiment=strong"]).run
    assert strong.max_minutes or strong.max_updates
    assert load_config(["experiment=strong", "run={seed:1}"]).run == strong.model_copy(update={"seed": 1})
    assert load_config(["experiment=strong", "~run.max_minutes", "~run.max_updates"]).run.minutes == 5
    assert load_config(["+run.seed=2", "++algo.entropy=0.5"]) == load_config(["run.seed=2", "algo.entropy=0.5"])


@pytest.mark.parametrize("header", ["", "# @package _global_\n", "\ufeff"])
def test_a_preset_may_be_the_users_own_file_or_lie_in_their_folder(tmp_path, header):
    (file := tmp_path / "experiment" / "mine.yaml").parent.mkdir()
    file.write_text(header + "defaults:\r\n  - override /algo: grpo\r\nalgo: {group_size: 3}\r\nrun: {notes: é}\r\n")
    (by_name,) = TrainingCommand(["experiment=mine"], [tmp_path]).configs()
    assert (by_name.algo.name, by_name.algo.group_size, by_name.run.notes) == ("grpo", 3, "é")
    assert load_config([f"experiment={file}"]) == by_name


@pytest.mark.parametrize("suffix", ["YAML", "YML", "yml"])
def test_a_preset_is_read_however_its_suffix_is_spelled(tmp_path, suffix):
    (file := tmp_path / "experiment" / f"mine.{suffix}").parent.mkdir()
    file.write_text("run: {seed: 4}")
    for option in (file, "mine"):
        assert TrainingCommand([f"experiment={option}"], [tmp_path]).configs()[0].run.seed == 4


def test_a_preset_may_include_a_group_of_the_users_own(tmp_path):
    files = {"experiment/mine": "defaults: [{/size: big}]", "size/big": "# Big.\n\n# @package rollout\ngames: 9"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / f"{name}.yaml").write_text(text)
    for override in ("experiment=mine", "size=big"):
        assert TrainingCommand([override], [tmp_path]).configs()[0].rollout.games == 9


def test_a_users_preset_may_build_on_one_of_ours(tmp_path):
    (tmp_path / "mine.yaml").write_text("defaults: [strong, _self_]\nrun: {seed: 4}")
    assert load_config([f"experiment={tmp_path}/mine.yaml"]) == load_config(["experiment=strong", "run.seed=4"])


@pytest.mark.parametrize(
    "text",
    [b"- a", b"run: [", b"\xff\xfe\x00", b"run: {seed: 1}\nrun: {seed: 2}", b"a: &a [*a]", b"defaults: [3]", b""],
)
def test_a_broken_preset_is_named(tmp_path, text):
    (tmp_path / "mine.yaml").write_bytes(text)
    with pytest.raises(ConfigError, match=r"mine\.yaml"):
        load_config([f"experiment={tmp_path}/mine.yaml"])


def test_what_cfg_prints_is_a_preset_for_the_same_run(tmp_path):
    shown = CliRunner().invoke(app, ["train", "--cfg", "job", "algo=grpo", "run.seed=3"], catch_exceptions=False).output
    assert yaml.safe_load(shown)["run"]["seed"] == 3
    (tmp_path / "saved.yaml").write_text(shown)
    assert load_config([f"experiment={tmp_path}/saved.yaml"]) == load_config(["algo=grpo", "run.seed=3"])


@pytest.mark.parametrize(
    ("override", "values"),
    [
        ("run.seed=1,2,1", ["1", "2"]),
        ("run.seed=range(1,6,2)", ["1", "3", "5"]),
        ("algo.entropy=range(0,0.3,0.1)", ["0.0", "0.1", "0.2"]),
        ("algo=glob(*,exclude=s*)", ["grpo", "imitate", "ppo"]),
        ("league.anchors=[random],[random,greedy]", ["[random]", "[random,greedy]"]),
        ("league.anchors=[random,greedy]", None),
        ("run.notes='a, b'", None),
        ("run.dir=a,b", None),
    ],
)
def test_the_values_of_a_sweep(override, values):
    assert swept_values(override, config_files()) == values


def test_help_lists_the_groups():
    shown = " ".join(CliRunner().invoke(app, ["train", "--help"]).output.split())
    assert f"experiment: {', '.join(options('experiment'))}" in shown


@pytest.mark.parametrize(
    ("shell", "words", "offered"),
    [
        ("bash", "algo.entr", "algo.entropy="),
        ("bash", "experiment = str", "strong"),
        ("zsh", "env.map=pu", "env.map=pure"),
    ],
)
def test_a_shell_completes_keys_and_values(shell, words, offered):
    line = f"detente train {words}"
    variables = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" ")), "_TYPER_COMPLETE_ARGS": line}
    done = CliRunner().invoke(app, env={**variables, "_DETENTE_COMPLETE": f"complete_{shell}"}, prog_name="detente")
    assert offered in done.output
    assert "run.seed" not in done.output
