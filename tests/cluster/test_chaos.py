"""A job on three nodes and S3 that is killed, frozen, hung up on and drained at random.

It makes one round of those four faults. CHAOS_MINUTES=30 makes rounds for that long, and CHAOS_SEED others.
With `-n0 -s` it prints each fault, and how long the run took to reach another update.
"""

import os
import random
import shlex
import signal
import threading
import time
from contextlib import ExitStack, closing, suppress

import psutil
import pytest
import ray
from ray.job_submission import JobSubmissionClient

from detente.cluster.driver import train
from detente.cluster.local import join, local_cluster
from detente.conf.load import load_config
from detente.store.run import RunFolder
from tests.s3_server import s3_server
from tests.small_runs import SMALL_NET
from tests.watched_runs import ACTORS, actors, metadata_service, node, untimed

pytestmark = pytest.mark.cluster
MINUTES, SEED = float(os.environ.get("CHAOS_MINUTES", "0")), int(os.environ.get("CHAOS_SEED", "0"))
PATIENCE_SECONDS = 900  # after which a run that has not recovered is taken to hang
RUN = [
    *[*SMALL_NET, "population.size=1", "rollout.actors=2", "rollout.games=3", "rollout.years=2", "env.max_year=1904"],
    *["run.max_staleness=0", "run.threads=1", "run.final_games=0", "run.checkpoint_every=7", "algo.learning_rate=0.03"],
    *["league.anchors=[random]", "league.eval_every=10", "league.eval_games=7", "league.opponents.snapshots=1"],
    *["league.gate_games=14", "league.min_games=14", "league.min_rating_gain=0"],
    # The two runs have different budgets, so nothing may follow a schedule.
    *["algo.final_learning_rate=1", "algo.final_entropy=1"],
]
CLUSTER = [
    *["cluster.groups=true", "cluster.stall_seconds=15", "cluster.max_faults=99", "cluster.max_driver_restarts=99"],
    *["run.max_updates=1000000", "monitor.print_log=true"],
]
NODES = {"rollout node": {"rollout": 2}, "learner node": {"learner": 1}}


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "The run hangs."
        time.sleep(0.2)
    return result


