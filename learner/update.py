"""The learner: it owns the members' weights and optimisers, and turns each batch into the next policy version."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from conf.schema import Config
from envs.board import Array
from learner.mep import measure_population
from learner.step import backward
from learner.targets import Targets, make_targets
from policies.base import Weights, get_weights, set_weights
from policies.kinds import make_policy
from rollout.samples import Samples

_PROBE_TURNS = 64  # at most, for the metrics that need extra forward passes


class Learner:
    def __init__(self, config: Config, first_weights: Weights | None = None) -> None:
        self.config = config
        self.version = 0
        self.policy = make_policy(config.policy)
        self._optimisers: dict[str, torch.optim.Adam] = {}
        for member in config.members:
            self.policy.add_member(member, zlib.crc32(f"{config.run.seed} {member}".encode()))
            if first_weights:
                set_weights(self.policy, member, first_weights)
            self._optimisers[member] = torch.optim.Adam(self.policy.parameters(member).values(), eps=1e-6, fused=True)
        # The weights of each version that samples may still come from.
        self._history = {0: self._snapshot(config.members)}

    @property
    def weights(self) -> dict[str, Weights]:
        return self._history[self.version]

    def update(self, batch: Mapping[str, Samples], progress: float) -> dict[str, Any]:
        """Train each member on its samples. `progress` is the share of the run's budget that is spent."""
        config, algo = self.config, self.config.algo
        rng = np.random.default_rng([config.run.seed, self.version])
        learning_rate = algo.learning_rate * (1 - (1 - algo.final_learning_rate) * progress)
        # Every member's bonus and measures come from the population as it was before any of them moved.
        prepared = {
            member: make_targets(config, self.policy, member, config.population.members, samples)
            for member, samples in batch.items()
        }
        probes = {member: self._probe(targets.samples, rng) for member, (targets, _) in prepared.items()}
        row: dict[str, Any] = {"reward": None, "entropy": None, "learning_rate": learning_rate, **self._measure(probes)}
        by_member = {
            member: metrics | self._train(member, targets, learning_rate, rng)
            for member, (targets, metrics) in prepared.items()
        }
        row |= _means(list(by_member.values()))
        row["turns"] = sum(len(targets.samples) for targets, _ in prepared.values())
        row["decisions"] = sum(len(targets.samples.row) for targets, _ in prepared.values())
        row["member_rewards"] = {member: metrics["reward"] for member, metrics in by_member.items()}

        self._history[self.version + 1] = self.weights | self._snapshot(list(batch))
        self._history.pop(self.version - config.run.max_staleness, None)
        self.version += 1
        return row

    def _snapshot(self, members: Sequence[str]) -> dict[str, Weights]:
        return {member: get_weights(self.policy, member) for member in members}

    def _train(self, member: str, targets: Targets, learning_rate: float, rng: np.random.Generator) -> dict[str, float]:
        algo, optimiser = self.config.algo, self._optimisers[member]
        optimiser.param_groups[0]["lr"] = learning_rate
        steps = []
        for _ in range(algo.epochs):
            order = _shuffle_by_view(targets.samples, rng)
            # Equal parts, because a short last minibatch would take a full step on little evidence.
            for index in np.array_split(order, max(round(len(order) / algo.minibatch), 1)):
                optimiser.zero_grad()
                metrics = backward(algo, self.policy, member, targets.take(index))
                norm = torch.nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], algo.max_grad_norm)
                if not norm.isfinite():
                    raise FloatingPointError(f"The gradient of {member} is not finite. Lower algo.learning_rate.")
                optimiser.step()
                steps.append(metrics | {"grad_norm": norm.item()})
        return _means(steps)

    def _probe(self, samples: Samples, rng: np.random.Generator) -> Samples:
        """A few turns that have choices, all from the newest version in the batch."""
        order = _shuffle_by_view(samples, rng)
        turn = samples.turn[order]
        eligible = order[(turn["version"] == turn["version"].max()) & (turn["choices"] > 0)]
        return samples.take(eligible[: min(_PROBE_TURNS, self.config.algo.micro_batch)])

    @torch.no_grad()
    def _measure(self, probes: Mapping[str, Samples]) -> dict[str, Any]:
        probes = {member: probe for member, probe in probes.items() if len(probe)}
        if not probes:
            return dict.fromkeys(("ratio_error", "population_entropy", "population_diversity", "pairwise_kl"))
        option_log_probs = []
        for probe in probes.values():
            turns = probe.turns()
            scores = [self.policy.score(member, turns, probe.orders) for member in self.config.population.members]
            option_log_probs.append(torch.stack([one.option_log_prob for one in scores]))
        choice_count = sum(len(probe.log_prob) for probe in probes.values())
        population = measure_population(torch.cat(option_log_probs, dim=1), choice_count)
        return {
            "ratio_error": max(self._ratio_error(member, probe) for member, probe in probes.items()),
            "population_entropy": population.entropy,
            "population_diversity": population.diversity,
            "pairwise_kl": population.kl.tolist(),
        }

    def _ratio_error(self, member: str, probe: Samples) -> float:
        """The largest gap between the sampler's log-probability of a choice and ours, under the same weights."""
        set_weights(self.policy, member, self._history[probe.turn["version"][0]][member])
        log_prob = self.policy.score(member, probe.turns(), probe.orders).log_prob.cpu().numpy()
        set_weights(self.policy, member, self.weights[member])
        return float(np.abs(log_prob - probe.log_prob).max())

    def optimiser_state(self) -> dict[str, Array]:
        """Adam's moments, as `member/parameter/moment`."""
        return {
            f"{member}/{name}/{moment}": tensor.cpu().numpy().copy()
            for member, optimiser in self._optimisers.items()
            for name, parameter in self.policy.parameters(member).items()
            for moment, tensor in optimiser.state.get(parameter, {}).items()
        }

    def restore(self, version: int, weights: Mapping[str, Weights], optimiser_state: Mapping[str, Array]) -> None:
        for member in self.config.members:
            set_weights(self.policy, member, weights[member])
        for key, array in optimiser_state.items():
            member, name, moment = key.split("/")
            state = self._optimisers[member].state[self.policy.parameters(member)[name]]
            state[moment] = torch.tensor(array, device=self.policy.device)
        self.version = version
        self._history = {version: self._snapshot(self.config.members)}


def _shuffle_by_view(samples: Samples, rng: np.random.Generator) -> Array:
    """Turns on one view stay together, so that they share its encoding or its prompt."""
    return np.argsort(rng.permutation(len(samples.views))[samples.turn["view"]], kind="stable")


def _means(rows: Sequence[Mapping[str, float]]) -> dict[str, float]:
    return {name: float(np.mean([row[name] for row in rows])) for name in (rows[0] if rows else ())}
