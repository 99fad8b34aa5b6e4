import copy

import pytest

import detente
from detente.envs.adapters import TextEnv
from detente.envs.errors import InputError


def block(*orders):
    return "<orders>\n" + "\n".join(orders) + "\n</orders>"


def test_a_year_pays_its_centres_its_outcome_and_its_mistakes():
    env = TextEnv(max_year=1901, map="standard_france_austria", reward={"victory": 0, "centres": 1, "survival": 0})
    prompts = env.reset(seed=0)
    assert [message["role"] for message in prompts["FRANCE"]] == ["system", "user"]
    assert "A MAR - SPA" in prompts["FRANCE"][1]["content"]
    spring = f"<think>{block('A MAR - PIE')}</think>{block('Marseilles to Spain', 'A PAR - MUN', 'F BRE H')}"
    prompts, rewards = env.step({"FRANCE": spring, "AUSTRIA": "I resign."})
    # A game of one year has five phases, so a turn with no legal order costs a fifth.
    assert rewards["FRANCE"] == pytest.approx({"year": 0, "game": 0, "validity": -1 / 15, "diplomacy": 0})
    assert rewards["AUSTRIA"]["validity"] == pytest.approx(-1 / 5)
    prompts, rewards = env.step({"FRANCE": block("A SPA H", "A PAR H", "F BRE H"), "AUSTRIA": ""})
    assert prompts == {}
    assert rewards["FRANCE"] == pytest.approx({"year": 1 / 18, "game": 4 / 18, "validity": 0, "diplomacy": 0})
    with pytest.raises(InputError, match="Call reset"):
        env.step({})


def test_a_message_reaches_its_recipient_alone_in_the_next_round():
    env = TextEnv(["ENGLAND", "FRANCE", "ITALY"], "negotiator", press_rounds=2)
    silence = dict.fromkeys(env.reset(seed=0), "")
    said = "<think>To Italy: a secret</think>\nTo England: Tea?\nTo Germany: I propose an alliance."
    prompts, _ = env.step(silence | {"FRANCE": said})
    texts = {power: messages[1]["content"] for power, messages in prompts.items()}
    assert 'France to you: "Tea?"' in texts["ENGLAND"]
    assert "Tea?" not in texts["ITALY"]
    assert "secret" not in "".join(texts.values())
    text = env.step(silence)[0]["FRANCE"][1]["content"]
    assert 'Germany to you: "I accept an alliance."' in text or 'Germany to you: "I refuse an alliance."' in text
    assert text.endswith("Write your orders.")


def test_an_unusable_round_is_silence_and_makes_the_turn_invalid():
    env = TextEnv(max_year=1901, map="standard_france_austria", press_rounds=1)
    env.reset(seed=0)
    prompts, _ = env.step({"FRANCE": "Hm.\nTo Austria: Vienna will be mine.\nNo, hide that.", "AUSTRIA": ""})
    assert "will be mine" not in prompts["AUSTRIA"][1]["content"]
    holds = {"FRANCE": block("A PAR H", "A MAR H", "F BRE H"), "AUSTRIA": block("A VIE H", "A BUD H", "F TRI H")}
    assert {power: own["validity"] for power, own in env.step(holds)[1].items()} == {"FRANCE": -1 / 5, "AUSTRIA": 0}
    env.step(dict.fromkeys(holds, "No message."))
    assert env.step(holds)[1]["FRANCE"]["validity"] == 0


@pytest.mark.parametrize("settings", [{}, {"fog": True, "press_rounds": 1}], ids=str)
def test_a_fork_plays_the_same_game_to_its_end_and_the_centres_lost_add_up(settings):
    def finish(env, prompts):
        seen, total = [], 0
        while prompts:
            prompts, rewards = env.step({"AUSTRIA": ""})
            seen, total = [*seen, prompts], total + rewards["AUSTRIA"]["year"]
        return seen, total

    env = TextEnv(["austria"], detente.load_agent("pretrained_v1"), max_year=1915, **settings)
    prompts = env.reset(seed=1)
    forked, played = finish(copy.deepcopy(env), prompts), finish(env, prompts)
    assert forked == played
    assert played[1] == pytest.approx(-3 / 18)


def test_bad_input_is_refused_and_leaves_the_game_as_it_was():
    for arguments, complaint in [
        ({"powers": "FRANCE"}, "a list"),
        ({"powers": ["SPAIN"]}, "SPAIN"),
        ({"flat": True}, "flat"),
        ({"press_rounds": 99}, "press_rounds"),
    ]:
        with pytest.raises(InputError, match=complaint):
            TextEnv(**arguments)
    env = TextEnv(["FRANCE"])
    env.reset(seed=0)
    for replies in ({}, {"FRANCE": None}, {"FRANCE": "", "ITALY": ""}):
        with pytest.raises(InputError, match="one string for each of FRANCE"):
            env.step(replies)
    assert "Fall 1901" in env.step({"FRANCE": ""})[0]["FRANCE"][1]["content"]
