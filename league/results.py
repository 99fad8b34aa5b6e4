"""How the games of a match ended, and 95% intervals of the figures over them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from ..envs.board import Array
from ..envs.maps import load_map
from ..envs.scores import sum_of_squares

CONFIDENCE = 0.95
OUTCOMES = ("solo", "most_centers", "survived", "defeated")

Interval = tuple[float, float]


def share_interval(successes: int, trials: int) -> Interval:
    """Wilson's interval for a share. Without a trial, anything is possible."""
    if trials == 0:
        return 0.0, 1.0
    low, high = stats.binomtest(int(successes), int(trials)).proportion_ci(CONFIDENCE, method="wilson")
    return float(low), float(high)


def mean_interval(values: Array, most: float) -> Interval:
    """Student's interval for the mean of values that lie between 0 and `most`."""
    if len(values) < 2:
        return 0.0, most
    reach = stats.t.ppf((1 + CONFIDENCE) / 2, len(values) - 1) * values.std(ddof=1) / np.sqrt(len(values))
    mean = float(values.mean())
    return widened((max(0.0, mean - float(reach)), min(most, mean + float(reach))), mean, len(values), most)


def widened(interval: Interval, mean: float, games: int, most: float) -> Interval:
    """Games that happened to agree prove little: a share of up to `unseen` of all games could end quite otherwise."""
    unseen = 1 - (1 - CONFIDENCE) ** (1 / games)
    return min(interval[0], mean * (1 - unseen)), max(interval[1], mean + unseen * (most - mean))


@dataclass(frozen=True, eq=False)
class MatchResult:
    """How each game of a match ended, and the player's figures over them."""

    centres: Array  # [games, powers] at the end
    seat: Array  # [games] the player's power
    winner: Array  # [games] the power that won outright, or NOBODY
    map_name: str
    team: Array | None = None  # [games, powers] the player's power and its ally, whose figures are then added up

    @property
    def games(self) -> int:
        return len(self.seat)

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
        scores: Array = sum_of_squares(self.centres, self.winner).sum(axis=1, where=self._side)
        return scores

    def share(self, outcome: str) -> float:
        """The share of games that ended in one of OUTCOMES."""
        return float(np.mean(self.outcomes == OUTCOMES.index(outcome)))

    def summary(self) -> dict[str, Any]:
        """The figures of `detente eval`, ready for JSON, with their 95% intervals under `intervals`."""
        counts = dict(zip(OUTCOMES, np.bincount(self.outcomes, minlength=len(OUTCOMES)).tolist(), strict=True))
        intervals = {name: share_interval(count, self.games) for name, count in counts.items()}
        intervals["mean_centers"] = mean_interval(
            self.own_centres, float(load_map(self.map_name).tables["is_centre"].sum())
        )
        intervals["sum_of_squares"] = mean_interval(self.scores, 1.0)
        return {
            "games": self.games,
            **{name: count / self.games for name, count in counts.items()},
            "mean_centers": float(self.own_centres.mean()),
            "sum_of_squares": float(self.scores.mean()),
            "intervals": {name: list(interval) for name, interval in intervals.items()},
            "by_power": {load_map(self.map_name).powers[seat]: self._in_seat(seat) for seat in np.unique(self.seat)},
        }

    def _in_seat(self, seat: int) -> dict[str, Any]:
        own = self.seat == seat
        return {
            "games": int(own.sum()),
            "solo": float(self._solos[own].mean()),
            "mean_centers": float(self.own_centres[own].mean()),
            "sum_of_squares": float(self.scores[own].mean()),
            "interval": list(mean_interval(self.scores[own], 1.0)),
        }

    def __str__(self) -> str:
        figures = self.summary()
        low, high = figures["intervals"]["solo"]
        return (
            f"solo {figures['solo']:.1%} ({low:.1%} to {high:.1%}), most centres {figures['most_centers']:.1%}, "
            f"survived {figures['survived']:.1%}, defeated {figures['defeated']:.1%}, "
            f"{figures['mean_centers']:.1f} centres, score {figures['sum_of_squares']:.3f} in {self.games} games"
        )
