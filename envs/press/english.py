"""Reads promises and requests in English, except those that are conditional, quoted, questions or meant for later."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..maps import GameMap
from .bargaining import HEDGE, UNDECIDED, Withdrawal, bare_answer, bargains, withdrawals
from .clauses import BARE_ORDER, FILLER, VERB, continued, governed, read_lead
from .sentences import Claim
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
_PLACE_ALONE = re.compile(rf"(?:to )?{PLACE}(?: this \w+)?")
_EXCLUDED = re.compile(rf"(?:not|never|no|except|(?:rather )?than|of) (?:to |in )?{PLACE}(?: this \w+)?")
_DEMAND = re.compile(r"(?:you |please )?(?:move|take|support|help|hold|stay|keep|leave|convoy|give|let me|do|agree) ")
_HEARSAY = re.compile(r"(?<!\bas )\b(?:i|you|he|she|they|power) (?:said|says|told|claims?|claimed|wrote|thinks?)\b")
_LATER = r"\b(?:next|following (?:turn|year)|later|eventually|soon|afterwards?|future|last (?:turn|year)|after that)\b"
_NOW = re.compile(r"\bthis (?:turn|phase|season|spring|fall|autumn)\b|\bnow\b")

# These two stand in for a lead, below a heading whose list binds nobody. They are compared by identity.
_DOUBTFUL = Claim("promise", "a heading that is conditional, or about another turn")
_OTHER_LIST = Claim("promise", "a heading that does not say whose orders follow, such as Options")


class English(NamedTuple):
    """What a message says."""

    claims: tuple[Claim, ...]
    withdrawals: tuple[Withdrawal, ...]  # of what earlier messages said
    is_qualified: bool  # one of its sentences takes back another, or puts a condition on it


@functools.lru_cache(maxsize=1 << 12)
def read_english(game_map: GameMap, text: str, sender: str, season: str, year: int) -> English:
    """Return what a message says. `season` is spring, fall or winter."""
    seasons = "|".join(
        word for word in ("spring", "fall", "autumn", "winter") if word.replace("autumn", "fall") != season
    )
    later = re.compile(rf"{_LATER}|\b(?:{seasons})\b|\b(?!{season[0]}?{year})[sfw]?(?:19|20)\d\d[mra]?\b")
    found: list[Claim] = []
    said: list[str] = []
    withdrawn: list[Withdrawal] = []
    heading: Claim | None = None
    is_qualified = False
    for line in lines(text):
        bullet = BULLET.match(line)
        for number, sentence in enumerate(simplified(game_map, line[bullet.end() :] if bullet else line, sender)):
            said.append(sentence)
            start = 0
            for withdrawal in withdrawals(sentence):
                standing, start = _standing(found, withdrawal), withdrawal.start
                if standing == found or withdrawal.reason != "retracts the last":
                    withdrawn.append(withdrawal)
                found, is_qualified = standing, is_qualified or standing != found
            is_qualified |= heading is _DOUBTFUL and not number
            claims, lead = _read_sentence(sentence[start:], None if number else heading, later)
            found += claims
            if not later.search(sentence):
                found += bargains(sentence[start:])
            if sentence.endswith(":") or not (number or claims or bullet):
                is_heading = lead is not _OTHER_LIST or not sentence.endswith((",", ".", "!"))
                heading = lead if is_heading and not claims else None
                if sentence.endswith(":") and (HEDGE.search(sentence) or later.search(sentence)):
                    heading = _DOUBTFUL
            elif heading is _DOUBTFUL and not bullet:
                heading = None
    if not is_qualified and not any(claim.kind in ("accept", "refuse") for claim in found):
        is_retracted = any(one.reason.startswith("retracts") for one in withdrawn)
        found += [] if is_retracted else bare_answer(said, later)
    if any(map(UNDECIDED.search, said)):
        found = [claim for claim in found if claim.kind != "accept"]
    return English(tuple(dict.fromkeys(found)), tuple(withdrawn), is_qualified)


def _standing(claims: list[Claim], withdrawal: Withdrawal) -> list[Claim]:
    """Return those of a message's claims that a later sentence of the same message leaves standing."""
    promises = [one for one in claims if one.kind in ("promise", "denial")]
    named = [one for one in promises if any(place in one.about for place in withdrawal.places)]
    if withdrawal.reason == "changes plan":
        named = named or promises
    elif withdrawal.reason.startswith("retracts"):
        named = named or [one for one in claims if one.kind not in ("request", "refuse")]
    return [one for one in claims if one not in named]


def _read_sentence(sentence: str, lead: Claim | None, later: re.Pattern[str]) -> tuple[list[Claim], Claim | None]:
    """Return a sentence's claims, and the lead, such as "I will", that carries over to a list on the next lines.

    `lead` comes from the heading above the sentence, and `later` finds words that speak of another turn.
    """
    if lead is _DOUBTFUL:
        return [], None
    found: list[Claim] = []
    run: list[Claim] = []  # the claims that a later "if" or "next turn" would take back
    is_dated = False  # whether the run is said to be for this turn
    speaker: Claim | None = None  # the last lead in the first person, which "and" and a verb take up again
    may_be_bare = lead is not _OTHER_LIST  # whether an order with no lead at all is the sender's own
    lead = None if lead is _OTHER_LIST else lead
    is_list_over = False  # whether a province on its own no longer adds to the order before it
    is_announcing = is_suggesting = False  # as after "Locked in:", and after "I propose:"
    whole = ""  # the clause before this one
    for joint, clause in _clauses(sentence):
        is_own = lead is not None and lead.kind != "request"
        if joint in ("and", "or") and not is_own and _DEMAND.match(whole) and _FIRST_PERSON.match(clause):
            break  # "Help me and I will support you" is an offer, and "Leave or I will attack" a threat
        if joint in (";", "but", "so", "because", "since") or (joint == "and" and HEDGE.match(clause)):
            if not clause.startswith(("only", "not if", "not unless")):
                found, run = found + run, []
            lead = lead if joint == ";" else None
        if joint == "then" and (run or found):
            break
        if HEDGE.search(clause) or _HEARSAY.search(clause):
            return found, None
        if joint == "or" and lead and run and run[-1].kind != "denial" and not is_list_over:
            return found + (run[:-1] if lead.kind == "promise" and "," in sentence else []), None
        if joint == "(" and not read_lead(clause):  # a remark on the order before it
            continue
        whole, clause = clause, FILLER.sub("", clause, 1)
        if _EXCLUDED.fullmatch(clause) or (is_list_over and _PLACE_ALONE.fullmatch(clause)):
            is_list_over = True  # "Picardy, not Burgundy or Gascony"
            continue
        if whole != clause and not whole.startswith("also") and _PLACE_ALONE.fullmatch(clause):
            continue  # in "I will not move to Burgundy, just Picardy", Picardy is no part of the list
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
            run, is_list_over = run + claims, False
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
