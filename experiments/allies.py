"""Play beside allies that were never met: `python -m experiments.allies FOLDER GAMES [SEED...]` prints JSON.

For each seed one net learns the game of `experiment=teams` by self-play, and goes on from there in four ways, with
equal updates. Each agent then plays beside two bots, a net that imitates the people in the saved GAMES, and the four
agents of the next seed. With seeds it only trains those, so that several can train side by side. Nothing that FOLDER
holds is done again.
"""

import itertools
import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

import detente
from detente.conf.league import RESPONSE
from detente.conf.load import load_config
from detente.envs.board import Array
from detente.league.evaluator import evaluation_engine, openings
from detente.league.matches import play_match
from detente.league.results import CONFIDENCE, MatchResult
from detente.policies.agents import MEMBERS, load_player
from detente.policies.process import using_threads
from detente.store.run import RunFolder

SEEDS, GAMES = (0, 1, 2, 3, 4), 140
BOTS = ("dumbbot", "greedy")
COMMON = (
    *("experiment=teams", "cluster=none", "run.threads=1", "run.final_games=0"),
    *("population.response_after=20", "run.max_updates=100", "league.eval_every=10"),
)
_NO_BONUS = ("population.alpha=0", "population.disagreement=0")
_ALONE = (*_NO_BONUS, "population.size=1", "population.response_after=null", "league.eval_every=0")
_START = (*_ALONE, "algo.entropy=0.012", "algo.final_learning_rate=0.5")
START_UPDATES = 250
METHODS = {
    "self_play": _ALONE,
    "matched_entropy": (*_ALONE, "algo.entropy=0.02"),
    "population": _NO_BONUS,
    "mep": (),
}
_IMITATION = (
    *("experiment=selfplay", "cluster=none", "run.threads=1", "run.final_games=0", "league.eval_every=0"),
    *("warm_start.turns=10000", "warm_start.epochs=8", "warm_start.minibatch=32", "warm_start.learning_rate=2e-3"),
    *("run.max_updates=1", "algo.learning_rate=1e-9"),  # a run takes at least one update
)


