import json

from detente.benchmarks.engine import BATCH, play_batch, play_package_game, run
from detente.envs import BOTS, Engine


def test_both_sides_play_games_of_the_same_length():
    ours = play_batch(Engine(max_year=1903), BOTS["random"], 0) / BATCH
    theirs = sum(play_package_game(seed, 1903, expand=False) for seed in range(12)) / 12
    assert 6 < ours < 10
    assert abs(ours - theirs) < 1


def test_the_report_has_its_fields():
    report = json.loads(json.dumps(run(seconds=0.01, max_year=1901)))
    assert report["ratio"] == report["ours"] / report["peer"]
    assert report["unit"] == "phases/s"
    assert report["threads"] == report["hardware"]["cores"]
    assert min(report["with_observations"], report["on_threads"], report["peer_with_defaults"]) > 0
