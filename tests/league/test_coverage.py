"""Intervals against the long run, in matches that are drawn from a pool of real games."""

import functools

import numpy as np
import pytest

from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.teams import STANDARD_TEAMS
from detente.league.matches import play_match
from detente.league.puzzles import set_puzzles
from detente.league.puzzles_book import PUZZLES
from experiments.coverage import figure_coverage, rating_coverage


@functools.cache
def pool(player, opponent, year, teams=()):
    return play_match(Engine(max_year=year, teams=teams), BOTS[player], BOTS[opponent], 700, seed=0)


@pytest.mark.parametrize(
    ("match", "games"),
    [
        (("dumbbot", "dumbbot", 1903), 14),
        (("dumbbot", "dumbbot", 1903), 140),
        (("dumbbot_plus", "random", 1903), 20),
        (("dumbbot", "dumbbot", 1903, STANDARD_TEAMS), 35),
    ],
)
def test_intervals_cover_and_are_no_wider_than_they_need_be(match, games):
    found = figure_coverage(pool(*match), games, seeds=200)
    assert min(covered for covered, _ in found.values()) >= 0.9
    assert max(found[name][1] for name in ("mean_centers", "sum_of_squares")) <= 1.3


@pytest.mark.parametrize("games", [14, 140])
def test_a_lopsided_ratings_interval_covers(games):
    pools = {("new", "random"): pool("dumbbot_plus", "random", 1920)}
    assert rating_coverage(pools, {"random": 0}, games, seeds=200)["new"][0] >= 0.9


def test_a_tournaments_rating_covers_and_does_not_lean_in_few_games():
    pools = {pair: pool(*pair, 1903) for pair in (("dumbbot_plus", "random"), ("random", "dumbbot_plus"))}
    covered, error = rating_coverage(pools, {"random": 0}, 14, seeds=200)["dumbbot_plus"]
    assert covered >= 0.9
    assert abs(error) < 5


def test_the_interval_over_all_puzzles_leaves_out_the_differences_between_them():
    report = set_puzzles(PUZZLES, BOTS["dumbbot"], attempts=400, seed=0)
    rates = np.array([one["pass_rate"] for one in report["puzzles"].values()])
    error = np.sqrt((rates * (1 - rates)).sum() / 400) / len(rates)
    assert np.ptp(report["interval"]) == pytest.approx(3.92 * error, rel=0.3)
