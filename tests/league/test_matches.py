import json

import numpy as np
import pytest
from scipy import stats

from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.errors import InputError
from detente.envs.maps import MAP_NAMES
from detente.envs.press.messages import Draft, Speech
from detente.envs.reference import ReferenceEngine
from detente.envs.rng import game_seeds
from detente.league.matches import evaluation_seeds, play_match
from detente.league.results import OUTCOMES, MatchResult, Mean, mean_interval, share_interval


def test_outcomes_and_scores_of_known_games():
    centres = np.array([[18, 10, 6], [12, 10, 6], [10, 10, 6], [0, 10, 6], [9, 18, 7], [3, 4, 0]])
    result = MatchResult(centres, np.zeros(6, int), np.array([0, -1, -1, -1, 1, -1]), "standard")
    expected = ["solo", "most_centers", "survived", "defeated", "defeated", "survived"]
    assert [OUTCOMES[outcome] for outcome in result.outcomes] == expected
    assert result.scores == pytest.approx([1, 144 / 280, 100 / 236, 0, 0, 9 / 25])
    summary = json.loads(json.dumps(result.summary()))
    assert [summary[name] for name in OUTCOMES] == pytest.approx([1 / 6, 1 / 6, 2 / 6, 2 / 6])
    assert summary["mean_centers"] == pytest.approx(52 / 6)
    assert all(low <= summary[name] <= high for name, (low, high) in summary["intervals"].items())
    low, high = summary["intervals"]["sum_of_squares"]
    assert str(result).endswith(f"8.7 centres, score 0.383 ({low:.3f} to {high:.3f}) in 6 games")


def test_a_shares_interval_is_made_of_beta_quantiles():
    low, high = share_interval(8, 10)
    assert stats.beta.cdf([low, high], [25 / 3, 26 / 3], [8 / 3, 7 / 3]) == pytest.approx([0.025, 0.975])
    assert (share_interval(0, 0), share_interval(0, 5)[0], share_interval(5, 5)[1]) == ((0, 1), 0, 1)


def test_seats_count_equally_and_their_differences_are_no_noise():
    # The seats' means are 0.2 and 0.8, and their variances 0.01 and 0.02, so the mean's is (0.01 / 3 + 0.02 / 2) / 4.
    values, seats = np.array([0.1, 0.7, 0.2, 0.9, 0.3]), np.arange(5) % 2
    assert Mean.of(values, seats) == pytest.approx((0.5, 1 / 300, 3, 5))
    # In many games the interval is the normal one, here of 0.5 with a standard error of 0.1 / sqrt(1000).
    many = np.tile([0.1, 0.7, 0.3, 0.9], 250)
    assert mean_interval(many, np.arange(1000) % 2) == pytest.approx((0.5 - 0.0062, 0.5 + 0.0062), abs=2e-5)
    assert mean_interval(np.array([4.0]), np.zeros(1), most=34) == (0, 34)


def test_games_that_agree_still_leave_room_for_others():
    low, high = mean_interval(np.ones(14), np.arange(14) % 7)
    assert (low < 0.95, high) == (True, 1)


@pytest.mark.parametrize("map_name", MAP_NAMES)
def test_the_player_takes_each_seat_in_turn(map_name):
    engine, seen = Engine(map_name, fog=True, max_year=1901), []

    class Spy:
        def choose(self, turns):
            seen.append(set(zip(turns.seed.tolist(), turns.power.tolist(), strict=True)))
            return BOTS["greedy"].choose(turns)

    seats = list(range(len(engine.map.powers))) * 2
    assert play_match(engine, Spy(), BOTS["random"], len(seats), seed=3).seat.tolist() == seats
    own = np.array(seats)[:, None] == np.arange(len(engine.map.powers))
    first = engine.turns(engine.reset(evaluation_seeds(len(seats), 3)), own)[1]  # a turn's seed tells its game
    assert seen[0] == set(zip(first.seed.tolist(), seats, strict=True))


def test_a_longer_match_extends_a_shorter_one_across_batches():
    short, long, other = (
        play_match(Engine(max_year=1903), BOTS["dumbbot"], BOTS["random"], games, seed)
        for games, seed in ((520, 0), (600, 0), (520, 1))
    )
    assert (short.centres == long.centres[:520]).all()
    assert (short.centres != other.centres).any()
    assert (long.centres.sum(axis=1) >= 22).all()
    assert long.centres[512:].sum(axis=1).mean() > 24


def test_the_reference_engine_plays_the_same_match():
    ours, theirs = (
        play_match(kind(max_year=1903), BOTS["greedy"], BOTS["first"], 2, seed=0) for kind in (Engine, ReferenceEngine)
    )
    assert (ours.centres == theirs.centres).all()


def test_refused_messages_are_counted_for_each_side():
    class Rambler:
        """In each round it sends one message that can be delivered, and one that is too long."""

        choose = BOTS["random"].choose

        def speak(self, turns):
            return [Speech((Draft("GLOBAL", "Hello"), Draft("GLOBAL", "word " * 10_000)))] * len(turns)

    # Three games have two movement phases of two rounds each, and a table has six rivals.
    engine = Engine(max_year=1901, press_rounds=2)
    for players, counts in (((Rambler(), BOTS["random"]), (12, 0)), ((BOTS["random"], Rambler()), (0, 72))):
        result = play_match(engine, *players, 3, seed=0, at_once=2)
        assert (result.summary()["dropped_messages"], result.summary()["rivals_dropped_messages"]) == counts
        assert str(result).endswith("messages refused: {} of its own, {} of its rivals'".format(*counts))


def test_evaluation_shares_no_seed_with_training():
    assert not set(evaluation_seeds(1000, 0)) & set(game_seeds(1000, 0, 0))


@pytest.mark.parametrize(("games", "seed", "cause"), [(0, 0, "0 games"), (10**9, 0, "1,000,000"), (7, -1, "negative")])
def test_bad_requests_are_refused(games, seed, cause):
    with pytest.raises(InputError, match=cause):
        play_match(Engine(), BOTS["random"], BOTS["random"], games, seed)
