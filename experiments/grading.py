"""Whether regret ranks agents as whole games do: `python -m experiments.grading [AGENT...]`.

The bots and the shipped nets take part, with any agents that are named, such as `pretrained_lm` and `hf:MODEL`. Each
orders the same positions, and plays the same games against six of one opponent. For neighbours in the games' ranking,
it also gives the turns of each kind after which their paired 95% interval would leave out zero.
"""

import itertools
from typing import Annotated

import numpy as np
import torch
import typer
from scipy import stats

from detente.envs.board import Array
from detente.envs.engine.batch import Engine
from detente.league.grading import GRADER, Grader, grading_positions
from detente.league.matches import play_match
from detente.policies.agents import load_player

from .search import Timed

BOTS = ("first", "random", "greedy", "dumbbot_dipnet", "dumbbot", "dumbbot_plus")
NETS = ("pretrained_human", "pretrained_v1", "pretrained_v2", "pretrained")


def samples_to_part(leads: Array) -> float:
    """How many paired samples make the mean lead 1.96 standard errors. It is infinite if there is no lead."""
    return float((1.96 * leads.std(ddof=1) / leads.mean()) ** 2) if leads.mean() > 0 else np.inf


def main(
    more: Annotated[list[str] | None, typer.Argument()] = None,
    vs: str = "dumbbot",
    grader: str = GRADER,
    positions: int = 200,
    games: int = 200,
    seed: int = 0,
    max_year: int = 1910,
) -> None:
    torch.set_num_threads(1)
    exam, table = Grader(turns := grading_positions(positions, seed), grader), load_player(vs)
    regrets, scores, length = {}, {}, {}
    for name in (*BOTS, *NETS, *(more or ())):
        player = load_player(name)
        regrets[name] = np.array([one.regret for one in exam.grade(player.choose(turns))])
        match = play_match(Engine(max_year=max_year), timed := Timed(player), table, games, seed)
        scores[name], length[name] = match.scores, timed.turns / games
        interval = np.round(match.summary()["intervals"]["sum_of_squares"], 3)
        print(f"{name}: regret {regrets[name].mean():.4f}, score {scores[name].mean():.3f} {interval}", flush=True)
    means = [[-one.mean() for one in regrets.values()], [one.mean() for one in scores.values()]]
    print(f"Spearman's rank correlation: {stats.spearmanr(*means).statistic:.3f}")
    for worse, better in itertools.pairwise(sorted(scores, key=lambda name: scores[name].mean())):
        graded = samples_to_part(regrets[worse] - regrets[better])
        played = samples_to_part(scores[better] - scores[worse]) * (length[better] + length[worse]) / 2
        print(f"{better} over {worse}: {graded:,.0f} graded turns each, or {played:,.0f} turns of whole games")


if __name__ == "__main__":
    typer.run(main)
