"""What the language model learns on a CPU: `python -m experiments.lm_learning FOLDER` prints the result as JSON.

It trains `experiment=lm_cpu`, and shorter runs without per-order credit and with a warm start, and plays their
checkpoints against the bots. Runs and matches that are finished in FOLDER are not repeated.
"""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from detente.benchmarks.measuring import usable_cores
from detente.cluster.driver import train
from detente.conf.load import load_config
from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.league.matches import play_match
from detente.policies.agents import load_player
from detente.policies.kinds import make_sampler
from detente.policies.process import tune_process
from detente.store.run import RunFolder

PRESET = ["experiment=lm_cpu", "run.final_games=0"]
GAMES, MAX_YEAR, TEMPERATURE, SHORT = 70, 1902, 0.5, 16
ARMS = {
    "order": [],
    "turn": ["algo.credit=turn", f"run.max_updates={SHORT}"],
    "warm": ["warm_start.agent=pretrained_v1", "warm_start.turns=448", f"run.max_updates={SHORT}"],
}


def trained(folder: Path, arm: str) -> RunFolder:
    run, config = RunFolder(folder / arm), load_config([*PRESET, *ARMS[arm], f"run.dir={folder / arm}"])
    if config.run.max_updates not in run.checkpoint_updates():
        train(config)
    return run


def match(folder: Path, name: str, agent: str | None, bot: str) -> dict[str, Any]:
    """The figures of `detente eval`. With no agent, the untrained model plays from the preset's prompt."""
    path = folder / f"{name}-{bot}.json"
    if not path.exists():
        policy = load_config(PRESET).policy
        player = load_player(agent, TEMPERATURE) if agent else make_sampler(policy, None, TEMPERATURE)
        result = play_match(Engine(max_year=MAX_YEAR), player, BOTS[bot], GAMES, seed=0)
        path.write_text(json.dumps(result.summary()))
    summary = json.loads(path.read_text())
    return {"centres": summary["mean_centers"], "interval": summary["intervals"]["mean_centers"]}


def run(folder: Path) -> dict[str, Any]:
    runs, figures = {arm: trained(folder, arm) for arm in ARMS}, {}
    tune_process(usable_cores())
    for arm, one in runs.items():
        seconds = {row["update"]: row["seconds"] for row in one.metrics()}
        for update in (update for update in one.checkpoint_updates() if update % SHORT == 0 or update == max(seconds)):
            found = match(folder, f"{arm}-{update}", str(one.checkpoint_path(update)), "random")
            figures[f"{arm} at {update} vs random"] = found | {"minutes": seconds.get(update, 0) / 60}
    for bot in ("random", "greedy", "dumbbot"):
        figures[f"untrained vs {bot}"] = match(folder, "untrained", None, bot)
    for bot in ("greedy", "dumbbot"):
        figures[f"trained vs {bot}"] = match(folder, "trained", str(runs["order"].path), bot)
    return figures


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with redirect_stdout(sys.stderr):
        result = run(Path(sys.argv[1]).resolve())
    print(json.dumps(result, indent=2))
