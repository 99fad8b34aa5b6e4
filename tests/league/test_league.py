from collections import Counter

import pytest

from detente.conf.load import load_config
from detente.envs.bots import BOTS
from detente.league.evaluator import evaluate
from detente.league.state import Conclusion, League, Snapshot, by_rank, by_rating, reservoir_slot
from detente.rollout.games import GameResult

NO_BOTS = [f"league.opponents.{name}=0" for name in (*BOTS, "current", "population", "snapshots")]


def evaluated(league, config, update, ratings, promoted=False):
    league.nominate(config, update)
    rated = [one.model_copy(update={"rating": rating}) for one, rating in zip(league.pending, ratings, strict=True)]
    champion = rated[0] if promoted else league.champion
    league.conclude(config, Conclusion(rated=rated, champion=champion, promoted=promoted))


def test_the_worst_return_has_the_highest_rank_whatever_its_sign():
    assert by_rank({"a": 0.5, "b": -0.1, "c": 0.1}, beta=3) == pytest.approx({"a": 1 / 36, "b": 27 / 36, "c": 8 / 36})


def test_snapshots_are_weighted_by_rating():
    assert by_rating({"a": 1000, "b": 600}, spread=400) == pytest.approx({"a": 10 / 11, "b": 1 / 11})


def test_the_reservoir_keeps_each_snapshot_equally_often():
    kept = Counter()
    for seed in range(500):
        pool = {reservoir_slot(offered, 2, seed): offered for offered in range(8)}
        kept.update(pool[slot] for slot in (0, 1))
    assert [kept[item] / 500 for item in range(8)] == pytest.approx([0.25] * 8, abs=0.06)


def test_the_mix_of_opponents_and_the_exploiter():
    mix = [f"league.opponents.{weight}" for weight in ("current=1", "population=2", "snapshots=3", "greedy=4")]
    config, league = load_config([*NO_BOTS, *mix, "population.size=3", "league.exploiters=1"]), League()
    opponent_probs = league.opponent_probs(config, 0)
    assert opponent_probs["member-0"] == pytest.approx(
        {"self": 1 / 7, "member-1": 1 / 7, "member-2": 1 / 7, "greedy": 4 / 7}
    )
    assert opponent_probs["exploiter-0"] == {"member-0.v0": 1}

    evaluated(league, config, 10, [500, 600, 500, 900], promoted=True)
    opponent_probs = league.opponent_probs(config, 10)
    assert sum(share for name, share in opponent_probs["member-0"].items() if ".v10" in name) == pytest.approx(0.3)
    assert opponent_probs["member-0"]["exploiter-0.v10"] == pytest.approx(
        10 * opponent_probs["member-0"]["member-2.v10"]
    )
    assert opponent_probs["exploiter-0"] == {"member-0.v10": 1}
    assert league.lead == "member-1"


def test_the_pool_is_bounded():
    config, league = load_config(["league.pool_size=3"]), League()
    for update in range(1, 30):
        evaluated(league, config, update, [update, update])
    assert len(league.pool) == 3
    assert max(one.update for one in league.pool) > 3


def test_stage_two_meets_early_middle_and_best_snapshots_but_none_held_out():
    settings = ["population.size=2", "population.held_out=1", "population.response_after=60", "league.eval_every=10"]
    config, league = load_config(settings), League()
    for update, rating in zip(range(10, 60, 10), [1, 2, 3, 9, 5], strict=True):
        evaluated(league, config, update, [rating, -rating])
    assert list(league.opponent_probs(config, 59)) == ["member-0", "member-1"]
    league.record([GameResult("member-0.v10", 0.9, True), GameResult("member-0.v30", 0.2, False)])
    expected = {"member-0.v10": 1 / 36, "member-0.v30": 8 / 36, "member-0.v40": 27 / 36}
    assert league.opponent_probs(config, 60) == {"response": pytest.approx(expected)}
    assert [one.name for one in league.held_out(config)] == ["member-1.v10"]


def test_a_run_stops_on_a_plateau_or_a_target_rating():
    config, league = load_config(["population.size=1", "league.plateau=2", "league.target_rating=900"]), League()
    reasons = []
    for update, (rating, promoted) in enumerate([(0, False), (800, True), (0, False), (0, False), (950, True)], 1):
        evaluated(league, config, update, [rating], promoted)
        reasons.append(league.reason_to_stop(config))
    assert reasons[:3] == [None] * 3
    assert "no new champion" in reasons[3]
    assert "950 has reached the target" in reasons[4]


@pytest.mark.parametrize(("candidate", "promoted"), [("random", False), ("dumbbot_plus", True)])
def test_an_evaluation_promotes_only_a_stronger_candidate(candidate, promoted):
    config = load_config(["env.max_year=1905", "league.eval_games=28", "league.gate_games=60"])
    league = League(pending=[Snapshot(member="member-0", update=5)])
    players = {"member-0.v0": BOTS["random"], "member-0.v5": BOTS[candidate]}
    conclusion, report = evaluate(config, league, players.__getitem__)
    assert conclusion.promoted == report["gate"]["promoted"] == promoted
    assert conclusion.champion.update == (5 if promoted else 0)


def test_stage_two_can_begin_before_any_snapshot_is_rated_and_stage_one_has_no_plateau():
    config, league = load_config(["experiment=mep", "league.plateau=1"]), League()
    assert list(league.opponent_probs(config, 200)["response"]) == ["member-0", "member-1", "member-2"]
    evaluated(league, config, 25, [0] * 4)
    assert league.reason_to_stop(config) is None
    evaluated(league, config, 225, [0])
    assert "no new champion" in league.reason_to_stop(config)


@pytest.mark.parametrize("policy", ["net", "lm"])
def test_the_mep_experiments_members_share_tables_with_either_policy(policy):
    config = load_config(["experiment=mep", f"policy={policy}"])
    expected = {"self": 1 / 2} | {f"member-{number}": 1 / 6 for number in (1, 2, 3)}
    assert (League().opponent_probs(config, 0)["member-0"], config.league.mixed) == (pytest.approx(expected), 0.3)
