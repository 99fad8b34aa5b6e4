"""Finds the orders in a model's reply: in an `<orders>` block, in JSON or in a list. It also writes a reply's parts.

JSON is read as JSON5, which allows trailing commas, single quotes, comments and unquoted keys. Fields other than the
orders, such as reasoning, are not read.
"""

import io
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyjson5

from ..grammar import read_wording, split_orders
from ..maps import GameMap
from ..press.messages import Truth
from ..vocabulary import COASTS, words
from .reasoning import Reply, without_reasoning

SILENCE = "No message."

_TAG = re.compile(r"<\s*(?:(/)\s*)?orders\s*>", re.IGNORECASE)
_ENTRY = re.compile(r"[A-Za-z](?:.*[A-Za-z](?:(?<=\([NSEWnsew][Cc])\))?)?")  # no list marks, but a coast's bracket
_SPECIAL_TOKEN = re.compile(r"<\|[\w:]{1,30}\|>")
_HEADING = re.compile(r"\s*(?:```.*|#+ .*|[^:]{0,80}:[*_\s]*|\*\*[^*]*\*\*\s*)")
_NAMES_ORDERS = re.compile(r"\b(?:orders|moves|final|builds|retreats)\b|```", re.IGNORECASE)
_NAMES_OTHERS = re.compile(r"\b(?:alternativ|reject|consider|possible|option|legal|expect|likely|draft)", re.IGNORECASE)
_INLINE_HEADING = re.compile(r"^([\w *#]{0,30}\borders[* ]*:[* ]*+)(?=\S)", re.IGNORECASE | re.MULTILINE)
_REMARK = re.compile(r"\s[(#|\u2013\u2014]|:|//")

MAX_DEPTH = 16
START = re.compile(r"""\{\s*(?:["']|/[/*]|\w+\s*:)|\[\s*(?:["'{]|/[/*])""")

_ORDER_FIELDS = ("unit", "unit_type", "location", "from", "action", "type", "order", "target", "to", "destination")
_BREAK = "\N{LINE SEPARATOR}"  # the one line break that JSON5 allows inside a string, where models write newlines


def write_block(texts: Sequence[str]) -> str:
    return "\n".join(["<orders>", *texts, "</orders>"])


def address(recipient: str) -> str:
    return f"To {recipient.title()}:"


def label(truth: Truth) -> str:
    return f" <truth_status>{truth}</truth_status>"


def read_block(text: str) -> list[str] | None:
    """Return the entries of a text's last closed `<orders>` block, or else of its last open one, if it has either."""
    block = _last_block(without_reasoning(Reply(text)).text)
    return block and [found[0] for entry in re.split(r"[\n;,]", block[0]) if (found := _ENTRY.search(entry))]


def orders_in(game_map: GameMap, reply: Reply) -> list[str] | None:
    """Return the orders in a reply's `<orders>` block, or else in its JSON, or else in its last list of orders."""
    reply = without_reasoning(reply)
    reply = reply._replace(text=_SPECIAL_TOKEN.sub("\n", reply.text))
    values, text = split_json(reply.text)
    listed = [orders for value in values if (orders := json_orders(game_map, value)) is not None]
    block = _last_block(text) and _last_block(reply.text)
    if reply.is_cut and not reply.is_past_reasoning:
        opens_with_orders = _TAG.match(text.strip()) or _TAG.match(text.strip().partition("\n")[2].lstrip())
        if not (opens_with_orders or (block and not block[1]) or (listed and len(text.split()) < 4)):
            return None  # it may all be reasoning whose end never came
    if block:
        values, text = split_json(block[0])
        listed = [orders for value in values if (orders := json_orders(game_map, value)) is not None]
    if None in values:
        return None  # in the pieces of broken JSON, a rejected order looks like any other
    if listed:
        return [order for entry in listed[-1] for order in split_orders(game_map, entry)]
    if reply.is_cut and not (block and block[1]):
        text = text[: max(map(text.rfind, "\n;")) + 1]  # half of `A MAR S A PAR - BUR` is another order
    if block:
        return split_orders(game_map, re.sub(r"```\w*|</?order>", "\n", text))
    lists = [
        (bool(_NAMES_ORDERS.search(title)), n, own) for n, (title, own) in enumerate(_lists(game_map, text)) if own
    ]
    return max(lists)[2] if lists else None


def _last_block(text: str) -> tuple[str, bool] | None:
    """Return the block's text, and whether it was closed."""
    pieces = _TAG.split(text)  # text, then the slash or None of each tag and the text after it
    slashes, bodies = [*pieces[1::2], None], pieces[2::2]
    blocks = [(bool(slashes[tag + 1]), tag, body) for tag, body in enumerate(bodies) if not slashes[tag]]
    return (max(blocks)[2], max(blocks)[0]) if blocks else None


def _lists(game_map: GameMap, text: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each heading or code fence with the orders below it that stand on lines of their own."""
    title, orders = "", list[str]()
    for line in _INLINE_HEADING.sub("\\1\n", text).splitlines():
        entries = split_orders(game_map, line := line.strip().removeprefix("|"))
        first = entries and read_wording(game_map, _REMARK.split(entries[0])[0])
        if first and not isinstance(first, str) and first.is_exact:
            orders += [] if _NAMES_OTHERS.search(title) else entries
        elif _HEADING.fullmatch(line):
            yield title, orders
            is_fenced_below = line.startswith("```") and not orders
            title, orders = f"{title} {line}" if is_fenced_below else line.strip("`"), []
    yield title, orders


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
    """Return the part of a cut-off value that is surely whole. A list's last object may lack a field that matters."""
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
    return list(map(with_newlines, texts))


def _order_text(game_map: GameMap, entry: dict[str, Any]) -> str:
    """Join an object's fields into the text of an order.

    An unknown field counts too if it holds only words of orders. Otherwise a support could lose its destination.
    """
    known = [field(entry, name) for name in _ORDER_FIELDS]
    others = [
        one
        for name, one in entry.items()
        if name.lower() not in _ORDER_FIELDS and isinstance(one, str) and len(one) < 40
        if all(word.role in ("place", "unit", "verb", "to") or word.text in COASTS for word in words(game_map, one))
    ]
    return " ".join(str(part) for part in (*known, *others) if part)


def with_newlines(text: str) -> str:
    """Put back the newlines that `split_json` replaced in a string."""
    return re.sub(f"{_BREAK}+", "\n", text)
