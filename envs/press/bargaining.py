"""Reads how people bargain in ordinary English: what they propose, how they answer, and what they take back.

A proposal is of peace, an alliance or an empty province. A promise that may have been withdrawn is not judged, so a
doubtful phrase counts as a withdrawal.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from .sentences import ALLIANCE, ANY_PROPOSAL, ANY_PROVINCE, LAST_ASKED, PEACE, Claim, Kind
from .wording import NAMED_UNIT, PLACE

HEDGE = re.compile(
    r"\b(?:if|unless|provided|providing|assuming|as long as|so long as|should you|once|when|until|on condition"
    r"|in (?:return|exchange|case)|depending|otherwise|maybe|perhaps|probably|possibly|likely|might|either"
    r"|hopefully|i (?:guess|reckon)|suppos(?:e|ing)|imagine|subject to|only after|contingent|conditional"
    r"|should (?:power|he|she|they)|for your (?:support|help))\b"
)

_PLACES = rf"{PLACE}(?:(?: ,| and| &)+ {PLACE})*"
_GLUE = (
    r"(?:(?:an?|the|our|your|this|that|we|to|on|of|with|for|be|have|make|form|establish|maintain|keep|agree|both|and"
    r"|mutual|lasting|formal|strong|proposed|proposal|offer|propose|stay|remain|at|,) )*"
)
_TERMS = re.compile(
    rf"{_GLUE}(?:(?P<peace>peace|truce|cease-?fire|non-?aggression(?: pact)?)|(?P<alliance>alliance|all(?:y|ies|ied))"
    rf"|(?:dmz(?: in| of| on| for| over)?|stay out of) {_PLACES}"
    rf"|(?:leave )?{_PLACES} (?:(?:as|an?|stay|remains?|be|is) )*(?:dmz|empty|neutral|clear|vacant|unoccupied)"
    r"|dmz)(?! with (?!you|me)| between (?!us|our))(?: (?:proposal|offer|please))?(?: |$)"
)
_START = r"(?:^|(?<=[,;:] )|(?<=\band )|(?<=\bbut )|(?<=\bso )|(?<=- ))(?:(?:yes|ok|okay|sure|then) )?"
_I = r"(?:i|we|power)(?: (?:will|would|must|do|gladly|happily|hereby|also|fully|am happy to|have to))*"
_OPENINGS: dict[Kind, re.Pattern[str]] = {
    "refuse": re.compile(
        rf"{_START}(?:{_I} (?:refuse|reject|decline|end|am ending|(?:can )?not (?:accept|agree|want))|no) "
    ),
    "accept": re.compile(rf"{_START}(?:{_I} (?:accepts?|agrees?)|yes to|agreed) "),
    "propose": re.compile(
        rf"{_START}(?:{_I} (?:(?:am )?propos(?:e|es|ing)|suggest|offer(?: you)?)|i would (?:like|love)|let us"
        r"|(?:shall|can|could|should) we|(?:how|what) about|(?:do you )?want"
        r"|(?:are you |would you be )?(?:interested in|up for|down for|move to)"
        r"|(?:would|will|do) you (?:like|agree|accept|consider)) "
    ),
}
_VERDICTS: dict[Kind, re.Pattern[str]] = {
    "propose": re.compile(r"\?$"),
    "accept": re.compile(r"(?:is )?(?:accepted|agreed|confirmed|fine|sounds (?:good|great)|works|it is)\b[^?]*$"),
    "refuse": re.compile(r"is (?:over|off|ended|finished|refused|rejected)\b[^?]*$"),
}
_IT = r"(?: (?:to |with )?(?:it|that|this|(?:your|the|these|those) (?:offer|proposal|terms|deal)s?))?"
_BARE: list[tuple[Claim, re.Pattern[str]]] = [
    (Claim(kind, about), re.compile(rf"(?:{pattern})(?: thanks| thank you| then| power)?"))  # type: ignore[arg-type]
    for kind, about, pattern in (
        ("accept", ANY_PROPOSAL, rf"{_I} (?:accept|agree){_IT}|accept(?:ed)?|agreed?|(?:it is a |you have a )?deal"),
        (
            "refuse",
            ANY_PROPOSAL,
            rf"{_I} (?:refuse|reject|decline|(?:can )?not (?:accept|agree)){_IT}|no deal|refused?",
        ),
        (
            "accept",
            LAST_ASKED,
            r"(?:(?:yes|yeah|yep|yup|sure(?: thing)?|ok(?:ay)?|alright|fine|of course|absolutely|certainly|gladly|np"
            r"|no problem|(?:that )?sounds (?:good|great)(?: to me)?|(?:that )?works(?: for me)?|(?:will|can) do|please"
            r"|i (?:will|can)(?: do (?:it|that))?|ordered"
            r"|let us do (?:it|that)|(?:consider it )?done|i am in|you got it) ?)+",
        ),
        (
            "refuse",
            LAST_ASKED,
            r"(?:sorry )?(?:no(?: way)?|nope|nah|never|not interested|i (?:can|will) not(?: do that)?)",
        ),
    )
]
_COURTESY = re.compile(r"(?:hi|hello|hey|dear|thanks|thank you|sorry|great|good|well|oh|power| )*")
# These may only mean "I heard you", or answer something else, so they count where the message says nothing more.
_INTERJECTION = re.compile(
    r"(?:(?:yes|yeah|yep|yup|sure|ok|okay|alright|fine|of course|absolutely|certainly|please|no|nope|nah|never|sorry"
    r"|thanks|thank you|then|power) ?)+"
)
UNDECIDED = re.compile(
    r"\b(?:let me (?!know)\w+|(?:think\w*|sleep|mull\w*) (?:about|it|on|over)|to think|(?:i|we) (?:will|must) consider"
    r"|(?:get|move) (?:back )?to you|let you know|we will see|in (?:principle|theory)|not (?:sure|decided|yet))\b"
)
_RESERVATION = re.compile(r"\b(?:but|only|not|though|however|except|first|consider\w*|check|wait|decid\w+)\b")

_SENDER = r"\b(?:i|we)(?: actually| just| really)?"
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
    rf"{_SENDER} (?:(?:will|shall|am|can|need|have to|must|would|may|might|want|meant?|decided|do not)\b.*)?"
    rf"\b(?:{PLACE}|move|take|support|convoy|hold|stay|order|army|fleet|do(?:ing)? (?:that|it)|can not|will not)\b"
    rf"|^(?!.*\b(?:i|you|power|he|she|they|is|are|was|has)\b).*{PLACE}"
)
_IN_PLACE_OF = re.compile(rf"\b(?:instead of|rather than) (?:\w+ ){{0,2}}?({PLACE})")
_UNABLE = rf"{_SENDER} (?:(?:can|may|might) not|(?:will|am) (?:not|unable)(?: be)? (?:able |sure )?(?:to|about|i))"
_DOUBTS = re.compile(
    rf"(?:{_UNABLE}|^not sure|{_SENDER} (?:may|might|have to)"
    rf"|{_SENDER} need(?= {NAMED_UNIT} (?:at|in|to|for|home)))\b([^,;]*{PLACE})"
)
_REFUSES_HELP = re.compile(
    rf"(?:{_UNABLE}|{_SENDER} (?:will|am) not(?: will)?)(?: be able to| be)? (?:support|help|convoy)\b(?! power)"
    r"|\bno support\b"
)
_DECLINES_HELP = re.compile(
    r"\b(?:no need|no ,? ?thank(?:s| you)|do not (?:bother|support me|convoy me)|(?:i|we) (?:do|will) not (?:need|want)"
    r" (?:it|that|(?:your |the |any )?(?:support|help|convoy))|not this (?:turn|time)|another time"
    r"|(?:maybe|save it for|let us (?:do it|do that|wait until)) (?:next|later)|next \w+ (?:then|instead))\b"
)


class Withdrawal(NamedTuple):
    """What one sentence takes back. Provinces that it names narrow it to the promises about them."""

    reason: Literal["retracts", "retracts the last", "changes plan", "doubts", "refuses help", "declines help"]
    places: frozenset[str] = frozenset()
    start: int = 0  # whatever the sentence says before this character is taken back too


def bargains(sentence: str) -> Iterator[Claim]:
    """Yield the proposals and answers that name their terms, in a sentence from `wording.simplified`."""
    if HEDGE.search(sentence):
        return
    for kind, opening in _OPENINGS.items():
        for opened in opening.finditer(sentence):
            end = opened.end()
            while terms := _TERMS.match(sentence, end):
                yield from _claims(kind, terms)
                end = terms.end()
    if terms := _TERMS.match(sentence):
        for kind, verdict in _VERDICTS.items():
            if verdict.match(sentence, terms.end()):
                yield from _claims(kind, terms)


def _claims(kind: Kind, terms: re.Match[str]) -> list[Claim]:
    if terms["peace"] or terms["alliance"]:
        return [Claim(kind, PEACE if terms["peace"] else ALLIANCE)]
    return [Claim(kind, place[:3]) for place in re.findall(PLACE, terms[0])] or [Claim(kind, ANY_PROVINCE)]


def bare_answer(sentences: Sequence[str], later: re.Pattern[str]) -> list[Claim]:
    """Return the yes or no that a message opens with, unless the rest of it leaves that in doubt."""
    clauses = [one for sentence in sentences for one in re.split(r" ?(?:[,.!;:\u2013\u2014]| - |$) ?", sentence)]
    found: list[Claim] = []
    is_explicit = False
    for number, clause in enumerate(clauses):
        answers = [claim for claim, pattern in _BARE if pattern.fullmatch(clause)]
        if not answers and not _COURTESY.fullmatch(clause):
            rest = " ".join(clauses[number:])
            is_hedged = HEDGE.search(rest) or later.search(rest) or _RESERVATION.search(rest)
            return _firmest(found) if is_explicit and not (is_hedged and found[0].kind == "accept") else []
        found += answers[:1]
        is_explicit |= bool(answers) and not _INTERJECTION.fullmatch(clause)
    return _firmest(found)


def _firmest(answers: list[Claim]) -> list[Claim]:
    """Return the most explicit of a message's answers, as in "Yes, I accept", or none if they clash: "OK. No."."""
    if len({one.kind for one in answers}) != 1:
        return []
    return [min(answers, key=lambda one: one.about != ANY_PROPOSAL)]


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
            found.append(Withdrawal("retracts" if pattern is _RETRACTS else "retracts the last", places, cue.start()))
            return found
    if not found and _CHANGE.search(sentence) and _OWN_PLAN.search(sentence) and not _ADDS.search(sentence):
        return [Withdrawal("changes plan", _places(sentence))]
    return found


def _places(words: str) -> frozenset[str]:
    return frozenset(place[:3] for place in re.findall(PLACE, words))
