"""The defaults of a match, which `--help` shows without importing the engine."""

DEFAULT_GAMES = 140
DEFAULT_MAX_YEAR = 1920
DEFAULT_OPPONENTS = ("random", "greedy", "dumbbot")
