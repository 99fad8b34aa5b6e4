"""The game: maps, the engine, order text, saved games, scripted bots and the environments for RL libraries."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from envs.bots import BOTS
    from envs.engine.batch import Engine
    from envs.errors import InputError
    from envs.saved.recorder import Recorder

__all__ = ["BOTS", "Engine", "InputError", "Recorder"]
_HOMES = {
    "BOTS": "envs.bots",
    "Engine": "envs.engine.batch",
    "InputError": "envs.errors",
    "Recorder": "envs.saved.recorder",
}


def __getattr__(name: str) -> Any:
    """Numba takes a second to import, which `detente --help` should not wait for."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
