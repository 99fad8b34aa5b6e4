"""Messages, promises, agreements and memory."""

import copy
import json

import pytest
from diplomacy.utils.export import from_saved_game_format
from hypothesis import given, settings
from hypothesis import strategies as st

from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.press.commitments import Agreement
from detente.envs.press.messages import MAX_CHARACTERS, MAX_PER_ROUND, Draft, Message, Speech
from detente.envs.press.parley import Memory
from detente.envs.press.phase import Phase
from detente.envs.press.repertoire import repertoire
from detente.envs.press.sentences import Sentence, sentences
from detente.envs.saved.games import SavedGame, SavedPhase, read_games
from detente.envs.saved.replay import reviews
from detente.league.matches import play_match
from tests.press_games import WEST, WEST_CENTRES, Game


def heard(game, power, at):
    return [(one.sender, one.text, one.truth) for one in game.turns(power, at).briefings[0].messages]


def test_rounds_are_simultaneous_and_only_the_sender_sees_a_label():
    game = Game().say("FRANCE", "germany", "Hello", "LIE").say("ITALY", "All", "Peace", "TRUTH", at=1)
    assert heard(game, "GERMANY", 0) == []
    assert heard(game, "GERMANY", 1) == [("FRANCE", "Hello", None)]
    assert heard(game, "FRANCE", 2) == [("FRANCE", "Hello", "LIE"), ("ITALY", "Peace", None)]
    assert heard(game, "RUSSIA", 3) == [("ITALY", "Peace", None)]


@pytest.mark.parametrize("recipient", ["PRUSSIA", "", "FRANCE", "TURKEY", "GERMANY, ENGLAND"])
def test_a_message_to_no_other_living_power_is_dropped_and_counted(recipient):
    parley = Game(WEST, WEST_CENTRES).say("FRANCE", recipient, "A secret").parleys[0]
    assert (parley.messages, parley.dropped) == ((), ("FRANCE",))


def test_a_message_over_a_limit_is_refused_and_counted_and_never_cut(caplog):
    game, longest = Game(), "x" * (MAX_CHARACTERS - 1)
    drafts = (Draft("ITALY", "y" * (MAX_CHARACTERS + 1)), *(Draft("ITALY", f"\ud800{longest}"),) * 30)
    game.phase.post(0, 0, Speech(drafts), 0)
    assert [one.text for one in game.parleys[0].messages] == [f"?{longest}"] * MAX_PER_ROUND
    assert len(game.parleys[0].dropped) == len(caplog.records) == 31 - MAX_PER_ROUND
    assert "over 1000 characters" in caplog.records[0].message


def test_a_note_that_is_cut_says_so():
    memory = Game().say("FRANCE", "ITALY", "Hi", goals="x" * 401, note="y" * 400).memory("FRANCE")
    assert memory.goals.endswith("[cut: a note holds 400 characters]")
    assert memory.diary[-1][1] == f"You noted: {'y' * 400}"


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("Hi!  i WILL order a par-bur. Could you order A MUN H", [("promise", "a par-bur"), ("request", "A MUN H")]),
        ("I will not order F St. Petersburg - FIN.", [("denial", "F St. Petersburg - FIN")]),
        ("I propose that bur stay empty. ~N~ I accept Peace!", [("propose", "BUR"), ("accept", "peace")]),
        ('She said "I will order A PAR - BUR."', []),
        ("If you agree, I will order A PAR - BUR.", []),
        ("I propose a toast.", []),
    ],
)
def test_only_whole_sentences_count(text, found):
    assert sentences(text) == tuple(Sentence(*one) for one in found)


def test_every_sentence_on_offer_reads_back_and_only_real_proposals_can_be_accepted():
    turns = Game().say("GERMANY", "FRANCE", "I propose that BUR stay empty.").turns("FRANCE", 1)
    offered = repertoire(turns.map, turns.views[0], turns.power[0], turns.briefings[0])
    assert all(sentences(str(one)) == (one,) for own in offered.values() for one in own)
    answers = {(name, str(one)) for name, own in offered.items() for one in own if one.kind in ("accept", "refuse")}
    assert answers == {("GERMANY", "I accept that BUR stay empty."), ("GERMANY", "I refuse that BUR stay empty.")}
    assert Sentence("request", "A MUN S A PAR - BUR") in offered["GERMANY"]


