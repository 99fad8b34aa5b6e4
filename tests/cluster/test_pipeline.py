"""The driver's queue of fragments, with calls that a test answers by hand in place of Ray."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from detente.actors.faults import Faults
from detente.actors.rollout import Played
from detente.actors.supervision import Learners, Rollouts
from detente.cluster import pipeline
from detente.conf.load import load_config
from detente.learner.update import LearnerState
from detente.rollout.fragments import Plan


class Call:
    """Stands for Ray's reference to a call's result."""

    def __init__(self, *arguments, **result):
        self.arguments = arguments
        vars(self).update(result)


class Run:
    def __init__(self, staleness):
        config = load_config(["rollout.actors=2", f"run.max_staleness={staleness}"])
        self.plays, self.updates, faults = [], [], Faults(9, lambda *_: None)
        actor = SimpleNamespace(
            warm_up=SimpleNamespace(remote=lambda: Call(result="node")),
            start=SimpleNamespace(remote=lambda *_: Call(result="node")),
            play_on=SimpleNamespace(remote=self._play_on),
            update=SimpleNamespace(remote=self._update),
        )
        self.learners = Learners(1, lambda _: actor, 1, LearnerState(0, {}, {}), faults, 0)
        workers = Mock(learners=self.learners, rollouts=Rollouts(2, lambda: actor, faults), nodes=Mock(draining=()))
        training = Mock(config=config, state=Mock(games={}))
        training.plan = lambda slot, _: Plan(slot, self.learners.state.version, config.env, {}, {})
        self.pipeline = pipeline.Pipeline(training, workers, Mock())
        self.step()

    def _play_on(self, shared, slot, games):
        self.plays.append(Call(slot, games))
        return len(self.plays) - 1, self.plays[-1]

    def _update(self, fragments, *_):
        self.updates.append(Call(*fragments))
        return self.updates[-1]

    def step(self):
        try:
            return self.pipeline.step()
        except TimeoutError:
            return None

    def finish(self, *numbers):
        """End these fragments, which are numbered as they began."""
        for number in numbers:
            self.plays[number].result = Played({"after": number}, {"of": number}, 10, 0, [], None)
            self.step()

    def learn(self, lost=None):
        self.updates[-1].result = lost or ({"dropped_stale": 0}, LearnerState(self.learners.state.version + 1, {}, {}))
        update = self.step()
        self.step()
        return update and (update[0]["dropped_stale"], [results["of"] for _, results in update[1]])


@pytest.fixture(autouse=True)
def _no_ray(monkeypatch):
    def ready(calls, _):
        if not (answered := [call for call in calls if hasattr(call, "result")]):
            raise TimeoutError
        return answered

    monkeypatch.setattr(pipeline, "_ready", ready)
    monkeypatch.setattr("ray.get", lambda calls: calls.result if type(calls) is Call else [c.result for c in calls])
    monkeypatch.setattr("ray.put", lambda value: value)


def test_a_lost_fragment_alone_is_played_again_from_the_same_games_and_keeps_its_place():
    run = Run(staleness=0)
    run.finish(1, 0)
    assert (run.updates[-1].arguments, run.learn()) == ((0, 1), (0, [0, 1]))
    run.finish(2, 3)
    assert run.learn(lost={0}) is None
    assert [call.arguments for call in run.plays[2:]] == [(0, None), (1, None), (0, {"after": 0})]
    run.finish(4)
    assert (run.updates[-1].arguments, run.learn()) == ((4, 3), (0, [4, 3]))


def test_a_lost_fragment_whose_games_have_gone_on_is_dropped_and_counted():
    run = Run(staleness=1)
    run.finish(0, 1)
    run.learn(lost={0})
    assert [call.arguments for call in run.plays[2:]] == [(0, None), (1, None)]
    run.finish(2)
    assert run.learn() == (10, [0, 2, 1])


def test_a_fragment_that_comes_too_late_is_dropped_and_counted():
    run = Run(staleness=1)
    for _ in range(2):  # slot 0 plays both fragments of two updates
        begun = len(run.updates)
        while len(run.updates) == begun:
            run.finish(max(number for number, call in enumerate(run.plays) if call.arguments[0] == 0))
        assert run.learn()[0] == 0
    run.finish(1)
    while len(run.updates) == 2:
        run.finish(len(run.plays) - 1)
    dropped, played = run.learn()
    assert (dropped, played[0], 1 in run.updates[-1].arguments) == (10, 1, False)
