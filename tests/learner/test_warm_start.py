import gzip
import json

import diplomacy
import numpy as np
import pytest
from diplomacy.utils.export import to_saved_game_format

from detente.envs.bots import BOTS
from detente.envs.errors import InputError
from detente.envs.notation import order_text
from detente.learner.update import Learner
from detente.policies.kinds import make_sampler
from detente.rollout.demonstrations import demonstrations
from tests.api_server import api_server
from tests.small_runs import small_config
from tests.tiny_model import build_tiny_model


@pytest.fixture(scope="module")
def policies(tmp_path_factory):
    lm = ["policy=lm", f"policy.model={build_tiny_model(tmp_path_factory.mktemp('model'))}", "policy.prompt=own"]
    return {"net": ["policy.width=16"], "lm": lm, "free": [*lm, "policy.constrained=false"]}


@pytest.mark.parametrize("policy", ["net", "lm", pytest.param("free", marks=pytest.mark.cluster)])
def test_every_member_learns_to_play_as_the_teacher_does(policies, policy):
    warm = ["agent=first", "turns=3", "epochs=120", "learning_rate=0.01"]
    config = small_config(*policies[policy], "population.size=2", *[f"warm_start.{setting}" for setting in warm])
    learner, shown = Learner(config), demonstrations(config)

    def agreement():
        made = make_sampler(config.policy, learner.weights["member-1"], 0).sample(shown.turns())
        return np.mean((made.orders == shown.orders) & ~np.array(made.invalid))

    before, steps = agreement(), list(learner.warm_start(shown))
    assert before < 0.5 < 0.85 < agreement()
    assert steps[-1]["loss"] < steps[0]["loss"] / 5
    assert (learner.version, steps[-1]["done"]) == (0, 1)


def test_a_warm_start_that_is_resumed_with_a_larger_minibatch_still_ends():
    config = small_config("warm_start.agent=first", "warm_start.turns=8", "algo.minibatch=4", "population.size=2")
    learner = Learner(config)
    assert [step["done"] for step in learner.warm_start(demonstrations(config), steps_done=3)] == [1]
    np.testing.assert_equal(learner.weights["member-1"], learner.weights["member-0"])


def test_an_agents_turns_come_from_every_year_and_power_of_the_runs_game():
    config = small_config("warm_start.agent=first", "warm_start.turns=100", "env.max_year=1903", "env.fog=true")
    shown = demonstrations(config)
    assert len(shown) == 100
    assert (set(shown.views["year"]), set(shown.turn["power"])) == ({1901, 1902, 1903}, set(range(7)))
    assert shown.views["hidden"].any(axis=1).all()
    np.testing.assert_array_equal(shown.orders, BOTS["first"].choose(shown.turns()))
    assert demonstrations(small_config()) is None


def saved_game(map_name="standard"):
    game = diplomacy.Game(map_name=map_name)
    game.process()
    saved = to_saved_game_format(game)
    saved["phases"][0]["orders"] = {
        "FRANCE": ["a par - bur", "A MAR S A PAR-BUR", "F BRE H"],
        "ITALY": ["A ROM - TUN", "A VEN H", "F NAP H"],
        "TURKEY": ["A CON - BUL"],
    }
    return json.dumps(saved)


def test_saved_games_give_the_turns_whose_orders_are_whole_and_legal(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "one.JSON.gz").write_bytes(gzip.compress(saved_game().encode()))
    (tmp_path / "other-map.json").write_text(saved_game("pure"))
    (tmp_path / "README.md").write_text("not a game")
    (tmp_path / "._one.json").write_bytes(b"\0\5\26\7")
    shown = demonstrations(small_config(f"warm_start.games=[{tmp_path}]"))
    texts = [order_text(shown.turns().map, order) for order in shown.orders]
    assert texts == ["F BRE H", "A MAR S A PAR - BUR", "A PAR - BUR"]


def test_a_source_with_nothing_to_learn_is_refused(tmp_path):
    with pytest.raises(InputError, match="has no file that ends in"):
        demonstrations(small_config(f"warm_start.games=[{tmp_path}]"))
    (tmp_path / "game.json").write_text(saved_game("pure"))
    with pytest.raises(InputError, match="no turn with legal orders on the standard map"):
        demonstrations(small_config(f"warm_start.games=[{tmp_path}]"))
    with pytest.raises(InputError, match=r"missing\.json"):
        demonstrations(small_config(f"warm_start.games=[{tmp_path / 'missing.json'}]"))
    with pytest.raises(InputError, match="Did you mean 'pretrained'"):
        demonstrations(small_config("warm_start.agent=pretrianed"))


@pytest.mark.parametrize(("prefix", "rounds", "taught"), [("", 0, {2, 5}), ("muted:", 0, {2, 5}), ("", 1, {2})])
def test_what_a_language_model_failed_to_answer_is_not_imitated(policies, prefix, rounds, taught):
    def reply(prompt):
        if "You are France." in prompt:
            return "<messages>\n</messages><orders>\nF BRE H\nA MAR H\nA PAR H\n</orders>"
        if "You are Russia." in prompt:  # its press cannot be read
            return "<orders>\nA MOS H\nA WAR H\nF SEV H\nF STP/SC H\n</orders>"
        return "<messages>\n</messages><orders>\nA BER H\n</orders>"

    with api_server(reply) as server:
        agent = f"warm_start.agent='{prefix}{server.name('openai')}'"
        game = "env.max_year=1901", f"env.press_rounds={rounds}"
        shown = demonstrations(small_config(*policies["lm"], agent, "warm_start.turns=14", *game))
    assert sorted(shown.turn["power"]) == sorted([*taught] * 2)


def test_an_agent_that_never_gives_a_legal_turn_is_refused():
    with api_server("I cannot help.") as server, pytest.raises(InputError, match="14 turns, and none had a legal"):
        demonstrations(
            small_config(f"warm_start.agent='{server.name('openai')}'", "warm_start.turns=14", "env.max_year=1901")
        )
