"""Who plays: the board net, the language model and `load_agent`."""

from .agents import load_agent

__all__ = ["load_agent"]
