"""The experiment on allies, at a size that shows only its bookkeeping."""

import pytest

from detente.benchmarks.measuring import in_turn, ratio
from experiments.allies import Experiment, mean_and_interval


@pytest.mark.cluster
def test_a_lone_agent_gets_as_many_updates_as_all_members_together(tmp_path):
    small = ["population.size=2", "population.response_after=2", "run.max_updates=3", "league.eval_every=1"]
    experiment = Experiment(tmp_path, [*small, "rollout.games=4", "env.max_year=1901"], games=4, start_updates=1)
    for method in ("self_play", "mep"):
        assert sum(len(row["member_rewards"]) for row in experiment.run(method, 0).metrics()) == 5
    assert experiment.agent("mep", 0).endswith("response")
    assert 0 < experiment.scores("mep", 0, {"other": experiment.agent("self_play", 0)})["other"] < 1


def test_intervals_are_students():
    assert mean_and_interval([1, 2, 3, 4, 5]) == pytest.approx([3, 3 - 1.963, 3 + 1.963], abs=1e-3)


def test_sides_take_turns_so_that_a_steady_drift_cancels():
    speeds = {"a": [], "b": []}
    for drift, side in enumerate(in_turn("ab", 2), 10):
        speeds[side].append(drift * {"a": 3, "b": 1}[side])
    assert ratio("lead", speeds["a"], speeds["b"]) == {"lead": 3, "lead_by_round": [2.73, 3.25]}
