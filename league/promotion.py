"""Whether a candidate replaces the champion: a fair head-to-head match, and the gate that judges it."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from ..envs.engine.batch import Engine
from ..envs.scores import sum_of_squares
from ..envs.turns import Player
from .matches import evaluation_seeds, play_games
from .results import Interval, share_interval


@dataclass(frozen=True)
class HeadToHead:
    """The candidate's games against the champion."""

    wins: int
    ties: int
    losses: int

    @property
    def games(self) -> int:
        return self.wins + self.ties + self.losses

    @property
    def win_rate(self) -> float:
        """A tie counts as half a win."""
        return (self.wins + self.ties / 2) / self.games if self.games else 0.5

    @property
    def interval(self) -> Interval:
        """The 95% interval of the win rate. An odd half win is rounded outwards."""
        points = self.wins + self.ties / 2
        return share_interval(math.floor(points), self.games)[0], share_interval(math.ceil(points), self.games)[1]

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.win_rate:.1%} ({low:.1%} to {high:.1%}; {self.wins} won, {self.ties} tied, {self.losses} lost)"


@dataclass(frozen=True)
class Verdict:
    promoted: bool
    reason: str


def head_to_head(engine: Engine, candidate: Player, champion: Player, games: int, seed: int) -> HeadToHead:
    """Split the powers between the two, and play each split twice from one seed with the sides exchanged.

    So an equal candidate expects exactly half the points, however unequal the powers. A game goes to the side with a
    solo, else to the one with more squared centres for each of its seats. An odd number of games is rounded up.
    """
    seeds, powers = evaluation_seeds(games, seed)[: (games + 1) // 2], len(engine.map.powers)
    halves = [np.isin(range(powers), half) for half in itertools.combinations(range(powers), powers // 2)]
    splits = np.resize(np.random.default_rng(seed).permutation(halves), (len(seeds), powers))
    seats = np.concatenate([splits, ~splits])
    centres, winner = play_games(engine, candidate, champion, seats, np.tile(seeds, 2))

    scores = sum_of_squares(centres, winner)
    lead = (scores.mean(axis=1, where=seats) - scores.mean(axis=1, where=~seats)).round(12)  # so that a tie is exact
    return HeadToHead(int((lead > 0).sum()), int((lead == 0).sum()), int((lead < 0).sum()))


def judge(
    head_to_head: HeadToHead,
    rating_gain: float,
    min_games: int,
    min_win_rate: float = 0.55,
    min_rating_gain: float = 25,
) -> Verdict:
    """Promote only if every condition holds. The reason names the first that does not."""
    if head_to_head.games < min_games:
        return Verdict(False, f"too few games: {head_to_head.games} of {min_games}")
    if head_to_head.win_rate < min_win_rate:
        return Verdict(False, f"the win rate of {head_to_head} is below {min_win_rate:.1%}")
    if head_to_head.interval[0] <= 0.5:
        return Verdict(False, f"the win rate of {head_to_head} does not exclude a tie")
    if not rating_gain >= min_rating_gain:  # NaN is refused too
        return Verdict(False, f"the rating gain of {rating_gain:.1f} is below {min_rating_gain:g}")
    return Verdict(True, f"a win rate of {head_to_head} and a rating gain of {rating_gain:.1f}")


def judge_by_rating(rating: float, best: float | None) -> Verdict:
    """For ratings from the same games. The first snapshot to be rated is promoted."""
    if best is None:
        return Verdict(True, "it is the first to be rated")
    return Verdict(rating > best, f"the best rating in the same games had been {best:.0f}")
