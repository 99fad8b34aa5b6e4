"""What sets a population's members apart, what it costs, and where their best response starts."""

import numpy as np
import pytest
import torch

from detente.learner.data_parallel import ALONE
from detente.learner.mep import bonus_for, disagreement_gradients, measure_population
from detente.learner.update import Learner
from detente.policies.base import get_weights, set_weights
from detente.rollout.samples import micro_batch_of
from tests.small_runs import one_update, samples_of, small_config


def unlike_members(*overrides):
    learner, rng = Learner(small_config("population.size=3", *overrides)), np.random.default_rng(0)
    samples = samples_of(learner)
    for member in ("member-1", "member-2"):
        weights = get_weights(learner.policy, member)
        set_weights(
            learner.policy, member, {name: one + rng.normal(0, 0.2, one.shape) for name, one in weights.items()}
        )
    return learner, samples.take(np.flatnonzero(samples.turn["rows"] > 0))


def test_the_disagreement_is_the_mean_kl_from_the_mean_policy():
    measures = measure_population(torch.tensor([[0.8, 0.2], [0.2, 0.8]]).log(), 1)
    assert measures.disagreement == pytest.approx(0.8 * np.log(1.6) + 0.2 * np.log(0.4))


def test_the_gradients_are_those_of_the_mean_policys_entropy_less_the_members_own():
    learner, samples = unlike_members("population.disagreement=0.5", "algo.micro_batch=5")
    policy, members = learner.policy, learner.config.population.members
    found = disagreement_gradients(learner.config, policy, samples, np.random.default_rng(0), ALONE)

    whole = micro_batch_of(samples, np.arange(len(samples)))
    chances = torch.stack([whole.score(policy, member).option_log_prob for member in members]).exp()
    divergence = 3 * torch.special.entr(chances.mean(dim=0)).sum() - torch.special.entr(chances).sum()
    (-0.5 * divergence / len(samples.log_prob)).backward()
    for member in members:
        expected = {name: one.grad for name, one in policy.parameters(member).items() if one.grad is not None}
        assert max(one.abs().max() for one in expected.values()) > 1e-3
        torch.testing.assert_close(found[member], expected, atol=1e-5, rtol=1e-3)


def test_scoring_a_share_of_the_turns_gives_the_whole_bonus_on_average():
    learner, samples = unlike_members("population.alpha=1")
    members = learner.config.population.members

    def bonus(population, *overrides):
        config = small_config("population.size=3", "population.alpha=1", *overrides)
        return bonus_for(config, learner.policy, "member-0", population, samples, ALONE)

    whole, alone = bonus(members), bonus(members[:1])
    some = np.mean([bonus(members, "population.scored=0.5", f"run.seed={seed}") for seed in range(40)], axis=0)
    assert np.abs(some - whole).mean() < 0.25 * np.abs(alone - whole).mean()


def test_the_weight_moves_members_apart():
    def disagreement(weight):
        learner, _ = unlike_members("population.alpha=0", f"population.disagreement={weight}")
        return [one_update(learner) for _ in range(6)][-1]["disagreement"]

    assert disagreement(3) > 1.5 * disagreement(0)


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_warm_response_starts_as_the_first_member(is_warm):
    settings = [
        "population.size=2",
        "population.response_after=2",
        "league.eval_every=1",
        f"population.warm_response={is_warm}",
    ]
    learner = Learner(small_config(*settings))
    one_update(learner)
    one_update(learner)
    first, response = learner.weights["member-0"], learner.weights["response"]
    assert all(np.array_equal(first[name], response[name]) for name in first) == is_warm
