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
# These name a province on some map, and are also words that a player might use in a sentence about its plans.
_EVERYDAY = re.compile(
    "the|and|for|you|not|can|all|are|yes|nor|war|both|port|mid|mat|north|south|east|west|eastern|western|english"
    "|red|sad|sat|per|min|pet|sin|cap|car|ill|got|mad|lit|ice|born|bay|ant|pun|dam|sip|arm|bar",
    re.IGNORECASE,
)
_COUNTABLE = re.compile(r"\b(?:nap|pic|pie|bud|con|den|spa|bot|tun)(?= *(?:[,.!?]|$| and | of | first| now))")
_IDIOM = re.compile(r"war (?:with|on|against)\b(?! (?:[af] )?(?-i:[A-Z]{3})\b)|both\b", re.IGNORECASE)
_NOTATION_BEFORE = re.compile(r"(?:\w{3} ?[->\u2192]+ ?|\b(?:[AFSCfsc]|army|fleet) )$")
_NOTATION_AFTER = re.compile(r" ?[->\u2192]+ ?\w{3}\b| [SCHsch]\b")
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
        (r"\b(do|did|is|are|have|has|would|could)n'?t\b", r"\1 not"),
        (r"'ll\b|(?<=\bi)ll\b", " will"),
        (r"\bi'?m\b", "i am"),
        (r"'ve\b", " have"),
        (r"'d\b", " would"),
        (r"'re\b", " are"),
        (r"\blet'?s\b", "let us"),
        (r"\b(it|that|here)'s\b", r"\1 is"),
        (r"'s\b", ""),
        (r"\bwanna\b", "want to"),
        (
            r"\b(?:withdraw|tak(?:e|ing) back|retract|rescind|revok|pull)(?:e|ing)? (?=what\b|(?:that|it)(?! \w)"
            r"|(?:my|our|the|that) (?:\w+ )?(?:promise|offer|word|pledge|commitment|proposal|message|support))",
            "retract ",
        ),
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
    """Return the text in lower case, with each province as its code in capitals."""
    pattern, names = name_pattern(game_map)
    parts, end = [], 0
    for name in re.finditer(f"(?:{pattern.pattern})(?!'(?!s))", text, re.IGNORECASE):
        code = names.get(" ".join(re.split(r"[\s.-]+", name[0].upper())))
        if code and _is_place(name):
            parts += [text[end : name.start()].lower(), code]
            end = name.end()
    coded = "".join([*parts, text[end:].lower()])
    return re.sub(r"(?<=[A-Z]) ?[/(] ?([nsew])(?:c|\w+ coast)\b\)?", lambda coast: f"/{coast[1].upper()}C", coded)


def _is_place(name: re.Match[str]) -> bool:
    """Return whether a name means its province. An everyday word such as "war" does only in an order or capitalised."""
    text, before = name.string, name.string[max(name.start() - 8, 0) : name.start()]
    if _COUNTABLE.match(text, name.start()) and re.search(r"\ba $", before):  # "I'll take a nap."
        return False
    if not _EVERYDAY.fullmatch(name[0]) or _NOTATION_BEFORE.search(before) or _NOTATION_AFTER.match(text, name.end()):
        return True
    is_marked = name[0].isupper() or (name[0].istitle() and len(name[0]) == 3 and bool(re.search(r"\w $", before)))
    return is_marked and not text.isupper() and not _IDIOM.match(text, name.start())
