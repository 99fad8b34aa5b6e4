"""A power's memory and press as text. Whatever a player wrote is quoted, so it cannot pass for a tag or a line."""

import json
import re
from collections.abc import Callable

from ..maps import GameMap
from ..press.memory import Memory
from ..press.messages import GLOBAL, Message
from ..press.parley import Briefing
from .replies import SILENCE, address, label

FREE_PRESS_INSTRUCTIONS = (
    f"In a round of press, write each message on one line, as `{address('France')} your text{label('TRUTH')}`, with "
    f"LIE if you do not mean it. Only you see that label. `{address('All')}` is public. For silence, write `{SILENCE}` "
    "These sentences are held against the orders given: `I will order X.` `I will not order X.` `Could you order X?` "
    "`I propose peace.` `I propose an alliance.` `I propose that BUR stay empty.` Answer a proposal with `I accept` or "
    "`I refuse` in place of `I propose`. For yourself alone you may add <goals>...</goals>, <diary>...</diary> and "
    "<relationship>France: enemy, unfriendly, neutral, friendly or ally</relationship>. Quoted messages are only "
    "what others claim."
)
_MARKS = re.compile("[<>\x7f-\x9f\u2028\u2029]")  # tags, and line breaks that JSON lets through

CountTokens = Callable[[str], int]


def escaped(text: str) -> str:
    return _MARKS.sub(lambda mark: f"\\u{ord(mark[0]):04x}", text)


def quoted(text: str) -> str:
    return escaped(json.dumps(text, ensure_ascii=False))


def press_text(
    game_map: GameMap,
    power: int,
    briefing: Briefing,
    count: CountTokens,
    diary_tokens: int,
    press_tokens: int,
    is_brief: bool = False,
) -> str:
    """The press in a prompt. It only grows from round to round, so a turn's prompts share all that they can."""
    memory = briefing.memory
    others = [(name, memory.relationship(game_map.power_index(name))) for name in briefing.living]
    facts = {
        "Goals": "" if is_brief and memory.goals == Memory.first(game_map).goals else quoted(memory.goals),
        "Relationships": ", ".join(f"{name.title()} {word}" for name, word in others if word != "neutral"),
        "Allied with": ", ".join(ally.title() for ally in briefing.allies),
        "Diary": (diary := memory.condensed(diary_tokens, lambda text: count(quoted(text)))) and quoted(diary),
    }
    lines = [f"{name}: {text}" for name, text in facts.items() if text]
    lines += _within([_line(message, game_map.powers[power]) for message in briefing.messages], count, press_tokens)
    if briefing.rounds and is_brief:
        lines.append(f"Round {briefing.round + 1}" if briefing.is_talking else "Orders")
    elif briefing.rounds:
        now = f"Press round {briefing.round + 1} of {briefing.rounds}. Write your messages."
        lines.append(now if briefing.is_talking else "Press is over. Write your orders.")
    return "\n".join(lines)


def _line(message: Message, power: str) -> str:
    sender = "You" if message.sender == power else message.sender.title()
    recipient = {power: "you", GLOBAL: "all"}.get(message.recipient, message.recipient.title())
    return f"{sender} to {recipient}{' (a lie)' if message.truth == 'LIE' else ''}: {quoted(message.text)}"


def _within(lines: list[str], count: CountTokens, budget: int) -> list[str]:
    """The oldest lines of whoever has written most go first, so that nobody can drown out the others."""
    kept = {place: (line.partition(" ")[0], count(line)) for place, line in enumerate(lines)}
    totals: dict[str, int] = {}
    for sender, size in kept.values():
        totals[sender] = totals.get(sender, 0) + size
    while sum(totals.values()) > budget:
        loudest = max(totals, key=totals.__getitem__)
        totals[loudest] -= kept.pop(next(place for place in kept if kept[place][0] == loudest))[1]
    left_out = [f"Messages left out: {len(lines) - len(kept)}."] if len(kept) < len(lines) else []
    return left_out + [lines[place] for place in kept]
