"""The bots that talk, and `muted:AGENT`."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from detente.conf.errors import ConfigError
from detente.conf.load import load_config
from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.notation import order_text
from detente.envs.press.messages import Draft, Speech
from detente.envs.press.phase import Phase, new_parleys
from detente.envs.press.repertoire import repertoire
from detente.league.matches import play_match
from detente.policies.agents import load_player
from tests.press_games import WEST, WEST_CENTRES, Game

TALKERS = ("negotiator", "liar", "forgiver", "backstabber")


class Chatter:
    """Says a few random structured sentences, and plays at random."""

    choose = staticmethod(BOTS["random"].choose)

    def speak(self, turns):
        for turn, briefing in enumerate(turns.briefings):
            rng = np.random.default_rng([int(turns.seed[turn]), briefing.round])
            offered = repertoire(turns.map, turns.views[turns.view_index[turn]], turns.power[turn], briefing)
            said = [(name, own[-1 - min(rng.geometric(0.1), len(own) - 1)]) for name, own in offered.items()]
            yield Speech(tuple(Draft(name, str(sentence)) for name, sentence in said))


@pytest.mark.parametrize(
    ("map_name", "fog", "rounds"), [("standard", False, 3), ("standard", True, 2), ("ancmed", False, 4)]
)
def test_the_negotiator_keeps_every_promise_and_agreement(map_name, fog, rounds):
    engine = Engine(map_name, fog=fog, max_year=1904, press_rounds=rounds)
    boards, parleys, words = engine.reset(range(3)), new_parleys(3), []
    chatty = np.tile(np.arange(len(engine.map.powers)) == 2, (3, 1))
    while not boards["done"].all():
        phase = Phase(engine, boards, parleys)
        phase.play([(Chatter(), chatty), (BOTS["negotiator"], ~chatty)])
        for review in (minutes.review for minutes in phase.minutes.values()):
            words += [kept for one, kept in review.promises if one.message.sender != engine.map.powers[2]]
            assert {deed.power for deed in review.betrayals} <= {engine.map.powers[2]}
    assert len(words) > 20
    assert all(words)


@pytest.mark.parametrize(
    ("bot", "after_attack"),
    [
        ("negotiator", ("I refuse peace.", "TRUTH")),
        ("forgiver", ("I accept peace.", "TRUTH")),
        ("liar", ("I accept peace.", "LIE")),
    ],
)
def test_how_each_answers_a_power_that_betrayed_it(bot, after_attack):
    def answer(french):
        game = Game(WEST | {"ENGLAND": ["F HOL"]}, WEST_CENTRES | {"FRANCE": ["PAR", "BRE", "MAR", "SPA"]})
        game.agree("FRANCE", "GERMANY", "peace").play(FRANCE=french)
        (speech,) = BOTS[bot].speak(game.say("FRANCE", "GERMANY", "I propose peace.").turns("GERMANY", 1))
        return next((draft.text, draft.truth) for draft in speech.drafts if draft.recipient == "FRANCE")

    assert (answer([]), answer(["A PIC - BEL"])) == (("I accept peace.", "TRUTH"), after_attack)


@pytest.mark.parametrize(
    ("bot", "phase", "german", "stabs"),
    [
        ("backstabber", "F1901M", "A KIE", {"A BUR - MUN"}),
        ("backstabber", "F1901M", "A MUN", {"A BUR - MUN", "A TYR S A BUR - MUN"}),
        ("backstabber", "S1901M", "A KIE", set()),
        ("negotiator", "F1901M", "A KIE", set()),
    ],
)
def test_the_backstabber_takes_a_partners_centre_in_a_fall(bot, phase, german, stabs):
    centres = {"FRANCE": ["PAR", "MAR", "BEL", "VEN", "TRI", "VIE"], "GERMANY": ["MUN"]}
    game = Game({"FRANCE": ["A BUR", "A TYR"], "GERMANY": [german]}, centres, phase)
    turns = game.agree("FRANCE", "GERMANY", "peace").turns("FRANCE", 3)
    orders = {order_text(turns.map, order) for order in BOTS[bot].choose(turns)}
    assert {order for order in orders if order.endswith("MUN")} == stabs


@pytest.mark.parametrize(
    ("bot", "faults"), [("forgiver", set()), ("liar", {"broke a promise", "betrayed"}), ("backstabber", {"betrayed"})]
)
def test_each_has_only_its_own_faults_and_labels_its_promises_honestly(bot, faults):
    engine = Engine(max_year=1903, press_rounds=3)
    boards, parleys, seen = engine.reset(range(2)), new_parleys(2), Counter()
    while not boards["done"].all():
        phase = Phase(engine, boards, parleys)
        phase.play([(BOTS[bot], np.ones((2, 7), bool))])
        for review in (minutes.review for minutes in phase.minutes.values()):
            seen.update("kept a promise" if kept else "broke a promise" for _, kept in review.promises)
            seen.update("betrayed" for _ in review.betrayals)
            assert all(kept for said, kept in review.promises if said.message.truth == "TRUTH")
    assert set(seen) == {"kept a promise", *faults}


@pytest.mark.parametrize("bot", TALKERS)
def test_whom_it_fights_follows_the_briefings_seed(bot):
    turns = Game().turns("AUSTRIA", 0)

    def friends(seed, game_seed=0):
        views = turns.views.copy()
        views["seed"] = game_seed
        (speech,) = BOTS[bot].speak(replace(turns, views=views, briefings=(replace(turns.briefings[0], seed=seed),)))
        return speech

    assert len({friends(seed) for seed in range(12)}) > 1
    assert len({friends(0, game_seed) for game_seed in range(12)}) == 1


def test_the_backstabber_is_held_out_of_training_unless_it_is_named():
    assert load_config(["league.opponents.liar=1", "league.anchors=[backstabber]"]).league.opponents.fixed["liar"] == 1
    with pytest.raises(ConfigError, match="held out"):
        load_config(["league.opponents.backstabber=1"])
    assert "foe" in load_config(["league.agents.foe=backstabber", "league.opponents.foe=1"]).league.opponents.fixed


def centres_among_negotiators(agent, games):
    engine = Engine(max_year=1905, press_rounds=3)
    return play_match(engine, load_player(agent), BOTS["negotiator"], games, 0).own_centres


def test_a_muted_negotiator_is_dumbbot_plus():
    muted, silent = (centres_among_negotiators(agent, 3) for agent in ("muted:negotiator", "dumbbot_plus"))
    np.testing.assert_array_equal(muted, silent)


@pytest.mark.cluster  # it takes dozens of games with press to show
def test_talking_pays():
    talking, silent = (centres_among_negotiators(agent, 21) for agent in ("negotiator", "dumbbot_plus"))
    assert talking.mean() > silent.mean() + 0.5
