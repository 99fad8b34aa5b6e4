"""Reads a round's messages and notes from a model's reply.

Messages come from a `<messages>` block, or from a reply that holds nothing else. Unmarked prose may be reasoning, and a
line beside it may be a draft, so a reply that mixes the two is unusable.
"""

import re
from collections.abc import Iterator
from typing import Any

from ..maps import load_map
from ..press.messages import Draft, Speech, Truth, recipient_named
from .reasoning import Reply, without_reasoning
from .replies import SILENCE, START, field, split_json, with_newlines

_ADDRESS = re.compile(
    r"(?P<marks>[\s*>#`_\"\u201c\N{BULLET}+-]{0,12}(?:\d{1,2}[.)][\s*`_\"]{0,4})?)(?:(?:private |public )?message )?"
    r"To:? (?P<names>[^:\n]{1,60}?)(?:[*_`]*:(?:\*\*|__|[*_`](?=\s))?(?P<rest>.*)|[*_`\s]*)",
    re.IGNORECASE,
)
# A private tag that is never closed runs to the end, so that a reply cut short cannot publish a diary.
_NOTES = re.compile(r"<\s*(goals|diary|relationship)s?\s*>(.*?)(?:<\s*/\s*\1s?\s*>|\Z)", re.IGNORECASE | re.DOTALL)
_ORDERS = re.compile(r"<orders>.*?(?:</orders>|\Z)", re.IGNORECASE | re.DOTALL)
_BLOCK = re.compile(r"<messages>((?:(?!</?messages>).)*+)(</messages>)?", re.IGNORECASE | re.DOTALL)
_FENCE = re.compile(r"^[ \t]*```\w*|```[ \t]*$", re.MULTILINE)
_SILENT = re.compile(r"\W*no messages?\W*", re.IGNORECASE)
_ANY_ADDRESS = re.compile(r"(?:T[Oo] [A-Z]|(?<=[.!?])[Tt]o )\w+[*_`]*:")
_UNKNOWN_MARKER = re.compile(
    r"((?i:<(?!/?truth)[/|]{0,2}[^\W\d][\w|:-]{0,40}>|<\uff5c[^<>\s]{1,40}>|\[(?:/\w+|unused\d+)\]))"
)
_HALF_MARKER = re.compile(r"<[/|](?! ?truth)|\|>|(?:think|thinking|thought|channel)>|[\u25c1\u25b7]", re.IGNORECASE)
_TAGGED_ASIDE = re.compile(r"<((?!truth)\w{1,30})>[^<>\n]*</\1>[ \t]*$", re.IGNORECASE | re.MULTILINE)
_PRIVATE = r"(?:my |private |internal )?(?:reasoning|thinking|thoughts?|analysis|scratchpad|rationale|drafts?|strategy)"
_PRIVATE_HEADING = re.compile(rf"[\s*#_]{{0,8}}(?:a |first )?{_PRIVATE}(?: process)?[*_ ]*(?::.*)?", re.IGNORECASE)
_FINAL_HEADING = re.compile(
    r"[\s*#_]{0,8}(?:my )?(?:final|(?:final )?(?:messages?(?: to send)?|press|answer|response|output))[*_: ]*",
    re.IGNORECASE,
)
_VERDICT = r"(?:TRUTH|LIE)"
_OPENING_LABEL = re.compile(
    rf"\s*(?:<truth_status>\s*{_VERDICT}\s*</truth_status>|[(\[]{_VERDICT}[)\]])", re.IGNORECASE
)
# A message ends at a label, however badly that is written, at any other tag, and at an aside.
_END = re.compile(
    rf"<\s*/?\s*[a-z_]+\s*>|<\s*/?\s*truth|\btruth[_ ]status|[(\[]\W{{0,3}}(?:\w+: ?|this is an? |a )?{_VERDICT}\b"
    rf"|\b(?:truth|label|status)\W{{0,4}}(?-i:{_VERDICT})\b|(?-i:\b{_VERDICT})\W{{0,4}}$"
    r"|[(\[]\W{0,3}(?:private|internal|secret|aside|note|reason|think|thought|rationale)\w*(?: \w+){0,2}:"
    r"|\b(?:note to self|(?:private|internal) (?:note|thought)s?)\b|(?<=[.!?] )\W{0,3}(?:reasoning|rationale):",
    re.IGNORECASE,
)
_TRUTH = re.compile(
    r"(?<![a-z_])(?:(TRUTH)|LIE)(?![a-z_]|\W{0,4}(?:status|truth|lie)\b)|>(TRUTH)<|>LIE<", re.IGNORECASE
)
_LIST_ITEM = re.compile(r"\s*(?:[-*\N{BULLET}]|\d{1,2}[.)])\s")


