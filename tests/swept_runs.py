"""Run folders with made-up results, for reports that compare many."""

import json
from pathlib import Path

import numpy as np

from detente.conf.schema import Config
from detente.conf.trees import assign
from detente.league.results import MatchResult
from detente.store.run import RunFolder


def made_up_run(path, score, settings, updates=20, *, closes=True):
    """Its outcome rises to `score`, and so does its closing score, over 1,000 games that vary little."""
    run, config = RunFolder(path), Config.model_validate(assign({"algo": {"name": "ppo"}}, settings))
    manifest = {"created": "2030-01-01", "seed": config.run.seed, "notes": "", "config": config.model_dump(mode="json")}
    if isinstance(run.path, Path):
        (run.path / "evals").mkdir(parents=True)
    run.write_json("manifest.json", manifest)
    rows = (
        {"update": n, "seconds": 6 * n, "dollars": n / 50, "games": 9, "decisions": 99, "outcome": score * n / updates}
        for n in range(1, updates + 1)
    )
    run.write_bytes("metrics.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows).encode())
    if closes:
        result = MatchResult(np.array([[3, 4], [4, 3]]), np.arange(2), np.full(2, -1), "standard_france_austria")
        summary = result.summary() | {"games": 1000, "sum_of_squares": score}
        summary["intervals"]["sum_of_squares"] = [score, score]
        rating = {"elo": 1000 * score, "low": 0, "high": 1000}
        final = {"agent": f"member-0.v{updates}", "update": updates, "results": {"random": summary}}
        run.write_json("evals/final.json", final | {"rating": rating})
    return run


def made_up_sweep(folder, scores, key="algo.entropy", **options):
    """`scores` has a list for each value of the key, with a score for each seed."""
    return [
        made_up_run(f"{folder}/{key}={value}/{seed}", score, {key: value, "run.seed": seed}, **options)
        for value, own in scores.items()
        for seed, score in enumerate(own)
    ]
