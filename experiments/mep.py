"""The paper's MEP beside self-play on a two-player map: `python -m experiments.mep FOLDER` prints JSON.

For each seed it trains a population with the bonus and then its best response, a population without the bonus, and
one self-play agent with the compute of both MEP stages. Finished runs in FOLDER are not trained again.
"""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from detente.cluster.local import connect
from detente.envs.engine.batch import Engine
from detente.league.matches import play_match
from detente.policies.agents import load_player
from detente.store.run import RunFolder

from . import SEAT_NET_PPO
from .allies import last_weights, mean_and_interval, trained

MAP, MAX_YEAR, SEEDS, GAMES = "standard_france_austria", 1905, (0, 1, 2), 100
SIZE, ALPHA, STAGE_ONE, STAGE_TWO = 4, 0.03, 40, 100
SETTINGS = [
    *["experiment=mep", *SEAT_NET_PPO, f"env.map={MAP}", f"env.max_year={MAX_YEAR}"],
    *["policy.width=16", "policy.order_width=16", "policy.seat_layers=1", "algo.learning_rate=0.006"],
    *["rollout.games=24", "league.anchors=[greedy]", "league.eval_games=30", "league.gate_games=2"],
    *["league.min_games=2", "algo.minibatch=128", "population.warm_response=false"],
    *["run.final_games=0", "run.max_staleness=0"],
]
ONE_STAGE = ["population.response_after=null", "population.held_out=0", "league.eval_every=0", "population.alpha=0"]
PASSES = 4  # that a turn costs, in forward passes: one to play it and about three to train on it


def _score(agent: str, opponents: list[str], seed: int) -> float:
    engine, player = Engine(MAP, max_year=MAX_YEAR), load_player(agent)
    return float(np.mean([play_match(engine, player, load_player(one), GAMES, seed).scores for one in opponents]))


def _one_seed(folder: Path, seed: int) -> dict[str, float]:
    def train(name: str, updates: int, *overrides: str) -> RunFolder:
        return trained(folder / f"{name}-{seed}", *SETTINGS, *overrides, f"run.max_updates={updates}")

    stages = [f"population.response_after={STAGE_ONE}", f"league.eval_every={STAGE_ONE // 4}"]
    mep = train("mep", STAGE_ONE + STAGE_TWO, *stages, f"population.alpha={ALPHA}", f"run.seed={seed}")
    # Other seeds, so that these opponents share no first weights or games with the agents that they judge.
    plain = train("no-bonus", STAGE_ONE, *ONE_STAGE, f"run.seed={seed + 100}")
    with_bonus, without = mep.metrics(), plain.metrics()

    # Stage one also scores each turn under the other members, and stage two also plays the opponent's turn.
    population_turns = sum(row["turns"] for row in with_bonus[:STAGE_ONE])
    passes = population_turns * (PASSES + SIZE - 1) + sum(row["turns"] for row in with_bonus[STAGE_ONE:]) * (PASSES + 1)
    updates = round(passes / (PASSES * population_turns / (SIZE * STAGE_ONE)))
    alone = train("self-play", updates, *ONE_STAGE, "population.size=1", f"run.seed={seed}")

    figures = {"self_play_compute_ratio": PASSES * sum(row["turns"] for row in alone.metrics()) / passes}
    for name, rows in (("alpha", with_bonus), ("no_alpha", without)):
        for measure in ("population_entropy", "population_diversity", "entropy"):
            figures[f"{name}/{measure}"] = float(np.mean([row[measure] for row in rows[STAGE_ONE - 10 : STAGE_ONE]]))
    held_out = {
        "held_out_member": [last_weights(mep, f"member-{SIZE - 1}")],
        "other_population": [last_weights(plain, f"member-{number}") for number in range(SIZE)],
        "dumbbot_plus": ["dumbbot_plus"],
    }
    for name, agent in (("response", last_weights(mep, "response")), ("self_play", last_weights(alone, "member-0"))):
        figures |= {f"{name}/{kind}": _score(agent, opponents, seed) for kind, opponents in held_out.items()}
    return figures


def run(folder: Path) -> dict[str, Any]:
    """Each figure's values by seed, and their mean followed by the ends of its 95% interval."""
    with connect():
        by_seed = [_one_seed(folder, seed) for seed in SEEDS]
    columns = {name: [figures[name] for figures in by_seed] for name in by_seed[0]}
    return {name: {"seeds": values, "mean": mean_and_interval(values)} for name, values in columns.items()}


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with redirect_stdout(sys.stderr):
        result = run(Path(sys.argv[1]).resolve())
    print(json.dumps(result, indent=2))
