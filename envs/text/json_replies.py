"""Finds the JSON in a model's reply, and the orders or messages in it. Other fields, such as reasoning, stay unread."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json

_START = re.compile(r'\{\s*"|\[\s*["{]')
_MOST_TRIES = 100
_ORDER_FIELDS = ("unit", "unit_type", "location", "from", "action", "type", "order", "target", "to", "destination")


def split_json(text: str) -> tuple[list[Any], str]:
    """Return the JSON values in a text, and the text without them. One that is cut short keeps its whole strings."""
    values, rest, end = [], "", 0
    for _ in range(_MOST_TRIES):
        if not (start := _START.search(text, end)):
            break
        rest += text[end : start.start()]
        try:
            value, end = json.JSONDecoder(strict=False).raw_decode(text, start.start())
        except (ValueError, RecursionError):
            try:
                value, end = from_json(text[start.start() :], allow_partial=True), len(text)
            except ValueError:
                rest, end = rest + start[0], start.end()
                continue
        values.append(value)
    return values, rest + text[end:]


def field(value: Any, *names: str) -> Any:
    """Return the first of these fields that an object has, in any case."""
    fields = {key.lower(): one for key, one in value.items()} if isinstance(value, dict) else {}
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def json_orders(value: Any) -> list[str] | None:
    """Return the texts in a list of orders, or in an object's `orders`."""
    listed = value if isinstance(value, list) else field(value, "final_orders", "orders", "moves")
    if isinstance(listed, dict):  # by power, or by unit
        return [
            text
            for key, own in listed.items()
            for text in ([f"{key} {own}"] if isinstance(own, str) else json_orders(own) or [])
        ]
    if isinstance(listed, list):
        parts = ([one] if isinstance(one, str) else [field(one, name) for name in _ORDER_FIELDS] for one in listed)
        return [" ".join(part for part in own if isinstance(part, str)) for own in parts]
    return [listed] if isinstance(listed, str) else None


def json_messages(value: Any) -> Iterator[str | tuple[str, str, str]]:
    """Yield each message as a line of text, or as its recipients, its text and its label."""
    listed = field(value, "messages", "press")
    if isinstance(listed, dict) and not field(listed, "to", "recipient"):
        yield from ((name, text, "") for name, text in listed.items() if isinstance(text, str))
        return
    entries = value if listed is None else listed
    for entry in entries if isinstance(entries, list) else [entries]:
        names, text = field(entry, "to", "recipient", "recipients"), field(entry, "message", "content", "text")
        if names is None and str(field(entry, "message_type", "type")).lower() in ("global", "public"):
            names = "All"
        if isinstance(entry, str):
            yield entry
        elif isinstance(text, str) and names:
            label = field(entry, "truth_status", "truth", "label")
            label = ("TRUTH" if label else "LIE") if isinstance(label, bool) else str(label)
            yield ", ".join(map(str, names)) if isinstance(names, list) else str(names), text, label
