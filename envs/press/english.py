"""Reads promises and requests in ordinary English. What is conditional, quoted, asked or meant for later is none."""

import functools
import re
from collections.abc import Iterator
from dataclasses import replace

from ..maps import GameMap
from .claims import Claim
from .sentences import Kind
from .terms import HEDGE, bare_answer, bargains
from .wording import BULLET, PLACE, lines, simplified

_UNIT = rf"(?:(?:(?:army|fleet|a|f) )?{PLACE}|army|fleet)"
_ADVERB = "also|just|now|still|definitely|certainly|indeed|already|therefore|gladly|happily|simply|absolutely|actually"
_FILLER = re.compile(
    rf"(?:(?:{_ADVERB}|yes|yeah|ok|okay|sure|well|great|fine|first|second|finally|meanwhile|fyi|btw|rest assured"
    r"|(?:just )?to (?:confirm|be clear)|as (?:agreed|promised|planned|discussed|requested)|for my part|for now"
    r"|(?:for |in )?(?:this|the) (?:turn|phase|season|spring|fall|autumn)|you have my word|confirm(?:ed|ing) that"
    r"|i (?:can )?(?:confirm|promise|assure you|guarantee|swear)(?: you)?(?: that)?(?= (?:i|army|fleet|a|f|[A-Z]+) )"
    r")(?: |$))*"
)
_WILL = (
    rf"(?:(?:{_ADVERB}|will|shall|am|are|is|be|do|not|never|try(?:ing)? to|plan(?:ning)? (?:to|on)|intend(?:ing)? to"
    r"|(?:promise|pledge|agree|commit|committed|committing)(?: not)? to|confirm(?:ing)?|proceed(?:ing)? (?:to|with)"
    r"|have no (?:intention|plan)s? (?:of|to))(?: |$))"
)
_PLANS = r"(?:(?:planned|final|confirmed|intended|spring|fall|own|current) |move )?(?:order|move|plans?|intention)"
_WHEN = r"(?: (?:for |in )?(?:this |the )?(?:turn|phase|season|spring|fall|autumn|\w?19\d\d\w?))*"
# Each lead opens a run of orders. The first that matches a clause counts.
_LEADS: list[tuple[re.Pattern[str], Kind, bool]] = [
    (re.compile(pattern), kind, is_loose)  # type: ignore[misc]
    for pattern, kind, is_loose in (
        (
            r"(?:(?:could|can|would|will|do) you|please|i (?:need|want|would like|ask) you to"
            r"|i (?:ask|request|suggest|propose)(?: that)? you|i (?:need|request|would appreciate) your(?= support))"
            r"(?: (?:please|kindly|also|consider|mind|(?:be willing|be able|try) to|think you can))*(?: |$)",
            "request",
            True,
        ),
        (r"(?=(?:support|convoy) me\b)", "request", True),
        (rf"(?:here (?:are|is) )?my {_PLANS}{_WHEN}(?: are| is| will be)?(?: to)?(?: |$)", "promise", True),
        (r"confirm(?:ed|ing)(?: order| move)?(?: |$)", "promise", False),
        (rf"i {_WILL}*", "promise", True),
        (rf"(?:we|power) (?=will|shall|are|is|confirm|commit){_WILL}+", "promise", False),
        (rf"(?P<unit>{_UNIT}) (?=will|is|shall){_WILL}+", "promise", True),
        (rf"(?=(?:.* )?{PLACE} (?:is )?(?:ordered|confirmed|locked in)$)", "promise", False),
    )
]
_JOINT = re.compile(
    r" ?(?<![^ ])((?:[,;:&().!?\u2013\u2014]|and|but|or|nor|so|then|while|plus|because|since|as well as)(?= |$)"
    rf"|-(?! {PLACE})|-(?<![A-Z] -)) ?"
)
_OPENS_A_LIST = re.compile(r"(?:(?:order|move|use|make|the|these|following|this|as follows|turn)(?: |$))*")
_ACTS = re.compile(rf"(?:{_UNIT}|order|move|take|support|help|hold|stay|keep|leave|convoy|build|disband|use|have|in) ")
_STAY_OUT = re.compile(rf"^(?:stay|keep) (?:out of|away from|clear of) |^leave (?={PLACE} (?:alone|empty|to you))")
_PURPOSE = re.compile(rf"(?<=[A-Z]) (?:to(?! {PLACE})|which|in order|for|before|ready)\b.*")
_HEARSAY = re.compile(r"(?<!\bas )\b(?:i|you|he|she|they|power) (?:said|says|told|claims?|claimed|wrote|thinks?)\b")
_LATER = r"\b(?:next|following (?:turn|year)|later|eventually|soon|afterwards?|future|last (?:turn|year)|after that)\b"
_NOW = re.compile(r"\bthis (?:turn|phase|season|spring|fall|autumn)\b|\bnow\b")


