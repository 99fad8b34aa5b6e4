import shutil
import subprocess
import sys

import pytest

from detente.conf import load
from detente.conf.keys import KINDS
from detente.conf.load import ConfigError, flatten, load_config, options
from detente.conf.schema import Config


@pytest.fixture
def presets(tmp_path, monkeypatch):
    """The real config.yaml over small presets of the test's own."""
    shutil.copy(load.FOLDER / "config.yaml", tmp_path)
    whole = "# @package _global_\n"
    files = {
        "policy/net": "name: net",
        "policy/lm": whole + "policy: {name: lm}\nalgo: {learning_rate: 0.0002}\nrollout: {games: 2}",
        "algo/ppo": "name: ppo",
        "algo/grpo": "name: grpo",
        "serving/torch": "name: torch",
        "cluster/local": "{}",
        "reward/default": "{}",
        "reward/sparse": "shaping: 0",
        "pairing/lm_grpo": whole + "rollout: {games: 1}",
        "experiment/big": whole
        + "policy: {width: 96}\nalgo: {gamma: 0.5, learning_rate: 0.01}\nreward: {shaping: 0.5}\n"
        "rollout: {games: 500}\npopulation: {size: 5}\nrun:\n  checkpoint_every: ${population.size}",
        "experiment/talk": whole
        + "defaults:\n  - override /policy: lm\n  - override /algo: grpo\nalgo: {group_size: 3}",
        "experiment/typo": whole + "run: {sed: 3}",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.yaml").write_text(text)
    monkeypatch.setattr(load, "FOLDER", tmp_path)


@pytest.mark.parametrize("choice", [f"{group}={option}" for group in load.GROUPS for option in options(group)])
def test_every_shipped_option_loads(choice):
    group, option = choice.split("=")
    section = getattr(load_config([choice]), group, None)
    assert getattr(section, "name", option) == option


def test_every_plain_key_can_be_set_without_a_plus():
    values = dict(flatten(Config().model_dump(mode="json")))
    plain = {key: value for key, value in values.items() if key in KINDS and not isinstance(value, list)}
    loaded = load_config([f"{key}={'null' if value is None else value}" for key, value in plain.items()])
    assert plain.items() <= dict(flatten(loaded.model_dump(mode="json"))).items()


def test_a_policy_and_a_pairing_bring_defaults_for_other_sections(presets):
    assert load_config(["policy=lm"]).rollout.games == 2
    config = load_config(["algo=grpo", "policy=lm"])
    assert (config.rollout.games, config.algo.learning_rate) == (1, 0.0002)
    assert load_config(["experiment=talk"]).rollout.games == 1


def test_the_command_line_wins_over_an_experiment(presets):
    config = load_config(["population.size=3", "reward=sparse", "experiment=big", "algo=ppo"])
    assert (config.population.size, config.run.checkpoint_every) == (3, 3)
    assert (config.reward.shaping, config.algo.gamma, config.policy.width) == (0, 0.5, 96)
    config = load_config(["policy=lm", "experiment=big"])
    assert (config.policy.name, config.rollout.games, config.algo.learning_rate) == ("lm", 2, 0.0002)
    assert (config.population.size, config.algo.gamma) == (5, 0.5)
    config = load_config(["experiment=talk", "algo=ppo"])
    assert (config.policy.name, config.algo.name, config.rollout.games) == ("lm", "ppo", 2)


@pytest.mark.parametrize(
    "text", ["a b", "détente/和", "a=b", "a,b", "${oc.env:HOME}", "${", "007", "1e3", "[x", "it's", "???"]
)
def test_text_stays_text(text):
    config = load_config([f"run.dir={text}", f"run.notes={text}"])
    assert config.run.dir == config.run.notes == text


def test_lists_nulls_and_quotes():
    config = load_config(
        [
            "env.curriculum=[{until_update:5,map:pure}]",
            "league.anchors=random,greedy",
            "run.max_minutes=null",
            "run.dir='null'",
        ]
    )
    assert (config.env.curriculum[0].map, config.league.anchors) == ("pure", ("random", "greedy"))
    assert (config.run.max_minutes, config.run.dir) == (None, "null")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("run.sed=1", "Did you mean 'run.seed'"),
        ("seed=1", "Did you mean 'run.seed'"),
        ("polcy=lm", "Did you mean 'policy'"),
        ("experimnt=big", "Did you mean 'experiment'"),
        ("algo=gpro", "Did you mean 'grpo'"),
        ("grpo", "Did you mean 'algo=grpo'"),
        ("env.map=standrd", "Did you mean 'standard'"),
        ("algo.group_size=4", "setting of algo=grpo, but this run has algo=ppo"),
        ("population.size=0", "population.size. Input should be greater than or equal to 1"),
        ("population.size=true", "valid integer"),
        ("algo.clip=nan", "algo.clip"),
        ("run.dir=", "no value"),
        ("run=3", "several settings"),
        ("env.curriculum=[{", "Cannot read"),
        ("env.curriculum=" + "[" * 5000, "more than 100"),
        ("env.curriculum=[{until_update:2},{until_update:1}]", "must rise"),
        ("experiment=typo", "Did you mean 'run.seed'"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named(presets, override, message):
    with pytest.raises(ConfigError, match=message):
        load_config([override])


def test_loading_imports_nothing_heavy():
    code = "import sys, detente.conf.load as load, detente.store.run; load.load_config([]);"
    code += "print({'ray', 'torch'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=load.FOLDER.parent) == "set()\n"
