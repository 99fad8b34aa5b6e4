"""The text of a turn, by `policy.prompt`: a built-in format, or a user's function."""

from ..conf.plugins import PREFIX, PluginError, blamed_on, load_plugin
from ..envs.text.prompt import turn_text
from ..envs.text.units import heading
from ..envs.turns import Turns


def prompt_text(prompt: str, turns: Turns, turn: int) -> str:
    if prompt == "units":
        return heading(turns, turn)
    if not prompt.startswith(PREFIX):
        return turn_text(turns, turn, own_only=prompt == "own")
    with blamed_on(prompt):
        text = load_plugin(prompt)(turns, turn)
    if not isinstance(text, str):
        raise PluginError(f"{prompt} must return text, not {text!r:.80}.")
    return text
