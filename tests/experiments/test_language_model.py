"""The benchmarks of prompts and of the recipe's stages, on a tiny model."""

import numpy as np
import pytest

from experiments import lm_stages, prompts
from tests.small_runs import small_run
from tests.tiny_model import build_tiny_model


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return [f"policy.model={build_tiny_model(tmp_path_factory.mktemp('model'))}", "env.max_year=1901"]


@pytest.mark.cluster
def test_each_format_is_scored_on_turns_before_it_is_trained_on_them(small):
    figures = [prompts.measure(4, [*small, "rollout.games=4", settings]) for settings in prompts.FORMATS]
    assert len({tuple(one["nats_per_order"]) for one in figures}) == 4
    assert all(min(one["nats_per_order"]) > 0 and one["orders_per_second"] > 0 for one in figures)


@pytest.mark.cluster
def test_the_stages_play_the_same_games_and_their_gain_is_paired(small, tmp_path):
    settings = ["experiment=lm_games", "policy=lm", *small, "rollout.games=2", "distil.updates=1", "algo.draws=1"]
    settings += ["distil.learning_rate=0.5"]
    run = small_run(tmp_path, *settings, "run.max_updates=2", "run.checkpoint_every=1", "algo.learning_rate=0.5")
    figures = lm_stages.compare(run, games=7)
    scores = {stage: run.read_json(f"evals/stage-{stage}.json")["scores"] for stage in lm_stages.STAGES}
    assert scores["untrained"] != scores["distilled"] != scores["grpo"]
    gain = np.subtract(scores["grpo"], scores["distilled"])
    reach = 2.446911851145 * gain.std(ddof=1) / 7**0.5  # Student's t for six degrees of freedom
    assert figures["paired_gain"] == pytest.approx([gain.mean(), gain.mean() - reach, gain.mean() + reach], abs=1e-9)
