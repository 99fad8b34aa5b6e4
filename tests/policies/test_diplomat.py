"""The diplomat. Its net is untrained, with a lookahead that counts centres, so each deal's worth is known."""

import functools
from dataclasses import replace

import numpy as np
import pytest
import torch

from detente.conf.diplomat import DiplomatSettings, parse_diplomat
from detente.conf.errors import ConfigError
from detente.conf.policies import NetConfig
from detente.envs.engine.batch import Engine
from detente.envs.errors import InputError
from detente.envs.notation import orders_text
from detente.envs.press.deeds import position_of
from detente.envs.press.phase import Phase, new_parleys
from detente.policies.agents import load_player
from detente.policies.diplomat.outlook import Outlook, Simulation
from detente.policies.diplomat.player import Diplomat
from detente.policies.net.features import OWN_ARMY, OWN_FLEET
from detente.policies.net.shared import SharedNet
from tests.press_games import Game

# Germany holds Belgium, which only England and France together can take. France can walk into Munich.
UNITS = {"FRANCE": ["A BUR"], "ENGLAND": ["F NTH"], "GERMANY": ["A BEL"]}
CENTRES = {"FRANCE": ["PAR"], "ENGLAND": ["LON"], "GERMANY": ["BEL", "MUN"]}


class Counter(SharedNet):
    """Expects every unit to hold, and values only Belgium and Munich, each as one centre."""

    def forward(self, turns):
        outputs, places = super().forward(turns), [turns.map.index[name] for name in ("BEL", "MUN")]
        outputs.terms[:] = 0
        outputs.terms[turns.options & 15 == 1, 0] = 6
        weights = outputs.lookahead.weights.zero_()
        weights[:, [OWN_ARMY, OWN_FLEET]] = torch.tensor(
            np.isin(outputs.lookahead.province, places)[:, None] / 18
        ).float()
        return outputs


@functools.cache
def net():
    return Counter(NetConfig(architecture="shared", width=8, order_width=8))


def diplomat(**settings):
    return Diplomat(net(), DiplomatSettings(**{"candidates": 1024, **settings}))


def says(game, power, at, **settings):
    return [(one.recipient, one.text) for one in diplomat(**settings).speak(game.turns(power, at))[0].drafts]


def orders(game, power, **settings):
    return orders_text(game.engine.map, 0, diplomat(**settings).choose(game.turns(power, 3)))


def test_a_deal_is_worth_what_the_turn_gives_with_it_and_without_it():
    game = Game(UNITS, CENTRES)
    outlook, (france, germany) = Outlook(net(), position_of(game.engine.map, game.boards[0])), (2, 3)
    simulation, peace = Simulation(outlook, 0, 256, 4), outlook.by_terms(france, germany, "peace")
    assert [simulation.reply(france, barred).value for barred in (outlook.nothing(), peace)] == pytest.approx([1, 0])


def test_it_gives_a_support_that_costs_it_nothing_and_then_orders_it():
    game = Game(UNITS, CENTRES).say("FRANCE", "ENGLAND", "Could you order F NTH S A BUR - BEL?")
    assert ("FRANCE", promise := "I will order F NTH S A BUR - BEL.") in says(game, "ENGLAND", 1)
    assert orders(game.say("ENGLAND", "FRANCE", promise, at=1), "ENGLAND") == ["F NTH S A BUR - BEL"]


def test_it_refuses_a_support_that_costs_it_more_than_it_gives_and_says_what_it_would_take():
    game = Game(UNITS, CENTRES).say("ENGLAND", "FRANCE", "Could you order A BUR S F NTH - BEL?")
    said = says(game, "FRANCE", 1)
    assert said[0] == ("ENGLAND", "I will not order A BUR S F NTH - BEL.")
    assert ("ENGLAND", "I propose peace.") in said[1:]


def test_it_asks_a_partner_for_the_support_that_wins_a_centre_and_uses_it():
    game = Game(UNITS | {"FRANCE": ["A PIC"]}, CENTRES).say("FRANCE", "ENGLAND", "I propose peace.")
    assert says(game, "ENGLAND", 1) == [
        ("FRANCE", "I accept peace."),
        ("FRANCE", "Could you order A PIC S F NTH - BEL?"),
    ]
    game.say("FRANCE", "ENGLAND", "I will order A PIC S F NTH - BEL.", at=2)
    assert orders(game, "ENGLAND", candidates=1) == ["F NTH - BEL"]


def test_it_asks_for_a_convoy():
    game = Game({"FRANCE": ["F NTH", "F ENG"], "ENGLAND": ["A YOR"]}, {"ENGLAND": ["BEL"]}).say(
        "FRANCE", "ENGLAND", "I propose peace."
    )
    assert ("FRANCE", "Could you order F NTH C A YOR - BEL?") in says(game, "ENGLAND", 1)


@pytest.mark.parametrize(("terms", "answer"), [("that RUH stay empty", "accept"), ("that MUN stay empty", "refuse")])
def test_it_leaves_a_province_empty_unless_it_wants_it(terms, answer):
    game = Game(UNITS, CENTRES).say("GERMANY", "FRANCE", f"I propose {terms}.")
    assert says(game, "FRANCE", 1)[0] == ("GERMANY", f"I {answer} {terms}.")


