"""A turn as a chat with a model that writes freely: its instructions, its prompt, and the part of its reply to read."""

from collections.abc import Callable
from typing import NamedTuple

from ..notation import order_text
from ..turns import Turns
from .prompt import FREE_INSTRUCTIONS, FREE_PRESS_INSTRUCTIONS, history_text, press_text, turn_text
from .reasoning import Reply, without_reasoning

_DIARY_TOKENS, _PRESS_TOKENS = 512, 4096
_LONGEST_REPLY = 1 << 16  # characters, after any reasoning
# A local model is not told this. Its adapters were trained without it, and no server strips its reasoning's markers.
_IN_A_BLOCK = "Write a round's messages between <messages> and </messages>, once, and nothing else there."


class Chat(NamedTuple):
    """The two messages that a model is sent for a turn. An empty `system` is left out."""

    system: str
    user: str
    read: Callable[[str], list[str] | None] | None = None  # finds the orders in a reply, in place of the usual reader


def rough_tokens(text: str) -> int:
    """Estimate a text's tokens for a model whose tokenizer we do not have. The estimate errs high on English."""
    return len(text.encode()) // 3 + 1


def instructions(turns: Turns) -> str:
    return f"{FREE_INSTRUCTIONS} {FREE_PRESS_INSTRUCTIONS} {_IN_A_BLOCK}" if turns.briefings else FREE_INSTRUCTIONS


def prompt(turns: Turns, turn: int) -> str:
    return position(turns, turn) + press(turns, turn)


def history(turns: Turns, turn: int, phases: int) -> str:
    """Return the last phases' orders and results, each phase ending in a newline, if the turn has a history."""
    played = turns.histories[turn].phases[-phases:] if phases and turns.histories else ()
    return "".join(f"{history_text(turns.map, phase)}\n" for phase in played)


def position(turns: Turns, turn: int) -> str:
    legal = (
        ", ".join(order_text(turns.map, order) for order in turns.options_of(row).tolist()) for row in turns.rows(turn)
    )
    return "\n".join([turn_text(turns, turn), "Your legal orders:", *legal])


def press(turns: Turns, turn: int) -> str:
    """Return the end of a prompt, which is the only part that changes from one round of a phase to the next."""
    if not turns.briefings:
        return ""
    briefing = turns.briefings[turn]
    return f"\n{press_text(turns.map, turns.power[turn], briefing, rough_tokens, _DIARY_TOKENS, _PRESS_TOKENS)}"


def answer_of(reply: Reply) -> Reply:
    """Return the reply without its reasoning. If it is still too long it is refused, and its text is emptied."""
    reply = without_reasoning(reply)
    return reply if len(reply.text) <= _LONGEST_REPLY else reply._replace(text="")
