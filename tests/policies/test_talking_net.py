"""The net that talks: what it may say, what it knows of what was said, and that the learner scores what it chose."""

import numpy as np
import pytest

from detente.conf.errors import ConfigError
from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.notation import order_text
from detente.envs.press.repertoire import repertoire
from detente.league.matches import play_match
from detente.learner.update import Learner
from detente.policies.agents import load_player, load_weights
from detente.policies.net import standing, talking
from detente.policies.net.standing import menus
from detente.rollout.demonstrations import demonstrations
from detente.rollout.games import SELF
from detente.rollout.samples import micro_batch_of
from tests.press_games import WEST, WEST_CENTRES, Game
from tests.small_runs import one_update, samples_of, small_config, small_run

TALKS = ["policy.architecture=shared", "policy.talks=true", "env.press_rounds=3", "population.alpha=0"]


def standing_of(turns, turn=0):
    view = turns.views[turns.view_index[turn]]
    return standing.Standing(turns.map, view, turns.power[turn], turns.briefings[turn])


def sayable(game, power, at):
    turns = game.turns(power, at)
    drafts = (option.draft(turns.map) for menu in menus(standing_of(turns), turns.options) for option in menu)
    return {(draft.recipient, draft.text, draft.truth) for draft in drafts if draft}


def test_it_answers_only_what_was_offered_and_asks_only_partners_for_support():
    game = Game(WEST, WEST_CENTRES)
    assert {text for to, text, _ in sayable(game, "FRANCE", 0) if to == "GERMANY"} == {
        "I propose peace.",
        "I propose an alliance.",
        "I propose that RUH stay empty.",
    }
    game.say("GERMANY", "FRANCE", "I propose peace.").say("FRANCE", "ENGLAND", "I propose peace.")
    game.say("ENGLAND", "FRANCE", "I propose peace.")
    game.say("ENGLAND", "FRANCE", "Could you order A PIC S F NTH - BEL?")
    said = sayable(game, "FRANCE", 1)
    assert {("GERMANY", "I accept peace.", "TRUTH"), ("GERMANY", "I refuse peace.", "TRUTH")} <= said
    assert {(text, truth) for to, text, truth in said if to == "ENGLAND" and "order" in text} == {
        ("Could you order F NTH S A BUR - BEL?", "TRUTH"),
        ("Could you order F NTH S A PIC - BEL?", "TRUTH"),
        ("I will not order A PIC S F NTH - BEL.", "TRUTH"),
        *(
            (f"I will order {order}.", truth)
            for order in ("A BUR - BEL", "A PIC - BEL", "A PIC S F NTH - BEL")
            for truth in ("TRUTH", "LIE")
        ),
    }
    assert not any(to == "GERMANY" and "order" in text for to, text, _ in said)


def test_each_order_knows_what_was_said_of_it():
    game = Game(WEST, WEST_CENTRES).agree("FRANCE", "GERMANY", "peace")
    game.say("FRANCE", "ENGLAND", "Could you order F NTH S A PIC - BEL?")
    game.say("ENGLAND", "FRANCE", "I will order F NTH S A PIC - BEL.", at=1)
    game.say("ENGLAND", "FRANCE", "Could you order A BUR - MUN?").say("FRANCE", "ENGLAND", "I will not order A BUR H.")
    game.say("FRANCE", "GERMANY", "I will order A PIC H.", "LIE").say("FRANCE", "ENGLAND", "I will order A BUR - RUH.")
    game.say("GERMANY", "ENGLAND", "I will order A BEL - HOL.")
    turns = game.turns("FRANCE", 3)
    features = standing_of(turns).order_features(turns.options)

    def marked(column):
        return {order_text(turns.map, order) for order in turns.options[features[:, column] > 0].tolist()}

    assert marked(standing.BACKED) == marked(standing.ASKED_FOR) == {"A PIC - BEL"}
    assert (marked(standing.REQUESTED), marked(standing.DENIED)) == ({"A BUR - MUN"}, {"A BUR H"})
    assert (marked(standing.PROMISED), marked(standing.LIED_ABOUT)) == ({"A BUR - RUH"}, {"A PIC H"})
    assert {text for text in marked(standing.PROMISED_OTHERWISE) if not text.startswith("A BUR")} == {
        "A PIC S A BUR",
        "A PIC S A BUR - BEL",
        "A PIC S A BUR - PAR",
    }
    can_keep = {order_text(turns.map, one): standing_of(turns).can_keep(one) for one in turns.options.tolist()}
    assert (can_keep["A BUR H"], can_keep["A PIC H"]) == (False, True)
    assert all("BEL" in text[-7:] for text in marked(standing.PLACE_FEATURES))  # aimed at a partner
    assert "A BUR - BEL" in marked(standing.PLACE_FEATURES)
    assert not marked(2 * standing.PLACE_FEATURES - 1)  # it never heard what Germany told England


def test_it_remembers_who_kept_their_word():
    game = Game(WEST, WEST_CENTRES).agree("FRANCE", "GERMANY", "peace")
    game.say("ENGLAND", "FRANCE", "I will order F NTH H.").play(GERMANY=["A BEL - PIC"])
    record = standing_of(game.turns("FRANCE", 0)).records
    assert record[game.index("ENGLAND")] == pytest.approx([0.05, 0, 1 / 3, 0, 0, 0, 0])
    assert record[game.index("GERMANY")] == pytest.approx([-1, 0, 0, 0, 0, 1 / 3, 0])


