"""How the games of a match ended, and 95% intervals of the figures over them.

Every figure is a mean of bounded values, and gets the interval of a share that is known as precisely (Korn and
Graubard, 1998). Unlike Student's, that interval leans away from the nearer bound, as the errors of such a mean do.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..envs.board import Array
from ..envs.maps import load_map
from ..envs.scores import sum_of_squares
from ..envs.teams import team_scores

CONFIDENCE = 0.95
OUTCOMES = ("solo", "most_centers", "survived", "defeated")
_TAIL = (1 - CONFIDENCE) / 2
_BORROWED_GAMES = 5  # the weight of the whole match's spread in the spread of one power
_UNPAIRED_GAMES = 2  # games added to a paired difference's spread, which differ as much as unrelated games do

Interval = tuple[float, float]


class Unseen(NamedTuple):
    """A prior on rare games, without which games that happen to agree would give an interval of no width."""

    jump: float  # how far such a game ends from the rest, as a share of the figure's range
    weight: float  # how much of the games' own spread it takes to outweigh the prior


YES_OR_NO = Unseen(jump=1, weight=1)
# Among many powers, one that nearly always solos keeps about two thirds of the score when it does not.
BY_DEGREES = Unseen(jump=1 / 3, weight=0.002)
_WEIGHT_OF_SOLOS = 0.15  # added to that weight for a player that always solos


def share_interval(successes: float, trials: float) -> Interval:
    """An interval from quantiles of the beta distribution, a third of the way from Jeffreys' to Clopper and Pearson's.

    Wilson's and Jeffreys' intervals cover some rare shares less than 90% of the time.
    """
    failures = trials - successes
    low = special.betaincinv(successes + 1 / 3, failures + 2 / 3, _TAIL) if successes > 0 else 0
    high = special.betaincinv(successes + 2 / 3, failures + 1 / 3, 1 - _TAIL) if failures > 0 else 1
    return float(min(low, successes / (trials or 1))), float(max(high, successes / (trials or 1)))


class Mean(NamedTuple):
    """An estimate of the long-run mean of values from 0 to 1."""

    value: float
    variance: float  # of the estimate
    freedom: int  # the degrees of freedom of that variance
    games: float

    @classmethod
    def of(cls, values: Array, strata: Array) -> "Mean":
        """A stratified mean. Strata, such as seats, are played in rotation, so their differences add no variance."""
        _, stratum, games = np.unique(strata, return_inverse=True, return_counts=True)
        means = np.bincount(stratum, values) / games
        if games.min() > 1:
            squares = np.bincount(stratum, (values - means[stratum]) ** 2)
            variance, freedom = (squares / (games - 1) / games).sum() / len(games) ** 2, len(values) - len(games)
        else:  # one game does not show how a stratum varies, so the spread of all games stands in
            freedom = len(values) - 1
            variance = values.var() / max(freedom, 1)
        return cls(float(means.mean().clip(0, 1)), float(variance), freedom, len(values))

    def interval(self, unseen: Unseen) -> Interval:
        if not self.freedom:
            return 0.0, 1.0
        value, prior = self.value, unseen.weight / self.games
        trials = (value * (1 - value) + prior) / (self.variance + prior * unseen.jump / self.games)
        trials *= (special.ndtri(_TAIL) / special.stdtrit(self.freedom, _TAIL)) ** 2
        return share_interval(value * trials, trials)


def mean_interval(values: Array, strata: Array, unseen: Unseen = BY_DEGREES, most: float = 1) -> Interval:
    """The interval of the long-run mean of values from 0 to `most`. It holds their plain mean too."""
    low, high = Mean.of(values / most, strata).interval(unseen)
    return min(low * most, float(values.mean())), max(high * most, float(values.mean()))


def difference_interval(
    first: Array, second: Array, strata: Array, unseen: Unseen = BY_DEGREES, most: float = 1
) -> Interval:
    """The interval of the long-run mean of `first - second`, for paired values from 0 to `most`.

    Similar agents play most pairs of games alike, so the few that differ may understate the spread.
    """
    lead, plain = Mean.of((1 + (first - second) / most) / 2, strata), float((first - second).mean())
    unpaired = sum(Mean.of(values / most / 2, strata).variance for values in (first, second))
    low, high = lead._replace(variance=lead.variance + unpaired * _UNPAIRED_GAMES / lead.games).interval(unseen)
    return min((2 * low - 1) * most, plain), max((2 * high - 1) * most, plain)


@dataclass(frozen=True, eq=False)
class MatchResult:
    """How each game of a match ended, and the player's figures over them."""

    centres: Array  # [games, powers] at the end
    seat: Array  # [games] the player's power
    winner: Array  # [games] the power that won outright, or NOBODY
    map_name: str
    team: Array | None = None  # [games, powers] the player's power and its ally, which then count as one side
    dropped: Array | None = None  # [games, powers] the messages that the game refused to deliver, if it has press

    @property
    def games(self) -> int:
        return len(self.seat)

    @property
    def rotation(self) -> Array:
        """[games] which of the places that take turns the player had: its power, or its place in a team."""
        return self.seat if self.team is None else self.seat != self.team.argmax(axis=1)

    @property
    def _unseen(self) -> Unseen:
        """The prior for scores, which jump where a solo is missed. With two powers, that game may be lost outright."""
        jump = BY_DEGREES.jump if self.centres.shape[1] > 2 else 1
        return Unseen(jump, BY_DEGREES.weight + _WEIGHT_OF_SOLOS * float(self._solos.mean()))

    @property
    def own_centres(self) -> Array:
        own: Array = self.centres.sum(axis=1, where=self._side)
        return own

    @property
    def _side(self) -> Array:
        return self.seat[:, None] == np.arange(self.centres.shape[1]) if self.team is None else self.team

    @property
    def _solos(self) -> Array:
        return (self.winner >= 0) & self._side[np.arange(self.games), self.winner]

    @property
    def outcomes(self) -> Array:
        """[games] indices into OUTCOMES. Another power's solo is a defeat, and a tie for most centres is survival."""
        own = self.own_centres
        defeated = (own == 0) | (self.winner >= 0)
        most, rivals_most = (self.centres.max(axis=1, where=side, initial=0) for side in (self._side, ~self._side))
        leads = most > rivals_most
        return np.select([self._solos, defeated, leads], [0, 3, 1], default=2)

    @property
    def scores(self) -> Array:
        """[games] sum-of-squares scores: the player's share of the squared centres, or all or nothing after a solo."""
        if self.team is not None:
            return team_scores(self.centres, self.winner, self.team)
        scores: Array = sum_of_squares(self.centres, self.winner).sum(axis=1, where=self._side)
        return scores

    def share(self, outcome: str) -> float:
        """The share of games that ended in one of OUTCOMES."""
        return float(np.mean(self.outcomes == OUTCOMES.index(outcome)))

    def _figures(self) -> dict[str, tuple[Array, Unseen, int]]:
        """Each figure's value in each game, its prior on rare games, and the most that it can be."""
        outcomes = self.outcomes
        return {
            **{name: ((outcomes == index).astype(int), YES_OR_NO, 1) for index, name in enumerate(OUTCOMES)},
            "mean_centers": (self.own_centres, BY_DEGREES, int(load_map(self.map_name).tables["is_centre"].sum())),
            "sum_of_squares": (self.scores, self._unseen, 1),
        }

    def minus(self, other: "MatchResult") -> dict[str, Any]:
        """Each figure less that of a match with the same seeds and seats, with paired intervals under `intervals`."""
        differences, intervals, others = {}, {}, other._figures()
        for name, (own, unseen, most) in self._figures().items():
            theirs, their_unseen, _ = others[name]
            differences[name] = float((own - theirs).mean())
            interval = difference_interval(own, theirs, self.rotation, max(unseen, their_unseen), most)
            intervals[name] = [0.0, 0.0] if other is self else list(interval)
        return {**differences, "intervals": intervals}

    def summary(self) -> dict[str, Any]:
        """The figures of `detente eval`, ready for JSON, with their 95% intervals under `intervals`."""
        game_map, figures, scores, rotation = load_map(self.map_name), self._figures(), self.scores, self.rotation
        return {
            "games": self.games,
            **{name: float(values.mean()) for name, (values, _, _) in figures.items()},
            "intervals": {
                name: list(mean_interval(values, rotation, unseen, most))
                for name, (values, unseen, most) in figures.items()
            },
            "by_power": {game_map.powers[seat]: own for seat, own in self._by_seat(scores).items()},
            **self._dropped_messages(),
        }

    def _dropped_messages(self) -> dict[str, int]:
        if self.dropped is None:
            return {}
        own = int(self.dropped.sum(where=self._side))
        return {"dropped_messages": own, "rivals_dropped_messages": int(self.dropped.sum()) - own}

    def _by_seat(self, scores: Array) -> dict[int, dict[str, Any]]:
        """A power has few games, so its spread is raised toward what the other games suggest for such a mean."""
        seats = {int(seat): self.seat == seat for seat in np.unique(self.seat)}
        means = {seat: Mean.of(scores[own], self.seat[own]) for seat, own in seats.items()}
        spread = sum(mean.freedom * mean.games * mean.variance for mean in means.values())
        widest = sum(mean.freedom * mean.value * (1 - mean.value) for mean in means.values())
        solos, centres, unseen, figures = self._solos, self.own_centres, self._unseen, {}
        for seat, own in seats.items():
            mean = means[seat]
            borrowed = (spread / widest if widest else 1) * mean.value * (1 - mean.value) / mean.games
            freedom = mean.freedom + _BORROWED_GAMES
            variance = mean.variance + max(0, borrowed - mean.variance) * _BORROWED_GAMES / freedom
            figures[seat] = {
                "games": mean.games,
                "solo": float(solos[own].mean()),
                "mean_centers": float(centres[own].mean()),
                "sum_of_squares": mean.value,
                "interval": list(mean._replace(variance=variance, freedom=freedom).interval(unseen)),
            }
        return figures

    def __str__(self) -> str:
        figures = self.summary()
        (low, high), (least, most) = (figures["intervals"][name] for name in ("solo", "sum_of_squares"))
        text = (
            f"solo {figures['solo']:.1%} ({low:.1%} to {high:.1%}), most centres {figures['most_centers']:.1%}, "
            f"survived {figures['survived']:.1%}, defeated {figures['defeated']:.1%}, "
            f"{figures['mean_centers']:.1f} centres, "
            f"score {figures['sum_of_squares']:.3f} ({least:.3f} to {most:.3f}) in {self.games} games"
        )
        if any(self._dropped_messages().values()):
            text += "; messages refused: {dropped_messages} of its own, {rivals_dropped_messages} of its rivals'"
        return text.format_map(figures)
