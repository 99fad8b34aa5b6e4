import dataclasses
import math

import numpy as np
import pytest

from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.maps import MAP_NAMES
from detente.league.evaluator import HeadToHead, head_to_head, judge
from detente.league.matches import play_match
from detente.league.ratings import rate


class Reseeded:
    """A bot's equal, which makes other random choices."""

    def __init__(self, name):
        self.bot = BOTS[name]

    def choose(self, turns):
        return self.bot.choose(dataclasses.replace(turns, seed=turns.seed + np.uint64(1)))


def verdict_on(candidate, champion, games=200):
    engine = Engine(max_year=1908)
    new, old = (rate({"greedy": play_match(engine, one, BOTS["greedy"], 140, 0)}) for one in (candidate, champion))
    return judge(head_to_head(engine, candidate, champion, games, seed=0), new.elo - old.elo, min_games=100)


@pytest.mark.parametrize("map_name", MAP_NAMES)
def test_the_same_player_gets_exactly_half_on_every_map(map_name):
    result = head_to_head(Engine(map_name, max_year=1905), BOTS["random"], BOTS["random"], 41, seed=0)
    assert result.games == 42
    assert result.wins == result.losses > 0


def test_exchanging_the_players_exchanges_wins_and_losses():
    engine = Engine(max_year=1905)
    one, other = (
        head_to_head(engine, BOTS[a], BOTS[b], 60, 0) for a, b in (("greedy", "dumbbot"), ("dumbbot", "greedy"))
    )
    assert (one.wins, one.ties, one.losses) == (other.losses, other.ties, other.wins)


def test_an_equally_strong_candidate_is_refused():
    assert not verdict_on(Reseeded("dumbbot"), BOTS["dumbbot"]).promoted
    for seed in range(5):
        result = head_to_head(Engine(max_year=1905), Reseeded("dumbbot"), BOTS["dumbbot"], 200, seed)
        assert not judge(result, rating_gain=100, min_games=100).promoted


def test_a_clearly_stronger_candidate_is_promoted_and_a_weaker_one_is_not():
    assert verdict_on(BOTS["dumbbot"], BOTS["random"]).promoted
    assert not verdict_on(BOTS["random"], BOTS["dumbbot"]).promoted


def test_too_few_games_refuse_even_a_stronger_candidate():
    verdict = verdict_on(BOTS["dumbbot"], BOTS["random"], games=98)
    assert (verdict.promoted, verdict.reason) == (False, "too few games: 98 of 100")


def test_games_that_all_tie_promote_nobody():
    class Holds:
        def choose(self, turns):
            return np.zeros(len(turns.province), np.int32)

    result = head_to_head(Engine("pure", max_year=1902), Holds(), Holds(), 100, seed=0)
    assert result == HeadToHead(0, 100, 0)
    assert not judge(result, rating_gain=100, min_games=100, min_win_rate=0.5).promoted


@pytest.mark.parametrize(
    ("result", "gain", "promoted", "reason"),
    [
        (HeadToHead(60, 0, 40), 25, True, "60.0% (50.1% to 69.4%"),
        (HeadToHead(59, 0, 41), 25, False, "does not exclude a tie"),
        (HeadToHead(550, 0, 450), 25, True, "55.0%"),
        (HeadToHead(5400, 0, 4600), 99, False, "below 55.0%"),
        (HeadToHead(9, 91, 0), 99, False, "below 55.0%"),
        (HeadToHead(90, 0, 10), 24.9, False, "rating gain"),
        (HeadToHead(90, 0, 10), math.nan, False, "rating gain"),
        (HeadToHead(0, 0, 0), 99, False, "too few"),
    ],
)
def test_each_condition_of_the_gate(result, gain, promoted, reason):
    verdict = judge(result, gain, min_games=100)
    assert verdict.promoted == promoted
    assert reason in verdict.reason