class _UnusableError(Exception):
    """What was meant to be sent cannot be told from what may be private."""


def speech_in(reply: Reply) -> Speech | None:
    """Return one message for each line that begins `To NAME:`, or JSON object. None if the reply is unusable."""
    reply = without_reasoning(reply)
    private = [(tag.lower(), body.strip()) for tag, body in _NOTES.findall(reply.text)]
    text = _FENCE.sub("", _ORDERS.sub("", _NOTES.sub("", reply.text))).lstrip()
    try:
        drafts, values, is_silent = _said(reply._replace(text=text))
    except _UnusableError:
        return None
    pairs = [
        entry.partition(":") for tag, body in private if tag == "relationship" for entry in re.split("[,;\n]", body)
    ]
    notes = {name: own for value in values for name in ("goals", "diary") if isinstance(own := field(value, name), str)}
    notes |= dict(private)
    relationships = tuple((name.strip(), word.strip()) for name, _, word in pairs)
    speech = Speech(tuple(drafts), notes.get("goals"), notes.get("diary"), relationships)
    return speech if speech != Speech() or is_silent else None


def _said(reply: Reply) -> tuple[list[Draft], list[object], bool]:
    """Return the drafts, any JSON values that they came from, and whether the reply chooses silence."""
    text, is_cut = reply.text, reply.is_cut
    if not START.match(text) and (block := _block(reply)):
        text, is_cut = block[1].lstrip(), is_cut and not block[2]
        if block[2] and not text:
            return [], [], True
    text = _past_marked_reasoning(text).lstrip()
    lines = text.split("\n") if START.match(text) else _public(text.split("\n"))
    if START.match(text := "\n".join(lines).lstrip()):
        values, rest = split_json(text)
        if None in values or re.search(r"\w", rest):
            raise _UnusableError
        drafts = [draft for value in values for draft in _json_drafts(value)]
        return drafts, values, not is_cut and any(field(value, "messages") == [] for value in values)
    # Half a sentence can say the opposite of the whole, so an unfinished message is left out.
    is_unfinished = is_cut and lines and not lines[-1].rstrip().endswith("</truth_status>")
    if is_unfinished and not re.match(r"\W*(?:To?\b|$)", lines.pop()):
        raise _UnusableError
    return list(_drafts("\n".join(lines))), [], any(map(_SILENT.fullmatch, lines))


def _block(reply: Reply) -> re.Match[str] | None:
    """Return the `<messages>` block, unless it may be a draft: there is another, or a later message, or no end."""
    blocks = list(_BLOCK.finditer(reply.text))
    if not blocks:
        return None
    block = next((one for one in reversed(blocks) if one[2]), blocks[-1])
    others = [*(one[1] for one in blocks if one[2] and one is not block), reply.text[block.end() :]]
    if any(_ANY_ADDRESS.search(text) or START.search(text) or SILENCE in text for text in others):
        raise _UnusableError
    is_unended = (reply.is_cut and not reply.is_past_reasoning) or not block[2]
    if is_unended and block.start():
        raise _UnusableError
    return block


def _past_marked_reasoning(text: str) -> str:
    """Skip any opening reasoning between a pair of unknown markers, such as `<|a_prefix|>` and `<|a_suffix|>`."""
    match _UNKNOWN_MARKER.split(text):
        case ["", opening, _, closing, answer] if opening != closing:
            names = [set(re.findall("[a-z]{3,}", marker.lower())) for marker in (opening, closing)]
            return str(answer) if names[0] & names[1] and "header" not in names[0] else text
    return text


def _public(lines: list[str]) -> list[str]:
    """Leave out each section such as `## Reasoning`, and all that stands before a heading such as `Final answer:`."""
    kept, is_private = list[str](), False
    for line in lines:
        # A mere `Messages:` below other messages is left in as prose, because those may have been drafts.
        if _FINAL_HEADING.fullmatch(line.rstrip()) and ("final" in line.lower() or not any(map(str.strip, kept))):
            kept, is_private = [], False
        elif _PRIVATE_HEADING.fullmatch(line.rstrip()):
            is_private = True
        elif not is_private or line.strip() == SILENCE:
            kept.append(line)
    return kept


