"""The experiment on MEP, at a size that shows only its bookkeeping."""

import pytest

from detente.benchmarks.measuring import in_turn, ratio
from experiments.mep import Experiment, mean_and_interval


@pytest.mark.cluster
def test_a_lone_agent_gets_as_many_updates_as_all_members_together(tmp_path):
    small = ("population.response_after=2", "run.max_updates=3", "league.eval_every=1", "rollout.games=2")
    experiment = Experiment(tmp_path, "allies", (*small, "env.max_year=1901", "league.eval_games=2"), games=4)
    for method in ("self_play", "mep"):
        assert sum(len(row["member_rewards"]) for row in experiment.run(method, 0).metrics()) == 7
    assert experiment.agents("mep", 0)[-1].endswith("response")
    assert 0 < experiment.score("mep", 0, "greedy") < 1


def test_intervals_are_students():
    assert mean_and_interval([1, 2, 3, 4, 5]) == pytest.approx([3, 3 - 1.963, 3 + 1.963], abs=1e-3)


def test_sides_take_turns_so_that_a_steady_drift_cancels():
    speeds = {"a": [], "b": []}
    for drift, side in enumerate(in_turn("ab", 2), 10):
        speeds[side].append(drift * {"a": 3, "b": 1}[side])
    assert ratio("lead", speeds["a"], speeds["b"]) == {"lead": 3, "lead_by_round": [2.73, 3.25]}