@pytest.mark.parametrize(("honesty", "breaks"), [(np.inf, False), (1.1, False), (0.9, True)])
def test_it_breaks_its_word_only_for_a_gain_above_its_honesty(honesty, breaks):
    game = Game(UNITS, CENTRES).agree("FRANCE", "GERMANY", "peace")
    assert (orders(game, "FRANCE", honesty=honesty) == ["A BUR - MUN"]) == breaks


def test_it_turns_on_a_power_that_broke_its_word_unless_it_forgets():
    game = Game(UNITS, CENTRES).agree("ENGLAND", "FRANCE", "that LON stay empty")
    assert game.play(ENGLAND=["F NTH - LON"]).betrayals
    game.say("ENGLAND", "FRANCE", "I propose peace.")
    assert says(game, "FRANCE", 1) == [("ENGLAND", "I refuse peace.")]
    assert says(game, "FRANCE", 1, forgets=True) == [("ENGLAND", "I accept peace.")]


def test_it_prefers_a_traitors_centre():
    game = Game({"FRANCE": ["A BUR"], "ENGLAND": ["F NTH"]}, {"FRANCE": ["PAR"], "ENGLAND": ["BEL"], "ITALY": ["MUN"]})
    game.agree("ENGLAND", "FRANCE", "that LON stay empty").play(ENGLAND=["F NTH - LON"])
    turns = game.turns("FRANCE", 3)
    for seed in range(5):
        turns.seed[:] = seed
        assert orders_text(turns.map, 0, diplomat().choose(turns)) == ["A BUR - BEL"]


def test_it_bears_a_loss_for_a_trusted_partner_only_while_it_has_room_to_grow_elsewhere():
    def answer(centres):
        game = Game(UNITS | {"GERMANY": ["A BER"], "ITALY": ["A PIE"]}, CENTRES | centres)
        trusting = replace(game.memory("FRANCE"), trust=(0, 0, 0, 2, 0, 0, 0))
        game.parleys[0] = game.parleys[0].with_memory(game.engine.map, game.index("FRANCE"), trusting)
        return says(game.say("GERMANY", "FRANCE", "I propose peace."), "FRANCE", 1)[0][1]

    assert [answer({"ITALY": ["MAR"]}), answer({"FRANCE": ["PAR", "MAR"]})] == ["I accept peace.", "I refuse peace."]


def test_a_rival_cannot_ask_its_best_move_away():
    game = Game(UNITS, CENTRES).agree("FRANCE", "GERMANY", "that RUH stay empty")
    game.say("GERMANY", "FRANCE", "Could you order A BUR H? Could you order A BUR - GAS?", at=1)
    assert not any("order A BUR" in text for _, text in says(game, "FRANCE", 2))


def test_it_takes_back_an_open_offer_before_a_promise_against_it():
    game = Game(UNITS, CENTRES).say("ENGLAND", "GERMANY", "I propose peace.")
    game.say("FRANCE", "ENGLAND", "Could you order F NTH S A BUR - BEL?")
    expected = [("GERMANY", "I refuse peace."), ("FRANCE", "I will order F NTH S A BUR - BEL.")]
    assert says(game, "ENGLAND", 1) == expected


@pytest.mark.parametrize("fog", [False, True])
def test_seven_diplomats_make_deals_and_break_none(fog):
    engine, player = (
        Engine(max_year=1902, press_rounds=3, fog=fog),
        load_player("diplomat:pretrained_v2?samples=4&candidates=4"),
    )
    boards, parleys, reviews = engine.reset([0]), new_parleys(1), []
    while not boards["done"][0]:
        (phase := Phase(engine, boards, parleys)).play([(player, np.ones((1, 7), bool))])
        reviews += [one.review for one in phase.minutes.values() if not one.dropped]
    assert (len(reviews), sum(len(one.agreements) for one in reviews) > 10) == (4, True)
    assert not any(one.betrayals or not all(kept for _, kept in one.promises) for one in reviews)


def test_its_name_is_checked_and_a_reader_takes_the_rest_of_it():
    agent, settings = parse_diplomat("diplomat:runs/a?honesty=1&reader=openai:m?rpm=9&retries=0")
    assert (agent, settings.honesty, settings.reader) == ("runs/a", 1, "openai:m?rpm=9&retries=0")
    for query, cause in (("honesty=nan", "bad honesty"), ("honesty=-1", "bad honesty"), ("key=secret", "takes only")):
        with pytest.raises(ConfigError, match=cause) as error:
            load_player(f"diplomat:pretrained?{query}")
        assert "secret" not in str(error.value)
    for name, cause in (
        ("pretrained_human", "imitate"),
        ("pretrained_v1", "lookahead"),
        ("pretrained?reader=x", "A reader"),
    ):
        with pytest.raises(InputError, match=cause):
            load_player(f"diplomat:{name}")
