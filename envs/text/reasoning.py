"""Takes a model's private reasoning out of its reply, so that none of it is sent as press or played as orders."""

import re
from typing import NamedTuple

_NAMES = "think|thought|reason|scratchpad|analysis|reflect|monologue|private|internal|strategy|plan|draft"
# These cover the markers of vLLM's reasoning parsers, and the tags that models make up.
_MARKER = re.compile(
    r"(?P<opens>(?:<\|start\|>assistant)?<\|channel\|>\s?(?:analysis|commentary)|<\|channel>|\Aanalysis(?=[A-Z])"
    r"|<\|open\|>think<\|sep\|>|Here(?: is|'s) my thought process:)"
    r"|(?P<closes><\|channel\|>\s?final(?:[^\n]{0,40}?<\|message\|>)?|<channel\|>|<\|close\|>think<\|sep\|>"
    r"|assistantfinal|Here(?: is|'s) my response:)"
    rf"|(?i:[<\u25c1] ?(?P<tag>/? ?[\w|:-]{{0,20}}?(?P<name>{_NAMES})[\w|:-]{{0,20}})(?: [^<>\n]{{0,80}})?[>\u25b7]"
    r"|\[(?P<bracket>/?(?:think|thinking|thought|reasoning))\])"
)
_FOLDED = re.compile(
    r"```(?:think|thought|reason)\w*\n.*?(?:```|\Z)|<details\b.*?(?:</details>|\Z)|<!--.*?(?:-->|\Z)",
    re.DOTALL | re.IGNORECASE,
)
# The tags around an answer, and the token that ends it. Any other marker stays, because it may stand next to reasoning.
_WRAPPER = re.compile(
    r"</?(?:answer|response|final|output|message|press)>|<\|(?:start|begin|end)_(?:of_)?(?:response|solution|text)\|>"
    r"|<\|(?:open|close)\|>(?:response|message)<\|sep\|>"
    r"|<\|?(?:im_end|eo[stm](?:_id)?|end|endoftext|end_of_turn|turn|return|/s)\|?>\s*\Z",
    re.IGNORECASE,
)


class Reply(NamedTuple):
    """What a model wrote, and how that ended."""

    text: str
    is_cut: bool = False  # it reached the token limit
    is_past_reasoning: bool = False  # its reasoning is known to have ended before `text`


def without_reasoning(reply: Reply) -> Reply:
    """Return a reply without its blocks of reasoning.

    A block that is never closed runs to the end, and one that was never opened began at the start. The second is usual,
    because the chat templates of Qwen3-Thinking and R1 open the block themselves.
    """
    kept, start, inside, has_closed = list[str](), 0, None, reply.is_past_reasoning
    for marker in _MARKER.finditer(reply.text):
        tag, name = marker["tag"] or marker["bracket"] or "", (marker["name"] or "").lower()
        if not (marker["closes"] or re.search(r"/|(?<![a-z])end_", tag, re.IGNORECASE)):
            if inside is None:
                kept.append(reply.text[start : marker.start()])
                inside = name
        elif inside in (None, name) or marker["closes"]:
            kept = [] if inside is None else kept
            start, inside, has_closed = marker.end(), None, True
    text = "".join(kept) + (reply.text[start:] if inside is None else "")
    return Reply(_WRAPPER.sub("\n", _FOLDED.sub("", text)), reply.is_cut and inside is None, has_closed)
