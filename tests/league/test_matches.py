import json

import numpy as np
import pytest

from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.errors import InputError
from detente.envs.maps import MAP_NAMES
from detente.envs.reference import ReferenceEngine
from detente.envs.rng import game_seeds
from detente.league.matches import evaluation_seeds, play_match
from detente.league.results import OUTCOMES, MatchResult, mean_interval, share_interval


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


def test_intervals_equal_worked_values():
    assert share_interval(8, 10) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    # Student's t with 19 degrees of freedom is 2.0930, and the standard error is 0.5 / sqrt(19).
    assert mean_interval(np.array([0.0, 1] * 10), 1) == pytest.approx((0.5 - 0.2401, 0.5 + 0.2401), abs=1e-4)
    # Three games may all miss a share 1 - 0.05 ** (1 / 3) = 0.6316 of games that end with 0 or with 34.
    assert mean_interval(np.array([4.0, 5, 6]), 34) == pytest.approx((5 * 0.3684, 5 + 29 * 0.6316), abs=1e-3)
    assert mean_interval(np.array([4.0]), 34) == (0, 34)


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


def test_evaluation_shares_no_seed_with_training():
    assert not set(evaluation_seeds(1000, 0)) & set(game_seeds(1000, 0, 0))


@pytest.mark.parametrize(("games", "seed", "cause"), [(0, 0, "0 games"), (10**9, 0, "1,000,000"), (7, -1, "negative")])
def test_bad_requests_are_refused(games, seed, cause):
    with pytest.raises(InputError, match=cause):
        play_match(Engine(), BOTS["random"], BOTS["random"], games, seed)
