"""Paired differences and mixed tables, against values worked out by hand and in simulations with a known truth."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from detente.league.matches import mixed_tables
from detente.league.ratings import ANCHORS, LIMIT, fit_mixed
from detente.league.results import YES_OR_NO, difference_interval

ELO = 400 / np.log(10)
POWERS = np.array([-0.6, 0.1, 0.5, 0, -0.4, 0.1, 0.4])


def field(count):
    return ["random", *"abcdefghijklmnopqrstuvwxyz"[: count - 1]]  # `random` is rated 0


def test_a_paired_interval_is_students_once_shared_luck_and_seats_are_taken_out():
    random, seat = np.random.default_rng(0), np.arange(1400) % 7
    second = random.uniform(0.3, 0.6, 1400)
    first = second + 0.03 * (seat - 2) + random.normal(0, 0.05, 1400)
    by_seat = (first - second).reshape(-1, 7)
    error = np.sqrt(by_seat.var(axis=0, ddof=1).sum() / 200) / 7
    expected = stats.t.interval(0.95, 1393, by_seat.mean(), error)
    assert difference_interval(first, second, seat) == pytest.approx(expected, abs=3e-5)
    assert difference_interval(34 * second, 34 * first, seat, most=34) == pytest.approx(
        [-34 * expected[1], -34 * expected[0]], abs=1e-3
    )


@pytest.mark.parametrize(("differing", "are_solos"), [(1, False), (0.05, False), (0.3, True)])
def test_paired_intervals_cover_the_true_difference(differing, are_solos):
    random, seat = np.random.default_rng(1), np.arange(70) % 7
    means = 0.15 + 0.04 * seat
    draw = (lambda p: random.binomial(1, p)) if are_solos else (lambda p: random.beta(2 * p, 2 - 2 * p))
    covered = []
    for _ in range(300):
        second = draw(means)
        first = np.where(random.random(70) < differing, draw(means + 0.1), second)
        low, high = difference_interval(first, second, seat, *[YES_OR_NO] * are_solos)
        covered.append(low <= 0.1 * differing <= high)
    assert np.mean(covered) >= 0.93
    assert differing < 1 or np.mean(covered) <= 0.98


@pytest.mark.parametrize(("players", "powers"), [(2, 7), (3, 7), (7, 7), (14, 7), (5, 2)])
def test_on_each_seed_every_player_has_every_power_once(players, powers):
    tables, seeds = mixed_tables(players, powers, 3 * players - 1, 0)
    assert (len(tables), len(set(seeds))) == (3 * players, 3)
    for seed in set(seeds):
        assert (np.arange(players) == np.sort(tables[seeds == seed], axis=0).T).all()
    assert {len(set(table)) for table in tables} == {min(players, powers)}
    assert (mixed_tables(players, powers, 9 * players, 0)[0][: len(tables)] == tables).all()


@pytest.mark.parametrize("players", [2, 3, 7, 12])
def test_a_seat_that_takes_ten_times_as_much_is_rated_400_higher(players):
    tables, _ = mixed_tables(players, 7, 60, 0)
    worth = np.where(tables == 1, 10, 1)
    ratings = fit_mixed(["greedy", *field(players)[1:]], tables, worth / worth.sum(axis=1, keepdims=True), "greedy")
    leads = [rating.elo - ANCHORS["greedy"] for rating in ratings.values()]
    assert leads == pytest.approx([0, 400] + [0] * (players - 2), abs=0.01)


def test_mixed_ratings_are_the_likeliest():
    tables, _ = mixed_tables(9, 7, 45, 0)
    scores = np.random.default_rng(0).dirichlet(np.ones(7), 45)
    best = optimize.minimize(
        lambda free: -(scores * special.log_softmax(np.append(0, free)[tables], axis=1)).sum(), np.zeros(8)
    )
    ratings = fit_mixed(field(9), tables, scores, "random")
    assert [ratings[name].elo for name in field(9)[1:]] == pytest.approx(best.x * ELO, abs=0.05)


def test_players_without_points_get_bounds():
    tables, _ = mixed_tables(3, 7, 30, 0)
    scores = (tables == 1) / (tables == 1).sum(axis=1, keepdims=True)
    ratings = fit_mixed(field(3), tables, scores, "random")
    assert (ratings["a"].bound, ratings["a"].high) == ("lower", LIMIT)
    assert 200 < ratings["a"].low < 600  # 30 wins of 30 rule out a share below about 0.9, which is 380 points
    assert (ratings["b"].low, ratings["b"].high) == (-LIMIT, LIMIT)
    assert fit_mixed(["a", "random", "b"], tables, scores, "random")["a"].bound == "upper"


@pytest.mark.parametrize(("players", "spread"), [(2, 1.0), (4, 3.0), (10, 1.5)])
def test_mixed_intervals_cover_the_rating_of_endless_games(players, spread):
    random, strength, names = np.random.default_rng(2), np.linspace(0, spread, players), field(players)
    tables, seeds = mixed_tables(players, 7, 20_000, 0)
    luck = random.normal(size=tables.shape) + 0.5 * random.normal(size=(len(seeds) // players, 7)).repeat(players, 0)
    scores = special.softmax(strength[tables] + POWERS + 2 * luck, axis=1)
    truth, covered = fit_mixed(names, tables, scores, "random"), []
    for start in range(0, 60 * 200, 60):
        rating = fit_mixed(names, tables[start : start + 60], scores[start : start + 60], "random")[names[-1]]
        covered.append(rating.low <= truth[names[-1]].elo <= rating.high)
    assert 0.92 <= np.mean(covered) <= 0.995
