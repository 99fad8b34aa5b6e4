"""The parts that make the comparison fair. The benchmark itself takes minutes."""

import pytest
import torch

from detente.benchmarks.ppo import CountingModule, MixedEnv, _shared_mix, _turns_per_step
from detente.conf.league import Opponents
from detente.envs.adapters import SeatVectorEnv


def test_games_against_nets_become_self_play():
    assert _shared_mix(Opponents()) == {"current": 1}
    assert _shared_mix(Opponents(greedy=2)) == {"greedy": 2}
    assert _shared_mix(Opponents(current=1, snapshots=2, dumbbot=4)) == {"current": 3, "dumbbot": 4}


def test_the_peer_meets_the_mix_and_its_batch_is_sized_in_turns():
    env = MixedEnv({"mix": {"current": 1, "random": 3}, "max_year": 1901})
    seats = [len(env.reset(seed=seed)[0]) for seed in range(200)]
    assert set(seats) == {1, 7}
    assert seats.count(7) == pytest.approx(50, abs=20)
    assert _turns_per_step(MixedEnv({"mix": {"random": 1}, "max_year": 1901}), games=3) == 1
    assert 4 < _turns_per_step(MixedEnv({"mix": {"current": 1}, "max_year": 1901}), games=3) <= 7


def test_the_peer_is_credited_with_the_orders_it_trains_on(monkeypatch):
    monkeypatch.setattr(CountingModule, "orders", 0)
    monkeypatch.setattr(CountingModule, "turns", 0)
    envs = SeatVectorEnv(3, "random", "RUSSIA", features=False)
    module = CountingModule(
        observation_space=envs.single_observation_space,
        action_space=envs.single_action_space,
        model_config={"map": "standard"},
    )
    observations = {key: torch.tensor(value) for key, value in envs.reset(seed=0)[0].items()}
    actions = torch.tensor([[0], [0], [255]]).repeat(1, 18)  # the step that RLlib adds may hold any action
    module.forward_train({"obs": observations, "actions": actions, "loss_mask": torch.tensor([True, True, False])})
    assert (CountingModule.turns, CountingModule.orders) == (2, 8)
