"""What each stage of `experiment=lm_games` adds: `python -m experiments.lm_stages RUN [STAGE...]` prints JSON.

The untrained model, the distilled one and the run's last weights play the same games against six `dumbbot`. Matches are
kept in the run's `evals/`, so stages can be played side by side, and none is played twice. A run that distils
nothing has `run.init_from` as its distilled model.
"""

import json
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from detente.conf.schema import Config
from detente.envs.bots import BOTS
from detente.league.evaluator import evaluation_engine
from detente.league.matches import play_match
from detente.league.results import CONFIDENCE
from detente.policies.agents import DEFAULT_TEMPERATURE, load_player
from detente.policies.kinds import make_sampler
from detente.store.history import latest_settings
from detente.store.run import RunFolder

STAGES = ("untrained", "distilled", "grpo")
GAMES = 140


def match(run: RunFolder, config: Config, stage: str, games: int) -> dict[str, Any]:
    name = f"evals/stage-{stage}.json"
    if kept := run.read_json(name):
        return kept
    if stage == "untrained":
        player = make_sampler(config.policy, None, DEFAULT_TEMPERATURE)
    elif stage == "distilled" and config.run.init_from and not config.distil.updates:
        player = load_player(config.run.init_from)  # type: ignore[assignment]
    else:
        update = config.distil.updates if stage == "distilled" else max(run.checkpoint_updates())
        player = load_player(str(run.checkpoint_path(update)))  # type: ignore[assignment]
    result = play_match(evaluation_engine(config), player, BOTS["dumbbot"], games, seed=0)
    run.write_json(name, figures := result.summary() | {"scores": result.scores.tolist()})
    return figures


def compare(run: RunFolder, stages: Sequence[str] = STAGES, games: int = GAMES) -> dict[str, Any]:
    manifest = run.manifest()
    assert manifest
    matches = {stage: match(run, latest_settings(manifest, run).config(), stage, games) for stage in stages}
    figures: dict[str, Any] = {
        stage: {key: [one[key], *one["intervals"][key]] for key in ("sum_of_squares", "mean_centers")}
        for stage, one in matches.items()
    }
    if {"distilled", "grpo"} <= matches.keys():
        gain = np.subtract(matches["grpo"]["scores"], matches["distilled"]["scores"])
        figures["paired_gain"] = [gain.mean(), *stats.ttest_1samp(gain, 0).confidence_interval(CONFIDENCE)]
    return figures


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(STAGES):
        sys.exit(__doc__)
    print(json.dumps(compare(RunFolder(sys.argv[1]), sys.argv[2:] or STAGES), indent=2))
