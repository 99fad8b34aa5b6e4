"""How often the 95% intervals hold their long-run values, and how wide they are: `python -m experiments.coverage`.

A pool of real games stands for the long run. Each simulated match draws its games from the pool, seat by seat.
"""

import itertools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from detente.envs.board import Array
from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.teams import STANDARD_TEAMS
from detente.league.matches import play_match
from detente.league.ratings import ANCHORS, fit
from detente.league.results import MatchResult

GAMES = (14, 20, 35, 70, 140, 210)
FIELD = ("random", "greedy", "dumbbot", "dumbbot_plus")


def draws(pool: MatchResult, games: int, seeds: int) -> Array:
    """[seeds, games] indices into the pool, in which the seats take turns as they do in a match."""
    period = len(np.unique(pool.rotation))
    return np.random.default_rng(games).integers(pool.games // period, size=(seeds, games)) * period + (
        np.arange(games) % period
    )


def part(pool: MatchResult, index: Array) -> MatchResult:
    team = None if pool.team is None else pool.team[index]
    return replace(pool, centres=pool.centres[index], seat=pool.seat[index], winner=pool.winner[index], team=team)


def figure_coverage(pool: MatchResult, games: int, seeds: int) -> dict[str, tuple[float, float]]:
    """By figure and by power: the share of intervals that cover, and their mean width over 3.92 standard errors."""

    def figures(match: MatchResult) -> dict[str, list[float]]:
        summary = match.summary()
        overall = {name: [summary[name], *ends] for name, ends in summary["intervals"].items()}
        return overall | {name: [own["sum_of_squares"], *own["interval"]] for name, own in summary["by_power"].items()}

    matches, found = [figures(part(pool, index)) for index in draws(pool, games, seeds)], {}
    for name, (truth, _, _) in figures(pool).items():
        value, low, high = np.array([match[name] for match in matches if name in match]).T
        covers = (low - 1e-12 <= truth) & (truth <= high + 1e-12)
        found[name] = float(covers.mean()), float((high - low).mean() / (3.92 * value.std() or np.nan))
    return found


def rating_coverage(
    pools: Mapping[tuple[str, str], MatchResult], fixed: Mapping[str, float], games: int, seeds: int
) -> dict[str, tuple[float, float]]:
    """By player: the share of intervals that cover, and the median error of the ratings that are no mere bound."""
    indices = draws(next(iter(pools.values())), games, seeds)
    fits, found = [fit({pair: part(pool, index) for pair, pool in pools.items()}, fixed) for index in indices], {}
    for name, truth in fit(pools, fixed).items():
        if name not in fixed:
            ratings = [one[name] for one in fits]
            errors = [one.elo - truth.elo for one in ratings if not one.bound] or [np.nan]
            covers = [one.low <= truth.elo <= one.high for one in ratings]
            found[name] = float(np.mean(covers)), float(np.median(errors))
    return found


def main(seeds: int = 200, pool_games: int = 1400) -> None:
    pairs = list(itertools.product(FIELD, repeat=2))
    pools = {(a, b): play_match(Engine(max_year=1920), BOTS[a], BOTS[b], pool_games, 0) for a, b in pairs}
    teams = play_match(Engine(max_year=1920, teams=STANDARD_TEAMS), BOTS["dumbbot"], BOTS["dumbbot"], pool_games, 0)
    round_robin = {pair: pools[pair] for pair in itertools.permutations(FIELD, 2)}

    def show(games: int, what: str, found: Mapping[str, tuple[float, float]]) -> None:
        print(games, what, *(f"{name}={one:.3f},{other:.2f}" for name, (one, other) in found.items()), flush=True)

    for games in GAMES:
        for (player, opponent), pool in {**pools, ("team", "dumbbot"): teams}.items():
            rating = rating_coverage({("rating", opponent): pool}, {opponent: ANCHORS[opponent]}, games, seeds)
            show(games, f"{player}/{opponent}", figure_coverage(pool, games, seeds) | rating)
        for player in FIELD:
            matches = {("rating", bot): pools[player, bot] for bot in FIELD[:3]}
            show(games, f"{player}/anchors", rating_coverage(matches, ANCHORS, games, seeds))
        show(games, "tournament", rating_coverage(round_robin, {"random": 0}, games, seeds))


if __name__ == "__main__":
    main()
