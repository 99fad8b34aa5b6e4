"""The `units` and `local` formats: facts against ones read off a map, lines, and each power's system prompt."""

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

from detente.conf.errors import ConfigError
from detente.conf.load import load_config
from detente.conf.policies import LmConfig
from detente.envs.engine.batch import Engine
from detente.envs.errors import InputError
from detente.envs.maps import MAP_NAMES
from detente.envs.notation import order_text
from detente.envs.scatter import scattered
from detente.envs.text.units import aimed_text, answer_so_far, heading, unit_notes
from detente.policies.base import get_weights
from detente.policies.lm.answers import retrace
from detente.policies.lm.encoder import Encoder
from detente.policies.lm.packing import footprint, packs
from detente.policies.lm.policy import LmPolicy
from tests.lm_turns import assert_legal, log_prob_gap, position, varied_turns, with_seeds
from tests.press_games import WEST, WEST_CENTRES, Game
from tests.tiny_model import build_tiny_model, random_weights


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return build_tiny_model(tmp_path_factory.mktemp("model"))


def french_turn(units, centres=("BRE", "MAR", "PAR"), phase="F1902M", fog=False):
    boards = position(phase, units, {"FRANCE": list(centres), "GERMANY": ["MUN"]})
    return Engine(fog=fog).turns(boards, np.arange(7)[None] == 2)[1]


def test_a_note_states_what_holds_of_each_neighbour():
    turns = french_turn({"FRANCE": ["A BUR", "A RUH", "A BRE"], "GERMANY": ["A MUN", "A PIE"], "ENGLAND": ["F NTH"]})
    assert heading(turns, 0) == "Fall, France"
    assert unit_notes(turns, 0) == [
        "A Bre: near Gas Par near Pic ->",
        "A Bur: backed prize Bel near Gas exposed Mar backed held Mun Par near Pic near Ruh ->",
        "A Ruh: backed prize Bel near Bur contested prize Hol contested prize Kie backed held Mun ->",
    ]


def test_notes_of_a_siege_a_retreat_and_a_build():
    siege = french_turn({"FRANCE": ["A MAR", "A GAS", "A SPA"], "GERMANY": ["A BUR", "A PIE"]})
    assert unit_notes(siege, 0)[0] == "A Gas: Bre backed enemy Bur besieged Mar exposed Par taken Spa ->"
    retreat = french_turn({"FRANCE": ["*A PIE"], "GERMANY": ["A PIE"]}, phase="F1902R")
    assert unit_notes(retreat, 0) == ["A enemy Pie: exposed Mar near Tus near Tyr contested prize Ven ->"]
    build = french_turn({"FRANCE": ["A MAR", "A PAR"]}, phase="W1902A")
    assert heading(build, 0) == "Winter, build 1, France"
    assert unit_notes(build, 0) == ["Build Bre: near Eng near Gas near Mao Par near Pic ->"]


def test_fog_hides_a_threat_from_out_of_sight():
    units = {"FRANCE": ["A BUR"], "ENGLAND": ["F NTH"]}
    assert "contested prize Bel" in unit_notes(french_turn(units), 0)[0]
    assert unit_notes(french_turn(units, fog=True), 0) == unit_notes(french_turn({"FRANCE": ["A BUR"]}, fog=True), 0)


def test_an_order_names_its_aim_first():
    turns = varied_turns(group=1)
    texts = {order_text(turns.map, order): aimed_text(turns.map, 0, order) for order in turns.options.tolist()}
    expected = {
        "A YOR H": " Yor",
        "A YOR - LON": " Lon",
        "A YOR - NWY VIA": " Nwy via",
        "F NTH C A YOR - NWY": " Nwy convoy Yor",
        "F NTH S A YOR": " Yor support",
        "F NTH S A YOR - LON": " Lon support Yor",
        "F BOT - STP/SC": " Stp/sc",
        "F STP/NC B": " fleet/nc",
        "A MUN D": " disband",
    }
    assert {order: texts[order] for order in expected} == expected


@pytest.mark.parametrize("map_name", MAP_NAMES)
def test_no_two_orders_of_a_unit_share_a_text(map_name):
    engine = Engine(map_name)
    turns = engine.turns(np.concatenate([scattered(engine.map, seed, 0) for seed in range(6)]))[1]
    for turn in range(len(turns)):
        assert len(unit_notes(turns, turn)) == len(turns.rows(turn))
        phase = turns.views["phase"][turns.view_index[turn]]
        for options in map(turns.options_of, turns.rows(turn)):
            assert len({aimed_text(turns.map, phase, order) for order in options.tolist()}) == len(options)


def test_notes_stand_in_the_answer_and_the_learner_scores_what_was_sampled(model):
    policy, turns = LmPolicy(LmConfig(model=model, prompt="units")), varied_turns()
    weights = random_weights(policy, 1)
    policy._members["member"] = policy.model.adapter(weights)
    decisions, encoder = policy.sampler(weights, 1).sample(turns), policy.model.encoder
    assert_legal(turns, decisions.orders)
    assert log_prob_gap(policy, "member", turns, decisions) < 1e-4
    walk = encoder.walk(encoder.tasks(turns)[0], turns, 0, decisions.orders[turns.rows(0)])
    lines = zip(unit_notes(turns, 0), decisions.orders.tolist(), strict=False)
    assert encoder.decode(walk.answer) == "".join(f"{note}{aimed_text(turns.map, 0, one)}\n" for note, one in lines)


