"""Press as people, language models and DAIDE bots write it."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.notation import order_text
from detente.envs.press.commitments import province_of_order, read_commitments, understand
from detente.envs.press.messages import Message
from detente.envs.saved.games import read_games
from detente.envs.saved.replay import reviews
from tests.press_games import Game

GAMES = Path(__file__).parents[3] / "shared" / "games" / "webdiplomacy"
ENGINE = Engine()
OPENING = ENGINE.reset([0])[0]
BUR, SPA, MAO = (f"I will order {order}." for order in ("A PAR - BUR", "A MAR - SPA", "F BRE - MAO"))
PIC = "I will order A PAR - PIC."
NOT_BUR = "I will not order A MAR - BUR or A PAR - BUR."


def talk(*texts, other="GERMANY"):
    """The last text is France's, and the two take turns, one round each."""
    pairs = [("FRANCE", other), (other, "FRANCE")]
    return [Message(*pairs[(len(texts) - 1 - n) % 2], text, round=n) for n, text in enumerate(texts)]


def understood(*texts, other="GERMANY"):
    return [str(one) for one in understand(ENGINE.map, OPENING, talk(*texts, other=other))[-1]]


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("I will order A PAR - BUR and A MAR - SPA.", [BUR, SPA]),
        ("I will order A PAR - BUR; A MAR - SPA, and F BRE - MAO this spring.", [BUR, SPA, MAO]),
        ("I'll be ordering `A PAR-BUR`, **A MAR -> SPA** & F BRE \N{RIGHTWARDS ARROW} MAO", [BUR, SPA, MAO]),
        ("**I will order A PAR - BUR.**", [BUR]),
        ("- I will order A PAR - BUR\n- I will order A MAR - SPA", [BUR, SPA]),
        ("My orders this turn:\n\n1. A PAR - BUR (to guard the east)\n2. **A MAR - SPA**: a free centre", [BUR, SPA]),
        ("Here are my moves:\n* A PAR - BUR\n* F BRE - MAO\nYours should be:\n* A MUN - RUH", [BUR, MAO]),
        ("I will order the following:\n```\nA PAR - BUR\nA MAR - SPA\n```", [BUR, SPA]),
        ("## My orders\n- A PAR - BUR\n- A MAR - SPA", [BUR, SPA]),
        ("I will:\n- move Paris to Burgundy\n- send my fleet to the Mid-Atlantic Ocean", [BUR, MAO]),
        ("My plan is A PAR - BUR, A MAR - SPA.", [BUR, SPA]),
        ("Dear Kaiser, as agreed I\u2019m moving my army from Paris into Burgundy to keep order.", [BUR]),
        ("To confirm, I am going to order A PAR - BUR - nothing personal.", [BUR]),
        ('I can confirm that I will order "A PAR - BUR".', [BUR]),
        ("I commit to ordering A PAR - BUR while moving F BRE to MAO.", [BUR, MAO]),
        ("I plan to move A MAR to SPA so that I can take Portugal next year.", [SPA]),
        ("I will move A PAR - BUR this spring and take Belgium in the fall.", [BUR]),
        ("I will move A PAR - BUR, then A MAR - SPA.", [BUR]),
        ("I'll order A PAR - BUR, and if you like we can talk more.", [BUR]),
        ("My army in Paris will move to Burgundy, and Brest is heading to MAO.", [BUR, MAO]),
        ("France will order A PAR - BUR.", [BUR]),
        ("Confirmed: A PAR - BUR.", [BUR]),
        ("im taking spain", [SPA]),
        ("I'll support A PAR - BUR with A MAR.", ["I will order A MAR S A PAR - BUR."]),
        ("I will order A MAR to support your A MUN into BUR.", ["I will order A MAR S A MUN - BUR."]),
        ("I'll support you into Bur from Paris", ["I will order A PAR S A MUN - BUR."]),
        ("I'll support your move to Burgundy.", ["I will order A MAR S A MUN - BUR or A PAR S A MUN - BUR."]),
        ("I won't move to Burgundy or Piedmont.", [NOT_BUR, "I will not order A MAR - PIE."]),
        ("I promise to stay out of Bur.", [NOT_BUR]),
        ("I'm not moving to the English Channel, but I will move to MAO.", ["I will not order F BRE - ENG.", MAO]),
        ("Locked in! A PAR - BUR (a guard for 1902), F BRE goes to MAO.", [BUR, MAO]),
        ("My orders are locked as promised\u2014A PAR\u2011BUR, F BRE\u2011MAO.", [BUR, MAO]),
        ("I'll look south: A MAR to SPA, F BRE to MAO, A PAR hold or GAS.", [SPA, MAO]),
        ("Good. Here's my Spring plan:\n\n- A MAR \u2192 SPA (for Portugal in 1902)\n- F BRE \u2192 MAO", [SPA, MAO]),
        ("My fleet sails Brest-MAO this turn.", [MAO]),
        ("Confirming my move to Burgundy with A PAR.", [BUR]),
        ("I am ordering A PAR-BUR with A MAR supporting.", [BUR, "I will order A MAR S A PAR - BUR."]),
        ("I'll move Paris to Burgundy, supported by Marseilles.", [BUR, "I will order A MAR S A PAR - BUR."]),
        ("France will move its fleet into the Mid-Atlantic Ocean.", [MAO]),
        ("I'll stay friendly and take Spain.", [SPA]),
        ("I will take Spain and will not enter Burgundy.", [SPA, NOT_BUR]),
        *((text, [NOT_BUR]) for text in ("No moves to BUR from me.", "We will not enter BUR.", "I'll avoid Burgundy.")),
        ("I have no immediate plans to advance on Burgundy.", [NOT_BUR]),
        ("I will keep F BRE out of the Channel.", ["I will not order F BRE - ENG."]),
        ("I am proposing a non\u2011aggression pact.", ["I propose peace."]),
        ("France opens S1901 with A PAR->BUR, A MAR->SPA.", [BUR, SPA]),
        ("We will secure Spain. Moving A PAR->BUR this turn to guard the east.", [SPA, BUR]),
        ("I am moving to secure Burgundy and Spain.", ["I will order A MAR - BUR or A PAR - BUR.", SPA]),
        ("The plan is PAR-BUR with MAR S PAR-BUR.", [BUR, "I will order A MAR S A PAR - BUR."]),
        ("I'll avoid any moves toward BUR/PIE.", [NOT_BUR, "I will not order A MAR - PIE."]),
        ("I'm moving aggressively into Spain.", [SPA]),
        ("I plan A PAR - BUR. A MAR moving to SPA to support a push on Portugal.", [BUR, SPA]),
        ("My move to Spain is a necessity.", [SPA]),
        ("F BRE - MAO, no moves into BUR.", [MAO, NOT_BUR]),
        *((f"I will {words} Burgundy.", [NOT_BUR]) for words in ("not move any units to", "keep my armies out of")),
        ("I'll move Paris to Picardy, not Burgundy.", [PIC]),
        ("I'm moving Paris to Picardy and not to Burgundy or Gascony.", [PIC]),
        ("I'll move Paris to Picardy rather than Burgundy.", [PIC]),
        ("I won't move to Burgundy, just Picardy.", [NOT_BUR]),
        ("I'll move to Burgundy. No wait, I'll move Paris to Picardy.", [PIC]),
        ("I'll take Spain and Burgundy. Forget Burgundy.", [SPA]),
        ("Will you support me into Bur from Paris?", ["Could you order A MUN S A PAR - BUR?"]),
        ("Please move Munich to Ruhr.", ["Could you order A MUN - RUH?"]),
        ("Would you mind supporting me into Bur from Paris?", ["Could you order A MUN S A PAR - BUR?"]),
        ("I will order A PAR - BUR. Can you order A MUN - RUH?", [BUR, "Could you order A MUN - RUH?"]),
        ("Peace?", ["I propose peace."]),
        ("Hi! Shall we be allies?", ["I propose an alliance."]),
        ("I suggest a truce and a DMZ in Burgundy.", ["I propose peace.", "I propose that BUR stay empty."]),
        ("Let's keep Bur and Ruhr empty", ["I propose that BUR stay empty.", "I propose that RUH stay empty."]),
        ("bur DMZ?", ["I propose that BUR stay empty."]),
        ("Our alliance is over.", ["I refuse an alliance."]),
    ],
)
def test_plain_words_are_understood(text, meant):
    assert understood(text) == meant


