"""Both back ends on real Ray Serve, with a tiny model."""

import ipaddress
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import ray
import torch
from ray import serve

from detente.actors.model_store import ModelStore
from detente.conf.policies import LmConfig, ServingConfig
from detente.conf.schema import Config
from detente.envs.board import WINTER, is_movement, is_retreats
from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.errors import InputError
from detente.envs.orders import ILLEGAL
from detente.policies.base import set_weights
from detente.policies.lm.policy import LmPolicy
from detente.rollout.samples import micro_batch_of
from detente.rollout.trajectories import Trainee
from detente.serving import replicas
from detente.serving.client import Reply, ServedSampler
from detente.serving.replicas import require_backend, start_replicas, stop_replicas
from tests.lm_turns import CENTRES, UNITS, assert_legal, log_prob_gap, position, varied_turns
from tests.press_games import Game
from tests.tiny_model import build_tiny_model, random_weights

TOLERANCE = 1e-3


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def new_store():
    return ray.remote(ModelStore).options(num_cpus=0).remote()


def replica_processes(name):
    """The replica's process and those that it started."""
    (details,) = serve.context._get_global_client().get_serve_details()["applications"][name]["deployments"].values()
    process = psutil.Process(details["replicas"][0]["pid"])
    return [process, *process.children(recursive=True)]


def have_ended(processes):
    try:
        return not any(process.is_running() and process.status() != psutil.STATUS_ZOMBIE for process in processes)
    except psutil.NoSuchProcess:
        return False  # it ended between the two questions, so ask again


@pytest.fixture(
    scope="module",
    params=[pytest.param("torch", marks=pytest.mark.cluster), pytest.param("vllm", marks=pytest.mark.vllm)],
)
def served(request, ray_cluster, tmp_path_factory):
    backend = request.param
    sizes = {"hidden_size": 128} if backend == "vllm" else {}  # its attention takes no head narrower than 32
    model = build_tiny_model(tmp_path_factory.mktemp("model"), **sizes)
    config = LmConfig(model=model, prompt="board", dtype="float32", temperature=0.8, lora_rank=4, lora_alpha=6)
    store, name = new_store(), f"test-{backend}"
    handle = start_replicas(config, ServingConfig(name=backend), store, name, threads=1)
    policy = LmPolicy(config)

    def publish(weights_id, seed):
        """The learner's member takes the same name as the weights."""
        weights = random_weights(policy, seed)
        policy.add_member(weights_id, 0)
        set_weights(policy, weights_id, weights)
        ray.get(store.publish.remote({weights_id: weights}))
        return ServedSampler(handle, config, weights_id)

    yield SimpleNamespace(name=name, config=config, store=store, handle=handle, policy=policy, publish=publish)
    stop_replicas(name)


def opening_turn():
    engine = Engine()
    return engine.turns_of_views(position("S1903M"), np.array([0]), np.array([engine.map.power_index("ENGLAND")]))


def test_sampler_and_learner_agree_in_every_phase_type(served):
    turns = varied_turns()
    decisions = served.publish("member-0.v1.aa", seed=1).sample(turns)

    assert_legal(turns, decisions.orders)
    phases = turns.views["phase"][turns.view_index[turns.turn_of_row[decisions.choice_row]]]
    assert is_movement(phases).any()
    assert is_retreats(phases).any()
    assert (phases == WINTER).any()
    gap = log_prob_gap(served.policy, "member-0.v1.aa", turns, decisions)
    print(f"largest gap over {len(phases)} choices: {gap:.1e}")
    assert gap < TOLERANCE
    assert len(decisions.value) == len(turns)


def test_sampler_and_learner_agree_on_message_tokens(served):
    sampler, game = served.publish("member-0.v1.pp", seed=9), Game(UNITS, CENTRES, press_rounds=2)
    seats = np.isin(np.arange(7), [game.index("ENGLAND"), game.index("RUSSIA")])[None]
    trainee = Trainee(Config(policy=served.config), game.phase, sampler, seats)
    trainee.decide([(BOTS["negotiator"], ~seats)])
    game.phase.adjudicate()
    samples = trainee.samples(np.arange(2), version=1)
    with torch.no_grad():
        scores = micro_batch_of(samples, np.arange(2)).score(served.policy, "member-0.v1.pp")
    gap = np.abs(scores.log_prob.numpy() - samples.log_prob).max()
    print(f"largest gap over {len(samples.log_prob)} choices with press: {gap:.1e}")
    assert gap < TOLERANCE
    assert any(one.sender != "GERMANY" and one.truth for one in game.phase.messages(0))


