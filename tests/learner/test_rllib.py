import numpy as np
import pytest
import torch

from detente.envs.adapters import SeatVectorEnv
from detente.learner.rllib import BoardNetModule
from experiments.rllib_example import train


def test_the_module_plays_legally_and_rllibs_distribution_agrees_with_its_sampling():
    envs = SeatVectorEnv(12, "greedy", features=False, fog=True, max_options=64, max_year=1904)
    torch.manual_seed(0)
    module = BoardNetModule(
        observation_space=envs.single_observation_space,
        action_space=envs.single_action_space,
        model_config={"map": "standard", "net": {"width": 8, "temperature": 0.7}},
    )
    torch.nn.init.normal_(module.net.order_head.weight)  # so that earlier orders matter
    observations, _ = envs.reset(seed=0)
    quotas = set()
    for _ in range(14):
        batch = {"obs": {key: torch.tensor(value) for key, value in observations.items()}}
        played = module.forward_exploration(batch)
        scored = module.forward_train({**batch, "actions": played["actions"]})
        distribution = module.get_train_action_dist_cls().from_logits(scored["action_dist_inputs"])
        torch.testing.assert_close(distribution.logp(played["actions"]), played["action_logp"], atol=1e-4, rtol=0)
        torch.testing.assert_close(module.compute_values(batch), scored["embeddings"])
        assert not ((scored["action_dist_inputs"] > -1e8).numpy() & ~envs.action_masks()).any()
        quotas |= set(np.sign(observations["quota"][:, 0]))
        observations, _, _, _, infos = envs.step(played["actions"].numpy())
        assert not infos["illegal_orders"].any()
    assert quotas == {-1, 0, 1}


@pytest.mark.cluster
@pytest.mark.usefixtures("ray_cluster")
def test_rllibs_ppo_raises_the_reward():
    returns = list(train(5, max_year=1901))
    assert returns[-1] > returns[0] + 0.04  # about half the worth of a centre