@pytest.mark.parametrize(
    "text",
    [
        "If you agree, I will order A PAR - BUR.",
        "I will order A PAR - BUR and A MAR - SPA if you leave Munich.",
        "I will order A PAR - BUR, but only if you leave Munich.",
        "I will order A PAR - BUR, provided that you leave Munich.",
        "If you agree:\n- I will order A PAR - BUR\n- A MAR - SPA",
        "If you agree, I will order:\n- A PAR - BUR",
        "I will order A PAR - BUR or A PAR - PIC.",
        "I will probably order A PAR - BUR.",
        "I might move to Burgundy. I could order A MAR - SPA. I think I will order F BRE - MAO.",
        "Next turn, I will order A PAR - BUR.",
        "I will order A PAR - BUR and A MAR - SPA in the fall.",
        "My orders for F1901M:\n- A PAR - BUR",
        "Last turn I ordered A PAR - BUR.",
        "Should I move to Burgundy? I'll move to Spain?",
        'Italy wrote "I will order A PAR - BUR".',
        "England said: I will move to Picardy.",
        "> I will order A PAR - BUR.",
        "I will order A MUN - BUR and A BER - KIE.",
        "Italy will take Spain.",
        "Options:\n- A PAR - BUR\n- A PAR - PIC",
        "## Options\nA PAR - BUR\nA MAR - SPA",
        "I suggest this plan: A PAR - BUR, A MUN - RUH.",
        "Italy fears A MAR - PIE, A PAR - BUR.",
        "A PAR - BUR?",
        "My offer: I take Burgundy, and you keep Munich.",
        "We will take Burgundy together.",
        "I am advancing A PAR toward BUR/PIC.",
        "I can't leave Paris empty and take Burgundy.",
        "Your army will move to Burgundy. Italy's fleet is sailing to the Channel.",
        "Germany will move to Burgundy and take Spain.",
        "A PAR - BUR would be a mistake.",
        "I will hold my tongue, and I will take care.",
        "Could you not move to Burgundy?",
        "Can we make peace with Italy?",
        *(f"{asks} move to Burgundy?" for asks in ("Will you", "Would you", "Do you", "Do you think you can")),
        "Picardy, not Burgundy.",
        "Will you attack me in Burgundy?",
        "Leave Munich and I'll move to Picardy.",
        "Stay out of Ruhr or I'll take Burgundy.",
        "Peace sounds good, but let me think.",
        *(f"I'll move to Burgundy{words}." for words in (", I guess", " only after you leave", " for your support")),
        "I'll take a pic.",
        "I will order A PAR - BUR. If you leave Munich.",
        "If you agree:\nI will order A PAR - BUR.",
        "I accept peace. But only if you leave Munich.",
        "I'll move to Burgundy, just kidding.",
        "I accept.",
    ],
)
def test_what_is_conditional_quoted_or_for_later_binds_nobody(text):
    assert understood(text) == []


