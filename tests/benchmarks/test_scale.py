import pytest

from detente.benchmarks import scale


def test_load_is_what_is_offered_over_what_is_carried():
    assert scale.load(10, 2.0, {"replay": 40.0, "driver": 320.0}) == {"replay": 4.0, "driver": 0.5}


@pytest.mark.cluster
def test_every_part_is_measured():
    result = scale.run(0.2)
    assert result["ratio"] == pytest.approx(result["ours"] / result["peer"])
    assert result["ours"] == pytest.approx(result["fragments_per_second"]["replay"] * result["turns_per_fragment"])
    assert list(result["load"]) == ["10", "100", "1000"]
    assert min(result["fragments_per_second"].values()) > 0
