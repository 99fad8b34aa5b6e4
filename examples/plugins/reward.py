"""A reward of your own: detente train reward.function=py:examples.plugins.reward:units"""

from detente.envs.board import Array, count_by_power


def units(boards: Array) -> Array:
    """A [games, powers] potential. The reward for a stretch of play is its change, so each new unit pays 1/18."""
    return count_by_power(boards["owner"], powers=7) / 18
