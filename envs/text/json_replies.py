"""Finds the JSON in a model's reply, and the orders or messages in it. Other fields, such as reasoning, stay unread.

It is read as JSON5, which allows trailing commas, single quotes, comments and unquoted keys.
"""

import io
import re
from collections.abc import Iterator
from typing import Any

import pyjson5

from ..maps import GameMap
from ..vocabulary import COASTS, words

MAX_DEPTH = 16
START = re.compile(r"""\{\s*(?:["']|/[/*]|\w+\s*:)|\[\s*(?:["'{]|/[/*])""")

_ORDER_FIELDS = ("unit", "unit_type", "location", "from", "action", "type", "order", "target", "to", "destination")
_BREAK = "\N{LINE SEPARATOR}"  # the one line break that JSON5 allows inside a string, where models write newlines


def split_json(text: str) -> tuple[list[Any], str]:
    """Return the JSON values in a text, with None for one that is broken or too deep, and the text without them."""
    values, rest, stream = list[Any](), "", io.StringIO(re.sub("[\r\n]", _BREAK, text))
    while start := START.search(text, stream.tell()):
        rest += text[stream.tell() : start.start()]
        stream.seek(start.start())
        try:
            values.append(pyjson5.decode_io(stream, MAX_DEPTH, some=True))
        except pyjson5.Json5EOF as error:
            values.append(_finished(error.result) if stream.tell() == len(text) else None)
        except (pyjson5.Json5DecoderException, ValueError):
            values.append(None)
    return values, rest + text[stream.tell() :]


def _finished(value: Any) -> Any:
    """What is surely whole in a value that was cut off. A list's last object may lack a field that matters."""
    if isinstance(value, list):
        return value if value and isinstance(value[-1], str) else value[:-1]
    if isinstance(value, dict) and value:
        last = next(reversed(value))
        return value | {last: _finished(value[last])}
    return value


def field(value: Any, *names: str) -> Any:
    """Return the first of these fields that an object has, in any case."""
    fields = {key.lower(): one for key, one in value.items()} if isinstance(value, dict) else {}
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def json_orders(game_map: GameMap, value: Any) -> list[str] | None:
    """Return the texts in a list of orders, or in an object's `orders`."""
    listed = value if isinstance(value, list) else field(value, "final_orders", "orders", "moves")
    if isinstance(listed, dict):  # by power, or by unit
        texts = [
            text
            for key, own in listed.items()
            for text in ([f"{key} {own}"] if isinstance(own, str) else json_orders(game_map, own) or [])
        ]
    elif isinstance(listed, list):
        texts = [_order_text(game_map, one) if isinstance(one, dict) else str(one) for one in listed if one]
    elif isinstance(listed, str):
        texts = [listed]
    else:
        return None
    return list(map(_plain, texts))


def _order_text(game_map: GameMap, entry: dict[str, Any]) -> str:
    """An unknown field counts too if it holds only words of orders, or a supported move could lose its end."""
    known = [field(entry, name) for name in _ORDER_FIELDS]
    others = [
        one
        for name, one in entry.items()
        if name.lower() not in _ORDER_FIELDS and isinstance(one, str) and len(one) < 40
        if all(word.role in ("place", "unit", "verb", "to") or word.text in COASTS for word in words(game_map, one))
    ]
    return " ".join(str(part) for part in (*known, *others) if part)


def _plain(text: str) -> str:
    return re.sub(f"{_BREAK}+", "\n", text)


def json_messages(value: Any) -> Iterator[str | tuple[str, str, str]]:
    """Yield each message as a line of text, or as its recipients, its text and its label."""
    listed = field(value, "messages", "press")
    if isinstance(listed, dict) and not field(listed, "to", "recipient"):
        yield from ((name, _plain(text), "") for name, text in listed.items() if isinstance(text, str))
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
            yield ", ".join(map(str, names)) if isinstance(names, list) else str(names), _plain(text), label