PEACE_AND_DMZ = "I propose peace. I propose that BUR stay empty."
ASK = "Could you order A PAR - BUR?"


@pytest.mark.parametrize(
    ("asked", "reply", "meant"),
    [
        *(
            ("I propose peace.", reply, ["I accept peace."])
            for reply in ("I accept.", "yes", "Agreed!", "Deal.", "OK, sounds good", "Thanks, I accept your offer.")
        ),
        *(("I propose peace.", reply, ["I refuse peace."]) for reply in ("No.", "No thanks", "Sorry, I must decline.")),
        *(
            ("I propose peace.", reply, [])
            for reply in ("Yes, if you leave Munich.", "OK, but not yet.", "I accept?", "No idea.", "Sure. But later.")
        ),
        *(
            ("I propose peace.", f"{yes} {rest}", [])
            for yes in ("OK,", "Sure.", "Yes,", "Sounds good.")
            for rest in ("let me think about it.", "I'll get back to you.", "we will see.", "just kidding.")
        ),
        *((ASK, reply, []) for reply in ("Yes, I got your message.", "No, Italy has said nothing.", "OK. Why?")),
        ("I propose peace.", "Agreed! Good luck in the east.", ["I accept peace."]),
        (PEACE_AND_DMZ, "I accept.", ["I accept peace.", "I accept that BUR stay empty."]),
        (PEACE_AND_DMZ, "Yes, I agree to the DMZ.", ["I accept that BUR stay empty."]),
        (PEACE_AND_DMZ, "Yes to peace, but no DMZ in Bur.", ["I refuse that BUR stay empty.", "I accept peace."]),
        (ASK, "Sure, will do.", [BUR]),
        (ASK, "No.", ["I will not order A PAR - BUR."]),
        (ASK, "OK, I'll move to Spain instead.", [SPA]),
        (f"I propose peace. {ASK}", "I accept.", ["I accept peace."]),
    ],
)
def test_a_short_reply_answers_what_was_asked(asked, reply, meant):
    assert understood(asked, reply) == meant


