"""A turn as a chat with a model that writes freely: its instructions, its prompt, and the part of its reply to read."""

from ..notation import order_text
from ..turns import Turns
from .prompt import FREE_INSTRUCTIONS, FREE_PRESS_INSTRUCTIONS, press_text, turn_text
from .reasoning import Reply, without_reasoning

_DIARY_TOKENS, _PRESS_TOKENS = 512, 4096
_LONGEST_REPLY = 1 << 16  # characters, after any reasoning
# A local model is not told this. Its adapters were trained without it, and no server strips its reasoning's markers.
_IN_A_BLOCK = "Write a round's messages between <messages> and </messages>, once, and nothing else there."


def rough_tokens(text: str) -> int:
    """Estimate a text's tokens for a model whose tokenizer we do not have. The estimate errs high on English."""
    return len(text.encode()) // 3 + 1


def instructions(turns: Turns) -> str:
    return f"{FREE_INSTRUCTIONS} {FREE_PRESS_INSTRUCTIONS} {_IN_A_BLOCK}" if turns.briefings else FREE_INSTRUCTIONS


def prompt(turns: Turns, turn: int) -> str:
    legal = (
        ", ".join(order_text(turns.map, order) for order in turns.options_of(row).tolist()) for row in turns.rows(turn)
    )
    parts = [turn_text(turns, turn), "Your legal orders:", *legal]
    if turns.briefings:
        briefing = turns.briefings[turn]
        parts.append(press_text(turns.map, turns.power[turn], briefing, rough_tokens, _DIARY_TOKENS, _PRESS_TOKENS))
    return "\n".join(parts)


def answer_of(reply: Reply) -> Reply:
    """Return the reply without its reasoning. If it is still too long it is refused, and its text is emptied."""
    reply = without_reasoning(reply)
    return reply if len(reply.text) <= _LONGEST_REPLY else reply._replace(text="")
