"""Whatever a program could name in 0.1, which is commit 005a905, still works.

If one of these fails, keep the old name: `aliases/_detente_names.py` takes modules, functions and classes that moved.
The lists record 0.1, and so are never edited.
"""

import inspect
import json
import re
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

from detente.conf.load import flatten, load_config
from tests.released import surface

HERE = Path(__file__).parent
NAMES = {old: names for old, *names in map(str.split, (HERE / "names.txt").read_text().splitlines()[1:])}
SURFACE = set((HERE / "surface.txt").read_text().splitlines())
SETTINGS = json.loads((HERE / "settings.json").read_text())
# How the Ray driver's parts call each other. It changed when the loop was freed from Ray, and 0.1's manual had these
# down as not public. The guide to upgrading names them. Nothing may be added here.
REWIRED = {
    "actors.league": r"EVALUATION_THREAD|LeagueActor\.(__init__|odds|record|nominate|conclude)",
    "cluster.final_report": "final_report",
    "cluster.first_weights": "warm_start",
    "cluster.pipeline": r"Pipeline\.(__init__|step)",
    "cluster.team.supervised": r"SupervisedLeague\.(__init__|change|evaluate)",
    "cluster.training": r"Training\.(__init__|run|close)",
}


def member(owner, name):
    """A field of a record has no attribute on its class, so None stands for it."""
    is_field = inspect.isclass(owner) and any(name in getattr(one, "__annotations__", ()) for one in owner.__mro__)
    return getattr(owner, name, None) if is_field else getattr(owner, name)


def check_calls(function, arguments, skip_self):
    """Raises TypeError unless the shortest call, the longest by position and the longest by name still fit."""
    signature, positional, by_name = inspect.signature(function), *re.split(r"\*\w*,?|$", arguments)[:2]
    renamed = getattr(function, "old_arguments", {})
    positional, by_name = (
        [renamed.get(name, name) + mark for name, mark in re.findall(r"(\w+)(=?)", part)]
        for part in (positional, by_name)
    )
    first = [None] * skip_self
    required = {name: None for name in by_name if not name.endswith("=")}
    signature.bind(*first, *(name for name in positional if not name.endswith("=")), **required)
    bound = signature.bind(*first, *(name.rstrip("=") for name in positional), **required).arguments
    if moved := [name for name, value in bound.items() if isinstance(value, str) and value != name]:
        raise TypeError(f"other arguments are now in the places of {[bound[name] for name in moved]}")
    if "*" not in arguments.replace("*,", ""):
        signature.bind(*first, **{name.rstrip("="): None for name in positional + by_name})


def broken(module, names):
    for name in names:
        path, is_function, arguments = name.removesuffix(")").partition("(")
        try:
            owner, found = None, module
            for part in path.split("."):
                owner, found = found, member(found, part)
            if is_function:
                is_method = inspect.isclass(owner) and not inspect.ismethod(found)
                is_static = isinstance(inspect.getattr_static(owner, part, None), staticmethod)
                check_calls(found, arguments, is_method and not is_static)
        except (AttributeError, TypeError) as error:
            yield f"{name}: {error}"


@pytest.mark.parametrize("old", NAMES)
def test_a_module_has_its_names_and_their_arguments(old):
    if old == "serving.vllm_backend" and not find_spec("vllm"):
        pytest.skip("vLLM is not installed")
    module, (package, _, last) = import_module(old), old.rpartition(".")
    assert module.__name__.startswith("detente.")
    assert module is import_module(module.__name__)
    assert not package or getattr(__import__(package, fromlist=[last]), last) is module
    kept = [name for name in NAMES[old] if not re.fullmatch(REWIRED.get(old, ""), name.partition("(")[0])]
    assert "\n".join(broken(module, kept)) == ""


def test_old_keywords_reach_the_new_arguments():
    from rollout.table import Table

    from envs import Engine
    from rollout.fragments import Plan

    plan = Plan(actor=0, version=0, env=None, odds={"greedy": 1.0}, snapshots={})
    assert plan.odds == plan.opponent_probs == {"greedy": 1.0}
    table = Table.empty(2, 0)
    table.deal(engine=Engine(), odds=plan.odds)
    assert list(table.opponent) == ["greedy", "greedy"]


@pytest.mark.parametrize("old", ["f(a,b,c)", "f(b,a)", "f(a)", "f(a,b,*,c=)", "f(a,other)", "g()"])
def test_the_check_of_arguments_can_fail(old):
    module = type(json)("module")
    module.f = lambda a, b: None
    assert (list(broken(module, ["f(a,b)"])), len(list(broken(module, [old])))) == ([], 1)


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
