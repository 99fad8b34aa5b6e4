"""Press in the `diplomacy` package's games: from a loaded agent, and from a user's class."""

import diplomacy
import numpy as np
import pytest

from detente.conf.plugins import PluginError
from detente.envs.bots import BOTS
from detente.envs.press.phase import Speaker
from detente.policies import load_agent
from detente.policies.agents import Agent
from detente.policies.plugins import BatchPlugin, TalkingBatchPlugin, TalkingPlugin
from tests.press_games import Game


def send(game, sender, recipient, text):
    game.add_message(
        diplomacy.Message(sender=sender, recipient=recipient, phase=game.current_short_phase, message=text)
    )


def speak(agent, game, power):
    said = agent.speak(game, power)
    for message in said:
        game.add_message(message)
    return [(one.recipient, one.message) for one in said]


def test_an_agent_answers_once_and_keeps_what_it_agreed():
    game, agent = diplomacy.Game(), load_agent("diplomat:pretrained?samples=4&candidates=4")
    assert agent.speak(game, "france")
    assert not game.messages
    send(game, "RUSSIA", "FRANCE", "I propose that GAL stay empty.")
    send(game, "RUSSIA", "GERMANY", "I propose peace.")
    assert [one for one in speak(agent, game, "FRANCE") if one[0] == "RUSSIA"] == [
        ("RUSSIA", "I accept that GAL stay empty.")
    ]
    assert not any(speak(agent, game, "FRANCE") for _ in range(3))
    send(game, "FRANCE", "GERMANY", "I will order A PAR - GAS.")
    assert "A PAR - GAS" in agent.orders(game, "FRANCE")


def test_it_remembers_a_betrayal_from_the_games_history():
    def answer(orders):
        game = diplomacy.Game()
        send(game, "RUSSIA", "FRANCE", "I propose that GAL stay empty.")
        send(game, "FRANCE", "RUSSIA", "I accept that GAL stay empty.")
        game.set_orders("RUSSIA", orders)
        game.process()
        send(game, "RUSSIA", "FRANCE", "I propose peace.")
        return dict(speak(load_agent("negotiator"), game, "FRANCE"))["RUSSIA"]

    assert (answer([]), answer(["A WAR - GAL"])) == ("I accept peace.", "I refuse peace.")


def test_who_cannot_talk_says_nothing():
    game = diplomacy.Game()
    assert [load_agent(name).speak(game, "FRANCE") for name in ("dumbbot", "muted:negotiator")] == [[], []]
    game.draw()
    assert load_agent("negotiator").speak(game, "FRANCE") == []


def test_a_loaded_agent_still_plays_batches():
    turns = Game().turns("FRANCE", 0)
    assert TalkingBatchPlugin("py:a:b", load_agent("negotiator")).speak(turns) == BOTS["negotiator"].speak(turns)


class Echo:
    def speak(self, game, power):
        return [(one.sender, f"You said: {one.message}") for one in game.messages.values() if one.recipient == power]

    def orders(self, game, power):
        return ["A PAR - BUR"] if len(game.messages) == 2 else []


def test_a_users_class_hears_only_its_own_press_and_answers():
    game = Game().say("ITALY", "FRANCE", "Hello", at=1).say("ITALY", "GERMANY", "A secret")
    game.phase.play([(TalkingPlugin("py:a:b", Echo), np.arange(7)[None] == game.index("FRANCE"))])
    assert [one.text for one in game.phase.messages(0) if one.sender == "FRANCE"] == ["You said: Hello"]
    assert game.boards["owner"][0, game.engine.map.index["BUR"]] == game.index("FRANCE")


@pytest.mark.parametrize("said", ["Hello", None, ["Hi"], [("ITALY", 3)]])
def test_what_is_no_message_is_refused(said):
    plugin = TalkingPlugin("py:a:b", type("Bad", (), {"speak": lambda *_: said}))
    with pytest.raises(PluginError, match="must speak in a list"):
        plugin.speak(Game().turns("FRANCE", 0))


def test_a_second_game_with_the_same_id_begins_at_the_first_round():
    agent, (first, second) = load_agent("negotiator"), (diplomacy.Game(game_id="x") for _ in range(2))
    opening = speak(agent, first, "FRANCE")
    assert opening
    assert speak(agent, first, "FRANCE") != opening
    assert speak(agent, second, "FRANCE") == opening


def test_a_loaded_class_is_shown_no_other_powers_press():
    def everything(_, game, __):
        phases = (*game.message_history.values(), game.messages)
        return [("ITALY", one.message) for messages in phases for one in messages.values()]

    game, agent = diplomacy.Game(), Agent(TalkingPlugin("py:a:b", type("Nosy", (), {"speak": everything})), 0)
    for season in ("Spring", "Fall"):
        game.process() if season == "Fall" else None
        send(game, "ITALY", "RUSSIA", "A secret")
        send(game, "ITALY", "FRANCE", season)
    assert [one.message for one in agent.speak(game, "FRANCE")] == ["Spring", "Fall"]
    assert [len(game.messages), len(game.message_history.last_value())] == [2, 2]


def test_a_wrapped_player_keeps_its_need_of_history_and_its_silence():
    wrapped = BatchPlugin("py:a:b", load_agent("search:pretrained_v2"))
    assert (wrapped.needs_history, isinstance(wrapped, Speaker)) == (True, False)
    with pytest.raises(PluginError, match="must give a Speech"):
        TalkingBatchPlugin("py:a:b", type("Bad", (), {"speak": lambda *_: [[]]})()).speak(Game().turns("FRANCE", 0))
