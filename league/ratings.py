"""Ratings on the Elo scale, from OpenSkill's Bradley-Terry model, anchored on the bots.

A game hands out one point: to the winner, or shared by the sum of squares. A seat rated D above another expects
10^(D/400) times as much of it, which between two players is Elo's expectancy. So one seat against n equal rivals
is a duel with one player who is rated 400 log10(n) above them.

OpenSkill's updates depend on the order of the games. A rating here is the one at which they cancel, which does not.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from openskill.models import BradleyTerryFull
from scipy import stats

from ..envs.errors import InputError, unknown
from .results import CONFIDENCE, MatchResult

# From these commands. `first` is measured apart, since it loses to `random` yet holds out better against DumbBot.
#   detente tournament random greedy dumbbot dumbbot_plus dumbbot_dipnet --games 700 --max-year 1920 --seed 0
#   detente tournament random first --games 700 --max-year 1920 --seed 0
ANCHORS = {"first": -298, "random": 0, "greedy": 795, "dumbbot_dipnet": 822, "dumbbot": 876, "dumbbot_plus": 937}
# Without press, each of these is dumbbot_plus.
ANCHORS |= dict.fromkeys(("negotiator", "liar", "forgiver", "backstabber"), ANCHORS["dumbbot_plus"])

_ELO = 400 / math.log(10)  # points for each unit of log odds
_SIGMA = 1.0
_MODEL = BradleyTerryFull(sigma=_SIGMA, beta=math.sqrt(_ELO**2 / 2 - _SIGMA**2), tau=0.0)
_LONGEST_STEP = 200.0  # Newton's method overshoots where the expected score is flat
_MAX_STEPS = 200
_CANDIDATE = ""  # no bot's name


@dataclass(frozen=True)
class Rating:
    """A rating and its 95% interval, which covers the luck of the games played."""

    elo: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.elo:.0f} ({self.low:.0f} to {self.high:.0f})"


def expected_score(lead: float, rivals: int = 1) -> float:
    """What a seat expects against rivals rated `lead` below it: the score at which OpenSkill would not move it."""
    edge = lead - _ELO * math.log(rivals)
    gain, loss = (
        _MODEL.rate([[_MODEL.rating(mu=0.0)], [_MODEL.rating(mu=-edge)]], ranks=ranks)[0][0].mu
        for ranks in ([0.0, 1.0], [1.0, 0.0])
    )
    return float(loss / (loss - gain))


def fit(matches: Mapping[tuple[str, str], MatchResult], fixed: Mapping[str, float]) -> dict[str, Rating]:
    """Everyone's rating, from matches keyed by (player, opponent). Each must be linked by games to one of `fixed`."""
    names = list(dict.fromkeys(name for pair in matches for name in pair))
    elo = np.array([fixed.get(name, np.mean(list(fixed.values()))) for name in names], float)
    free = np.array([name not in fixed for name in names])
    sides = np.array([[(name == player) - (name == opponent) for name in names] for player, opponent in matches])
    rivals = np.array([match.centres.shape[1] - 1 for match in matches.values()])

    # One imagined level game for each rating keeps it finite, and uncertain, after a clean sweep.
    imagined = free.sum() / len(matches)
    scores = [match.scores for match in matches.values()]
    games = np.array([len(score) for score in scores]) + imagined
    points = np.array([score.sum() for score in scores]) + imagined / (rivals + 1)
    variance = np.array([len(score) * score.var() for score in scores]) + imagined / 4

    moving = sides[:, free]
    for _ in range(_MAX_STEPS):
        expected = np.array([expected_score(*duel) for duel in zip((sides @ elo).tolist(), rivals, strict=True)])
        slope = games * expected * (1 - expected) / _ELO
        per_point = np.linalg.solve(moving.T * slope @ moving, moving.T)  # [free, matches]
        step = per_point @ (points - games * expected)
        longest = np.abs(step).max(initial=0)
        if longest < 1e-6:
            break
        elo[free] += step * min(1, _LONGEST_STEP / longest)
    reach = np.zeros(len(names))
    reach[free] = stats.norm.ppf((1 + CONFIDENCE) / 2) * np.sqrt(per_point**2 @ variance)
    return {
        name: Rating(middle, middle - half, middle + half)
        for name, middle, half in zip(names, elo.tolist(), reach.tolist(), strict=True)
    }


def rate(results: Mapping[str, MatchResult]) -> Rating:
    """A candidate's rating from its matches against bots, keyed by the bot's name.

    Compare two ratings only if they come from the same bots, map, last year and fog.
    """
    if not results:
        raise InputError(f"A rating needs a match against at least one of: {', '.join(ANCHORS)}.")
    for name in results:
        if name not in ANCHORS:
            raise unknown("anchor", name, ANCHORS)
    matches = {(_CANDIDATE, name): match for name, match in results.items()}
    return fit(matches, {name: ANCHORS[name] for name in results})[_CANDIDATE]


def rate_against(results: Mapping[str, MatchResult], others: float = 0) -> Rating:
    """A rating from the matches against bots. If there are none, each opponent is taken to be rated `others`."""
    if against_bots := {name: match for name, match in results.items() if name in ANCHORS}:
        return rate(against_bots)
    return fit({(_CANDIDATE, name): match for name, match in results.items()}, dict.fromkeys(results, others))[
        _CANDIDATE
    ]
