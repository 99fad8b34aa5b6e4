import pickle
from dataclasses import replace

import numpy as np
import pytest

from detente.envs.engine.batch import Engine
from detente.envs.orders import HOLD, make_order, piece_of
from detente.envs.rewards import potential
from detente.learner.update import Learner
from detente.policies.base import Decisions, Sampler
from detente.rollout.games import GameBatch
from detente.rollout.replay import Replay, drop_corrupt, prioritise, td_errors
from detente.rollout.samples import Samples
from tests.small_runs import one_update, play, sampler_of, samples_by, samples_of, small_config


@pytest.mark.parametrize("opponent", ["random", "self"])
def test_a_trajectorys_rewards_add_up_to_its_change_in_potential(opponent):
    learner = Learner(small_config("env.max_year=1904", "rollout.years=2"))
    engine, reward = Engine(), learner.config.reward
    before = potential(reward, engine.map, engine.reset(range(7)))
    games = None
    for broke_off in (True, False):
        fragment, games, results = play(learner, opponent, games)
        samples, table = fragment.samples["member-0"], games["member-0"]
        after = potential(reward, engine.map, table.boards)
        first = np.flatnonzero(samples.starts)
        game = samples.turn["sequence"][first] // 7 % 7
        expected = (after - before)[game, samples.turn["power"][first]]
        assert len(first) == (49 if opponent == "self" else 7) or not broke_off
        assert np.add.reduceat(samples.turn["reward"], first) == pytest.approx(expected, abs=1e-6)
        assert (samples.turn["rows"] == 0).any() == broke_off
        before = after
    assert len(results["member-0"]) == 7


def test_self_play_stores_one_view_for_all_powers_unless_there_is_fog():
    clear, foggy = (samples_of(Learner(small_config(f"env.fog={fog}")), "self") for fog in (False, True))
    assert len(clear.views) < len(clear) / 3
    assert len(foggy.views) == len(foggy)


def test_the_reference_engine_gives_samples_that_the_learner_agrees_with():
    assert one_update(Learner(small_config("env.engine=reference", "rollout.games=2")))["ratio_error"] < 1e-4


def test_a_curriculum_changes_map_horizon_and_fog():
    stages = "[{until_update: 1, map: pure, max_year: 1901}, {until_update: 2, fog: true}]"
    learner = Learner(small_config(f"env.curriculum={stages}"))
    seen, games = [], None
    for _ in range(3):
        fragment, games, _ = play(learner, games=games)
        samples = fragment.samples["member-0"]
        seen.append((samples.map_name, samples.views["hidden"].any(), samples.views["year"].max() == 1901))
        learner.update({"member-0": samples}, 0)
    assert seen == [("pure", False, True), ("standard", True, False), ("standard", False, False)]


def test_groups_share_a_position_and_hold_each_power_equally():
    learner = Learner(small_config("algo=grpo", "rollout.games=14", "env.max_year=1902"))
    games = None
    for _ in range(8):
        fragment, games, _ = play(learner, games=games)
        samples = fragment.samples["member-0"]
        assert np.bincount(samples.turn["power"]).tolist() == [16] * 7
        assert (samples.turn["view"].reshape(14, 8) == np.arange(14)[:, None]).all()
        assert (samples.turn["rows"] > 0).all()


def test_few_games_still_rotate_through_every_power():
    table, engine, seats = GameBatch.empty(2, 0), Engine(), []
    for _ in range(7):
        table.boards["done"] = True
        table.auto_reset(engine, {"random": 1})
        seats += table.seat.tolist()
    assert np.bincount(seats).tolist() == [2] * 7


def test_opponents_are_drawn_by_their_odds():
    table = GameBatch.empty(2000, 0)
    table.auto_reset(Engine("pure"), {"random": 0.8, "greedy": 0.2})
    assert table.opponent.count("greedy") / 2000 == pytest.approx(0.2, abs=0.03)


class Holds(Sampler):
    def sample(self, turns):
        orders = make_order(HOLD, piece_of(turns.options[turns.first_option[:-1]]))
        return Decisions(orders, np.zeros(0, int), np.zeros(0, np.float32), np.zeros(len(turns)))


def test_forks_with_the_same_orders_meet_the_same_luck():
    config = small_config("algo=grpo", "algo.continuation=random", "algo.horizon=4")
    samples = samples_by(Holds(), config, "dumbbot")
    rewards = samples.turn["reward"].reshape(7, 8)
    assert (rewards == rewards[:, :1]).all()
    assert len(set(rewards[:, 0])) > 1


