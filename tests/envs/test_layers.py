"""Inside `envs/` the order is rules, press, text and adapters. Imports for types and inside functions count too."""

import ast
import graphlib
from importlib.util import resolve_name
from pathlib import Path

import pytest

ENVS = Path(__file__).parents[2] / "envs"
LAYERS = {"press": 1, "bots": 1, "saved": 1, "history": 1, "text": 2, "adapters": 3}  # everything else is rules


@pytest.fixture(scope="module")
def imports():
    """The modules of `envs` that each of them imports."""
    found = {}
    for file in [one for one in ENVS.rglob("*.py") if one != ENVS / "__init__.py"]:
        *package, name = "detente", *file.relative_to(ENVS.parent).with_suffix("").parts
        own = found[".".join([*package, name]).removesuffix(".__init__")] = set()
        for node in [one for one in ast.walk(ast.parse(file.read_text())) if isinstance(one, ast.ImportFrom)]:
            source = resolve_name("." * node.level + (node.module or ""), ".".join(package))
            own |= {source, *(f"{source}.{alias.name}" for alias in node.names)}
    return {module: own & found.keys() for module, own in found.items()}


def test_no_module_imports_a_later_layer(imports):
    layer = {module: LAYERS.get(module.split(".")[2], 0) for module in imports}
    assert [(one, other) for one, own in imports.items() for other in own if layer[other] > layer[one]] == []


def test_the_rules_and_press_have_no_circle_of_imports(imports):
    lower = {module: own for module, own in imports.items() if LAYERS.get(module.split(".")[2], 0) < LAYERS["text"]}
    assert set(graphlib.TopologicalSorter(lower).static_order()) == set(lower)