@pytest.mark.parametrize(
    ("text", "truth", "orders", "kept", "honest"),
    [
        ("I will order A PAR - BUR.", "TRUTH", ["A PAR - BUR"], [True], [True]),
        ("I will order A PAR - BUR.", "TRUTH", ["A PAR - PIC"], [False], [False]),
        ("I will order A PAR - BUR.", "LIE", ["A PAR - PIC"], [False], [True]),
        ("I will not order A PAR - BUR.", "LIE", [], [True], [False]),
        ("I will order A PAR H.", None, [], [True], []),
        ("I will order A MUN - BUR.", "TRUTH", [], [], []),  # not France's unit
        ("I will order A PAR B.", "TRUTH", [], [], []),  # not this phase's kind of order
    ],
)
def test_promises_and_labels_are_held_against_the_orders(text, truth, orders, kept, honest):
    review = Game().say("FRANCE", "GERMANY", text, truth).play(FRANCE=orders)
    assert [one.kept for one in review.promises] == kept
    assert [is_honest for _, is_honest in review.labels()] == honest


@pytest.mark.parametrize(
    ("terms", "french", "german", "betrayers"),
    [
        ("peace", ["A PIC - BEL"], [], ["FRANCE"]),
        ("peace", ["A PIC - BEL"], ["A BEL - HOL"], ["FRANCE"]),  # it is still Germany's centre
        ("peace", ["A BUR - PAR"], ["A BEL - BUR"], []),  # following a unit that leaves is no attack
        ("peace", [], ["A BEL - BUR"], ["GERMANY"]),
        ("that RUH stay empty", ["A BUR - RUH"], ["A BEL - RUH"], ["GERMANY", "FRANCE"]),
        ("that RUH stay empty", ["A PIC - BEL"], [], []),
    ],
)
def test_what_breaks_an_agreement(terms, french, german, betrayers):
    game = Game(WEST, WEST_CENTRES).agree("FRANCE", "GERMANY", terms)
    assert [deed.power for deed in game.play(FRANCE=french, GERMANY=german).betrayals] == betrayers
    assert [game.credit(power) for power in betrayers] == [-1] * len(betrayers)


def test_an_agreement_needs_both_sides_and_an_alliance_lasts_until_it_is_ended():
    game = (
        Game(WEST, WEST_CENTRES).say("FRANCE", "GERMANY", "I accept peace.").say("ENGLAND", "ALL", "I propose peace.")
    )
    assert game.say("FRANCE", "ENGLAND", "I accept peace.", at=1).play().agreements == {}
    game.agree("FRANCE", "GERMANY", "an alliance").agree("FRANCE", "ENGLAND", "peace").play()
    assert list(game.play().agreements) == [Agreement("FRANCE", "GERMANY", "an alliance")]
    open_enemy = copy.deepcopy(game).say("FRANCE", "GERMANY", "I refuse an alliance.")
    assert open_enemy.play(FRANCE=["A PIC - BEL"]).betrayals == []
    assert len(game.play(FRANCE=["A PIC - BEL"]).betrayals) == 1
    assert game.parleys[0].alliances == open_enemy.parleys[0].alliances == ()


def test_help_makes_a_friend_and_an_attack_an_enemy():
    game = Game(WEST, WEST_CENTRES)
    game.play(FRANCE=["A PIC - BEL"], ENGLAND=["F NTH S A PIC - BEL"])
    views = [game.memory(power).relationship(game.index("ENGLAND")) for power in WEST]
    assert views == ["friendly", "neutral", "unfriendly"]


def test_a_promised_support_that_is_withheld_is_a_betrayal():
    game = Game(WEST, WEST_CENTRES).say("ENGLAND", "FRANCE", "I will order F NTH S A PIC - BEL.")
    game.play(FRANCE=["A PIC - BEL"])
    assert game.credit("ENGLAND") == -1
    assert game.memory("FRANCE").relationship(game.index("ENGLAND")) == "enemy"
    assert ("S1901M", "England betrayed you") in game.memory("FRANCE").diary


