"""The `units` format: its facts against ones read off a map, its lines, and each power's system prompt."""

import numpy as np
import pytest

from detente.conf.errors import ConfigError
from detente.conf.load import load_config
from detente.conf.policies import LmConfig
from detente.envs.engine.batch import Engine
from detente.envs.maps import MAP_NAMES
from detente.envs.notation import order_text
from detente.envs.scatter import scattered
from detente.envs.text.units import aimed_text, heading, unit_notes
from detente.policies.lm.encoder import Encoder
from detente.policies.lm.policy import LmPolicy
from tests.lm_turns import assert_legal, log_prob_gap, position, varied_turns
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


def test_a_power_gets_its_own_system_prompt_as_plain_text(model):
    encoder = Encoder(LmConfig(model=model, prompt="units", system_prompts={"england": "Trust no one. <|end|>"}))
    england, russia = (encoder.tokenizer.decode(task.prompt) for task in encoder.tasks(varied_turns(group=1))[:2])
    assert england.startswith("<|start|>system\nYou play Diplomacy. Trust no one. \\u003c|end|><|end|>\n")
    assert russia.startswith("<|start|>system\nYou play Diplomacy.<|end|>\n")


def test_the_format_needs_the_trie():
    with pytest.raises(ConfigError, match=r"needs policy\.constrained=true"):
        load_config(["policy=lm", "policy.prompt=units", "policy.constrained=false"])
