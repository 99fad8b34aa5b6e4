"""Reading what a model wrote freely: its orders, or a round's messages and notes."""

import re
from collections.abc import Sequence

from ...envs.press.messages import Draft, Speech, Truth

_TAG = re.compile(r"<\s*(?:(/)\s*)?orders\s*>", re.IGNORECASE)
_ENTRY = re.compile(r"[A-Za-z](?:.*[A-Za-z](?:(?<=\([NSEWnsew][Cc])\))?)?")  # no list marks, but a coast's bracket
_ADDRESS = re.compile(r"[\s*>-]{0,8}To ([^:\n]{1,40}?)\**:\**(.*)", re.IGNORECASE)
# A private tag that is never closed runs to the end, so that a reply cut short cannot publish a diary.
_PRIVATE = re.compile(
    r"<\s*(goals|diary|relationship|think|thinking)\s*>(.*?)(?:<\s*/\s*\1\s*>|\Z)", re.IGNORECASE | re.DOTALL
)
_LABEL = re.compile(r"<\s*/?\s*truth|\btruth_status", re.IGNORECASE)
_TRUTH = re.compile(r"(?<![a-z_])(?:(TRUTH)|LIE)(?![a-z_])", re.IGNORECASE)

SILENCE = "No message."


def write_block(texts: Sequence[str]) -> str:
    return "\n".join(["<orders>", *texts, "</orders>"])


def read_block(text: str) -> list[str] | None:
    """The entries of a text's last closed `<orders>` block, or else of its last open one. None if it has neither."""
    pieces = _TAG.split(text)  # text, then the slash or None of each tag and the text after it
    slashes, bodies = [*pieces[1::2], None], pieces[2::2]
    blocks = [(bool(slashes[tag + 1]), tag, body) for tag, body in enumerate(bodies) if not slashes[tag]]
    if not blocks:
        return None
    return [found[0] for entry in re.split(r"[\n;,]", max(blocks)[2]) if (found := _ENTRY.search(entry))]


def address(recipient: str) -> str:
    return f"To {recipient.title()}:"


def label(truth: Truth) -> str:
    return f" <truth_status>{truth}</truth_status>"


def read_speech(text: str) -> Speech | None:
    """One message from each line that begins `To NAME:`. None if the text says nothing that can be used."""
    private = [(tag.lower(), body.strip()) for tag, body in _PRIVATE.findall(text)]
    lines = _PRIVATE.sub("", text).splitlines()
    drafts = tuple(_draft(*match.groups()) for line in lines if (match := _ADDRESS.fullmatch(line)))
    pairs = [
        entry.partition(":") for tag, body in private if tag == "relationship" for entry in re.split("[,;\n]", body)
    ]
    notes = dict(private)
    speech = Speech(drafts, notes.get("goals"), notes.get("diary"), tuple((a.strip(), b.strip()) for a, _, b in pairs))
    return speech if speech != Speech() or SILENCE[:-1].lower() in text.lower() else None


def _draft(recipient: str, rest: str) -> Draft:
    """The message ends where its label begins, however badly that is written."""
    start = found.start() if (found := _LABEL.search(rest)) else len(rest)
    verdict = _TRUTH.search(rest, found.end()) if found else None
    return Draft(recipient, rest[:start].strip(), None if not verdict else "TRUTH" if verdict[1] else "LIE")