class Experiment:
    def __init__(
        self, folder: Path, overrides: Sequence[str] = (), games: int = GAMES, start_updates: int = START_UPDATES
    ) -> None:
        self.folder, self.settings, self.games, self.start_updates = folder, [*COMMON, *overrides], games, start_updates
        self.config = load_config(self.settings)
        self.engine, self.stage_one = evaluation_engine(self.config), self.config.population.response_after or 0

    def start(self, seed: int) -> str:
        """The net from which every method of a seed starts."""
        settings = [*self.settings, *_START, f"run.seed={seed}", f"run.max_updates={self.start_updates}"]
        return last_weights(trained(self.folder / f"start-{seed}", *settings), "member-0")

    def run(self, method: str, seed: int) -> RunFolder:
        """A lone agent gets an update for each that any member of a population gets."""
        config = self.config
        settings = [*self.settings, *METHODS[method], f"run.seed={seed}", f"run.init_from={self.start(seed)}"]
        if load_config(settings).population.size == 1:
            updates = (config.run.max_updates or 0) + (config.population.size - 1) * self.stage_one
            settings.append(f"run.max_updates={updates}")
        return trained(self.folder / f"{method}-{seed}", *settings)

    def agent(self, method: str, seed: int) -> str:
        run = self.run(method, seed)
        return last_weights(run, RESPONSE if RESPONSE in run.metrics()[-1]["member_rewards"] else "member-0")

    def imitator(self, saved_games: Path) -> str:
        return last_weights(
            trained(self.folder / "human", *_IMITATION, f"warm_start.games=[{saved_games}]"), "member-0"
        )

    def match(self, agent: str, ally: str, seed: int) -> MatchResult:
        rivals = load_player(self.config.league.rivals)
        return play_match(self.engine, load_player(agent), rivals, self.games, seed, ally=load_player(ally))

    def scores(self, method: str, seed: int, allies: dict[str, str]) -> dict[str, float]:
        """The team's score beside each ally. Every method plays the same games."""
        run, agent = self.run(method, seed), self.agent(method, seed)
        known = run.read_json("evals/allies.json") or {}
        for name in allies.keys() - known.keys():
            known[name] = float(self.match(agent, allies[name], seed).scores.mean())
            run.write_json("evals/allies.json", known)
        return {name: known[name] for name in allies}

    def members(self, method: str, seed: int) -> dict[str, float]:
        """How far apart a population's members end, and how well each plays beside itself."""
        run = self.run(method, seed)
        if known := run.read_json("evals/members.json"):
            return known
        rows, agents = (
            run.metrics()[: self.stage_one],
            [last_weights(run, one) for one in self.config.population.members],
        )
        matches = [self.match(agent, agent, seed) for agent in agents]
        books = [openings(self.engine, load_player(agent), self.games) for agent in agents]
        powers = list(itertools.chain(*self.config.env.teams))
        figures = {
            **{key: np.mean([row[key] for row in rows[-10:]]) for key in ("disagreement", "population_entropy")},
            "score": np.mean([match.scores for match in matches]),
            "openings": np.mean([len({tuple(book[power][0]["orders"]) for book in books}) for power in powers]),
            "bonus_share": sum(row["mep_seconds"] for row in rows) / sum(row["learner_seconds"] for row in rows),
        }
        run.write_json("evals/members.json", figures)
        return figures

    def figures(self, saved_games: Path, seeds: Sequence[int] = SEEDS) -> dict[str, Any]:
        """Each figure is a mean over the seeds, and then the ends of its interval."""
        strangers = {bot: bot for bot in BOTS} | {"human": self.imitator(saved_games)}
        result: dict[str, Any] = {}
        unseen = {}
        for method in METHODS:
            by_seed = []
            for seed, other in zip(seeds, [*seeds[1:], seeds[0]], strict=True):
                allies = strangers | {f"{kind}-{other}": self.agent(kind, other) for kind in METHODS}
                by_seed.append(list(self.scores(method, seed, allies | {"itself": self.agent(method, seed)}).values()))
            table, rows = np.array(by_seed), [self.run(method, seed).metrics() for seed in seeds]
            unseen[method] = table[:, :-1].mean(axis=1)
            result[method] = {
                "beside": dict(zip([*strangers, *METHODS, "itself"], map(mean_and_interval, table.T), strict=True)),
                "unseen": mean_and_interval(unseen[method]),
                "seconds": mean_and_interval([own[-1]["seconds"] for own in rows]),
                "entropy": mean_and_interval([np.mean([row["entropy"] for row in own[-10:]]) for own in rows]),
            }
        for method in ("population", "mep"):
            measured = [self.members(method, seed) for seed in seeds]
            result[method]["members"] = {key: mean_and_interval([one[key] for one in measured]) for key in measured[0]}
        result["mep_less"] = {one: mean_and_interval(unseen["mep"] - unseen[one]) for one in METHODS if one != "mep"}
        return result


def trained(folder: Path, *settings: str) -> RunFolder:
    """Train a run in this folder, unless it has already reached its last update."""
    run = RunFolder(folder)
    if (load_config(list(settings)).run.max_updates or 0) not in run.checkpoint_updates():
        detente.train(*settings, f"run.dir={folder}")
    return run


def last_weights(run: RunFolder, member: str) -> str:
    """The member's folder in the run's last checkpoint, which loads as an agent."""
    return str(run.checkpoint_path(max(run.checkpoint_updates())) / MEMBERS / member)


def mean_and_interval(values: Sequence[float] | Array) -> list[float]:
    """The mean over the seeds, and then the ends of Student's interval for it."""
    mean, reach = np.mean(values), stats.t.ppf((1 + CONFIDENCE) / 2, len(values) - 1) * stats.sem(values)
    return [float(mean), float(mean - reach), float(mean + reach)]


if __name__ == "__main__":
    if len(sys.argv) < 3 or not all(map(str.isdigit, sys.argv[3:])):
        sys.exit(__doc__)
    experiment = Experiment(Path(sys.argv[1]).resolve())
    with redirect_stdout(sys.stderr), using_threads(1):
        for chosen, name in itertools.product(map(int, sys.argv[3:]), METHODS):
            experiment.run(name, chosen)
        found = {} if sys.argv[3:] else experiment.figures(Path(sys.argv[2]).resolve())
    print(json.dumps(found, indent=2))