def test_a_yes_answers_only_what_was_heard_and_said_last():
    proposal = Message("ENGLAND", "FRANCE", "I propose peace.")
    assert understand(ENGINE.map, OPENING, [proposal, Message("FRANCE", "ENGLAND", "Yes.")])[1] == ()
    assert understood("I propose peace.", "Hm.", "Is Italy with you?", "Yes.") == []
    assert understood("I propose peace.", "Hm.", "Is Italy with you?", "I accept.") == ["I accept peace."]


def test_the_negotiator_answers_plain_words():
    game = Game({"FRANCE": ["A MAR"], "ITALY": ["A TUS"]}, {"FRANCE": ["MAR"], "ITALY": ["ROM", "VEN", "NAP"]})
    game.say("ITALY", "FRANCE", "I propose peace.")
    game.say("FRANCE", "ITALY", "I accept. Could you support Marseilles to Piedmont?", at=1)
    (speech,) = BOTS["negotiator"].speak(game.turns("ITALY", 2))
    assert [draft.text for draft in speech.drafts] == ["I will order A TUS S A MAR - PIE."]


@pytest.mark.parametrize(
    ("text", "orders", "kept"),
    [
        ("I'll move to Burgundy.", ["A PAR - BUR"], True),
        ("I'll move to Burgundy.", ["A MAR - BUR"], True),
        ("I'll move to Burgundy.", ["A MAR - SPA"], False),
        ("I'll stay out of Burgundy.", ["A PAR - BUR"], False),
        ("I'll stay out of Burgundy.", ["A PAR - PIC"], True),
        ("I'm staying in Marseilles.", ["A MAR S A PAR - BUR"], True),
        ("I'm staying in Marseilles.", ["A MAR - PIE"], False),
    ],
)
def test_a_promise_that_names_no_unit_is_judged_by_all_of_them(text, orders, kept):
    assert [one.kept for one in Game().say("FRANCE", "GERMANY", text).play(FRANCE=orders).promises] == [kept]


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        *((f"I will {words}.", []) for words in ("go to war", "go to War with Turkey", "take both", "move to BOTH")),
        *((text, []) for text in ("I AM GOING TO WAR", "I won't go to war with you.", "Could you support both?")),
        *((f"I will move Moscow {words}.", ["I will order A MOS - WAR."]) for words in ("to WAR", "to War", "- war")),
        ("i will order war - gal", ["I will order A WAR - GAL."]),
    ],
)
def test_an_everyday_word_is_a_province_only_where_it_is_written_as_one(text, meant):
    for pair in [("RUSSIA", "GERMANY"), ("GERMANY", "RUSSIA")][: 1 if meant else 2]:
        assert list(map(str, understand(ENGINE.map, OPENING, [Message(*pair, text)])[0])) == meant