def test_a_forks_reward_depends_on_who_continues_it():
    def reward(continuation):
        config = small_config("algo=grpo", f"algo.continuation={continuation}", "algo.group_size=2")
        return samples_by(Holds(), config, "first").turn["reward"].mean()

    assert reward("policy") <= 0  # it goes on holding
    assert min(reward("greedy"), reward("pretrained")) > 1 / 18


def test_replay_hands_out_each_fragment_once_and_gives_the_age_of_the_oldest():
    learner = Learner(small_config("run.max_staleness=1"))
    fragment, replay = play(learner)[0], Replay(learner.config)
    for versions, staleness in (((4, 5), 1), ((5,), 0)):
        for version in versions:
            replay.add(replace(fragment, version=version))
        batch = replay.take(5)
        assert batch.metrics == {"dropped_stale": 0, "dropped_corrupt": 0, "staleness": staleness}
        assert len(batch.samples["member-0"]) == len(versions) * len(fragment.samples["member-0"])


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("reward", np.nan),
        ("value", np.inf),
        ("view", 10**6),
        ("log_prob", np.nan),
        ("log_prob", 3),
        ("value", np.nan),
        ("power", 7),
        ("power", 6),
        ("order", 12345),
        ("view", 30),
    ],
)
def test_replay_drops_and_counts_the_trajectory_of_a_corrupt_sample(column, value):
    learner = Learner(small_config())
    fragment = play(learner)[0]
    samples = fragment.samples["member-0"]
    columns = {"log_prob": samples.log_prob, "order": samples.row["order"]}
    (columns[column] if column in columns else samples.turn[column])[0] = value
    spoilt = int(np.flatnonzero(samples.starts)[1])
    replay = Replay(learner.config)
    replay.add(fragment)
    batch = replay.take(0)
    assert batch.metrics["dropped_corrupt"] == spoilt
    assert batch.samples["member-0"].turn["reward"].tolist() == samples.turn["reward"][spoilt:].tolist()
    assert np.isfinite(learner.update(batch.samples, 0)["policy_loss"])


@pytest.mark.parametrize("settings", [[], ["algo=grpo"], ["env.fog=true"]])
def test_replay_lists_no_legal_orders_for_sound_samples(monkeypatch, settings):
    learner = Learner(small_config(*settings))
    fragment, replay = pickle.loads(pickle.dumps(play(learner)[0])), Replay(learner.config)
    monkeypatch.delattr(Samples, "turns")
    replay.add(fragment)
    assert len(replay.take(0).samples["member-0"]) == len(fragment.samples["member-0"]) > 0


def test_an_illegal_order_from_the_sampler_is_not_vouched_for():
    engine = Engine()
    turns = engine.turns(engine.reset([0]))[1]
    decisions = sampler_of(Learner(small_config())).sample(turns)
    decisions.orders[0] = decisions.orders[-1]
    kept = drop_corrupt(Samples.record(turns, decisions, np.arange(7), 0), True)
    assert kept.turn["power"].tolist() == [1, 2, 3, 4, 5, 6]


def test_samples_whose_columns_do_not_line_up_are_dropped_whole():
    samples = samples_of(Learner(small_config()))
    assert len(drop_corrupt(replace(samples, log_prob=samples.log_prob[1:]), True)) == 0


def test_prioritised_trajectories_are_drawn_by_td_error_and_weighted_back():
    config = small_config("replay.priority=1", "algo.gamma=0.5")
    one = samples_of(Learner(config)).take(np.array([0]))
    samples = Samples.join([one] * 4000, renumber=True)
    samples.turn["value"], samples.turn["reward"] = 1, np.tile([2, 4], 2000)  # TD errors of 1 and 3
    assert td_errors(samples, 0.5)[:2].tolist() == [1, 3]
    drawn = prioritise(samples, config, np.random.default_rng(0)).turn
    large = drawn["reward"] == 4
    assert large.mean() == pytest.approx(0.75, abs=0.02)
    assert drawn["weight"] == pytest.approx(np.where(large, 2 / 3, 2), rel=1e-2)
    assert (drawn["weight"] * drawn["reward"]).mean() == pytest.approx(3, abs=0.05)


def test_a_fragment_in_which_the_member_never_plays_gives_an_empty_update():
    learner = Learner(small_config("rollout.games=1", "rollout.years=1", "env.max_year=1901"))
    table, replay = GameBatch.empty(1, 0), Replay(learner.config)
    table.auto_reset(Engine(), {"random": 1})
    table.boards["owner"][table.boards["owner"] == table.seat[0]] = -1
    replay.add(play(learner, games={"member-0": table})[0])
    row = learner.update(replay.take(0).samples, 0)
    assert (row["turns"], row["reward"], row["ratio_error"], learner.version) == (0, None, None, 1)
