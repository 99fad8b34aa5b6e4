"""Ratings on the Elo scale, by the Bradley-Terry model, anchored on the bots.

A game hands out one point: to the winner, or shared by the sum of squares. A seat rated D above another expects
10^(D/400) times as much of it, which between two players is Elo's expectancy. Players are rated so that each expects
as many points in all as it took.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit, softmax

from ..envs.board import Array
from ..envs.errors import InputError, unknown
from .results import BY_DEGREES, MatchResult, Mean, Unseen

# From these commands. `first` is measured apart, since it loses to `random` yet holds out better against DumbBot.
#   detente tournament random greedy dumbbot dumbbot_plus dumbbot_dipnet --games 700 --max-year 1920 --seed 0
#   detente tournament random first --games 700 --max-year 1920 --seed 0
ANCHORS = {"first": -298, "random": 0, "greedy": 795, "dumbbot_dipnet": 822, "dumbbot": 876, "dumbbot_plus": 937}
# Without press, each of these is dumbbot_plus.
ANCHORS |= dict.fromkeys(("negotiator", "liar", "forgiver", "backstabber"), ANCHORS["dumbbot_plus"])

LIMIT = 9999.0  # the scale runs from -LIMIT to LIMIT, since JSON has no infinity

_ELO = 400 / math.log(10)  # points for each unit of log odds
_MAX_STEPS = 500
_CANDIDATE = ""  # the player that is being rated, under a name that no bot has
_UPSET = Unseen(jump=1, weight=0.1)  # after a clean sweep, the next game may be lost outright
# Fewer points than these in all games are as good as none: about the least that a table takes in a game without a
# solo, and half of the least that a surviving seat takes.
_LEAST_FOR_TABLE, _LEAST_FOR_SEAT = 0.15, 0.001


@dataclass(frozen=True)
class Rating:
    """A rating and its 95% interval, which covers the luck of the games played.

    Games as lopsided as a clean sweep give only a `bound`: "lower" if the player won them, and "upper" if it lost. The
    other end of the interval is then the end of the scale, and `elo` is as far out as so many games can show.
    """

    elo: float
    low: float
    high: float
    bound: Literal["lower", "upper"] | None = None

    @property
    def span(self) -> str:
        """The interval in words."""
        if self.bound:
            return f"at least {self.low:.0f}" if self.bound == "lower" else f"at most {self.high:.0f}"
        return f"{self.low:.0f} to {self.high:.0f}"

    def __str__(self) -> str:
        return self.span if self.bound else f"{self.elo:.0f} ({self.span})"


def fit(matches: Mapping[tuple[str, str], MatchResult], fixed: Mapping[str, float]) -> dict[str, Rating]:
    """Everyone's rating, from matches of the same seeds and seats, keyed by (player, opponent).

    Each player must be linked by games to one of `fixed`.
    """
    names, first = list(dict.fromkeys(name for pair in matches for name in pair)), next(iter(matches.values()))
    free = [number for number, name in enumerate(names) if name not in fixed]
    sides = np.array([[(name == player) - (name == opponent) for name in names] for player, opponent in matches])
    scores, moving = np.array([match.scores for match in matches.values()]), sides[:, free]
    # After a clean sweep the best fit is infinite, so the fit stops far beyond what `_rating` will report.
    hair = 1e-5 / first.games
    means = np.clip([Mean.of(own, first.rotation).value for own in scores], hair, 1 - hair)

    strength = np.array([fixed.get(name, np.mean(list(fixed.values()))) for name in names]) / _ELO
    for _ in range(_MAX_STEPS):  # Newton's method, in short steps, since it overshoots where the curve is flat
        log_odds = sides @ strength - math.log(first.centres.shape[1] - 1)
        slope = expit(log_odds) * expit(-log_odds)
        influence = np.linalg.solve(moving.T * slope @ moving, moving.T)  # [free, matches]
        step = influence @ (means - expit(log_odds))
        if (longest := np.abs(step).max(initial=0)) < 1e-5:
            break
        strength[free] += step / max(1, longest)

    ratings = {name: Rating(float(elo), float(elo), float(elo)) for name, elo in fixed.items() if name in names}
    covariance = np.linalg.inv(moving.T * slope @ moving)
    for number, own, scale in zip(free, influence, covariance.diagonal(), strict=True):
        ratings[names[number]] = _rating(strength[number] * _ELO, log_odds, own / scale, scores, first.rotation)
    return ratings


def _rating(elo: float, log_odds: Array, shift: Array, scores: Array, rotation: Array) -> Rating:
    """One player's rating, read off its share of the points, with each match weighed by how far it bears on the player.

    `shift` is how far each match's `log_odds` move for each unit that the player's do, as the others' ratings follow.
    The interval is that of the share, carried over to the scale, so it is as lopsided as the matches were.
    """
    weight, is_for = np.abs(shift) / np.abs(shift).sum(), shift > 0
    share = Mean.of(weight @ np.where(is_for[:, None], scores, 1 - scores), rotation)

    def at(target: float) -> float:
        def excess(rating: float) -> float:
            return float(weight @ expit(np.sign(shift) * (log_odds + shift * (rating - elo) / _ELO))) - target

        if excess(-LIMIT) >= 0 or target <= 0:
            return -LIMIT
        return LIMIT if excess(LIMIT) <= 0 else float(brentq(excess, -LIMIT, LIMIT))

    point = weight.max() / share.games  # one point in the weightiest match, as a share
    least = point * (weight @ np.where(is_for, _LEAST_FOR_SEAT, _LEAST_FOR_TABLE))
    most = 1 - point * (weight @ np.where(is_for, _LEAST_FOR_TABLE, _LEAST_FOR_SEAT))
    return _on_scale(share, at, least, most)


def _on_scale(share: Mean, at: Callable[[float], float], least: float, most: float) -> Rating:
    """Turn a share of the points into a rating by `at`. A share below `least` or above `most` gives only a bound."""
    # Games that were never seen can only draw a lopsided share toward the middle.
    (low, _), (_, high) = (share.interval(_UPSET if side * (share.value - 0.5) > 0 else BY_DEGREES) for side in (1, -1))
    middle = at(min(max(share.value, least), most))
    low = -LIMIT if share.value < least else min(at(low), middle)
    high = LIMIT if share.value > most else max(at(high), middle)
    if (low > -LIMIT) == (high < LIMIT):
        return Rating(middle, low, high)
    return Rating(middle, low, high, "lower" if high == LIMIT else "upper")


def fit_mixed(
    names: Sequence[str], tables: Array, scores: Array, anchor: str, anchor_elo: float | None = None
) -> dict[str, Rating]:
    """Everyone's rating, from [games, powers] each seat's index into `names` and its score.

    `anchor` keeps the rating `anchor_elo`, which a bot need not be given.
    """
    games, powers = tables.shape
    is_free = np.array([name != anchor for name in names])
    seated = tables[..., None] == np.flatnonzero(is_free)  # [games, powers, free]
    hair = 1e-5 / games  # keeps the fit finite for a player that took no points
    scores, strength = scores * (1 - hair) + hair / powers, np.zeros(len(names))
    for _ in range(_MAX_STEPS):  # Newton's method, as in `fit`
        expected = softmax(strength[tables], axis=1)
        points = np.einsum("gp,gpf->gf", expected, seated)
        covariance = np.linalg.inv(np.diag(points.sum(axis=0)) - points.T @ points)
        step = covariance @ np.einsum("gp,gpf->f", scores - expected, seated)
        if (longest := np.abs(step).max()) < 1e-5:
            break
        strength[is_free] += step / max(1, longest)

    # A game's seats share one point, so their surprises are added up before they are squared (the sandwich estimator).
    # Every player has each power equally often, so what a power is worth adds no error.
    surprise = scores - expected
    influence = np.einsum("gp,gpf->gf", surprise - surprise.mean(axis=0), seated) @ covariance
    origin, played = float(ANCHORS[anchor] if anchor_elo is None else anchor_elo), seated.any(axis=1).sum(axis=0)

    def at(share: float) -> float:
        return float(np.clip(origin + _ELO * logit(share), -LIMIT, LIMIT))

    ratings = {anchor: Rating(origin, origin, origin)}
    for free, number in enumerate(np.flatnonzero(is_free)):
        share = expit(strength[number])  # of the points that this player and the anchor take between them
        slope, freedom = share * expit(-strength[number]), max(int(played[free]) - 2, 0)
        variance = slope**2 * (influence[:, free] ** 2).sum() * played[free] / max(freedom, 1)
        at_stake = 1 / (slope * covariance[free, free])  # about as many points as those two took
        least = _LEAST_FOR_SEAT / at_stake
        if least < 0.5:
            ratings[names[number]] = _on_scale(Mean(share, variance, freedom, at_stake), at, least, 1 - least)
        else:  # neither took any, so nothing compares them
            ratings[names[number]] = Rating(origin, -LIMIT, LIMIT)
    return ratings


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
    matches = {(_CANDIDATE, name): match for name, match in results.items()}
    return fit(matches, dict.fromkeys(results, others))[_CANDIDATE]
