"""Keeps stored runs, sweeps and checkpoints on the settings that they had, whatever the defaults become.

They record every key that existed when they were written. A key that they lack takes its value from
`first_defaults.yaml`, and never from the schema.

- **To change a default**, edit the field in the schema, or the group's or preset's file, and nothing else. Never edit a
  value in `first_defaults.yaml`.
- **To add a key**, also add it to `first_defaults.yaml`, with the value that does what runs did before it existed.
  A test fails until you have.
"""

import copy
import functools
from pathlib import Path

import yaml
from pydantic import BaseModel, TypeAdapter

from .keys import sections_of
from .origin import Choice
from .schema import Config
from .trees import Tree, flatten

_BOOL = TypeAdapter(bool)
_FIRST_KINDS = {"policy": "net", "algo": "ppo"}  # these sections have one set of defaults for each `name`
# A run that leaves these keys of `policy` unset takes them from `run.init_from`.
INHERITED = (
    *("architecture", "width", "board_layers", "seat_layers", "order_width", "encoder"),
    *("sees_rivals", "talks", "sees_ally"),
    *("model", "lora_rank", "lora_alpha", "lora_layers", "prompt", "system_prompts"),
)
# What config.yaml held for the sweeps that have no record of it.
_FIRST_OPPONENTS = {
    "current": 0.02,
    "population": 0.04,
    "snapshots": 0.04,
    "random": 0.3,
    "greedy": 0.1,
    "dumbbot": 0.5,
}
FIRST_BASE = Choice(
    option="",
    values=dict(flatten({"league.opponents": _FIRST_OPPONENTS})),
    chooses={
        **{"algo": "ppo", "serving": "torch", "reward": "default", "cluster": "local", "policy": "net"},
        **{"pairing": "${policy}_${algo}", "experiment": None},
    },
)


@functools.cache
def first_defaults() -> Tree:
    return dict(yaml.safe_load(Path(__file__).with_name("first_defaults.yaml").read_bytes()))


def current_defaults(model: type[BaseModel] = Config) -> Tree:
    """The schema's defaults, laid out as in `first_defaults.yaml`."""
    tree = model().model_dump(mode="json")
    for key, field in model.model_fields.items():
        kinds = [current_defaults(section) for section in sections_of(field.annotation)]
        if field.discriminator:
            tree[key] = {kind.pop("name"): kind for kind in kinds}
        elif kinds and tree[key] is not None:
            tree[key] = kinds[0]
    return tree


def completed(tree: Tree, defaults: Tree | None = None) -> Tree:
    """A copy of stored settings, with each key that they lack taken from `defaults`, or else the first defaults."""
    chosen = _filled(defaults or {}, first_defaults())
    for key, first in _FIRST_KINDS.items():
        name = str(tree[key].get("name", first)) if isinstance(tree.get(key), dict) else first
        chosen[key] = {"name": name, **chosen[key].get(name, {})}
    return _filled(tree, chosen)


def completed_plan(tree: Tree, defaults: Tree | None = None) -> Tree:
    """Like `completed`, for a run that has not started. It leaves out the keys that `run.init_from` will give."""
    whole = completed(tree, defaults)
    own = tree.get("policy")
    if isinstance(own, dict) and "prompt" not in own and not _BOOL.validate_python(own.get("constrained", True)):
        whole["policy"]["prompt"] = "board"  # the default without the trie
    if isinstance(whole["run"], dict) and isinstance(whole["policy"], dict) and (agent := whole["run"]["init_from"]):
        for key in {"model"} if str(agent).startswith("hf:") else set(INHERITED):
            if key not in tree.get("policy", ()):
                whole["policy"].pop(key, None)
    return whole


def _filled(tree: Tree, defaults: Tree) -> Tree:
    whole = copy.deepcopy({**defaults, **tree})
    for key, default in defaults.items():
        if isinstance(default, dict) and isinstance(tree.get(key), dict):
            whole[key] = _filled(tree[key], default)
    return whole
