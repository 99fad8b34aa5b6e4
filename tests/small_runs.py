"""Settings that make a run small, a whole small run, and one fragment for tests that look inside an update."""

from contextlib import contextmanager
from unittest import mock

import detente
from detente.conf.load import load_config
from detente.envs.bots import BOTS
from detente.learner.update import make_targets
from detente.policies.kinds import make_sampler
from detente.rollout.fragments import WAYS_OF_PLAY, Plan, play_fragment
from detente.rollout.games import GameBatch, Rollout, engine_for

SMALL_NET = ["policy.width=8", "policy.board_layers=1", "policy.seat_layers=1", "policy.order_width=8"]
# So that a test can work its values out: games from the opening, and the paper's bonus alone, on every turn.
PLAIN_PLAY = ["rollout.scatter=0", "rollout.erratic=0", "population.scored=1", "population.disagreement=0"]
# The quickest net and optimiser, with no schedule.
PLAIN_NET = ["policy.architecture=seat", "algo.optimiser=adam", "algo.final_learning_rate=1", "algo.final_entropy=1"]
PLAIN_NET += ["algo.learning_rate=3e-3", "algo.entropy=0.015"]


def _small(overrides):
    is_lm, is_preset = "policy=lm" in overrides, any(one.startswith("experiment=") for one in overrides)
    plain = [] if is_preset else [*PLAIN_PLAY, *(["policy.prompt=board"] if is_lm else PLAIN_NET)]
    plain += [] if is_preset or any(one.startswith("reward=") for one in overrides) else ["reward.game=1"]
    sizes = [*([] if is_lm else SMALL_NET), "rollout.games=7", "rollout.years=2", "population.size=1"]
    return [*plain, *sizes, "rollout.stagger=false", *overrides]


def small_config(*overrides):
    return load_config(_small(overrides))


def small_overrides(*overrides):
    """Against `random` without Ray, and with no evaluation or closing games unless the overrides ask."""
    others = ["league.opponents.current=0", "league.opponents.random=1"]
    return _small(["cluster=none", "league.eval_every=0", "run.final_games=0", "run.threads=1", *others, *overrides])


@contextmanager
def only_training():
    """Runs in this process write no report and play no warm-up game, which take longer than a small run's updates."""
    with (
        mock.patch("detente.learner.run.start.write_report", return_value={}),
        mock.patch("detente.learner.loop.compile_kernels"),
    ):
        yield


@only_training()
def small_run(folder, *overrides):
    return detente.train(small_overrides(f"run.dir={folder}", *overrides))


def sampler_of(learner, member="member-0"):
    return make_sampler(learner.config.policy, learner.weights[member], learner.config.policy.temperature)


def play(learner, opponent="random", games=None):
    """One fragment with the learner's weights. Returns it, and by member the games that go on and those that ended."""
    config, members, version = learner.config, learner.config.population.members, learner.version
    opponent_probs = {member: {opponent: 1.0} for member in members}
    plan = Plan(0, version, config.env.at(version), opponent_probs, {member: member for member in members})
    return play_fragment(config, plan, games or {}, lambda member: sampler_of(learner, member))


def samples_of(learner, opponent="random"):
    """The first member's samples from the start of its games."""
    return play(learner, opponent)[0].samples["member-0"]


def samples_by(sampler, config, opponent, games=7):
    """The samples that any sampler gives in the config's way of play, from the start of its games."""
    rollout = Rollout(config, engine_for(config.env), GameBatch.empty(games, 0), sampler, BOTS, {opponent: 1}, 0)
    return WAYS_OF_PLAY[config.algo.play](rollout, config.algo)[0]


def targets_of(learner, samples, population=()):
    """The first member's targets and their metrics, with the MEP bonus if it is in `population`."""
    stage = learner.config.stage_at(learner.version)._replace(population=population)
    return make_targets(learner.config, stage, learner.policy, "member-0", samples)


def one_update(learner):
    """Train on one fragment, and return the update's metrics."""
    return learner.update(play(learner)[0].samples, progress=0)
