"""Games with press, in which a test says what each power writes and orders."""

import numpy as np

from detente.envs.engine.batch import Engine
from detente.envs.press.messages import Draft, Speech
from detente.envs.press.phase import Phase, new_parleys
from detente.envs.submission import submit
from tests.lm_turns import position

# Germany stands in Belgium, where France can attack it and England can help.
WEST = {"FRANCE": ["A PIC", "A BUR"], "ENGLAND": ["F NTH"], "GERMANY": ["A BEL"]}
WEST_CENTRES = {"FRANCE": ["PAR", "BRE"], "ENGLAND": ["LON"], "GERMANY": ["BEL"]}


class Game:
    def __init__(self, units=None, centres=None, phase="S1901M", **rules):
        self.engine = Engine(**{"press_rounds": 3, **rules})
        self.boards = self.engine.reset([0]) if units is None else position(phase, units, centres or {})
        self.parleys = new_parleys(1)
        self.phase = Phase(self.engine, self.boards, self.parleys)

    def say(self, sender, recipient, text, truth=None, at=0, **private):
        self.phase.post(0, self.index(sender), Speech((Draft(recipient, text, truth),), **private), at)
        return self

    def agree(self, one, other, terms):
        return self.say(one, other, f"I propose {terms}.").say(other, one, f"I accept {terms}.", at=1)

    def play(self, **orders):
        """The review of a movement phase. Retreats and winters that follow are played without orders."""
        self.phase.orders[0], refused = submit(self.engine.map, self.boards[0], orders)
        assert not refused
        self.phase.adjudicate()
        review = self.phase.minutes[0].review
        while self.boards["phase"][0] not in (0, 2) and not self.boards["done"][0]:
            Phase(self.engine, self.boards, self.parleys).adjudicate()
        self.phase = Phase(self.engine, self.boards, self.parleys)
        return review

    def index(self, power):
        return self.engine.map.power_index(power)

    def turns(self, power, at):
        return self.phase.turns((np.arange(7) == self.index(power))[None], at)[1]

    def memory(self, power):
        return self.parleys[0].all_memories(self.engine.map)[self.index(power)]

    def credit(self, power):
        return self.parleys[0].credit[self.index(power)]