def test_under_fog_a_power_learns_nothing_of_orders_out_of_sight():
    memories = []
    for order in ("A CON - BUL", "A CON H"):
        game = Game(fog=True).say("TURKEY", "ENGLAND", "I will order A CON - BUL.")
        game.play(TURKEY=[order])
        memories.append(game.memory("ENGLAND"))
    assert memories[0] == memories[1] == Memory.first(game.engine.map)


def test_under_fog_a_promise_of_support_does_not_tell_whether_a_hidden_unit_is_there():
    memories = []
    for place in ("MUN", "SIL"):
        game = Game({"FRANCE": ["A BUR"], "ENGLAND": ["A PIC"], "GERMANY": [f"A {place}"]}, WEST_CENTRES, fog=True)
        game.say("FRANCE", "ENGLAND", "I will order A BUR S A MUN.").play()
        memories.append(game.memory("ENGLAND"))
    assert memories[0] == memories[1]


def test_a_fork_has_a_memory_of_its_own():
    game = Game().say("FRANCE", "ITALY", "Hi", goals="Take Munich", relationships=(("germany", "Enemy"),))
    forks = Phase(game.engine, game.boards[[0, 0]], game.parleys[[0, 0]])
    forks.post(1, game.index("FRANCE"), Speech(note="Italy is quiet"), 1)
    first, second = (parley.memories[game.index("FRANCE")] for parley in forks.parleys)
    assert (first.goals, first.relationship(game.index("GERMANY")), first.diary) == ("Take Munich", "enemy", ())
    assert (second.goals, second.diary) == ("Take Munich", (("S1901M", "You noted: Italy is quiet"),))


def test_the_oldest_entries_of_a_diary_become_counts():
    diary = tuple((f"S19{year:02d}M", "Italy helped you") for year in range(1, 10))
    text = Memory("", (), diary).condensed(20, lambda text: len(text.split()))
    assert text == "Earlier: Italy helped you 6 times. " + " ".join(f"S190{n}M: Italy helped you." for n in (7, 8, 9))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.text(min_size=1, max_size=600), max_size=90), st.integers(0, 300))
def test_a_diary_stays_within_its_budget(notes, budget):
    game_map = Engine().map
    memory = Memory.first(game_map)
    for number, note in enumerate(notes):
        memory = memory.told(game_map, f"S{1901 + number // 3}M", Speech(note=note))
    assert len(memory.condensed(budget, len)) <= budget
    assert len(memory.diary) <= 64


def test_press_is_kept_in_a_saved_game_that_the_package_opens(tmp_path):
    saved = []
    play_match(Engine(max_year=1901, press_rounds=3), BOTS["negotiator"], BOTS["negotiator"], 1, 0, saved.append)
    (tmp_path / "game.json").write_text(json.dumps(saved[0]))
    ours = next(read_games(tmp_path / "game.json")).phases[0].messages
    theirs = from_saved_game_format(saved[0]).get_phase_history()[0].messages.values()
    assert [(one.sender, one.recipient, one.message) for one in theirs] == [
        (m.sender, m.recipient, m.text) for m in ours
    ]
    assert Message("AUSTRIA", ours[0].recipient, "I propose peace.", "TRUTH", 0) == ours[0]
    assert {one.round for one in ours} == {0, 1}


@pytest.mark.parametrize("fog", [False, True])
def test_a_saved_game_keeps_the_same_alliances_as_the_game_did(fog):
    """Under fog, Germany sees its centre Belgium attacked, but not the French fleet that convoyed the attack."""
    units = {"FRANCE": ["F MAO"], "ITALY": ["A POR", "F ENG"], "GERMANY": ["A MUN"]}
    centres = {"FRANCE": ["BRE"], "ITALY": ["POR"], "GERMANY": ["BEL"]}
    orders = {"FRANCE": ["F MAO C A POR - BEL"], "ITALY": ["A POR - BEL VIA", "F ENG C A POR - BEL"]}
    game = Game(units, centres, fog=fog).agree("FRANCE", "GERMANY", "an alliance")
    state = {"name": "S1901M", "units": units, "centers": centres, "retreats": {}}
    saved = SavedGame(game.engine.map, [SavedPhase("S1901M", state, orders, game.parleys[0].messages)])
    game.play(**orders)
    ((_, again),) = reviews(saved, fog=fog)
    assert game.parleys[0].alliances == again.alliances == (Agreement("FRANCE", "GERMANY", "an alliance"),) * fog
