"""A saved phase's messages and probabilities. Neither bears on the moves, so a damaged entry spoils nothing else."""

import re
from collections.abc import Sequence
from typing import Any

from ..maps import GameMap
from ..press.messages import GLOBAL, Message, Truth, recipient_named

_LABELS: dict[str, Truth] = {"TRUTH": "TRUTH", "TRUE": "TRUTH", "LIE": "LIE", "FALSE": "LIE"}
_LABEL_IN_TEXT = re.compile(r"<truth_status>\s*(\w+)", re.IGNORECASE)


def write_messages(messages: Sequence[Message], phase: str, sent_before: int) -> list[dict[str, Any]]:
    """The package keys messages by `time_sent`, so here it counts them through the game."""
    return [
        {"sender": one.sender, "recipient": one.recipient, "time_sent": number, "phase": phase, "message": one.text}
        | {"round": one.round, "truth_status": one.truth}
        | ({} if one.confirmed is None else {"confirmed": list(one.confirmed)})
        for number, one in enumerate(messages, sent_before + 1)
    ]


def read_messages(game_map: GameMap, entries: Any) -> tuple[tuple[Message, ...], int]:
    """The messages in the order that they were sent, and how many more entries there were. dipcc keys them by time."""
    listed = list(entries.values()) if isinstance(entries, dict) else entries or []
    listed = listed if isinstance(listed, list) else [listed]
    objects = [entry for entry in listed if isinstance(entry, dict)]
    if all(type(entry.get("time_sent")) in (int, float) for entry in objects):
        objects.sort(key=lambda entry: entry["time_sent"])
    messages = tuple(filter(None, (_message(game_map, entry) for entry in objects)))
    return messages, len(listed) - len(messages)


def _message(game_map: GameMap, entry: dict[str, Any]) -> Message | None:
    sender, recipient = (recipient_named(str(entry.get(key)), game_map.powers) for key in ("sender", "recipient"))
    text, number = entry.get("message", entry.get("content")), entry.get("round")
    if not sender or sender == GLOBAL or not recipient or not isinstance(text, str):
        return None
    text = text.encode(errors="replace").decode()
    has_round = isinstance(number, int) and not isinstance(number, bool)
    stated = entry.get("confirmed")
    confirmed = tuple(one for one in stated if isinstance(one, str)) if isinstance(stated, list) else None
    round_number = entry["round"] if has_round else 0
    return Message(sender, recipient, text, _label(entry, text), round_number, not has_round, confirmed)


def _label(entry: dict[str, Any], text: str) -> Truth | None:
    """Read our `truth_status`, the ALLAN-DIP logs' `truth`, or a tag in the text. `Neutral` is no label."""
    labels = entry.get("truth_status"), entry.get("truth"), *_LABEL_IN_TEXT.findall(text)
    return next(filter(None, (_LABELS.get(str(label).strip().upper()) for label in labels)), None)


def read_probabilities(entries: Any) -> dict[str, dict[str, float]]:
    by_power = entries.items() if isinstance(entries, dict) else ()
    return {
        power: {
            order: float(chance) for order, chance in own.items() if type(chance) in (int, float) and 0 <= chance <= 1
        }
        for power, own in by_power
        if isinstance(own, dict)
    }
