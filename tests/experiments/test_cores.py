import os

from experiments import cores


def test_each_count_of_cores_gets_its_own_affinity_and_actors(monkeypatch):
    affinity, seen = [set(range(3, 12))], []
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: affinity[-1])
    monkeypatch.setattr(os, "sched_setaffinity", lambda _, chosen: affinity.append(set(chosen)))
    monkeypatch.setattr(cores, "usable_cores", lambda: 9)

    def time_ours(config):
        seen.append((len(affinity[-1]), config.rollout.actors, config.rollout.gpu))
        return {"decisions": 100 * len(seen), "seconds": 4}

    monkeypatch.setattr(cores, "time_ours", time_ours)
    assert cores.run(1, ["rollout.gpu=true"]) == {1: 25, 2: 50, 4: 75, 8: 100}
    assert seen == [(1, 1, True), (2, 1, True), (4, 1, True), (8, 2, True)]
    assert affinity[-1] == affinity[0]
