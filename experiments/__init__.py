"""The recipes behind the manual's figures. They run from a checkout, and are not in the wheel."""

# The figures of `mep`, `rllib_example` and `soak` were measured with this net and this PPO, which are not the defaults.
SEAT_NET_PPO = (
    "reward.game=1",
    *("policy.architecture=seat", "policy.width=40", "policy.board_layers=1", "policy.seat_layers=2"),
    *("algo.optimiser=adam", "algo.learning_rate=3e-3", "algo.final_learning_rate=1"),
    *("algo.entropy=0.015", "algo.final_entropy=1", "algo.gamma=0.97", "algo.gae_lambda=0.7", "algo.value_weight=10"),
    *("algo.minibatch=256", "algo.micro_batch=144", "rollout.years=3", "rollout.scatter=0", "rollout.erratic=0"),
    *("population.alpha=0.01", "population.disagreement=0", "population.scored=1"),
    *("league.min_rating_gain=25", "run.probe_turns=64"),
)