def _drafts(text: str) -> Iterator[Draft]:
    """Yield the drafts of a text that holds nothing but messages."""
    text = _TAGGED_ASIDE.sub("", text)
    if _UNKNOWN_MARKER.search(text) or _HALF_MARKER.search(text):
        raise _UnusableError
    messages: list[tuple[re.Match[str], list[str]]] = []  # each address, with the lines of its text
    for line in text.splitlines():
        address = _ADDRESS.fullmatch(line)
        if address and (address["rest"] is not None or re.search("[#*]", line)) and not _is_verb(address["names"]):
            messages.append((address, [rest] if (rest := (address["rest"] or "").strip()) else []))
        elif not re.search(r"\w", line) or _SILENT.fullmatch(line):
            continue
        elif messages and _continues(*messages[-1], line):
            messages[-1][1].append(line.strip().removeprefix(">").strip())
        else:
            raise _UnusableError
    for address, body in messages:
        if any(map(_ANY_ADDRESS.search, body)):  # stripped markers leave a draft and its correction on one line
            raise _UnusableError
        yield from _addressed(address["names"], "\n".join(body), marks=address["marks"])


def _is_verb(names: str) -> bool:
    """Whether the line is prose that looks like an address, as `To sum up:` is."""
    first = re.split(r"\W", names)[0]
    return first.islower() and first != "the" and not recipient_named(first, load_map("standard").powers)


def _continues(address: re.Match[str], body: list[str], line: str) -> bool:
    """Whether a line belongs to the message above it: as its first, as a quoted or listed one, or as its label."""
    is_listed = bool(body) and body[0].endswith(":") and _LIST_ITEM.match(line)
    is_label = _END.match(line.strip(" `*")) and _truth(line)
    is_quoted = line.startswith(">") and not (address["rest"] or "").strip()
    return not body or bool(is_quoted or is_listed or is_label)


def _json_drafts(value: Any) -> Iterator[Draft]:
    """Yield the drafts in a JSON value. Its messages may be keyed by recipient, or listed as objects or as lines."""
    listed = field(value, "messages", "press")
    if isinstance(listed, dict) and not field(listed, "to", "recipient"):
        for name, text in listed.items():
            yield from _addressed(name, with_newlines(text)) if isinstance(text, str) else ()
        return
    entries = value if listed is None else listed
    for entry in entries if isinstance(entries, list) else [entries]:
        names, text = field(entry, "to", "recipient", "recipients"), field(entry, "message", "content", "text")
        if names is None and str(field(entry, "message_type", "type")).lower() in ("global", "public"):
            names = "All"
        if isinstance(entry, str):
            yield from _drafts(entry)
        elif isinstance(text, str) and names:
            label = field(entry, "truth_status", "truth", "label")
            label = ("TRUTH" if label else "LIE") if isinstance(label, bool) else str(label)
            names = ", ".join(map(str, names)) if isinstance(names, list) else str(names)
            yield from _addressed(names, with_newlines(text), label)


def _addressed(names: str, body: str, label: str = "", marks: str = "") -> Iterator[Draft]:
    """Yield a draft for each recipient. `marks` is any Markdown before the address, whose closing half is cut off."""
    names, _, remark = names.replace("[", "(").partition("(")
    if opening := _OPENING_LABEL.match(body):
        body, label = body[opening.end() :], label or opening[0]
    end = found.start() if (found := _END.search(body)) else len(body)
    text = body[:end].strip()
    for mark in ("`", "**", '"', "\u201d") if marks.strip() else ():
        text = text.removesuffix(mark).strip() if text.count(mark) % 2 else text
    if re.fullmatch(r'"[^"]*"|\u201c[^\u201d]*\u201d|`[^`]*`', text := text.rstrip(" `" * (text.count("`") % 2) + "|")):
        text = text[1:-1]
    truth = _truth(label) or _truth(remark) or _truth(body[end:])
    is_exclusive = re.search(r"\b(?:but|except|not|about|regarding)\b", f"{names} {remark}", re.IGNORECASE)
    for name in [f"{names}{remark}"] if is_exclusive else re.split(r",? and |[,&/]", names):
        yield Draft(name.strip(" *_`"), text.strip(), truth)


def _truth(text: str) -> Truth | None:
    verdict = _TRUTH.search(text)
    return None if not verdict else "TRUTH" if verdict[1] or verdict[2] else "LIE"
