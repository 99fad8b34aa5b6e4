"""Reduces English to few words: no Markdown, one verb for each kind of order, and places as capital codes."""

import re

from ..maps import GameMap
from ..vocabulary import name_pattern

PLACE = r"[A-Z][A-Z0-9]{2}(?:/[NSEW]C)?"
NAMED_UNIT = rf"(?:(?:army|fleet|a|f) )?{PLACE}"
BULLET = re.compile(r"\s*(?:[-+*\N{BULLET}\N{EN DASH}]|\d{1,2}[.)])\s+")

_LINE_BREAK = re.compile(r"[\r\n]+|~N~")  # webDiplomacy's records write a newline as ~N~
_SENTENCE_BREAK = re.compile(r"(?<=[.!?]) ")
_LABEL = re.compile(r"<truth_status>\w*(?:</truth_status>)?", re.IGNORECASE)
_QUOTED_SPEECH = re.compile(r"\"[^\"]*\"|(?<!\w)'I\b.*?'(?!\w)")
_IS_SPEECH = re.compile(r"\b(?:i|we|you|will|let)\b", re.IGNORECASE)
_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2011", "''\"\"--", "*_`#")
_NEVER_A_PLACE = ("the", "and", "for", "you", "not", "can", "all", "are", "yes")  # unless written in capitals
_VERBS = {
    "move": "mov|go|head|open|send|sail|advanc|push|slip|march|shift|swing|bring|put|retreat"
    "|rotat|sneak|(?:re)?position|(?:re)?deploy|relocat|withdraw|pull|return|expand",
    "take": "tak|retak|attack|hit|tap|cut|enter|cover|occupy|bounc|grab|secur|claim|contest|captur"
    "|seiz|invad|forc(?=e|ing)(?!es)",
    "order": "order|play|submit|issu",
    **{verb: verb for verb in ("support", "hold", "stay", "keep", "convoy", "build", "disband", "help")},
    "leave": "leav",
    "use": "usin|use",
}
_REWRITES = [
    (re.compile(pattern), plain)
    for pattern, plain in (
        (r"\bwon'?t\b", "will not"),
        (r"\bcan'?t\b|\bcannot\b", "can not"),
        (r"\b(do|is|are|would|could)n'?t\b", r"\1 not"),
        (r"'ll\b|(?<=\bi)ll\b", " will"),
        (r"\bi'?m\b", "i am"),
        (r"'ve\b", " have"),
        (r"'d\b", " would"),
        (r"'re\b", " are"),
        (r"\blet'?s\b", "let us"),
        (r"\b(it|that|here)'s\b", r"\1 is"),
        (r"'s\b", ""),
        (r"\bwanna\b", "want to"),
        (rf"\bgonna\b|\bgoing to\b(?! (?:the )?{PLACE})", "will"),
        (r"\b(?:into|onto|towards?)\b", "to"),
        (r"\bdemilitari[sz]\w+(?: zones?)?|\bdmz(?:s|ed)\b", "dmz"),
        (r"\b(?:go(?:ing)?|try(?:ing)?) for\b|\btak(?:e|ing) back\b", "take"),
        (rf"\bget(?:ting)? (?=to (?:the )?{PLACE})", "move "),
        (r"\b(?:get|getting|put) (?=you to\b)", "support "),
        (rf"\bget (?=[af] {PLACE})", "move "),
        (rf"(?<=[A-Z])/(?={PLACE})", " or "),
        (r"\b(?:myself|yourself)\b", lambda own: "me" if own[0] == "myself" else "you"),
        (r"\bsupported (?:by|from)\b|\bbacked by\b|\bwith (?:the )?support (?:of|from)\b", ", helper"),
        (r"\b(?:have|has) (?:got|ordered|submitted|entered|put in|locked in)\b|\block(?:ing)? in\b", "order"),
        (r"\b(?:provid|giv|lend|offer)(?:e|ing)? (?:(?:you|me) )?(?=support\b)", ""),
        *((rf"\b(?:{stems})(?:e|es|s|[tp]?ing)?\b(?<!\busing)", verb) for verb, stems in _VERBS.items()),
        (r"\bmy (?:move|take)\b(?! (?:this|for|are|is|will|:))(?= )", "me"),
        (r"\byour (?:move|take)\b(?= (?:to|on|in|from|of|against|[A-Z]|a |f ))", "you"),
        (r"\b(?<=support )(my|your)(?= (?:army|fleet|unit) to\b)", lambda own: "me" if own[1] == "my" else "you"),
        # Without this, "your army will move" would be the sender's own army once the next line has run.
        (r"\b(?:your|their|power) (?:army|fleet|unit)(?= (?:will|is|shall|move|take|support|hold|convoy)\b)", "you"),
        (rf"\b(?:the|my|your|our|its|an?|power) (?=(?:army|fleet|unit)\b|[af] {PLACE})", ""),
        (rf"\b(?:the|my|your|our|power) (?={PLACE})", ""),
        (rf"\b(?:(army |fleet )|unit )(?:in |at |from |on )?(?={PLACE})", r"\1"),
        (rf"({PLACE}) (?:army|fleet|unit)\b", r"\1"),
        (rf"(?<!\bto )(?<!- )\b({PLACE}|army|fleet) to (?=(?:support|hold|convoy|move|stay)\b)", r"\1 "),
        (
            rf",? with ({NAMED_UNIT}) (?:in )?support(?= ?[,.;!)]| as | and | to [a-z]|$)",
            r", helper \1",
        ),
        (rf" with (?={NAMED_UNIT} (?:s|c|support|convoy) )", ", "),
        (r"\bmove to (?=take\b)|(?<=\bmove )[sf]19\d\dm? ", ""),
        (rf"(?<=\bmove to )({PLACE}) (?={PLACE})", r"\1, "),
        (r"(?<=\bmove )(?:back|up|down|over|(?:north|south|east|west)(?:ward)?|\w+ly|any units?) ", ""),
        (r"(?<=\bkeep )(?:my|our|all) (?:units|fleets|armies|forces) ", ""),
    )
]


