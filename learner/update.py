"""The learner: it owns the members' weights and optimisers, and turns each batch into the next policy version."""

import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import psutil
import torch

from ..conf.league import RESPONSE
from ..conf.schema import Algo, Config, Distillation
from ..envs.board import Array
from ..envs.rewards import LEVELS
from ..policies.base import Weights, get_weights, set_weights
from ..policies.kinds import make_policy
from ..rollout.samples import TURN, MicroBatch, Samples, micro_batch_of, minibatches, press_metrics, shuffle_by_view
from .algorithms import make_targets
from .data_parallel import ALONE, DataParallel
from .imitation import imitate
from .losses import Targets
from .mep import Gradient, disagreement_gradients, measure_population
from .optimiser import make_optimiser
from .step import backward, optimizer_step


class LearnerState(NamedTuple):
    version: int
    weights: dict[str, Weights]  # by member
    optimiser: Mapping[str, Array]


class Learner:
    def __init__(self, config: Config, first_weights: Weights | None = None, parallel: DataParallel = ALONE) -> None:
        self.config, self._parallel = config, parallel
        self.version = 0
        self.policy = make_policy(config.policy)
        self._optimisers: dict[str, torch.optim.Optimizer] = {}
        for member in config.members:
            self.policy.add_member(member, zlib.crc32(f"{config.run.seed} {member}".encode()))
            if first_weights:
                set_weights(self.policy, member, get_weights(self.policy, member) | first_weights)
            self._optimisers[member] = make_optimiser(config.algo.optimiser, self.policy.parameters(member))
        # The weights of each version that samples may still come from.
        self._history = {0: self._snapshot(config.members)}

    def warm_start(self, demonstrations: Samples) -> Iterator[dict[str, float]]:
        """Before any update, train every member to imitate. Yields each step's metrics."""
        first, *others = self.config.members
        yield from imitate(self.config, self.policy, first, demonstrations, self._parallel)
        for member in others:
            set_weights(self.policy, member, get_weights(self.policy, first))
        self._history = {0: self._snapshot(self.config.members)}

    @property
    def weights(self) -> dict[str, Weights]:
        return self._history[self.version]

    @property
    def state(self) -> LearnerState:
        return LearnerState(self.version, self.weights, self.optimiser_state())

    def update(self, batch: Mapping[str, Samples], progress: float) -> dict[str, Any]:
        """Train each member on its samples. `progress` is the share of the run's budget that is spent."""
        config, started, tokens_before = self.config, time.perf_counter(), self.policy.trained_tokens
        rng = np.random.default_rng([config.run.seed, self.version])
        played_at = max((samples.turn["version"].max() for samples in batch.values()), default=self.version)
        algo = config.algo_at(played_at, progress)
        # Every member's bonus and measures come from the population as it was before any of them moved.
        prepared = {
            member: make_targets(config, self.policy, member, config.population.members, samples, self._parallel)
            for member, samples in batch.items()
        }
        probes = {member: self._probe(targets.samples, rng) for member, (targets, _) in prepared.items()}
        row: dict[str, Any] = dict.fromkeys(("reward", "policy_loss", "entropy", "kl", "clip_fraction"))
        row |= {"learning_rate": algo.learning_rate, **self._measure(probes)}
        played, pushing = {member: targets.samples for member, (targets, _) in prepared.items()}, time.perf_counter()
        apart = {} if algo.name == "distil" else self._apart(played, rng)
        mep_seconds = time.perf_counter() - pushing if apart else 0
        by_member = {
            member: metrics | self._train(member, targets, algo, rng, apart.get(member, {}))
            for member, (targets, metrics) in prepared.items()
        }
        row |= _means(list(by_member.values()))
        row["mep_seconds"] = mep_seconds + sum(metrics.get("mep_seconds", 0) for metrics in by_member.values())
        row |= _counts(list(played.values()))
        if config.policy.is_served:
            row["learner_tokens"] = sum(self._parallel.gather(self.policy.trained_tokens - tokens_before))
        row["member_rewards"] = {member: metrics["reward"] for member, metrics in by_member.items()}

        if (every := config.league.reset_exploiters_every) and (self.version + 1) % every == 0:
            for member in batch.keys() & config.league.exploiter_members:
                set_weights(self.policy, member, get_weights(self.policy, config.members[0]))
                self._optimisers[member].state.clear()
        if algo.name == "distil" and self.version + 1 >= config.distil.updates:  # the next loss has another scale
            for optimiser in self._optimisers.values():
                optimiser.state.clear()
        moved = list(batch)
        if config.population.warm_response and self.version + 1 == config.population.response_after:
            set_weights(self.policy, RESPONSE, get_weights(self.policy, config.members[0]))
            moved.append(RESPONSE)
        self._history[self.version + 1] = self.weights | self._snapshot(moved)
        self._history.pop(self.version - config.run.max_staleness, None)
        self.version += 1
        memory = psutil.Process().memory_info().rss >> 20
        return row | {"learner_seconds": time.perf_counter() - started, "learner_megabytes": memory}

    def _snapshot(self, members: Sequence[str]) -> dict[str, Weights]:
        return {member: get_weights(self.policy, member) for member in members}

    def _apart(self, played: Mapping[str, Samples], rng: np.random.Generator) -> dict[str, Gradient]:
        """The gradients that set the population's members apart, from turns that any of them played."""
        population = self.config.population
        parts = [played[member] for member in population.members if member in played]
        if not (population.disagreement and population.size > 1 and parts):
            return {}
        return disagreement_gradients(self.config, self.policy, Samples.join(parts), rng, self._parallel)

    def _train(
        self, member: str, targets: Targets, algo: Algo | Distillation, rng: np.random.Generator, apart: Gradient
    ) -> dict[str, float]:
        """`apart` is added to the gradient of every step."""
        optimiser, parameters = self._optimisers[member], self.policy.parameters(member)
        for group in optimiser.param_groups:
            group["lr"] = algo.learning_rate
        steps = []
        for _ in range(algo.epochs):
            for index in minibatches(targets.samples, algo.minibatch, rng):
                optimiser.zero_grad()
                for name, gradient in apart.items():
                    parameters[name].grad = gradient.clone()
                metrics = backward(algo, self.policy, member, targets.take(index), self._parallel)
                steps.append(metrics | {"grad_norm": optimizer_step(optimiser, algo.max_grad_norm, member)})
        return _means(steps)

    def _probe(self, samples: Samples, rng: np.random.Generator) -> MicroBatch:
        """A few turns that have choices, all from the newest version in the batch."""
        order = shuffle_by_view(samples, rng)
        turn = samples.turn[order]
        eligible = order[(turn["version"] == turn["version"].max()) & (turn["choices"] > 0)]
        if self._parallel.rank or turn["version"].max() not in self._history:  # a new learner lacks older weights
            eligible = eligible[:0]
        return micro_batch_of(samples, eligible[: self.config.run.probe_turns])

    @torch.no_grad()
    def _measure(self, probes: Mapping[str, MicroBatch]) -> dict[str, Any]:
        """With the weights that played each probe, so that staleness cannot pass for a gap from the sampler."""
        probes = {member: probe for member, probe in probes.items() if len(probe.samples)}
        if not probes:
            return dict.fromkeys(
                ("ratio_error", "population_entropy", "population_diversity", "disagreement", "pairwise_kl")
            )
        members, option_log_probs, gaps = self.config.population.members, [], []
        for member, probe in probes.items():
            scored = list(dict.fromkeys([*members, member]))
            with self._as_of(probe.samples.turn["version"][0], scored):
                scores = {one: probe.score(self.policy, one) for one in scored}
            option_log_probs.append(torch.stack([scores[one].option_log_prob for one in members]))
            gaps.append(np.abs(scores[member].log_prob.cpu().numpy() - probe.samples.log_prob).max())
        options = torch.cat(option_log_probs, dim=1)
        choice_count = round(options[0].exp().sum().item())  # each choice's probabilities add up to 1
        population = measure_population(options, choice_count)
        return {
            "ratio_error": float(np.max(gaps)),
            "population_entropy": population.entropy,
            "population_diversity": population.diversity,
            "disagreement": population.disagreement,
            "pairwise_kl": population.kl.tolist(),
        }

    @contextmanager
    def _as_of(self, version: int, members: Sequence[str]) -> Iterator[None]:
        moved = [member for member in members if self._history[version][member] is not self.weights[member]]
        for member in moved:
            set_weights(self.policy, member, self._history[version][member])
        yield
        for member in moved:
            set_weights(self.policy, member, self.weights[member])

    def optimiser_state(self) -> dict[str, Array]:
        """The optimisers' moments, as `member/parameter/moment`."""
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


def _counts(batches: Sequence[Samples]) -> dict[str, Any]:
    decisions = sum(len(samples.row) for samples in batches)
    turn = np.concatenate([samples.turn for samples in batches] or [np.zeros(0, TURN)])
    levels = np.average(turn["levels"], axis=0, weights=turn["weight"]).tolist() if len(turn) else [None] * len(LEVELS)
    has_press = any(samples.briefings for samples in batches)
    return {
        **{f"reward_{level}": mean for level, mean in zip(LEVELS, levels, strict=True)},
        **(press_metrics(turn["press"]) if has_press else {}),
        "turns": sum(map(len, batches)),
        "decisions": decisions,
        "tokens": sum(int(samples.turn["tokens"].sum()) for samples in batches),
        "invalid_rate": sum(int(samples.row["invalid"].sum()) for samples in batches) / max(decisions, 1),
    }


def _means(rows: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Of each metric, over the rows that have it."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}
