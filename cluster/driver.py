"""A run on Ray. Rollout actors and the learner work side by side, and any actor that is lost is replaced."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import ray

from ..conf.origin import Origin
from ..conf.schema import Config
from ..learner import loop
from ..learner.run.start import open_run
from ..learner.run.training import Training
from ..rollout.samples import Samples
from ..serving.client import plain_input_errors
from ..serving.replicas import require_backend
from ..store.documents import Document
from ..store.folder import S3Path
from . import restarts
from .local import connect
from .monitoring.monitor import Monitor, serve
from .pipeline import Pipeline
from .workers import WorkerGroup, start_workers


def train(
    config: Config, origin: Origin | None = None, on_update: Callable[[Document], None] | None = None
) -> Path | S3Path:
    """Train, or resume, and return the run's path. After Ctrl-C it checkpoints and raises KeyboardInterrupt."""
    if not config.cluster.ray:
        return loop.train(config, origin, on_update)
    if config.policy.is_served and not config.cluster.groups:  # with groups, only the replicas' nodes have vLLM
        require_backend(config.serving)
    if folder := restarts.run_of_lost_driver():
        config = config.model_copy(update={"run": config.run.model_copy(update={"dir": folder})})
    with open_run(config, Monitor, origin, on_update) as training:
        config, monitor = training.config, training.log
        assert isinstance(monitor, Monitor)
        restarts.announce(str(training.run.path), config.cluster.max_driver_restarts, config.cluster.stall_seconds)
        with _within_dollars(training, monitor), serve(config.monitor, monitor) as url:
            monitor.say(f"Metrics: {url}/metrics")
            with (
                connect() as dashboard,
                training.interrupts.caught(),  # again, since Ray has set its own handler of SIGTERM
                plain_input_errors(),
                start_workers(config, training.state, training.first_weights, monitor) as workers,
            ):
                monitor.say(f"Ray dashboard: {dashboard}")
                _prepare(training, workers, monitor)
                _run(training, workers, monitor)
    return training.run.path


@contextmanager
def _within_dollars(training: Training, monitor: Monitor) -> Iterator[None]:
    """Interrupt the run when its dollars are spent, whatever it is waiting for. No evaluation follows."""
    monitor.on_dollars_spent = training.interrupts.send
    try:
        yield
    except KeyboardInterrupt:
        if not training.is_over_dollars or training.interrupts.is_forced:
            raise
        monitor.log("stop", reason="its dollars are spent")
        monitor.say(
            f"Training has stopped at update {training.state.update}, because it has cost about "
            f"${monitor.dollars:,.2f}. To go on, raise run.max_dollars and start again with run.dir={training.run.path}"
        )


def _prepare(training: Training, workers: WorkerGroup, monitor: Monitor) -> None:
    def steps(demonstrations: Samples, steps_done: int) -> Iterator[dict[str, float]]:
        monitor.wait_for("")
        workers.learners.call("begin_warm_start", demonstrations, steps_done)
        return iter(lambda: workers.learners.call("warm_start_step"), None)

    workers.learners.prepare(lambda: training.warm_start(steps, workers.learners.fetch_state))
    workers.publisher.publish(training.state.snapshots)
    workers.publish()
    ray.wait(list(workers.rollouts.starting))  # the first compiles the kernels, before the clock starts
    training.begin(workers.learners.state, workers.league)


def _run(training: Training, workers: WorkerGroup, monitor: Monitor) -> None:
    pipeline = Pipeline(training, workers, monitor)
    with training.saved_on_exit():
        while not training.reason_to_stop():
            advance(training, workers, monitor, pipeline)
    training.finish()


def advance(training: Training, workers: WorkerGroup, monitor: Monitor, pipeline: Pipeline) -> None:
    """One pass of the driver's loop, which takes about a second or ends with an update."""
    training.interrupts.check()
    training.save_if_old()  # also while the run waits for a node
    workers.nodes.heed_notices(training.save_if_new, monitor.spot_notice)
    workers.faults.check()
    workers.league.check()
    if update := pipeline.step():
        training.record(*update, workers.learners.state, pipeline.games)
        workers.publisher.retain(pipeline.snapshots_in_use() | set(training.weights))
