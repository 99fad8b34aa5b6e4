import pytest

from detente.benchmarks import scale


@pytest.mark.cluster
def test_every_part_runs_and_its_rate_goes_into_the_right_figure(monkeypatch):
    """An actor plays 2 fragments a second, so 10 nodes of 8 actors offer 160. Replay and the store work in eights."""
    calls_per_second = {"play": 2, "learn": 4, "replay": 5, "conveyor": 20, "fetch": 100, "adapter": 3, "driver": 320}
    rates, timed = iter(calls_per_second.values()), scale._rate

    def rate(work, seconds):
        assert timed(work, seconds) > 0
        return next(rates)

    monkeypatch.setattr(scale, "_rate", rate)
    result = scale.run(0.001)
    carried = {"rollout_actor": 2, "learner_core": 4, "driver": 320, "replay": 40, "model_store": 800}
    assert result["fragments_per_second"] == carried
    assert (result["ratio"], result["adapter_megabytes_per_second"]) == (0.25, 222)
    assert result["ours"] / 40 == result["peer"] / 160 == result["turns_per_fragment"] > 0
    assert result["load"]["10"] == {"learner_core": 40, "driver": 0.5, "replay": 4, "model_store": 0.2}
    assert (list(result["load"]), result["load"]["1000"]["replay"]) == (["10", "100", "1000"], 400)
