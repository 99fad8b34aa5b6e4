"""Reads what a model wrote freely: its orders, or a round's messages and notes."""

import re
from collections.abc import Iterator, Sequence

from ..grammar import read_wording, split_orders
from ..maps import GameMap
from ..press.messages import Truth
from .json_replies import json_orders, split_json
from .reasoning import Reply, without_reasoning
from .speech import SILENCE as SILENCE

_TAG = re.compile(r"<\s*(?:(/)\s*)?orders\s*>", re.IGNORECASE)
_ENTRY = re.compile(r"[A-Za-z](?:.*[A-Za-z](?:(?<=\([NSEWnsew][Cc])\))?)?")  # no list marks, but a coast's bracket
_SPECIAL_TOKEN = re.compile(r"<\|[\w:]{1,30}\|>")
_HEADING = re.compile(r"\s*(?:```.*|#+ .*|[^:]{0,80}:[*_\s]*|\*\*[^*]*\*\*\s*)")
_NAMES_ORDERS = re.compile(r"\b(?:orders|moves|final|builds|retreats)\b|```", re.IGNORECASE)
_NAMES_OTHERS = re.compile(r"\b(?:alternativ|reject|consider|possible|option|legal|expect|likely|draft)", re.IGNORECASE)
_INLINE_HEADING = re.compile(r"^([\w *#]{0,30}\borders[* ]*:[* ]*+)(?=\S)", re.IGNORECASE | re.MULTILINE)
_REMARK = re.compile(r"\s[(#|\u2013\u2014]|:|//")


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
