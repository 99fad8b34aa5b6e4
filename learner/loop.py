"""Training in one process, without Ray: play, learn, record, and again. `cluster=none` runs this.

With `run.max_staleness=0`, the Ray driver reaches the same weights, because it calls the same functions.
"""

from collections.abc import Callable
from pathlib import Path

from ..conf.origin import Origin
from ..conf.schema import Config
from ..league.evaluator import LocalEvaluator, LocalSamplers
from ..policies.process import using_threads
from ..rollout.fragments import compile_kernels, play_fragment
from ..rollout.replay import Replay
from ..store.documents import Document
from ..store.folder import S3Path
from .run.start import open_run, torch_threads
from .update import Learner


def train(
    config: Config, origin: Origin | None = None, on_update: Callable[[Document], None] | None = None
) -> Path | S3Path:
    """Train, or resume, and return the run's path. After Ctrl-C it checkpoints and raises KeyboardInterrupt."""
    threads = torch_threads(config)
    with (
        open_run(config, origin=origin, on_update=on_update) as training,
        using_threads(threads if config.policy.is_served else 1),
    ):
        config, state = training.config, training.state
        learner, replay, games = Learner(config, training.first_weights), Replay(config), dict(state.games)
        if state.members:
            learner.restore(state.update, state.members, state.optimiser)
        with using_threads(threads):
            training.warm_start(learner.warm_start, lambda: learner.state)
        compile_kernels(config)
        training.begin(learner.state, LocalEvaluator(config, learner.policy, lambda: training.weights))

        with training.saved_on_exit():
            while not training.reason_to_stop():
                # Play: each slot's games go on for a while, with the latest weights.
                samplers, played = LocalSamplers(learner.policy, training.weights, config.policy.temperature), []
                for slot in range(config.rollout.actors):
                    plan = training.plan(slot, learner.version)
                    fragment, games[slot], results = play_fragment(config, plan, games.get(slot, {}), samplers)
                    replay.add(fragment)
                    played.append((plan, results))

                # Learn: advantages, the loss and the optimiser's steps.
                batch = replay.take(learner.version)
                with using_threads(threads):
                    metrics = batch.metrics | learner.update(batch.samples, training.progress)

                # Record: metrics always, and an evaluation or a checkpoint when one is due.
                training.record(metrics, played, learner.state, games)
        training.finish()
    return training.run.path
