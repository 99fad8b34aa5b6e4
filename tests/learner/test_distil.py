"""Distillation, and GRPO with forks whose returns are bootstrapped from a net."""

import numpy as np
import pytest

from detente.conf.errors import ConfigError
from detente.conf.game import RewardConfig
from detente.conf.policies import LmConfig
from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.errors import InputError
from detente.envs.notation import order_text
from detente.envs.positions import state_board
from detente.envs.turns import without_rows
from detente.learner.update import Learner, backward
from detente.policies.agents import load_player, load_weights
from detente.policies.lm.policy import LmPolicy
from detente.policies.lm.trie import Line, Trie, branch_weights
from detente.policies.net.policy import decide
from detente.policies.search.payoffs import looked_ahead, marks_of
from detente.policies.teachers import mix_probs, order_probs
from detente.rollout.forks import Critic
from tests.api_server import api_server
from tests.lm_turns import position, varied_turns
from tests.small_runs import one_update, samples_of, small_config, small_run, targets_of
from tests.tiny_model import build_tiny_model

BOOTSTRAPPED = ["algo=grpo", "algo.value=pretrained", "algo.horizon=0", "algo.group_size=3", "population.alpha=0"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return build_tiny_model(tmp_path_factory.mktemp("model"))


def test_each_branch_weighs_the_orders_behind_its_tokens():
    lines = Line(1, (7, 5, 9)), Line(2, (7, 4, 9)), Line(3, (6, 9)), Line(4, (7, 5, 8, 9))
    trie = Trie((), 0, 0, (lines,), ((1, 2),))
    assert list(branch_weights(trie, [1], [[1, 2, 4, 8]])) == [[4, 11], [2, 9], [8, 1]]
    assert list(branch_weights(trie, [3], [[1, 2, 4, 8]])) == [[4, 11]]


@pytest.mark.parametrize("prompt", ["own", "units"])
def test_the_targets_along_an_answer_multiply_to_the_teachers_chance_of_it(model, prompt):
    policy, turns, teacher = (
        LmPolicy(LmConfig(model=model, prompt=prompt)),
        varied_turns(),
        load_player("pretrained", 2),
    )
    orders = BOTS["random"].choose(turns)
    target = policy.option_probs(turns, orders, order_probs(teacher, turns, orders))
    encoder, taken, start = policy.model.encoder, 0.0, 0
    for turn, trie in enumerate(encoder.tasks(turns)):
        for choice in encoder.walk(trie, turns, turn, orders[turns.rows(turn)]).choices:
            assert target[start : start + len(choice.allowed)].sum() == pytest.approx(1)
            taken += np.log(target[start + choice.allowed.index(choice.token)])
            start += len(choice.allowed)
    policy.add_member("student", seed=0)
    assert start == len(target) == len(policy.score("student", turns, orders).option_log_prob)
    assert taken == pytest.approx(decide(teacher.net, turns, orders, 2).log_prob.sum().item(), rel=1e-4)


def test_a_mix_of_whole_turns_follows_the_students_earlier_orders():
    turns = varied_turns(group=1).take(np.array([0]))
    first, second = turns.options_of(0), turns.options_of(1)
    candidates = np.array([[first[0], first[1], first[1]], [second[0], second[1], second[2]]])
    probs = mix_probs(turns, np.array([first[1], second[0]]), candidates, np.array([[0.5, 0.3, 0.2]]))
    assert probs[:2] == pytest.approx([0.5, 0.5])
    assert probs[len(first) :][:3] == pytest.approx(np.array([0.005, 0.3, 0.2]) / 0.505)
    assert probs.sum() == pytest.approx(2)


@pytest.mark.parametrize("teacher", ["pretrained", "search:pretrained?candidates=4&draws=0", "greedy"])
@pytest.mark.cluster
def test_a_net_comes_closer_to_any_teacher(tmp_path, teacher):
    settings = ["distil.updates=12", "run.max_updates=12", "distil.learning_rate=0.02", "rollout.games=28"]
    run = small_run(tmp_path, f"distil.teacher='{teacher}'", "rollout.opener=greedy", "rollout.stagger=true", *settings)
    rows = run.metrics()
    assert sum(row["dropped_corrupt"] for row in rows) == 0
    assert np.mean([row["teacher_kl"] for row in rows[-4:]]) < 0.8 * rows[0]["teacher_kl"]


def test_the_loss_is_zero_for_the_teacher_itself():
    config, weights = load_weights("pretrained")
    settings = small_config("distil.updates=1", "distil.temperature=1", "distil.minibatch=99")
    assert one_update(Learner(settings.model_copy(update={"policy": config}), weights))["teacher_kl"] < 1e-5


@pytest.mark.parametrize(("share", "has_choices"), [(0, False), (1, True)])
def test_the_member_plays_its_share_of_the_games(share, has_choices):
    samples = samples_of(Learner(small_config("distil.updates=1", f"distil.own_games={share}")))
    assert (samples.turn["choices"] > 0).tolist() == [has_choices] * 7


def test_the_recipe_distils_then_runs_grpo_and_resumes_between_them(model, tmp_path):
    settings = ["experiment=lm_games", "policy=lm", f"policy.model={model}", "rollout.games=3", "distil.updates=2"]
    settings += ["rollout.stagger=true", "env.max_year=1903", "algo.draws=2", "algo.group_size=2"]
    whole = small_run(tmp_path / "whole", *settings, "run.max_updates=3")
    small_run(tmp_path / "parts", *settings, "run.max_updates=2")
    parts = small_run(tmp_path / "parts", *settings, "run.max_updates=3")
    rows = whole.metrics()
    assert [("teacher_kl" in row, row["turns"]) for row in rows] == [(True, 3), (True, 3), (False, 6)]
    assert rows[-1]["ratio_error"] < 1e-3
    np.testing.assert_equal(load_weights(str(parts.path))[1], load_weights(str(whole.path))[1])


def test_an_opener_starts_groups_in_every_year():
    settings = ["rollout.stagger=true", "rollout.opener=greedy", "env.max_year=1907"]
    assert samples_of(Learner(small_config(*BOOTSTRAPPED, *settings))).views["year"].tolist() == list(range(1901, 1908))


def value_of(boards, power):
    turns = Engine().turns_of_views(boards, np.arange(len(boards)), np.full(len(boards), power))
    return load_player("pretrained").sample(without_rows(turns)).value


def test_a_fork_stops_after_one_phase_and_is_bootstrapped_from_the_nets_value():
    samples = samples_of(
        Learner(small_config(*BOOTSTRAPPED, "reward.game=0.1", "algo.credit=order", "algo.draws=3")), "first"
    )
    engine, turns = Engine(), samples.turns()
    for group in (0, 2):
        own = turns.take(np.arange(3 * group, 3 * group + 3))
        boards, orders = engine.reset([0] * 3), engine.blank_orders(3)
        engine.ask(BOTS["first"], boards, orders)
        orders[own.turn_of_row, own.province] = samples.orders[np.flatnonzero(turns.turn_of_row // 3 == group)]
        engine.step(boards, orders)
        assert samples.turn["reward"][3 * group : 3 * group + 3] == pytest.approx(value_of(boards, group), abs=1e-5)
        # A turn's first order has no earlier ones, so its baseline is the other turns, by the net's lookahead.
        ahead = looked_ahead(load_player("pretrained").net(own).lookahead, own, marks_of(boards, own.power)).tolist()
        credit = samples.row["credit"][turns.first_row[3 * group]]
        assert credit == pytest.approx(ahead[0] - (ahead[1] + ahead[2]) / 2, abs=1e-5)


def test_a_critic_without_a_lookahead_values_each_board():
    engine, critic, france = Engine(), Critic("pretrained_v1", RewardConfig(game=1)), np.array([2])
    after = position("F1903M")
    worth = critic.lookahead(engine, engine.reset([0]), france)(after, np.array([0]))
    assert worth == pytest.approx(critic.worth(engine, after, france))


def test_more_draws_steady_an_orders_credit():
    def credit(draws):
        config = small_config(*BOOTSTRAPPED, "algo.credit=order", f"algo.draws={draws}")
        return samples_of(Learner(config), "greedy").row["credit"]

    many = credit(48)
    assert np.abs(credit(12) - many).mean() < 0.6 * np.abs(credit(1) - many).mean()


def test_a_finished_game_and_a_dead_power_have_no_value_left():
    boards = np.concatenate([position("S1903M")] * 3)
    boards["done"][0] = True
    held = (boards["centre"][0] == 1).sum() / 18
    worth = Critic("pretrained", RewardConfig(game=0.1)).worth(Engine(), boards, np.array([1, 0, 1]))
    assert worth == pytest.approx([held + 0.1 * (0.6 * held + 0.1), 0, held + value_of(boards[2:], 1)[0]])


def test_a_critics_gain_is_converted_to_the_runs_reward():
    boards, france = Engine().reset([0]), np.array([2])
    outcome = 0.6 * 3 / 18 + 0.1
    # `pretrained` learnt with a tenth of the outcome, so a centre is worth 1.06 / 18 to it, and 1.6 / 18 here.
    gain = (value_of(boards, 2)[0] - 0.1 * outcome) * 1.6 / 1.06
    worth = Critic("pretrained", RewardConfig(game=1)).worth(Engine(), boards, france)
    assert worth == pytest.approx([3 / 18 + outcome + gain])


def test_a_fork_in_the_last_autumn_is_worth_the_same_with_or_without_retreats_to_come():
    engine, units = Engine(max_year=1905), {"FRANCE": ["A PAR", "A SPA"], "RUSSIA": ["A WAR"]}
    state = {"name": "F1905M", "units": units, "centers": {"FRANCE": ["PAR"], "RUSSIA": ["WAR"], "TURKEY": ["CON"]}}
    quiet = state_board(engine.map, state)
    engine.step(quiet, engine.blank_orders(1))
    retreat = {"name": "F1905R", "units": units | {"TURKEY": ["*A WAR"]}, "retreats": {"TURKEY": {"A WAR": ["UKR"]}}}
    boards = np.concatenate([quiet, state_board(engine.map, state | retreat)])
    assert boards["done"].tolist() == [True, False]
    worth = Critic("pretrained", RewardConfig(game=1)).worth(engine, boards, np.array([2, 2]))
    assert worth == pytest.approx([2 / 18 + 0.6 * 2 / 18 + 0.1] * 2)


@pytest.mark.parametrize("settings", [BOOTSTRAPPED, ["algo=grpo", "algo.horizon=1"]])
def test_a_sparse_reward_stays_sparse(settings):
    learner = Learner(small_config(*settings, "reward=sparse", "algo.credit=order", "rollout.stagger=true"))
    samples = samples_of(learner)
    assert not samples.turn["reward"].any()
    assert set(samples.row["credit"][~np.isnan(samples.row["credit"])]) == {0}


def test_a_critic_is_known_by_the_reward_of_its_run(tmp_path):
    run = small_run(tmp_path, "reward=sparse", "run.max_updates=1", "rollout.games=1")
    boards, reward = Engine().reset([0]), small_config("reward=sparse").reward
    turns = without_rows(Engine().turns(boards)[1].take(np.array([0])))
    own = load_player(str(run)).sample(turns).value
    assert Critic(str(run), reward).worth(Engine(), boards, np.array([0])) == pytest.approx(own)
    with pytest.raises(InputError, match="learnt its values under another reward"):
        Critic(str(run), RewardConfig())


def test_a_net_that_learnt_no_values_is_refused_as_a_critic_and_for_search(tmp_path):
    run = small_run(tmp_path / "grpo", "algo=grpo", "algo.group_size=2", "run.max_updates=1", "rollout.games=1")
    with pytest.raises(InputError, match="GRPO, which learns no values"):
        small_run(tmp_path / "next", "algo=grpo", f"algo.value={run}", "run.max_updates=1")
    with pytest.raises(InputError, match="only by GRPO"):
        load_player(f"search:{run}")


def test_the_kl_holds_a_member_near_its_distilled_self_across_a_resume():
    def base_kl(learner):
        return backward(config.algo, learner.policy, "member-0", targets_of(learner, samples)[0])["base_kl"]

    config = small_config("algo=grpo", "algo.kl=1", "distil.updates=2", "distil.learning_rate=0.05")
    learner, resumed, without_reference = (Learner(config) for _ in range(3))
    for _ in range(2):
        one_update(learner)
    samples = samples_of(learner)
    assert base_kl(learner) == 0
    one_update(learner)
    resumed.restore(*learner.state)
    assert base_kl(resumed) == base_kl(learner) > 0
    without_reference.restore(learner.version, learner.weights, {})
    assert base_kl(without_reference) == 0


def test_settings_that_cannot_work_are_refused(tmp_path):
    with pytest.raises(ConfigError, match=r"set algo\.value"):
        small_config("algo=grpo", "algo.horizon=0")
    with pytest.raises(InputError, match=r"algo\.value must be a board net"):
        small_run(tmp_path, "algo=grpo", "algo.value=greedy")
    with pytest.raises(InputError, match=r"distil\.teacher must be an agent"):
        small_run(tmp_path, "distil.updates=1", "distil.teacher=gredy")


def test_without_gate_games_the_best_rating_in_the_same_games_is_champion(tmp_path):
    settings = ["league.gate_games=0", "league.eval_every=1", "league.anchors=[random]", "league.eval_games=14"]
    run = small_run(tmp_path, *settings, "run.max_updates=5", "env.max_year=1903", "algo.learning_rate=0.05")
    reports = [run.read_json(f"evals/{update:08d}.json") for update in range(1, 6)]
    assert [list(report["snapshots"]) for report in reports] == [[f"member-0.v{update}"] for update in range(1, 6)]
    ratings = [one["rating"]["elo"] for report in reports for one in report["snapshots"].values()]
    assert run.champion()["update"] == 1 + np.argmax(ratings)
    assert [report["gate"]["promoted"] for report in reports] == [
        all(rating > other for other in ratings[:at]) for at, rating in enumerate(ratings)
    ]


def test_a_unit_for_which_the_teacher_gave_no_legal_order_teaches_nothing():
    engine = Engine()
    _, turns = engine.turns(engine.reset(np.arange(1)))
    with api_server("<orders>\nA PAR - BUR\nA MAR - MOS\n</orders>") as server:
        probs = order_probs(load_player(server.name("openai")), turns, BOTS["random"].choose(turns))
    taught = {order_text(engine.map, turns.options[option]): probs[option] for option in np.flatnonzero(probs)}
    assert taught == {"A PAR - BUR": 1}
