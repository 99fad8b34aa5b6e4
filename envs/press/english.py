"""Reads promises and requests in ordinary English. What is conditional, quoted, asked or meant for later is none."""

import functools
import re
from collections.abc import Iterator

from ..maps import GameMap
from .claims import Claim
from .clauses import BARE_ORDER, FILLER, VERB, continued, governed, read_lead
from .terms import HEDGE, bare_answer, bargains
from .wording import BULLET, PLACE, lines, simplified

_JOINT = re.compile(
    r" ?(?<![^ ])((?:[,;:&().!?\u2013\u2014]|and|but|or|nor|so|then|while|plus|because|since|as well as)(?= |$)"
    rf"|-(?! {PLACE})|-(?<![A-Z] -)) ?"
)
_OPENS_A_LIST = re.compile(r"(?:(?:order|move|use|make|the|these|following|this|as follows|turn)(?: |$))*")
_FIRST_PERSON = re.compile(r"\b(?:i|we) (?:will|shall|am|is|plans?|intends?)\b")
_ANNOUNCES = re.compile(r"\b(?:confirm\w*|lock\w*|(?:my|final) (?:\w+ )?(?:order|move|plan)s?|i will)\b")
_SUGGESTS = re.compile(r"\b(?:propos|suggest|recommend|offer|option|idea|could|would|should|(?:you|please) confirm)")
_PURPOSE = re.compile(rf"(?<=[A-Z])(?: this \w+)? (?:to(?! {PLACE})|which|in order|for|before|ready)\b.*")
_HEARSAY = re.compile(r"(?<!\bas )\b(?:i|you|he|she|they|power) (?:said|says|told|claims?|claimed|wrote|thinks?)\b")
_LATER = r"\b(?:next|following (?:turn|year)|later|eventually|soon|afterwards?|future|last (?:turn|year)|after that)\b"
_NOW = re.compile(r"\bthis (?:turn|phase|season|spring|fall|autumn)\b|\bnow\b")


@functools.lru_cache(maxsize=1 << 12)
def english_claims(game_map: GameMap, text: str, sender: str, season: str, year: int) -> tuple[Claim, ...]:
    """Return what a message says. `season` is spring, fall or winter."""
    seasons = "|".join(
        word for word in ("spring", "fall", "autumn", "winter") if word.replace("autumn", "fall") != season
    )
    later = re.compile(rf"{_LATER}|\b(?:{seasons})\b|\b(?!{season[0]}?{year})[sfw]?(?:19|20)\d\d[mra]?\b")
    found: list[Claim] = []
    said: list[str] = []
    heading: Claim | None = None
    for line in lines(text):
        bullet = BULLET.match(line)
        for number, sentence in enumerate(simplified(game_map, line[bullet.end() :] if bullet else line, sender)):
            said.append(sentence)
            claims, lead = _read_sentence(sentence, None if number else heading, later)
            found += claims
            if not later.search(sentence):
                found += bargains(sentence)
            if sentence.endswith(":") or not (number or claims or bullet):
                is_heading = lead is not _OTHER_LIST or not sentence.endswith((",", ".", "!"))
                heading = lead if is_heading and not claims else None
                if sentence.endswith(":") and (HEDGE.search(sentence) or later.search(sentence)):
                    heading = _DOUBTFUL
            elif heading is _DOUBTFUL and not bullet:
                heading = None
    if not any(claim.kind in ("accept", "refuse") for claim in found):
        found += bare_answer(said, later)
    return tuple(dict.fromkeys(found))


_DOUBTFUL = Claim("promise", "a heading that is conditional, or about another turn")
_OTHER_LIST = Claim("promise", "a heading that does not say whose orders follow, such as Options")


def _read_sentence(sentence: str, lead: Claim | None, later: re.Pattern[str]) -> tuple[list[Claim], Claim | None]:
    """Return a sentence's claims, and the lead that is open at its end, which a list on the next lines takes up."""
    if lead is _DOUBTFUL:
        return [], None
    found: list[Claim] = []
    run: list[Claim] = []  # the claims that a later "if" or "next turn" would take back
    is_dated = False  # whether the run is said to be for this turn
    speaker: Claim | None = None  # the last lead in the first person, which "and" and a verb take up again
    may_be_bare = lead is not _OTHER_LIST  # whether an order with no lead at all is the sender's own
    lead = None if lead is _OTHER_LIST else lead
    is_announcing = is_suggesting = False  # as after "Locked in:", and after "I propose:"
    for joint, clause in _clauses(sentence):
        if joint in (";", "but", "so", "because", "since") or (joint == "and" and HEDGE.match(clause)):
            if not clause.startswith(("only", "not if", "not unless")):
                found, run = found + run, []
            lead = lead if joint == ";" else None
        if joint == "then" and (run or found):
            break
        if HEDGE.search(clause) or _HEARSAY.search(clause):
            return found, None
        if joint == "or" and lead and run and run[-1].kind != "denial":
            return found + (run[:-1] if lead.kind == "promise" and "," in sentence else []), None
        if joint == "(" and not read_lead(clause):  # a remark on the order before it
            continue
        whole, clause = clause, FILLER.sub("", clause, 1)
        if opened := read_lead(clause, has_subject=speaker is not None or (bool(run) and run[-1].kind != "request")):
            lead, clause = opened
            if is_suggesting and lead.kind == "promise" and not re.search(r"\b(?:will|shall|am)\b", whole):
                lead = None  # "I take Rumania" is then one of the terms
                continue
            speaker = lead if lead.kind != "request" and _FIRST_PERSON.search(whole) else speaker
        elif not lead and may_be_bare and BARE_ORDER.fullmatch(_PURPOSE.sub("", clause)):
            lead = Claim("promise", "", "names a unit")
        elif not lead and joint == "and" and speaker and speaker.kind == "promise" and VERB.match(clause):
            lead = speaker
        if later.search(_PURPOSE.sub("", clause)) or later.search(whole.removesuffix(clause)):
            return found + (run if opened or is_dated else []), None
        is_dated = is_dated or bool(_NOW.search(whole))
        if claims := continued(clause, run) or (governed(clause, lead) if lead else []):
            run += claims
        elif not _OPENS_A_LIST.fullmatch(clause):
            lead = None
            is_announcing |= bool(_ANNOUNCES.search(whole))
            is_suggesting |= bool(_SUGGESTS.search(whole))
            may_be_bare = is_announcing and not is_suggesting
    is_question = sentence.endswith("?")
    asks = is_question and not any(claim.kind == "request" for claim in found + run)
    claims = [claim for claim in found + run if claim.kind == "request" or not asks or claim in found]
    return claims, lead or (None if may_be_bare else _OTHER_LIST)


def _clauses(sentence: str) -> Iterator[tuple[str, str]]:
    """Yield each clause with the word or mark that joins it to the one before."""
    parts = ["", *_JOINT.split(sentence)]
    strongest = ""
    for joint, clause in zip(parts[::2], parts[1::2], strict=True):
        strongest = joint if joint.isalpha() or not strongest else strongest
        if clause:
            yield strongest, clause
            strongest = ""
