"""Détente trains agents to play Diplomacy by self-play. `__init__.pyi` lists the names that this package exports."""

import lazy_loader

__version__ = "0.3.0"

# Each name is imported on first use, because PyTorch and Numba take seconds.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
