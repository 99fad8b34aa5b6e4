import json

import pytest

from detente.benchmarks import engine
from detente.benchmarks.engine import BATCH, play_batch, play_package_game, run
from detente.envs import BOTS, Engine


@pytest.mark.cluster
def test_both_sides_play_games_of_the_same_length():
    ours = play_batch(Engine(max_year=1903), BOTS["random"], 0) / BATCH
    theirs = sum(play_package_game(seed, 1903, expand=False) for seed in range(12)) / 12
    assert 6 < ours < 10
    assert abs(ours - theirs) < 1


def test_a_rate_counts_whole_calls_and_all_of_their_time():
    readings = iter([10.0, 11.5, 13.0, 14.5, 15.0])  # the third call overruns the four seconds
    assert engine._rate(lambda: 100, 4, lambda: next(readings)) == 60


def test_the_report_gives_each_sides_median_round_and_the_sum_of_the_threads(monkeypatch):
    rounds = [[900, 2, 1, 50], [600, 3, 1, 70], [100, 40, 2, 60]]  # ours, peer, with its defaults, with observations
    rates = iter([*rounds[0], *rounds[1], *rounds[2], 500, 450])
    monkeypatch.setattr(engine, "_rate", lambda *_: next(rates))
    monkeypatch.setattr(engine, "usable_cores", lambda: 2)
    report = json.loads(json.dumps(run(max_year=1901)))
    assert report == {
        **{"ours": 600, "peer": 3, "ratio": 200, "unit": "phases/s"},
        **{"peer_with_defaults": 1, "with_observations": 60, "threads": 2, "on_threads": 950},
    }
