"""The game: maps, the engine, order text, saved games, scripted bots and the environments for RL libraries."""

import lazy_loader

# Numba takes a second to import, which `detente --help` should not wait for.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