def send(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


class SpotNode:
    def __init__(self, groups):
        self.notice, self._stack = threading.Event(), ExitStack()
        service = self._stack.enter_context(metadata_service(self.notice.is_set))
        self.node = self._stack.enter_context(node({"AWS_EC2_METADATA_SERVICE_ENDPOINT": service}, **groups))

    def close(self):
        self._stack.close()


class Chaos:
    """It stands in for the autoscaler, and for a user who submits a stopped run again. The run mends all else."""

    def __init__(self, stack, head, run, settings, rng):
        self._stack, self._head, self._run, self._settings, self._rng = stack, head, run, settings, rng
        self._client, self._nodes = JobSubmissionClient(head.dashboard_url), {}
        self.submit()
        for name in NODES:
            self._replace(name)

    def submit(self):
        command = ["python", "-m", "detente.cluster.train", *self._settings]
        self._job = self._client.submit_job(entrypoint=shlex.join(command))

    @property
    def output(self):
        file = self._head.logs / f"job-driver-{self._job}.log"
        return file.read_text() if file.exists() else ""

    def wait_for(self, condition):
        def is_met():
            assert not self._client.get_job_status(self._job).is_terminal(), self.output[-4000:]
            return condition()

        return wait_until(is_met)

    def wait_for_updates(self, count=2):
        """Two, since one may have been too far on to notice a fault."""
        goal = self.output.count('"event": "update"') + count
        self.wait_for(lambda: self.output.count('"event": "update"') >= goal)

    def kill(self, target):
        send(self._processes(target), signal.SIGKILL)
        if target in NODES:
            self._replace(target)

    def freeze(self, target):
        """Nothing here thaws it."""
        processes = self._processes(target)
        send(processes, signal.SIGSTOP)
        if target in NODES:
            self._replace(target)
        else:
            self.wait_for(lambda: not any(process.is_running() for process in processes))

    def hang_up(self, _):
        self.stop()
        self.submit()

    def stop(self):
        """Hang up on the driver, which must save its last update. Returns that update."""
        self.wait_for_updates()
        send(self._processes("driver"), signal.SIGHUP)
        wait_until(lambda: self._client.get_job_status(self._job).is_terminal())
        assert "Interrupted, and saved" in self.output, self.output[-4000:]
        update = self._run.metrics()[-1]["update"]
        assert self._run.latest_checkpoint().update == update
        return update

    def drain(self, target):
        self.wait_for_updates(1)
        leaving = self._nodes[target]
        leaving.notice.set()
        self._replace(target)
        self.wait_for(lambda: f'"node": "{leaving.node.node_id}"' in self.output)
        time.sleep(self._rng.uniform(0, 3))
        leaving.close()

    def _replace(self, name):
        self._nodes[name] = self._stack.enter_context(closing(SpotNode(NODES[name])))

    def _processes(self, target):
        if target in NODES:
            return psutil.Process(self._nodes[target].node.node_pid).children(recursive=True)

        def find():
            if target == "driver":
                jobs = [job for job in ray._private.state.jobs() if not job["IsDead"]]
                pids = [job["DriverPid"] for job in jobs if "detente.cluster.train" in job["Entrypoint"]]
            else:
                pids = [actor["Pid"] for actor in actors(ACTORS[target])]
            with suppress(psutil.NoSuchProcess):
                return [one for one in map(psutil.Process, pids) if one.status() != psutil.STATUS_STOPPED][:1]

        return self.wait_for(find)


def faults(rng):
    """Rounds of the four faults. Each meets all of its targets before it meets one again."""
    everything = [*ACTORS, *NODES, "driver"]
    targets = {"kill": everything, "freeze": everything, "hang_up": ["driver"], "drain": list(NODES)}
    left = {fault: [] for fault in targets}
    while True:
        for fault in targets:
            left[fault] = left[fault] or rng.sample(targets[fault], len(targets[fault]))
        yield [(fault, left[fault].pop()) for fault in rng.sample(list(targets), len(targets))]


def test_it_reaches_the_weights_and_metrics_of_a_run_left_alone(tmp_path, monkeypatch):
    rng = random.Random(SEED)
    with ExitStack() as stack:
        server = stack.enter_context(s3_server())
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        quiet = stack.enter_context(metadata_service(lambda: False))
        head = stack.enter_context(local_cluster({"detente_head": 1}))
        stack.enter_context(join(head.address))
        run = RunFolder(f"s3://{server.bucket}/run")
        chaos = Chaos(stack, head, run, [*RUN, *CLUSTER, f"cluster.spot_notice_url={quiet}", f"run.dir={run}"], rng)
        chaos.wait_for_updates()
        started = time.monotonic()
        for one_round in faults(random.Random(SEED)):
            for fault, target in one_round:
                time.sleep(rng.uniform(0, 1))
                struck = time.monotonic()
                print(f"{struck - started:5.0f} s: {fault} {target}", flush=True)
                getattr(chaos, fault)(target)
                if rng.random() < 0.75:  # otherwise the next fault strikes during the recovery
                    chaos.wait_for_updates()
                    print(f"{'':9}training again after {time.monotonic() - struck:.0f} s", flush=True)
            if time.monotonic() - started >= 60 * MINUTES:
                break
        budget = f"run.max_updates={chaos.stop()}"
        print(f"{time.monotonic() - started:5.0f} s: stopped, with {budget}", flush=True)

        train(load_config([*RUN, "cluster=none", budget, f"run.dir={run}"]))  # only its closing evaluation is left
        alone = RunFolder(train(load_config([*RUN, "cluster=none", budget, f"run.dir={tmp_path}"])))
        assert untimed(run.path) == untimed(alone.path)
        ours, theirs = run.latest_checkpoint(), alone.latest_checkpoint()
        assert ours.files() == theirs.files()
        assert ours.state["league"] == theirs.state["league"]
        assert run.champion() == alone.champion()
