"""Settings of whole runs that are made both with Ray and without it."""

# Both stages of MEP, with every kind of opponent, an exploiter, two actors and a curriculum.
EVERYTHING = [
    *["population.size=3", "population.held_out=1", "population.response_after=6", "league.exploiters=1"],
    *[f"league.opponents.{kind}=1" for kind in ("current", "population", "snapshots")],
    *["league.opponents.random=6", "league.anchors=[random]", "league.eval_every=2", "league.eval_games=28"],
    *["league.gate_games=60", "league.min_rating_gain=0", "league.eval_temperature=0.1", "algo.learning_rate=0.03"],
    *["rollout.actors=2", "rollout.years=2", "env.max_year=1903", "env.curriculum=[{until_update: 1, map: pure}]"],
    *["run.max_staleness=0", "run.final_games=7", "algo.minibatch=32", "run.threads=1"],
]
WARM_START = [
    *["warm_start.agent=greedy", "warm_start.turns=64", "warm_start.epochs=8", "run.threads=1"],
    *["algo=grpo", "algo.continuation=pretrained", "run.max_staleness=0", "run.max_updates=1", "run.final_games=0"],
]