def broken(*texts):
    """France writes the texts, but Germany those that begin with `G: `. Then every unit holds."""
    game = Game(press_rounds=8)
    for number, text in enumerate(texts):
        pair = ("GERMANY", "FRANCE") if text.startswith("G: ") else ("FRANCE", "GERMANY")
        game.say(*pair, text.removeprefix("G: "), at=number)
    return [order_text(ENGINE.map, one.statement.order) for one in game.play().promises if not one.kept]


@pytest.mark.parametrize("promise", [BUR, "I'm moving Paris to Burgundy."])
@pytest.mark.parametrize(
    "later",
    [
        *("Scratch that.", "Never mind!", "I take that back.", "I withdraw my promise.", "Forget Burgundy."),
        *("Sorry, change of plans.", "I've changed my mind.", "On second thought, no.", "Ignore my last message."),
        *("Actually, I'll stay home.", "Picardy instead.", "I can't do that after all.", "No promises, though."),
        *("I won't be able to move to Burgundy.", "I'm not sure about Burgundy.", "I'm no longer going to Bur."),
        *("Sorry, I need Paris at home.", "Sorry, can't do it.", "I've decided against it.", "Or maybe Picardy."),
        *("If you leave Munich?", "But only if you help me.", "As long as Italy is quiet.", "Unless Italy attacks."),
        *("I will not order A PAR - BUR.", "I will order A PAR H.", "I take back what I said about A PAR - BUR."),
    ],
)
def test_a_promise_that_is_taken_back_is_not_broken(promise, later):
    assert broken(promise, "G: Hello.", later) == []


@pytest.mark.parametrize(
    "later",
    [
        *("Don't forget that.", "I haven't changed my mind.", "No change of plans.", "Italy changed plans."),
        *("Did you change your mind?", "Actually, Italy is lying.", "I don't trust Italy any more."),
        *("If you attack me I will fight.", "If you like, we can talk.", "Actually, I'll also hold Brest."),
        *(
            "If they do that I fight.",
            "I can't reach Belgium.",
            "G: Never mind.",
            "G: No need.",
            "G: I won't support you.",
        ),
    ],
)
def test_other_talk_leaves_a_promise_standing(later):
    assert broken("I'm moving Paris to Burgundy.", later) == ["A PAR - BUR"]


def test_a_withdrawal_reaches_only_its_own_promise_and_listener():
    assert broken(f"{BUR} {SPA}", "Forget Spain.") == broken(BUR, SPA, "Scratch that.") == ["A PAR - BUR"]
    assert broken(f"{BUR} {SPA}", "Actually, I'll hold Paris instead.") == ["A MAR - SPA"]
    game = Game().say("FRANCE", "GERMANY", BUR).say("FRANCE", "ITALY", f"Change of plans. {PIC}", at=1)
    assert [one.kept for one in game.play(FRANCE=["A PAR - PIC"]).promises] == [False, True]
    at_once = Game().say("FRANCE", "GERMANY", BUR).say("FRANCE", "GERMANY", PIC)
    assert [one.kept for one in at_once.play(FRANCE=["A PAR - PIC"]).promises] == [False, True]


def test_help_that_is_declined_or_refused_releases_the_promise_that_rested_on_it():
    helps, asks = "I'll support you into Bur from Paris.", "I'll move Paris to Bur. Can you support me to Burgundy?"
    assert (broken(helps, "G: Thanks!"), broken(asks)) == (["A PAR S A MUN - BUR"], ["A PAR - BUR"])
    for reply in ("G: No need.", "G: Next turn then.", "G: I don't need your support.", "I can't support you, sorry."):
        assert broken(helps, reply) == []
    for reply in ("G: No.", "G: I won't support you in.", "G: I will not support you to Burgundy."):
        assert broken(asks, reply) == []


