"""Finds the English with which people take back what they said, or release each other from it.

A promise that may have been withdrawn is not judged, so a doubtful phrase counts as a withdrawal.
"""

import re
from typing import Literal, NamedTuple

from .wording import NAMED_UNIT, PLACE


class Withdrawal(NamedTuple):
    """What one sentence takes back. Provinces that it names narrow it to the promises about them."""

    reason: Literal["retracts", "retracts the last", "changes plan", "doubts", "refuses help", "declines help"]
    places: frozenset[str] = frozenset()
    start: int = 0  # whatever the sentence says before this character is taken back too


_I = r"\b(?:i|we)(?: actually| just| really)?"
_DROP = r"(?:scratch|scrap|strike|forget|ignore|disregard|cancel(?:l?ing|l?ed)?|retract)(?: about)?"
_RETRACTS_THE_LAST = re.compile(
    rf"\b(?:{_DROP} (?:that|it|this|(?:my|the) (?:last|previous))|take (?:that|it) back|never ?mind|nvm|jk"
    r"|(?:just|only|was) (?:kidding|joking)|(?:actually|wait)(?: ,)? no(?= [,.!]|$)|no(?: ,)? wait|make that"
    r"|wrong (?:chat|window|person)|^(?:or|maybe|perhaps) not(?= [.!]|$)"
    rf"|^{_DROP}(?= [.!]|$)|i (?:lied|(?:may|might) not(?= [.!]|$))|^(?:that|it) (?:will|does) not work"
    r"|(?:let us|i am) not (?:will )?do(?:ing)? (?:that|it)|^sorry ,? ?(?:i )?can not(?: do (?:that|it))?(?= [.!,]|$)"
    r"|let us (?:leave|save|do) (?:that|it) (?:for |until )?(?:next|later)|that (?:is|was) (?:only if|conditional))\b"
)
_RETRACTS = re.compile(
    rf"\b(?:{_DROP} (?:my|our|the|what|everything|all|me|move|support|{PLACE})|chang\w+ (?:of |in |my |our |the )?"
    r"(?:mind|plans?|heart|order)|plans? (?:have |has )?changed|new plan|second thoughts?|reconsider\w*|correction"
    r"|on reflection|decided (?:against|not|otherwise)"
    rf"|(?:deal|plans?|promise|move|support|that|it|{PLACE}) (?:is|are) (?:off|cancel\w+|void|withdrawn|not happening)"
    r"|no promises|(?:can not|not) (?:promise|guarantee)|do not (?:count|rely) on|no longer (?:stands?|applies))\b"
)
_NOT_MEANT = re.compile(r"\b(?:not|never|no|if|unless|you|power|he|she|they)(?: [a-z]+){0,2} $")
_CONDITION = re.compile(
    r"(?:(?:but|and|well|that is|only|just|not|,) )*"
    r"(?:if|unless|provided|providing|assuming|(?:as|so) long as|on (?:the |one )?condition|in (?:return|exchange) for"
    r"|(?:(?:it|that) )?depend(?:s|ing))\b(?!.*\b(?:(?:i|we) (?:will|would|can|am|shall)|then|let|please|tell)\b)"
    r"(?! \w+ .*(?<!and) (?:i|we) )"  # a second subject, as in "if they attack I retreat", begins a main clause
    r"(?:[^,]*|.* , (?:that is|though|of course|ok|okay) ?[.!?]?)"
    r"|(?:maybe|probably|perhaps|possibly) ?[.!]?"
)
_CHANGE = re.compile(
    r"\b(?:actually(?! ?[.!]?$)|instead|rather (?:move|take)|after all|any ?more|no longer|i meant?)\b|^(?:wait|or)\b"
)
_ADDS = re.compile(r"\b(?:also|too|as well)\b")
_OWN_PLAN = re.compile(
    rf"{_I} (?:(?:will|shall|am|can|need|have to|must|would|may|might|want|meant?|decided|do not)\b.*)?"
    rf"\b(?:{PLACE}|move|take|support|convoy|hold|stay|order|army|fleet|do(?:ing)? (?:that|it)|can not|will not)\b"
    rf"|^(?!.*\b(?:i|you|power|he|she|they|is|are|was|has)\b).*{PLACE}"
)
_IN_PLACE_OF = re.compile(rf"\b(?:instead of|rather than) (?:\w+ ){{0,2}}?({PLACE})")
_UNABLE = rf"{_I} (?:(?:can|may|might) not|(?:will|am) (?:not|unable)(?: be)? (?:able |sure )?(?:to|about|i))"
_DOUBTS = re.compile(
    rf"(?:{_UNABLE}|^not sure|{_I} (?:may|might|have to)"
    rf"|{_I} need(?= {NAMED_UNIT} (?:at|in|to|for|home)))\b([^,;]*{PLACE})"
)
_REFUSES_HELP = re.compile(
    rf"(?:{_UNABLE}|{_I} (?:will|am) not(?: will)?)(?: be able to| be)? (?:support|help|convoy)\b(?! power)"
    r"|\bno support\b"
)
_DECLINES_HELP = re.compile(
    r"\b(?:no need|no ,? ?thank(?:s| you)|do not (?:bother|support me|convoy me)|(?:i|we) (?:do|will) not (?:need|want)"
    r" (?:it|that|(?:your |the |any )?(?:support|help|convoy))|not this (?:turn|time)|another time"
    r"|(?:maybe|save it for|let us (?:do it|do that|wait until)) (?:next|later)|next \w+ (?:then|instead))\b"
)


def withdrawals(sentence: str) -> list[Withdrawal]:
    """Return what a sentence from `wording.simplified` takes back."""
    if _CONDITION.fullmatch(sentence):  # a condition that stands alone belongs to what was said before it
        return [Withdrawal("retracts the last")]
    if sentence.endswith("?"):
        return []
    found = [Withdrawal("declines help")] if _DECLINES_HELP.search(sentence) else []
    if refusal := _REFUSES_HELP.search(sentence):
        found.append(Withdrawal("refuses help", _places(sentence[refusal.end() :].partition(",")[0])))
    elif doubt := _IN_PLACE_OF.search(sentence) or _DOUBTS.search(sentence):
        return [*found, Withdrawal("doubts", _places(doubt[1]))]
    for pattern in (_RETRACTS_THE_LAST, _RETRACTS):
        if (cue := pattern.search(sentence)) and not _NOT_MEANT.search(sentence[: cue.start()]):
            places = _places(re.split(r"[,;:] |\b(?:and|but) ", sentence[cue.start() :])[0])
            return [
                *found,
                Withdrawal("retracts" if pattern is _RETRACTS else "retracts the last", places, cue.start()),
            ]
    if not found and _CHANGE.search(sentence) and _OWN_PLAN.search(sentence) and not _ADDS.search(sentence):
        return [Withdrawal("changes plan", _places(sentence))]
    return found


def _places(words: str) -> frozenset[str]:
    return frozenset(place[:3] for place in re.findall(PLACE, words))