def test_all_that_it_may_say_is_structured_press():
    samples = samples_of(Learner(small_config(*TALKS, "rollout.games=2", "rollout.years=1")), SELF)
    turns, count = samples.turns(), 0
    for turn, last in enumerate(turns.briefings):
        view, options = turns.views[turns.view_index[turn]], turns.take(np.array([turn])).options
        for briefing in last.earlier:
            known = repertoire(turns.map, view, turns.power[turn], briefing)
            for menu in menus(standing.Standing(turns.map, view, turns.power[turn], briefing), options):
                drafts = [option.draft(turns.map) for option in menu[1:]]
                assert {draft.text for draft in drafts} <= {
                    *map(str, known[drafts[0].recipient]),
                    "I refuse an alliance.",
                }
                count += len(drafts)
    assert count > 300


@pytest.mark.parametrize("more", [[], ["algo=grpo", "algo.group_size=2", "algo.horizon=1"], ["env.fog=true"]], ids=str)
def test_the_learner_scores_what_was_said_and_trains_the_heads(more):
    learner = Learner(small_config(*TALKS, "rollout.games=3", "rollout.years=1", *more))
    before, samples = learner.weights["member-0"], samples_of(learner, "liar")
    played = np.flatnonzero(samples.turn["rows"])[::-1]
    micro = micro_batch_of(samples, played)
    assert len(samples.log_prob) > len(samples.row)
    assert micro.score(learner.policy, "member-0").log_prob.tolist() == pytest.approx(micro.samples.log_prob, abs=1e-5)
    row = learner.update({"member-0": samples}, 0)
    assert (row["messages"] > 0, row["dropped_messages"]) == (True, 0)
    assert (learner.weights["member-0"]["press.form_heads"] != before["press.form_heads"]).any()


def test_it_learns_from_the_sentences_that_a_teacher_sent():
    config = small_config(*TALKS, "warm_start.agent=negotiator", "warm_start.turns=7", "env.max_year=1901")
    samples, learner = demonstrations(config), Learner(config)
    turns = samples.turns()
    turn = next(turn for turn, briefing in enumerate(turns.briefings) if briefing.rounds)
    one = micro_batch_of(samples, np.array([turn]))
    last, name = one.turns.briefings[0], turns.map.powers[turns.power[turn]]
    listed = [standing.Standing(turns.map, one.turns.views[0], turns.power[turn], own) for own in last.earlier]
    listed = [menu for own in listed for menu in menus(own, one.turns.options)]
    drafts = [menu[pick].draft(turns.map) for menu, pick in zip(listed, talking._as_taught(one.turns, 0), strict=True)]
    taught, sent = [(own.recipient, own.text) for own in drafts if own], [m for m in last.messages if m.sender == name]
    assert set(taught) <= {(own.recipient, own.text) for own in sent}
    assert [to for to, text in taught if text == "I propose peace."] == [m.recipient for m in sent if not m.round] != []
    before = learner.weights["member-0"]["press.form_heads"]
    list(learner.warm_start(samples))
    assert (learner.weights["member-0"]["press.form_heads"] != before).any()


def test_a_population_that_talks_gets_its_bonus():
    row = one_update(Learner(small_config(*TALKS, "population.size=2", "population.alpha=0.1", "rollout.years=1")))
    assert row["ratio_error"] < 1e-4
    assert row["population_diversity"] > row["population_entropy"]


def test_it_starts_from_a_mute_net_and_without_press_plays_as_that_net():
    config, weights = load_weights("pretrained")
    learner = Learner(
        small_config(*TALKS).model_copy(update={"policy": config.model_copy(update={"talks": True})}), weights
    )
    turns = Engine().turns(Engine().reset(range(5)))[1]
    talker = learner.policy.sampler(learner.weights["member-0"], 0.5)
    assert talker.choose(turns).tolist() == load_player("pretrained").choose(turns).tolist()


@pytest.mark.cluster
def test_a_resumed_run_with_press_reaches_the_same_weights(tmp_path):
    settings = [*TALKS, "rollout.games=2", "rollout.years=1", "league.opponents.negotiator=1"]
    whole = small_run(tmp_path / "whole", *settings, "run.max_updates=2")
    small_run(tmp_path / "parts", *settings, "run.max_updates=1")
    parts = small_run(tmp_path / "parts", *settings, "run.max_updates=2")
    np.testing.assert_equal(load_weights(str(parts.path))[1], load_weights(str(whole.path))[1])


@pytest.mark.cluster
def test_the_shipped_net_does_better_talking_than_muted():
    engine = Engine(max_year=1908, press_rounds=3)  # a peace takes some years to pay
    talking, muted = (
        play_match(engine, load_player(name), BOTS["negotiator"], 56, seed=3).own_centres.mean()
        for name in ("pretrained_press", "muted:pretrained_press")
    )
    assert talking > muted + 0.5


def test_talking_needs_the_shared_architecture():
    with pytest.raises(ConfigError, match=r"policy\.talks needs policy\.architecture=shared"):
        small_config("policy.talks=true")
