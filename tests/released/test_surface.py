"""The released commands, flags, JSON fields, routes, metrics, keys and presets all still exist."""

import json
from pathlib import Path

import pytest

from detente.conf.load import load_config
from detente.conf.trees import flatten
from tests.released import surface

SURFACE = set(Path(__file__).with_name("surface.txt").read_text().splitlines())
SETTINGS = json.loads(Path(__file__).with_name("settings.json").read_text())


def test_commands_routes_and_metrics_have_lost_nothing_and_require_nothing_new(stored):
    now = {*surface.commands(), *surface.json_output("saved.json.gz"), *surface.routes(), *surface.metrics()}
    assert sorted(line for line in SURFACE - now if ": requires " not in line) == []
    demands = [line for line in now - SURFACE if ": requires " in line and line.count(".") <= 1]
    assert [line for line in demands if f"{line.partition(': ')[0]}: exists" in SURFACE] == []


@pytest.mark.parametrize("choice", SETTINGS["keys"])
def test_every_key_takes_the_value_that_it_had(choice):
    old = {key: value for key, value in SETTINGS["keys"][choice].items() if not key.endswith(".name")}
    overrides = [f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in old.items()]
    now = dict(flatten(load_config([choice, *overrides]).model_dump(mode="json")))
    assert {key: now.get(key, {}) for key in old} == old


@pytest.mark.parametrize("choice", SETTINGS["choices"])
def test_every_group_and_preset_loads(choice):
    assert load_config([choice]).members