@functools.lru_cache(maxsize=1 << 12)
def english_claims(game_map: GameMap, text: str, season: str, year: int) -> tuple[Claim, ...]:
    """Return what a message says. `season` is spring, fall or winter."""
    seasons = "|".join(
        word for word in ("spring", "fall", "autumn", "winter") if word.replace("autumn", "fall") != season
    )
    later = re.compile(rf"{_LATER}|\b(?:{seasons})\b|\b(?!{season[0]}?{year})[sfw]?(?:19|20)\d\d[mra]?\b")
    found: list[Claim] = []
    said: list[str] = []
    heading: Claim | None = None
    for line in lines(text):
        for number, sentence in enumerate(
            simplified(game_map, BULLET.sub("", line, 1) if BULLET.match(line) else line)
        ):
            said.append(sentence)
            claims, lead = _read_sentence(sentence, None if number else heading, later)
            found += claims
            if not later.search(sentence):
                found += bargains(sentence)
            if sentence.endswith(":") or not (number or claims or BULLET.match(line)):
                heading = lead if lead and not claims else None
                if sentence.endswith(":") and (HEDGE.search(sentence) or later.search(sentence)):
                    heading = _DOUBTFUL
            elif heading is _DOUBTFUL and not BULLET.match(line):
                heading = None
    if not any(claim.kind in ("accept", "refuse") for claim in found):
        found += bare_answer(said, later)
    return tuple(dict.fromkeys(found))


_DOUBTFUL = Claim("promise", "a heading that is conditional, or about another turn")


def _read_sentence(sentence: str, lead: Claim | None, later: re.Pattern[str]) -> tuple[list[Claim], Claim | None]:
    """Return a sentence's claims, and the lead that is open at its end, which a list on the next lines takes up."""
    if lead is _DOUBTFUL:
        return [], None
    found: list[Claim] = []
    run: list[Claim] = []  # the claims that a later "if" or "next turn" would take back
    is_dated = False  # whether the run is said to be for this turn
    for joint, clause in _clauses(sentence):
        if joint in (";", "but", "so", "because", "since") or (joint == "and" and HEDGE.match(clause)):
            if not clause.startswith(("only", "not if", "not unless")):
                found, run = found + run, []
            lead = lead if joint == ";" else None
        if joint == "then" and (run or found):
            break
        if HEDGE.search(clause) or _HEARSAY.search(clause) or (joint == "or" and run and run[-1].kind != "denial"):
            return found, None
        whole, clause = clause, _FILLER.sub("", clause, 1)
        if opened := _lead(clause):
            lead, clause = opened
        if later.search(_PURPOSE.sub("", clause)) or later.search(whole.removesuffix(clause)):
            return found + (run if opened or is_dated else []), None
        is_dated = is_dated or bool(_NOW.search(whole))
        if re.fullmatch(rf"(?:to )?{PLACE}(?: this \w+)?", clause) and run and joint != "(":  # "to BOH and GAL"
            place = re.findall(PLACE, clause)[0]
            run.append(replace(run[-1], about=re.sub(rf"{PLACE}(?!.*{PLACE}).*", place, run[-1].about)))
        elif lead and _ACTS.match(clause) and re.search(PLACE, clause):
            stays_out = _STAY_OUT.match(clause)
            if not stays_out:
                run.append(replace(lead, about=clause))
            elif lead.kind == "promise":
                run.append(replace(lead, kind="denial", about=_STAY_OUT.sub("move to ", clause)))
        elif not _OPENS_A_LIST.fullmatch(clause) and joint != "(":
            lead = None
    is_question = sentence.endswith("?")
    asks = is_question and not any(claim.kind == "request" for claim in found + run)
    return [claim for claim in found + run if claim.kind == "request" or not asks or claim in found], lead


def _clauses(sentence: str) -> Iterator[tuple[str, str]]:
    """Yield each clause with the word or mark that joins it to the one before."""
    parts = ["", *_JOINT.split(sentence)]
    strongest = ""
    for joint, clause in zip(parts[::2], parts[1::2], strict=True):
        strongest = joint if joint.isalpha() or not strongest else strongest
        if clause:
            yield strongest, clause
            strongest = ""


def _lead(clause: str) -> tuple[Claim, str] | None:
    """Return the kind of claim that a clause opens, and the rest of the clause."""
    for pattern, kind, is_loose in _LEADS:
        if match := pattern.match(clause):
            is_denial = kind == "promise" and re.search(r"\b(?:not|never|no)\b", match[0])
            rest = " ".join(filter(None, (match.groupdict().get("unit"), clause[match.end() :])))
            return Claim("denial" if is_denial else kind, "", "loose" if is_loose else "names a unit"), rest
    return None
