"""MEP among strangers: `python -m experiments.mep FOLDER STRANGER [rivals|allies]` prints JSON.

Each seed trains three ways from `pretrained_human`, with equal updates: self-play, a population with no bonus, and MEP.
One of a population's members starts from the imitator and the others from their own seeds. They share tables, and then
a best response meets their snapshots. Each agent plays strangers as `rivals`, or beside them as `allies`. STRANGER is a
net that imitates other games than `pretrained_human` does. Nothing that FOLDER holds is done again.
"""

import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

import detente
from detente.conf.load import load_config
from detente.envs.board import Array
from detente.league.evaluator import evaluation_engine, openings
from detente.league.matches import play_match
from detente.league.results import CONFIDENCE
from detente.policies.agents import MEMBERS, load_player
from detente.policies.process import using_threads
from detente.store.run import RunFolder

SEEDS, STRANGERS = {"rivals": range(10), "allies": range(5)}, ("dumbbot", "pretrained_v1")
COMMON = (
    *("experiment=mep", "cluster=none", "run.threads=1", "run.final_games=0", "rollout.games=14", "env.max_year=1908"),
    *("population.size=3", "population.fresh=2", "population.held_out=0", "population.response_after=32"),
    *("run.max_updates=96", "league.eval_every=8", "league.eval_games=7", "league.anchors=[greedy]"),
    *("league.gate_games=0", "run.init_from=pretrained_human", "algo.learning_rate=2e-3", "algo.entropy=0.02"),
)
GAMES = {
    "rivals": (),
    "allies": (
        *("env.teams=[[ENGLAND,FRANCE],[AUSTRIA,ITALY]]", "policy.sees_ally=true", "league.rivals=greedy"),
        *("league.mixed=0", "rollout.scatter=0"),
    ),
}
METHODS = {
    "self_play": ("population.size=1", "population.fresh=0", "population.response_after=null", "population.alpha=0"),
    "population": ("population.alpha=0",),
    "mep": (),
}


class Experiment:
    def __init__(self, folder: Path, game: str, overrides: Sequence[str] = (), games: int = 140) -> None:
        self.folder, self.settings, self.games = folder / game, [*COMMON, *GAMES[game], *overrides], games
        self.game, self.config = game, load_config(self.settings)
        self.engine = evaluation_engine(self.config)

    def run(self, method: str, seed: int) -> RunFolder:
        """A lone agent gets an update for each that any member of a population gets."""
        population, updates = self.config.population, self.config.run.max_updates or 0
        updates += (population.size - 1) * (population.response_after or 0) * (method == "self_play")
        run = RunFolder(self.folder / f"{method}-{seed}")
        if updates not in run.checkpoint_updates():
            own = f"run.seed={seed}", f"run.max_updates={updates}", f"run.dir={run.path}"
            detente.train(*self.settings, *METHODS[method], *own)
        return run

    def agents(self, method: str, seed: int) -> list[str]:
        """The last weights of each member. The method's own agent is the last of them."""
        run, members = self.run(method, seed), load_config([*self.settings, *METHODS[method]]).members
        return [str(run.checkpoint_path(max(run.checkpoint_updates())) / MEMBERS / member) for member in members]

    def score(self, method: str, seed: int, stranger: str) -> float:
        """Every method plays the same games."""
        run, agent, other = self.run(method, seed), load_player(self.agents(method, seed)[-1]), load_player(stranger)
        if stranger not in (known := run.read_json("evals/strangers.json") or {}):
            rivals = load_player(self.config.league.rivals) if self.engine.teams else other
            known[stranger] = float(play_match(self.engine, agent, rivals, self.games, seed, ally=other).scores.mean())
            run.write_json("evals/strangers.json", known)
        return float(known[stranger])

    def favourite_openings(self, method: str, seed: int) -> float:
        """How many different ones the members have, in the mean over the powers."""
        books = [openings(self.engine, load_player(one), 30) for one in self.agents(method, seed)[:-1]]
        return float(np.mean([len({tuple(book[power][0]["orders"]) for book in books}) for power in books[0]]))

    def figures(self, strangers: Sequence[str]) -> dict[str, Any]:
        """Each figure is a mean over the seeds, and then the ends of its interval."""
        seeds = SEEDS[self.game]
        scores = np.array([[[self.score(way, seed, one) for one in strangers] for way in METHODS] for seed in seeds])
        means, result = dict(zip(METHODS, scores.mean(axis=2).T, strict=True)), dict[str, Any]()
        for number, method in enumerate(METHODS):
            result[method] = {
                "by_stranger": dict(zip(strangers, map(mean_and_interval, scores[:, number].T), strict=True)),
                "score": mean_and_interval(means[method]),
                "seconds": mean_and_interval([self.run(method, seed).metrics()[-1]["seconds"] for seed in seeds]),
            }
            if method != "mep":
                result[method]["lead_of_mep"] = mean_and_interval(means["mep"] - means[method])
            if method != "self_play":
                result[method]["openings"] = mean_and_interval([self.favourite_openings(method, one) for one in seeds])
        return result


def mean_and_interval(values: Sequence[float] | Array) -> list[float]:
    """The mean over the seeds, and then the ends of Student's interval for it."""
    mean, reach = np.mean(values), stats.t.ppf((1 + CONFIDENCE) / 2, len(values) - 1) * stats.sem(values)
    return [float(mean), float(mean - reach), float(mean + reach)]


if __name__ == "__main__":
    if len(sys.argv) < 3 or set(sys.argv[3:]) - GAMES.keys():
        sys.exit(__doc__)
    with redirect_stdout(sys.stderr), using_threads(1):
        experiments = {game: Experiment(Path(sys.argv[1]).resolve(), game) for game in sys.argv[3:] or GAMES}
        found = {game: one.figures([sys.argv[2], *STRANGERS]) for game, one in experiments.items()}
    print(json.dumps(found, indent=2))