@pytest.mark.parametrize("later", ["I refuse peace.", "Our truce is over.", "Sorry, I changed my mind."])
def test_an_agreement_that_is_called_off_before_the_orders_does_not_stand(later):
    found = read_commitments(ENGINE.map, OPENING, talk("I propose peace.", "I accept.", "Good.", later))
    assert found.agreements == {}


@pytest.mark.skipif(not GAMES.is_dir(), reason="needs the shared games")
@pytest.mark.parametrize(
    ("name", "phases"), [("434119", ["S1903M", "F1903M"]), ("445034", ["F1902M", "F1903M"]), ("447784", [])]
)
def test_only_promises_that_stood_are_broken_in_people_s_games(name, phases):
    game = next(read_games(next(GAMES.glob(f"game_{name}_*.json"))))
    assert [phase.name for phase, one in reviews(game) if one for _, kept in one.promises if not kept] == phases


def daide(*texts):
    found = read_commitments(ENGINE.map, OPENING, talk(*texts))
    said = [
        f"{one.sender} {sentence}" for one, own in zip(talk(*texts), found.understood, strict=True) for sentence in own
    ]
    return [one for one in said if " will " in one], [one.terms for one in found.agreements]


@pytest.mark.parametrize(
    ("arrangement", "promises", "terms"),
    [
        ("XDO ((FRA AMY PAR) MTO BUR)", [f"FRANCE {BUR}"], []),
        ("XDO ((FRA FLT BRE) MTO ECH)", ["FRANCE I will order F BRE - ENG."], []),
        ("XDO ((FRA AMY MAR) SUP (GER AMY MUN) MTO BUR)", ["FRANCE I will order A MAR S A MUN - BUR."], []),
        ("XDO ((GER AMY MUN) HLD)", ["GERMANY I will order A MUN H."], []),
        ("NOT (XDO ((FRA AMY PAR) MTO BUR))", ["FRANCE I will not order A PAR - BUR."], []),
        ("AND (PCE (FRA GER)) (XDO ((FRA AMY PAR) MTO BUR))", [f"FRANCE {BUR}"], ["peace"]),
        ("ALY (GER FRA) VSS (ENG)", [], ["an alliance"]),
        ("DMZ (FRA GER) (BUR ECH)", [], ["BUR", "ENG"]),
        ("PCE (GER ITA)", [], []),
        ("ORR (XDO ((FRA AMY PAR) MTO BUR)) (XDO ((FRA AMY PAR) HLD))", [], []),
    ],
)
def test_a_daide_proposal_binds_only_once_it_is_accepted(arrangement, promises, terms):
    proposal = f"PRP ({arrangement})"
    assert daide(proposal, f"YES ({proposal})") == (promises, terms)
    assert daide(proposal, f"REJ ({proposal})") == daide(proposal, "HUH (PRP)") == ([], [])


def test_a_daide_fact_is_a_promise_unless_it_is_passed_on():
    fact = "FCT (XDO ((FRA AMY PAR) MTO BUR))"
    assert daide(fact)[0] == daide(f"FRM (FRA) (GER) ({fact})")[0] == [f"FRANCE {BUR}"]
    assert read_commitments(ENGINE.map, OPENING, talk(fact, "", f"CCL ({fact})")).statements == []
    assert daide(f"FRM (ITA) (FRA) ({fact})")[0] == daide("FCT " + "(" * 5000)[0] == []


WORDS = re.findall("[^ ]+", "I will not order A PAR - BUR support you to and , : ? \n * fleet Spain if yes DMZ PRP (")


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(st.one_of(st.text(max_size=30), st.lists(st.sampled_from(WORDS)).map(" ".join)), min_size=1, max_size=3)
)
def test_any_text_is_read_without_error_and_binds_only_its_sender_s_units(texts):
    for one in read_commitments(ENGINE.map, OPENING, talk(*texts)).statements:
        commander = one.message.recipient if one.kind == "request" else one.message.sender
        assert OPENING["owner"][province_of_order(ENGINE.map, one.order)] == ENGINE.map.power_index(commander)