def lines(text: str) -> list[str]:
    """Split a message into lines, and leave out those that it quotes in Markdown's way."""
    return [line for line in _LINE_BREAK.split(_LABEL.sub("\n", text)) if line.strip() and line.lstrip()[0] != ">"]


def simplified(game_map: GameMap, line: str, sender: str) -> list[str]:
    """Return a line's sentences, with a space between all words and marks. Quoted speech is left out."""
    text = " ".join(line.translate(_PUNCTUATION).split())
    text = _QUOTED_SPEECH.sub(lambda quote: " quote " if _IS_SPEECH.search(quote[0]) else quote[0][1:-1], text)
    text = _with_codes(game_map, text)
    text = re.sub(rf"\b{sender.lower()}(?= (?:will|shall|[a-z]+s)\b)", "i", text)
    powers = "|".join(power.lower() for power in game_map.powers)
    text = re.sub(rf"\b(?:{powers}|austrian|english|french|german|italian|russian|turkish)\b", "power", text)
    text = re.sub(rf"(?<=[A-Z])\s*(?:-+>?|=>|[>\u2013\u2014\u2192])\s*(?={PLACE})", " - ", text)
    for pattern, plain in _REWRITES:
        text = pattern.sub(plain, text)  # type: ignore[call-overload]
    return [" ".join(re.findall(r"[\w/]+(?:-\w+)*|\S", part)) for part in _SENTENCE_BREAK.split(text) if part.strip()]


def _with_codes(game_map: GameMap, text: str) -> str:
    pattern, names = name_pattern(game_map)
    capitals = re.findall(r"\b[A-Z]{3}\b", text)
    text = pattern.sub(lambda name: names[" ".join(re.split(r"[\s.-]+", name[0]))], text.upper()).lower()

    def code(word: re.Match[str]) -> str:
        name = word[1].upper()
        if name not in game_map.index or (word[1] in _NEVER_A_PLACE and name not in capitals):
            return word[0]
        return f"{name}/{word[2].upper()}C" if word[2] else name

    return re.sub(r"\b(\w{3})\b(?!')(?: ?[/(] ?([nsew])(?:c|\w+ coast)\b\)?)?", code, text)