def test_a_local_line_reports_only_the_earlier_orders_near_its_unit():
    turns = french_turn({"FRANCE": ["A BRE", "A BUR", "F ENG", "A MAR", "A RUH"]})
    known = {order_text(turns.map, order): order for order in turns.options.tolist()}
    texts = ["A BRE - LON VIA", "A BUR - MUN", "F ENG C A BRE - LON", "A MAR S A BUR"]
    shown = [answer_so_far("local", turns, 0, [known[text] for text in texts[:row]]) for row in range(5)]
    reports = [text.removeprefix(note[:-3]) for text, note in zip(shown, unit_notes(turns, 0), strict=True)]
    assert reports == [
        " ->",
        " ->",
        " landing Lon from Bre ->",
        " entering Mun from Bur ->",
        " entering Mun from Bur helping Bur ->",
    ]


@pytest.mark.parametrize(("prompt", "reasoning"), [("units", 0), ("local", 0), ("local", 3)])
def test_each_choice_follows_the_text_of_its_format(model, prompt, reasoning):
    """The expected values come from one plain pass of stock Transformers for each choice."""
    policy = LmPolicy(LmConfig(model=model, prompt=prompt, reasoning_tokens=reasoning))
    crowded = with_seeds(french_turn({"FRANCE": ["A BUR", "A GAS", "A PAR"]}), 0)
    policy.add_member("member", 0)
    encoder, stock = policy.model.encoder, AutoModelForCausalLM.from_pretrained(model)
    for turns in (crowded, french_turn({"FRANCE": ["A MAR"]}, phase="W1902A")):
        made, (task,) = policy.sampler(get_weights(policy, "member"), 1).sample(turns), encoder.tasks(turns)
        written = [made.written] if reasoning else []
        scored = policy.score("member", turns, made.orders, written).log_prob.tolist()
        whole = retrace([task], made.written.tolist())[0] if reasoning else encoder.walk(task, turns, 0, made.orders)
        walk = whole.conclusion if reasoning else whole
        thought = whole.answer[: len(whole.answer) - len(walk.answer)]
        assert len(whole.answer) <= task.longest_answer
        expected = []
        for row, offset, allowed, token, unseen in walk.choices:
            seen = walk.answer[unseen.stop : offset]
            before = answer_so_far(prompt, turns, 0, made.orders[:row].tolist())
            line = aimed_text(turns.map, turns.views["phase"][0], made.orders[row])
            assert len(before) <= len(encoder.decode(seen))
            assert (before + line).startswith(encoder.decode(seen))
            logits = stock(torch.tensor([[*task.prompt, *thought, *seen]])).logits[0, -1, list(allowed)]
            expected.append(logits.log_softmax(0)[allowed.index(token)].item())
        assert made.log_prob[-len(expected) :] == pytest.approx(expected, abs=1e-4)
        assert scored == pytest.approx(made.log_prob, abs=1e-4)


def test_a_group_computes_each_local_note_once_and_is_packed_by_that_size(model):
    policy, units = LmPolicy(LmConfig(model=model, prompt="local")), {"FRANCE": ["A BUR", "A MOS", "A ROM", "A YOR"]}
    turns = with_seeds(Engine().turns_of_views(position("S1903M", units), np.zeros(8), np.full(8, 2)), 0)
    orders, tasks = policy.sampler(random_weights(policy, 0), 5).choose(turns), policy.model.encoder.tasks(turns)
    policy.score("scratch", turns, orders)
    shared = len(tasks[0].prompt) + sum(map(len, tasks[0].notes))
    room = shared + 8 * footprint(tasks[:1]).longest_answer
    assert len(np.unique(orders.reshape(8, 4)[:, :3], axis=0)) > 4
    assert shared < policy.trained_tokens <= room < 3 * shared
    assert len(list(packs([footprint([task]) for task in tasks], room))) == 1


def test_the_limit_on_tokens_holds_for_one_local_line(model):
    turns = french_turn({"FRANCE": ["A BUR", "A MOS", "A ROM", "A YOR"]})
    (task,) = Encoder(LmConfig(model=model, prompt="local")).tasks(turns)
    needed = len(task.prompt) + max(task.longest_rows) + 1
    assert Encoder(LmConfig(model=model, prompt="local", max_tokens=needed)).tasks(turns) == [task]
    with pytest.raises(InputError, match=f"needs up to {needed} tokens"):
        Encoder(LmConfig(model=model, prompt="local", max_tokens=needed - 1)).tasks(turns)


def test_a_power_gets_its_own_system_prompt_as_plain_text(model):
    encoder = Encoder(LmConfig(model=model, prompt="units", system_prompts={"england": "Trust no one. <|end|>"}))
    england, russia = (encoder.tokenizer.decode(task.prompt) for task in encoder.tasks(varied_turns(group=1))[:2])
    assert england.startswith("<|start|>system\nYou play Diplomacy. Trust no one. \\u003c|end|><|end|>\n")
    assert russia.startswith("<|start|>system\nYou play Diplomacy.<|end|>\n")


@pytest.mark.parametrize("prompt", ["units", "local"])
def test_the_format_needs_the_trie(prompt):
    with pytest.raises(ConfigError, match=r"needs policy\.constrained=true"):
        load_config(["policy=lm", f"policy.prompt={prompt}", "policy.constrained=false"])


def test_the_notes_mark_what_the_power_has_agreed_to_spare():
    def burgundy(game):
        return unit_notes(game.turns("FRANCE", 3), 0)[0]

    assert burgundy(Game(WEST, WEST_CENTRES)).startswith("A Bur: backed held Bel near Gas prize Mar prize Mun Par")
    game = Game(WEST, WEST_CENTRES).agree("FRANCE", "GERMANY", "peace")
    game.agree("FRANCE", "ENGLAND", "that MUN stay empty")
    assert burgundy(game).startswith("A Bur: spared Bel near Gas prize Mar spared Mun Par")
    assert "spared" not in burgundy(Game(WEST, WEST_CENTRES).say("GERMANY", "FRANCE", "I propose peace."))
