"""The watchdog kills actors that hang, and only those."""

import subprocess
import threading
import time

import psutil
import pytest
import ray
from ray.exceptions import RayActorError

from detente.actors.faults import Watchdog
from detente.actors.heartbeat import beats, start_heartbeat, watched
from detente.conf.api import parse_api_model
from detente.policies.api.client import ApiClient, Question
from detente.policies.process import expected_wait

STALL_SECONDS = 10


def start_actor():
    class Actor:
        def __init__(self):
            start_heartbeat()

        def pid(self):
            return psutil.Process().pid

        def sleep(self, seconds):
            time.sleep(seconds)

        @watched
        def deadlock(self):
            threading.Thread(target=subprocess.run, args=(["sleep", "60"],), daemon=True).start()  # excuses nothing
            threading.Event().wait()

        @watched
        def wait_for(self, references):
            with expected_wait():
                return ray.get(references)

        @watched
        def work(self, seconds):
            """Like a slow update on a busy machine, it gets little of the CPU."""
            end = time.monotonic() + seconds
            while time.monotonic() < end:
                busy_until = time.process_time() + 0.02
                while time.process_time() < busy_until:
                    pass
                time.sleep(0.1)

    return ray.remote(num_cpus=0)(Actor).remote()


def moves(pulse):
    numbers = [next(pulse).number for _ in range(3)]
    return numbers[2] > numbers[1]


def test_the_heartbeat_of_an_idle_call_stops_unless_it_waits_within_a_time_out():
    @watched
    def call():
        seen = [moves(beats(lambda: True)), moves(idle)]
        for time_out in (3600, 0):
            with expected_wait(time_out):
                seen.append(moves(idle))
        return [*seen, moves(idle)]

    idle = beats(lambda: False)
    assert (moves(idle), call(), moves(idle)) == (True, [True, False, True, False, False], True)


def test_a_slow_api_model_is_not_a_hang(monkeypatch):
    def request(*_):
        raise LookupError(moves(beats(lambda: False)))

    client = ApiClient(parse_api_model("openai:model?url=http://127.0.0.1:1"))
    monkeypatch.setattr(client._service, "request", request)
    with pytest.raises(LookupError, match="True"):
        watched(client.ask)("", [Question("")])


@pytest.mark.cluster
def test_it_tells_hangs_from_slow_work_and_waiting(ray_cluster):
    reports = {}
    strict, lenient = (Watchdog(STALL_SECONDS, deadlines, reports.__setitem__) for deadlines in (True, False))
    actors = {
        role: strict.watch(role, start_actor()) for role in ("frozen", "deadlocked", "looping", "waiting", "idle")
    }
    actors["slow"] = lenient.watch("slow", start_actor())  # as a language model's learner is watched
    try:
        frozen, *_ = map(psutil.Process, ray.get([actor.pid.remote() for actor in actors.values()]))
        ray.get([actors[role].work.remote(0) for role in ("looping", "slow")])
        frozen.suspend()
        hung = [
            actors["frozen"].pid.remote(),
            actors["deadlocked"].deadlock.remote(),
            actors["looping"].work.remote(1e6),
        ]
        well = [actors["waiting"].wait_for.remote([actors["idle"].sleep.remote(30)]), actors["slow"].work.remote(30)]
        assert ray.wait(hung, num_returns=3, timeout=90)[1] == [], reports
        for call in hung:
            with pytest.raises(RayActorError):
                ray.get(call)
        assert ray.get(well) == [[None], None]
        assert psutil.wait_procs([frozen], timeout=60)[1] == []
    finally:
        strict.close()
        lenient.close()
        for actor in actors.values():
            ray.kill(actor)
    assert reports.keys() == {"frozen", "deadlocked", "looping"}
    assert ("no progress" in reports["deadlocked"], "usually far shorter" in reports["looping"]) == (True, True)