def test_each_new_adapter_is_the_one_served_and_old_ones_are_dropped(served):
    turns, previous = opening_turn(), "untrained"
    served.policy.add_member(previous, seed=0)
    for version in range(2, 5):
        weights_id = f"member-0.v{version}.bb"
        sampler = served.publish(weights_id, seed=version)
        ray.get(served.store.retain.remote({weights_id}))
        eventually(lambda wanted={weights_id}: served.handle.adapters.remote().result() == wanted)  # before any use

        decisions = sampler.sample(turns)  # the same prompt each time, so a stale prefix cache would show
        assert log_prob_gap(served.policy, weights_id, turns, decisions) < TOLERANCE
        assert log_prob_gap(served.policy, previous, turns, decisions) > 10 * TOLERANCE
        previous = weights_id

    with pytest.raises(LookupError, match=r"no weights 'member-0\.v2\.bb'"):
        ServedSampler(served.handle, served.config, "member-0.v2.bb").sample(turns)


def test_callers_with_different_adapters_are_served_at_once(served):
    samplers = [served.publish(f"member-{member}.v5.cc", seed=10 + member) for member in range(2)] * 2
    batches = [with_group(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as callers:
        replies = list(callers.map(ServedSampler.sample, samplers, batches))

    for sampler, turns, decisions in zip(samplers, batches, replies, strict=True):
        assert log_prob_gap(served.policy, sampler.weights_id, turns, decisions) < TOLERANCE
    np.testing.assert_array_equal(samplers[0].choose(batches[0]), replies[0].orders)


def test_a_batch_may_hold_more_prompt_tokens_than_one_step(served):
    views = np.concatenate([position(f"W{year}A") for year in range(1903, 1927)])
    turns = Engine().turns_of_views(views, np.arange(24), np.full(24, 5))
    assert sum(len(task.prompt) for task in served.policy.model.encoder.tasks(turns)) > 3500
    assert_legal(turns, served.publish("member-0.v8.ff", seed=8).choose(turns))


def test_fifty_concurrent_games_with_the_model_in_every_seat(served):
    if served.name == "test-vllm":
        pytest.skip("vLLM on a CPU would take minutes")
    sampler, engine = served.publish("member-0.v7.ee", seed=7), Engine(max_year=1902)

    def play(seed):
        boards, turns_played = engine.reset([seed]), 0
        while not boards["done"][0]:
            (_, turns), orders = engine.turns(boards), engine.blank_orders(1)
            orders[0, turns.province] = chosen = sampler.choose(turns)
            assert_legal(turns, chosen)
            assert not (engine.step(boards, orders) & ILLEGAL).any()
            turns_played += len(turns)
        return turns_played

    with ThreadPoolExecutor(50) as games:
        assert min(games.map(play, range(50))) >= 4 * 7


def with_group(seed):
    """Batches of different sizes, so that a reply that went to the wrong caller would not fit."""
    turns = Engine().turns_of_views(position("S1903M"), np.zeros(1 + seed), np.ones(1 + seed))
    turns.seed[:] = np.arange(len(turns)) + 10 * seed
    return turns


def test_a_replica_uses_only_loopback(served):
    connections = [connection for process in replica_processes(served.name) for connection in process.net_connections()]
    hosts = {end.ip.removeprefix("::ffff:") for link in connections for end in (link.laddr, link.raddr) if end}
    assert hosts
    assert all(ipaddress.ip_address(host).is_loopback for host in hosts), hosts


def test_a_killed_replica_takes_its_engine_with_it_and_its_caller_gets_the_same_answer(served):
    sampler, turns = served.publish("member-0.v6.dd", seed=6), opening_turn()
    expected, processes = sampler.choose(turns), replica_processes(served.name)
    processes[0].kill()
    np.testing.assert_array_equal(sampler.choose(turns), expected)
    eventually(lambda: have_ended(processes), seconds=20)


def test_replicas_end_with_their_store_and_leave_no_process(served):
    processes = replica_processes(served.name)
    ray.kill(served.store)
    eventually(lambda: served.name not in serve.status().applications)
    eventually(lambda: have_ended(processes), seconds=20)


@pytest.mark.cluster
def test_a_bad_model_is_a_plain_input_error_and_leaves_no_application(ray_cluster, tmp_path):
    with pytest.raises(InputError, match=r"^The model .* has no config\.json"):
        start_replicas(LmConfig(model=str(tmp_path), prompt="board"), ServingConfig(), new_store(), "bad", threads=1)
    assert "bad" not in serve.status().applications


def test_the_client_refuses_a_reply_from_other_weights():
    response = SimpleNamespace(result=lambda: Reply("member-0.v1.aa", None))
    handle = SimpleNamespace(sample=SimpleNamespace(remote=lambda *_: response))
    with pytest.raises(RuntimeError, match=r"'member-0\.v1\.aa' in place of 'member-0\.v2\.bb'"):
        ServedSampler(handle, LmConfig(), "member-0.v2.bb").sample(opening_turn())


def test_a_missing_vllm_is_refused_with_the_remedy(monkeypatch):
    monkeypatch.setattr(replicas.importlib.util, "find_spec", lambda name: None)
    require_backend(ServingConfig(name="torch"))
    with pytest.raises(InputError, match=r"\[gpu\].*serving=torch"):
        require_backend(ServingConfig(name="vllm"))
