"""Reads a round's messages and notes from a model's reply. Only what is plainly addressed to a power is sent."""

import re
from collections.abc import Iterator

from ..press.messages import Draft, Speech, Truth
from .json_replies import field, json_messages, split_json
from .reasoning import Reply, without_reasoning

SILENCE = "No message."

_ADDRESS = re.compile(
    r"(?P<marks>[\s*>#`_\"\u201c\N{BULLET}+-]{0,12}(?:\d{1,2}[.)][\s*`_\"]{0,4})?)(?:(?:private |public )?message )?"
    r"To:? (?P<names>[^:\n]{1,60}?)(?:[*_`]*:(?:\*\*|__|[*_`](?=\s))?(?P<rest>.*)|[*_`\s]*)",
    re.IGNORECASE,
)
# A private tag that is never closed runs to the end, so that a reply cut short cannot publish a diary.
_NOTES = re.compile(r"<\s*(goals|diary|relationship)s?\s*>(.*?)(?:<\s*/\s*\1s?\s*>|\Z)", re.IGNORECASE | re.DOTALL)
_PRIVATE = r"(?:my |private |internal )?(?:reasoning|thinking|thoughts?|analysis|scratchpad|rationale|drafts?|strategy)"
_PRIVATE_HEADING = re.compile(rf"[\s*#_]{{0,8}}(?:a |first )?{_PRIVATE}(?: process)?[*_ ]*(?::.*)?", re.IGNORECASE)
_FINAL_HEADING = re.compile(
    r"[\s*#_]{0,8}(?:my )?(?:final(?: \w+)?|messages?(?: to send)?|press|answer|response|output)[*_: ]*", re.IGNORECASE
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


def speech_in(reply: Reply) -> Speech | None:
    """Return one message for each line that begins `To NAME:`, or JSON object. None if nothing can be used."""
    reply = without_reasoning(reply)
    private = [(tag.lower(), body.strip()) for tag, body in _NOTES.findall(reply.text)]
    values, text = split_json(_NOTES.sub("", reply.text))
    lines = [line for line in text.splitlines() if not line.lstrip().startswith("```")]
    if reply.is_cut and not reply.is_past_reasoning and not _ADDRESS.fullmatch(next(filter(str.strip, lines), "To X")):
        return None  # it may all be reasoning whose end never came
    if reply.is_cut and lines and not text.rstrip(" ").endswith(("\n", "</truth_status>")):
        lines.pop()  # half a sentence can say the opposite of the whole
    drafts = [draft for value in values for draft in _json_drafts(value)] or list(_drafts(_public(lines)))
    pairs = [
        entry.partition(":") for tag, body in private if tag == "relationship" for entry in re.split("[,;\n]", body)
    ]
    notes = {name: own for value in values for name in ("goals", "diary") if isinstance(own := field(value, name), str)}
    notes |= dict(private)
    relationships = tuple((name.strip(), word.strip()) for name, _, word in pairs)
    speech = Speech(tuple(drafts), notes.get("goals"), notes.get("diary"), relationships)
    is_silent = SILENCE[:-1].lower() in text.lower() or any(field(value, "messages") == [] for value in values)
    return speech if speech != Speech() or is_silent else None


def _public(lines: list[str]) -> list[str]:
    """Leave out a section such as `## Reasoning`, unless it is the last one and the only messages are in it."""
    kept: list[str] = []
    section: list[str] | None = None
    for line in lines:
        if _FINAL_HEADING.fullmatch(line) or line.strip() == SILENCE:
            kept, section = ([] if "final" in line.lower() else kept), None
        elif _PRIVATE_HEADING.fullmatch(line):
            section = [] if section is None else section
        else:
            (kept if section is None else section).append(line)
    return kept if section is None or any(map(_ADDRESS.fullmatch, kept)) else section


def _drafts(lines: list[str]) -> Iterator[Draft]:
    for number, line in enumerate(lines):
        address = _ADDRESS.fullmatch(line)
        if not address or (address["rest"] is None and not re.search(r"[#*]|:", line)):
            continue
        body, after = [(address["rest"] or "").strip()], lines[number + 1 : number + 41]
        is_below = not body[0]  # the address is a heading, and the next paragraph is the message
        for following in after[is_below and bool(after) and not after[0].strip() :]:
            is_listed = body[0].endswith(":") and _LIST_ITEM.match(following)
            is_label = _END.match(following.strip(" `*"))
            if not following.strip() or _ADDRESS.fullmatch(following) or not (is_below or is_listed or is_label):
                break
            body.append(following.strip().removeprefix(">").strip())
        yield from _addressed(address["names"], "\n".join(body), "", address["marks"])


def _json_drafts(value: object) -> Iterator[Draft]:
    for message in json_messages(value):
        yield from _drafts(message.splitlines()) if isinstance(message, str) else _addressed(*message, "")


def _addressed(names: str, body: str, label: str, marks: str) -> Iterator[Draft]:
    """Yield a draft for each recipient. `marks` stood before the address, and their closing half is no text."""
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
