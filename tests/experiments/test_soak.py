import pytest

from experiments.soak import ALLOWED, verdict

CLEAN = {"status": 0, "left": [], "hardware": {}}


def samples(kind, figures_at):
    flat = {one: {"driver": 50} for one in ALLOWED}
    return [
        {"update": update, "minutes": update, "history": 1, "figures": flat | {kind: figures_at(update)}}
        for update in range(100)
    ]


@pytest.mark.parametrize("kind", ALLOWED)
def test_a_leak_fails_and_a_cache_that_fills_or_a_spike_does_not(kind):
    def failures(figures_at):
        return verdict(samples(kind, figures_at), CLEAN)[1]

    assert failures(lambda update: {"actor": update}) == [f"actor: {kind} rose from 37.0 to 86.5."]
    assert failures(lambda update: {"late": 50} if update > 60 else {}) == [f"late: {kind} rose from 0.0 to 50.0."]
    assert failures(lambda update: {"actor": min(10 * update, 200) + 900 * (update == 90)}) == []


def test_a_run_that_failed_left_something_or_is_too_short_is_not_flat():
    flat = samples("threads", lambda _: {})
    assert verdict(flat, CLEAN | {"status": 1, "left": ["ray-x"]})[1] == [
        "The run ended with status 1.",
        "It left ray-x behind.",
    ]
    assert verdict(flat, None)[1] == ["The run has not ended."]
    assert verdict(flat[:8], CLEAN)[1] == ["There are too few samples."]
