"""Every expected number here was worked out by hand, as the comments show."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from detente.conf.schema import GrpoConfig, PpoConfig
from detente.learner.grpo import group_normalize, grpo_loss
from detente.learner.losses import Choices
from detente.learner.mep import measure_population, mep_bonus
from detente.learner.ppo import gae, ppo_loss
from detente.policies.base import Scores


def test_gae_of_a_finished_trajectory_and_one_that_broke_off():
    advantage = gae(
        reward=np.array([1.0, 0.0, 2.0, 0.5, 0.0]),
        value=np.array([0.5, 1.0, 1.5, 0.2, 2.0]),
        starts=np.array([True, False, False, True, False]),
        played=np.array([True, True, True, True, False]),
        gamma=0.9,
        gae_lambda=0.5,
    )
    # Deltas: 1 + 0.9 - 0.5 = 1.4, 1.35 - 1 = 0.35, 2 - 1.5 = 0.5. Then 0.35 + 0.45 * 0.5 and 1.4 + 0.45 * 0.575.
    # The second trajectory: 0.5 + 0.9 * 2 - 0.2.
    assert advantage == pytest.approx([1.65875, 0.575, 0.5, 2.1, 0])


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.tuples(st.floats(-1, 1), st.floats(-1, 1)), min_size=1, max_size=12))
def test_gae_with_lambda_one_is_the_discounted_return_less_the_value(steps):
    reward, value = np.array(steps).T
    advantage = gae(reward, value, np.arange(len(steps)) == 0, np.ones(len(steps), bool), 0.9, 1.0)
    returns = [sum(0.9**k * r for k, r in enumerate(reward[t:])) for t in range(len(steps))]
    assert advantage == pytest.approx(returns - value, abs=1e-5)


def test_rewards_are_relative_to_their_own_peers():
    # Means 2 and 5, deviations 1 and 0.
    assert group_normalize(np.array([1.0, 5.0, 3.0, 5.0]), np.array([7, 2, 7, 2])) == pytest.approx(
        [-1, 0, 1, 0], abs=1e-5
    )


def four_choices():
    """Ratios 1.5, 0.5, 1.5 and 1.1."""
    return Choices(
        log_prob=torch.tensor([0.6, 0.2, 0.3, 0.55]).log().requires_grad_(),
        sampler_log_prob=torch.tensor([0.4, 0.4, 0.2, 0.5]).log(),
        entropy=torch.tensor([1.0, 0.5, 0.25, 0.25]),
        advantage=torch.tensor([2.0, -1.0, -1.0, 1.0]),
        weight=torch.ones(4),
    )


def test_ppo_loss():
    choices, config = four_choices(), PpoConfig(clip=0.2, entropy=0.1, value_weight=2)
    values = torch.tensor([1.0, 0.0]), torch.tensor([0.5, 1.0]), torch.tensor([1.0, 0.5])
    loss, metrics = ppo_loss(choices, *values, 4, 2, config)
    # Objectives 1.2 * 2, 0.8 * -1, 1.5 * -1 and 1.1 have the mean 0.3. Values: (0.25 + 0.5 * 1) / 2 / 2 = 0.1875.
    assert loss.item() == pytest.approx(-0.3 - 0.1 * 0.5 + 2 * 0.1875, abs=1e-6)
    assert metrics["clip_fraction"].item() == 0.75
    assert metrics["kl"].item() == pytest.approx((0.6 - math.log(1.5 * 0.5 * 1.5 * 1.1)) / 4, abs=1e-6)
    loss.backward()
    assert choices.log_prob.grad.tolist() == pytest.approx([0, 0, 1.5 / 4, -1.1 / 4])


def test_grpo_loss_with_a_kl_to_the_base_model():
    base = torch.tensor([0.3, 0.4, 0.3, 0.55]).log()
    loss, metrics = grpo_loss(four_choices(), base, 4, GrpoConfig(clip=0.2, entropy=0, kl=0.5))
    # Base over policy is 0.5, 2, 1 and 1, so the estimates r - 1 - log r add up to 0.5.
    assert metrics["base_kl"].item() == pytest.approx(0.125)
    assert loss.item() == pytest.approx(-0.3 + 0.5 * 0.125)


def test_importance_weights_scale_each_choice():
    choices = four_choices()._replace(weight=torch.tensor([0.5, 0.0, 2.0, 1.0]))
    loss, _ = grpo_loss(choices, None, 4, GrpoConfig(entropy=0))
    assert loss.item() == pytest.approx(-(1.2 - 3.0 + 1.1) / 4)


def test_a_ratio_that_is_not_finite_gives_a_finite_loss_and_no_gradient():
    log_prob = torch.tensor([-math.inf, -1, -1, -1], requires_grad=True)
    stale = torch.tensor([-math.inf, -math.inf, math.nan, -1])
    choices = Choices(log_prob, stale, torch.zeros(4), -torch.ones(4), torch.ones(4))
    loss, _ = grpo_loss(choices, None, 4, GrpoConfig(entropy=0))
    loss.backward()
    assert loss.isfinite()
    assert log_prob.grad.tolist() == [0, 0, 0, 0.25]


def test_mep_bonus_is_averaged_over_a_turn_and_centred():
    members = np.log([[0.8, 0.1, 0.2], [0.2, 0.15, 0.8]])
    # The mean policy gives 1/2 and 1/8 in the first turn and 1/2 in the second: 2 and 1 bits, about a mean of 1.5.
    half_a_bit = 0.5 * math.log(2)
    assert mep_bonus(members, np.array([0, 0, 1]), 0.1) == pytest.approx([0.1 * half_a_bit, -0.1 * half_a_bit])


def test_population_entropy_and_diversity():
    measures = measure_population(torch.tensor([[0.8, 0.2], [0.2, 0.8]]).log(), choice_count=1)
    kl = 0.6 * math.log(4)
    assert measures.entropy == pytest.approx(math.log(2))
    assert measures.kl == pytest.approx(np.array([[0, kl], [kl, 0]]))
    assert measures.diversity == pytest.approx(-0.8 * math.log(0.8) - 0.2 * math.log(0.2) + kl / 2)


@pytest.mark.parametrize("seed", range(10))
def test_population_entropy_never_exceeds_diversity(seed):
    logits = 3 * torch.randn(2 + seed % 4, 6, generator=torch.Generator().manual_seed(seed))
    measures = measure_population(logits.log_softmax(dim=1), 1)
    assert 0 < measures.entropy <= measures.diversity


def test_scores_are_a_softmax_within_each_choice():
    logits = torch.tensor([0, math.log(3), 500, 500, 500, 500], dtype=torch.float64)
    scores = Scores.from_logits(logits, torch.tensor([0, 0, 1, 1, 1, 1]), torch.tensor([1, 2]), np.arange(2), logits)
    assert scores.log_prob.exp().tolist() == pytest.approx([0.75, 0.25])
    assert scores.entropy.tolist() == pytest.approx([math.log(4) - 0.75 * math.log(3), math.log(4)])
