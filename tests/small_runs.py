"""Settings that make a run small, and a learner whose fragments and updates a test can take one at a time."""

from detente.conf.load import load_config
from detente.learner.algorithms import play_fragment
from detente.learner.update import Learner
from detente.policies.kinds import make_sampler
from detente.rollout.fragments import Plan
from detente.rollout.replay import Replay

SMALL_NET = ["policy.width=8", "policy.board_layers=1", "policy.seat_layers=1", "policy.order_width=8"]


def small_config(*overrides):
    net = [] if "policy=lm" in overrides else SMALL_NET
    return load_config([*net, "rollout.games=7", "rollout.years=2", "population.size=1", *overrides])


class Loop:
    def __init__(self, config, opponent="random"):
        self.config, self.opponent = config, opponent
        self.learner, self.replay, self.tables, self.results = Learner(config), Replay(config), {}, {}

    def sampler(self, member):
        return make_sampler(self.config.policy, self.learner.weights[member], self.config.policy.temperature)

    def fragment(self):
        members, version = self.config.population.members, self.learner.version
        opponent_probs = {member: {self.opponent: 1.0} for member in members}
        plan = Plan(0, version, self.config.env.at(version), opponent_probs, {member: member for member in members})
        fragment, self.tables, self.results = play_fragment(self.config, plan, self.tables, self.sampler)
        return fragment

    def samples(self):
        return self.fragment().samples["member-0"]

    def update(self):
        self.replay.add(self.fragment())
        return self.learner.update(self.replay.take(self.learner.version).samples, progress=0)
