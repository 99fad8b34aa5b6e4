"""A small real run's folder, made without Ray."""

import gzip
import json

from detente.league.evaluator import evaluate
from detente.league.state import League
from detente.learner.run.state import RunState, pack
from detente.learner.update import Learner
from detente.store.run import RunFolder
from tests.small_runs import play, sampler_of, small_config

MARKUP = '<img src=x onerror="alert(1)"></script><b>bold</b>'


def make_run(path, *overrides):
    league = ["league.anchors=[random]", "league.eval_games=14", "league.gate_games=7", "league.min_games=7"]
    settings = ["population.size=2", "env.max_year=1902", "run.save_games=1", f"run.notes={MARKUP}"]
    config, state = small_config(*league, *settings, *overrides), League()
    learner, games = Learner(config), None
    with RunFolder(path).open(config) as run:
        for update in (1, 2):
            fragment, games, results = play(learner, games=games)
            row = learner.update(fragment.samples, 0)
            run.append_metrics({"update": update, "seconds": 30 * update, "games": 14, **row})
            saved = json.dumps(results["member-0"][0].saved).encode()
            run.write_bytes(f"games/{update:08d}-member-0-0.json.gz", gzip.compress(saved))
        state.nominate(config, 2)
        run.write_json("evals/00000002.json", evaluate(config, state, lambda name: sampler_of(learner, name[:8]))[1])
        run.write_checkpoint(2, *pack(config, RunState(2, members=learner.weights)))
    return run
