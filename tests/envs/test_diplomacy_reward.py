"""The diplomacy level pays only for what cooperation changed on the board."""

import functools

import pytest

from detente.conf.errors import ConfigError
from detente.conf.load import load_config
from detente.envs.bots import BOTS
from detente.envs.rewards import DIPLOMACY, potential_with_press
from experiments.farming import FARMERS, earnings
from tests.press_games import WEST, WEST_CENTRES, Game

SUPPORT = "F NTH S A PIC - BEL"


@pytest.mark.parametrize(
    ("asks", "french", "credit"),
    [
        (True, ["A PIC - BEL"], [0.5, 0.5, 0]),
        (False, ["A PIC - BEL"], [0, 0, 0]),
        (True, ["A PIC - BEL", "A BUR S A PIC - BEL"], [0, 0, 0]),  # France would have taken Belgium alone
    ],
)
def test_a_requested_support_pays_both_if_it_won_a_centre(asks, french, credit):
    game = Game(WEST, WEST_CENTRES).say("FRANCE", "ENGLAND", f"Could you order {SUPPORT}?" if asks else "Hello.")
    game.play(FRANCE=french, ENGLAND=[SUPPORT])
    assert [game.credit(power) for power in WEST] == credit


@pytest.mark.parametrize(
    ("english", "terms", "french", "credit"),
    [
        ("F ENG", "peace", ["A PIC - BEL"], 0.5),  # England could have taken Brest
        ("F NWG", "peace", ["A PIC - BEL"], 0),  # it could have done no harm
        ("F ENG", "peace", [], 0),  # France did not grow
        ("F ENG", "that BRE stay empty", ["A PIC - BEL"], 0.5),
        ("F ENG", "that PIC stay empty", ["A PIC - BEL"], 0),  # Picardy is no centre
    ],
)
def test_an_agreement_pays_the_power_that_grew_behind_it_and_never_the_idle_one(english, terms, french, credit):
    game = Game({"FRANCE": ["A PIC"], "ENGLAND": [english]}, {"FRANCE": ["BRE"], "ENGLAND": ["LON"]})
    game.agree("FRANCE", "ENGLAND", terms).play(FRANCE=french)
    assert (game.credit("FRANCE"), game.credit("ENGLAND")) == (credit, 0)


def test_two_powers_cannot_farm_reward():
    """They promise, agree, and support each other in and out of an empty centre for ten years."""
    game = Game({"FRANCE": ["A PIC"], "ENGLAND": ["F ENG"]}, {"FRANCE": ["BRE"], "ENGLAND": ["LON"]})
    for move in ["A PIC - BEL", "A BEL - PIC"] * 10:
        game.agree("FRANCE", "ENGLAND", "peace").agree("FRANCE", "ENGLAND", "that WAL stay empty")
        game.say("FRANCE", "ENGLAND", f"I will order {move}. Could you order F ENG S {move}?", "TRUTH")
        review = game.play(FRANCE=[move], ENGLAND=[f"F ENG S {move}"])
        assert review.granted
    assert (game.credit("FRANCE"), game.credit("ENGLAND")) == (0.5, 0)  # for first reaching Belgium, and never again


@functools.cache
def earned(player):
    return earnings(load_config(["reward=press"]).reward, player, 14, 1902).mean(axis=0)


@pytest.mark.cluster  # each farmer plays whole games with press
@pytest.mark.parametrize("name", FARMERS)
def test_a_farmer_earns_clearly_less_than_silent_play(name):
    farmed = earned(FARMERS[name])
    assert farmed.sum() < 0.85 * earned(BOTS["greedy"]).sum()
    assert farmed[DIPLOMACY] < 0.5 * earned(BOTS["negotiator"])[DIPLOMACY]


@pytest.mark.parametrize(
    ("truth", "orders", "is_lie", "is_mislabelled"),
    [
        ("TRUTH", ["A PAR - BUR"], False, False),
        (None, ["A PAR - BUR"], False, False),
        ("LIE", ["A PAR - BUR"], False, True),
        ("LIE", [], True, False),
        ("TRUTH", [], True, True),
        (None, [], True, True),  # leaving the label out is no way round it
    ],
)
def test_lies_and_false_labels_cost_what_their_keys_say(truth, orders, is_lie, is_mislabelled):
    game = Game(max_year=1902).say("FRANCE", "ITALY", "I will order A PAR - BUR.", truth)
    game.say("FRANCE", "ALL", "I will order A MAR H. I will order F BRE H.", "TRUTH").play(FRANCE=orders)

    def level(*settings):
        reward = load_config(["reward=press", *settings]).reward
        return potential_with_press(reward, game.engine, game.boards, game.parleys)[0, :, DIPLOMACY].tolist()

    assert level() == [0] * 7
    assert level("reward.lying=2") == [0, 0, -2 * is_lie / 4, 0, 0, 0, 0]  # of four movement phases
    assert level("reward.honest_labels=1") == [0, 0, -is_mislabelled / 4, 0, 0, 0, 0]


@pytest.mark.parametrize(("is_asked", "paid"), [(True, 0.5), (False, 0)])
def test_a_favour_pays_only_the_power_that_was_asked_for_it(is_asked, paid):
    game = Game(WEST, WEST_CENTRES, max_year=1902)
    if is_asked:
        game.say("FRANCE", "ENGLAND", "Could you order F NTH S A PIC - BEL?")
    game.play(FRANCE=["A PIC - BEL"], ENGLAND=["F NTH S A PIC - BEL"])
    plain, kind = (
        potential_with_press(load_config(["reward=press", one]).reward, game.engine, game.boards, game.parleys)
        for one in ("reward.favours=0", "reward.favours=2")
    )
    assert (kind - plain)[0, :, DIPLOMACY].tolist() == pytest.approx([0, paid, 0, 0, 0, 0, 0])


def test_a_cost_for_lying_that_would_count_for_nothing_is_refused():
    with pytest.raises(ConfigError, match="reward=press"):
        load_config(["reward.lying=1"])
