"""A prompt of your own: detente train policy=lm policy.prompt=py:examples.plugins.prompt:terse"""

from detente.envs.positions import board_state
from detente.envs.turns import Turns


def terse(turns: Turns, turn: int) -> str:
    """The text for one of a batch of turns. The chat template, any press and the answer are added around it."""
    power = turns.map.powers[turns.power[turn]]
    state = board_state(turns.map, turns.views[turns.view_index[turn]])
    return f"{state['name']}. You are {power}, with {', '.join(state['units'][power])}."
