import json
import math
from dataclasses import asdict

import numpy as np
import pytest

from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.errors import InputError
from detente.league.evaluate import play_tournament
from detente.league.matches import play_match
from detente.league.ratings import ANCHORS, LIMIT, fit, rate
from detente.league.results import MatchResult


def solos(won, powers=2):
    """A match whose games all end in a solo: the player's where `won`, else a rival's."""
    winner = np.where(won, 0, 1)
    return MatchResult(18 * np.eye(powers, dtype=int)[winner], np.zeros(len(winner), int), winner, "standard")


@pytest.mark.parametrize("games", [28, 2800])
@pytest.mark.parametrize(("powers", "share", "odds"), [(2, 3 / 4, 3), (7, 1 / 2, 6), (7, 1 / 7, 1), (7, 27 / 28, 162)])
def test_a_share_of_wins_gives_the_worked_rating_in_any_number_of_games(games, powers, share, odds):
    rating = rate({"dumbbot": solos(np.arange(games) < round(share * games), powers)})
    assert rating.elo == pytest.approx(ANCHORS["dumbbot"] + 400 * math.log10(odds))
    assert rating.bound is None


@pytest.mark.parametrize("games", [4, 5])
def test_a_seat_that_is_played_more_often_counts_no_more(games):
    always_the_first = MatchResult(np.tile([6, 3], (games, 1)), np.arange(games) % 2, np.full(games, -1), "standard")
    assert rate({"random": always_the_first}).elo == pytest.approx(0, abs=1e-6)


def test_the_order_of_games_and_anchors_does_not_matter():
    won = np.arange(100) < 70
    forwards = rate({"greedy": solos(won), "dumbbot": solos(~won)})
    assert rate({"dumbbot": solos(~won[::-1]), "greedy": solos(won[::-1])}).elo == pytest.approx(forwards.elo)


def test_intervals_cover_the_true_rating():
    rng, truth = np.random.default_rng(0), 1100
    chances = {name: 1 / (1 + 6 * 10 ** ((ANCHORS[name] - truth) / 400)) for name in ("random", "dumbbot")}
    ratings = [rate({name: solos(rng.random(140) < p, 7) for name, p in chances.items()}) for _ in range(300)]
    assert 0.92 <= np.mean([rating.low < truth < rating.high for rating in ratings]) <= 0.985


def test_agents_that_nearly_always_win_are_still_separated():
    good, better, perfect = (rate({"dumbbot": solos(np.arange(1000) < wins, 7)}) for wins in (950, 990, 1000))
    assert good.high < better.low
    assert better.elo < perfect.elo < perfect.high
    always_leads = MatchResult(
        np.tile([16, 3, 3, 3, 3, 3, 3], (1000, 1)), np.zeros(1000, int), np.full(1000, -1), "standard"
    )
    assert rate({"dumbbot": always_leads}).high < good.low


@pytest.mark.parametrize("games", [1, 100_000])
@pytest.mark.parametrize("won", [False, True])
def test_a_clean_sweep_gives_only_a_bound(games, won):
    rating = rate({name: solos(np.full(games, won), 7) for name in ANCHORS})
    assert rating.low <= rating.elo <= rating.high
    assert rating.elo > ANCHORS["dumbbot"] if won else rating.elo < ANCHORS["random"]
    assert rating.high == LIMIT if won else rating.low == -LIMIT
    if games > 1:
        assert json.loads(json.dumps(asdict(rating), allow_nan=False))["bound"] == ("lower" if won else "upper")
        assert str(rating) == (f"at least {rating.low:.0f}" if won else f"at most {rating.high:.0f}")


def test_players_that_sweep_the_anchor_are_still_rated_against_each_other():
    swept, three_to_one = solos(np.ones(400, bool)), solos(np.arange(400) < 300)
    ratings = fit({("a", "anchor"): swept, ("b", "anchor"): swept, ("b", "a"): three_to_one}, {"anchor": 0})
    assert (ratings["a"].bound, ratings["b"].bound) == ("lower", "lower")
    assert ratings["b"].elo - ratings["a"].elo == pytest.approx(400 * math.log10(3), abs=0.5)


def test_a_chain_of_matches_adds_up_and_the_anchor_stays():
    three_to_one = solos(np.arange(4000) < 3000)
    ratings = fit({("a", "anchor"): three_to_one, ("b", "a"): three_to_one}, {"anchor": 100})
    assert [ratings[name].elo for name in ("anchor", "a", "b")] == pytest.approx([100, 290.8, 481.7], abs=0.5)
    assert ratings["anchor"].low == ratings["anchor"].high == 100


@pytest.mark.parametrize("name", ["greedy", "dumbbot", "dumbbot_plus", "dumbbot_dipnet"])
def test_the_anchors_still_describe_the_bots(name):
    assert set(ANCHORS) == set(BOTS)
    engine = Engine(max_year=1920)
    rating = rate({bot: play_match(engine, BOTS[name], BOTS[bot], 140, seed=1) for bot in ("random", "dumbbot")})
    assert rating.elo == pytest.approx(ANCHORS[name], abs=70)


def test_a_rating_needs_known_anchors():
    with pytest.raises(InputError, match="at least one"):
        rate({})
    with pytest.raises(InputError, match="Did you mean 'dumbbot'"):
        rate({"dumbot": solos([True])})


def test_a_tournament_without_a_bot_is_anchored_on_dumbbot():
    played = play_tournament(Engine(max_year=1908), {"weak": BOTS["random"], "same": BOTS["dumbbot"]}, 70, seed=0)
    assert (played.anchor, played.ratings["dumbbot"].elo) == ("dumbbot", ANCHORS["dumbbot"])
    assert played.ratings["same"].elo == pytest.approx(ANCHORS["dumbbot"])
    assert list(played.ratings)[-1] == "weak"
    assert played.ratings["weak"].high < played.ratings["same"].low
