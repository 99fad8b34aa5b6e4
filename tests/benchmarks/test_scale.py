import pytest

from detente.benchmarks import scale


@pytest.mark.cluster
def test_every_part_runs_and_its_rate_goes_into_the_right_figure(monkeypatch):
    """An actor plays 2 fragments a second, so 10 nodes of 8 actors offer 160. An update has 8 fragments here."""
    calls_per_second = {"play": 2, "replay": 50, "learn": 4, "driver": 40, "peer": 160, "store": 100, "adapter": 3}
    rates, timed = iter(calls_per_second.values()), scale._rate

    def rate(*arguments):
        assert timed(*arguments) > 0
        return next(rates)

    monkeypatch.setattr(scale, "_rate", rate)
    monkeypatch.setattr(scale, "SLOTS", 8)
    monkeypatch.setattr(scale, "_SETTINGS", [*scale._SETTINGS, "rollout.games=7", "rollout.stagger=false"])
    result = scale.run(1e-6)
    carried = {"rollout_actor": 2, "learner_core": 4, "driver": 320, "replay": 50, "model_store": 800}
    assert result["fragments_per_second"] == carried
    assert (result["ratio"], result["adapter_megabytes_per_second"]) == (0.25, 222)
    assert result["ours"] / 320 == result["peer"] / 1280 == result["turns_per_fragment"] > 0
    assert result["load"]["10"] == {"learner_core": 40, "driver": 0.5, "model_store": 0.2}
    assert (list(result["load"]), result["load"]["1000"]["driver"]) == (["10", "50", "100", "1000"], 50)
