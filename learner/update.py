"""The learner. It owns the members' weights and optimisers, and turns each batch into the next policy version.

An update makes each member's targets, cuts them into minibatches, and takes one optimiser step for each.
"""

import itertools
import shutil
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import psutil
import torch

from ..conf.league import RESPONSE
from ..conf.schema import Algo, Config, Stage
from ..envs.board import Array
from ..envs.errors import InputError
from ..envs.rewards import LEVELS
from ..policies.agents import load_weights
from ..policies.base import Policy, Weights, best_device, get_weights, set_weights
from ..policies.kinds import add_frozen, make_policy
from ..rollout.samples import (
    TURN,
    MicroBatch,
    Samples,
    micro_batch_of,
    micro_batches,
    minibatches,
    press_metrics,
    shuffle_by_view,
)
from . import grpo, imitation, ppo
from .data_parallel import ALONE, DataParallel
from .losses import Targets, reference_of
from .mep import Gradient, bonus_for, disagreement_gradients, measure_population
from .optimiser import make_optimiser
from .texts import keeps_a_group, sample_group, with_text_reward

# An algorithm is a module, listed here by the `name` in its settings, with two functions:
# - `targets(algo, samples, bonus)` returns a member's `Targets` and their metrics, once for each update.
# - `loss(algo, policy, member, micro, minibatch)` returns one micro-batch's part of the minibatch's loss and metrics.
# Its settings, an `AlgoConfig`, say how its games are played and whether it needs a critic or a reference policy.
# `algo.clip`, `algo.entropy` and `algo.loss` take effect only through `losses.policy_loss`.
ALGORITHMS: dict[str, ModuleType] = {"ppo": ppo, "grpo": grpo, "imitate": imitation}


class LearnerState(NamedTuple):
    version: int
    weights: dict[str, Weights]  # by member
    optimiser: Mapping[str, Array]


class Learner:
    def __init__(self, config: Config, first_weights: Weights | None = None, parallel: DataParallel = ALONE) -> None:
        self.config, self._parallel = config, parallel
        self.version = 0
        require_gpu(config)
        self.policy = make_policy(config.policy, config.run.precision)
        self._optimisers: dict[str, torch.optim.Optimizer] = {}
        for member in config.members:
            self.policy.add_member(member, zlib.crc32(f"{config.run.seed} {member}".encode()))
            if first_weights and member not in config.population.fresh_members:
                set_weights(self.policy, member, get_weights(self.policy, member) | first_weights)
            self._optimisers[member] = make_optimiser(config.algo.optimiser, self.policy.parameters(member))
        references = {member: reference_of(member) for member in config.members if config.algo.has_reference}
        named = load_weights(agent) if (agent := getattr(config.algo, "reference", None)) else None
        for member, name in references.items():
            add_frozen(self.policy, name, *(named or (config.policy, get_weights(self.policy, member))))
        self._references = {} if named else references  # only copies of members change, and need storing
        # The weights of each version that samples may still come from.
        self._history = {0: self._snapshot(config.members)}

    def warm_start(self, demonstrations: Samples, steps_done: int = 0) -> Iterator[dict[str, float]]:
        """Train the first member to imitate, and copy it to the others. Yields each step's loss and progress."""
        stage, rng = self.config.stages[0], np.random.default_rng(self.config.run.seed)
        algo, (first,) = stage.algo, stage.members
        targets, _ = ALGORITHMS[algo.name].targets(algo, demonstrations, np.zeros(len(demonstrations)))
        steps = [index for _ in range(algo.epochs) for index in minibatches(demonstrations, algo.minibatch, rng)]
        # A resume with a larger `algo.minibatch` has fewer steps, and must still take the last.
        for step in range(min(steps_done, len(steps) - 1), len(steps)):
            metrics = self._step(algo, first, targets.take(steps[step]), {})
            self._history[0] = self.weights | self._snapshot([first])
            if step == len(steps) - 1:
                for member in self.config.members:
                    self._start_from(member, member if member in self.config.population.fresh_members else first)
                self._history[0] = self._snapshot(self.config.members)
            yield {"loss": metrics["teacher_kl"], "done": (step + 1) / len(steps)}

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
        stage = config.stage_at(self.version)
        algo = stage.algo_at(self.version, progress)
        # Every member's bonus and measures come from the population as it was before any of them moved.
        prepared = {
            member: make_targets(config, stage, self.policy, member, samples, self._parallel)
            for member, samples in batch.items()
        }
        probes = {member: self._probe(targets.samples, rng) for member, (targets, _) in prepared.items()}
        row: dict[str, Any] = dict.fromkeys(("reward", "policy_loss", "entropy", "kl", "clip_fraction"))
        row |= {"learning_rate": algo.learning_rate, **self._measure(probes)}
        played = {member: targets.samples for member, (targets, _) in prepared.items()}
        mep_started = time.perf_counter()
        disagreement = self._disagreement([played[member] for member in stage.population if member in played], rng)
        mep_seconds = time.perf_counter() - mep_started if disagreement else 0
        by_member = {
            member: metrics | self._train(algo, member, targets, rng, disagreement.get(member, {}))
            for member, (targets, metrics) in prepared.items()
        }
        row |= _means(list(by_member.values()))
        row["mep_seconds"] = mep_seconds + sum(metrics.get("mep_seconds", 0) for metrics in by_member.values())
        row |= _counts(list(played.values()))
        if config.policy.is_served:
            row["learner_tokens"] = sum(self._parallel.gather(self.policy.trained_tokens - tokens_before))
        row["member_rewards"] = {member: metrics["reward"] for member, metrics in by_member.items()}

        if algo.play == "forks" and prepared and keeps_a_group(self.version - stage.start):
            member = list(prepared)[self.version % len(prepared)]
            row["sample_group"] = sample_group(self.policy, member, prepared[member][0], rng)

        moved = {*batch, *self._restart_members(stage)}
        self._history[self.version + 1] = self.weights | self._snapshot(moved)
        self._history.pop(self.version - config.run.max_staleness, None)
        self.version += 1
        memory = psutil.Process().memory_info().rss >> 20
        return row | {"learner_seconds": time.perf_counter() - started, "learner_megabytes": memory}

    def _restart_members(self, stage: Stage) -> list[str]:
        """Begin the next stage if it is due, and reset the exploiters if they are. Returns who has started afresh."""
        config, following, first = self.config, self.config.stage_at(self.version + 1), self.config.members[0]
        sources = {member: member for member in following.members if following.name != stage.name}
        if RESPONSE in sources and config.population.warm_response:
            sources[RESPONSE] = first
        if (every := config.league.reset_exploiters_every) and (self.version + 1) % every == 0:
            sources |= {member: first for member in config.league.exploiter_members if member in stage.members}
        for member, source in sources.items():
            self._start_from(member, source)
        return list(sources)

    def _start_from(self, member: str, source: str) -> None:
        """Give a member another's weights, or its own, and a fresh optimiser. They are its default reference."""
        weights = get_weights(self.policy, source)
        set_weights(self.policy, member, weights)
        if member in self._references:
            set_weights(self.policy, self._references[member], weights)
        self._optimisers[member].state.clear()

    def _snapshot(self, members: Iterable[str]) -> dict[str, Weights]:
        return {member: get_weights(self.policy, member) for member in members}

    def _disagreement(self, played: Sequence[Samples], rng: np.random.Generator) -> dict[str, Gradient]:
        """The gradients that set the population's members apart, from turns that any of them played."""
        if not (self.config.population.disagreement_weight and self.config.population.size > 1 and played):
            return {}
        return disagreement_gradients(self.config, self.policy, Samples.join(played), rng, self._parallel)

    def _train(
        self, algo: Algo, member: str, targets: Targets, rng: np.random.Generator, extra: Gradient
    ) -> dict[str, float]:
        steps = (index for _ in range(algo.epochs) for index in minibatches(targets.samples, algo.minibatch, rng))
        return _means([self._step(algo, member, targets.take(index), extra) for index in steps])

    def _step(self, algo: Algo, member: str, minibatch: Targets, extra: Gradient) -> dict[str, float]:
        """One optimiser step, on the loss's gradient plus the `extra` one of the population's disagreement."""
        optimiser, parameters = self._optimisers[member], self.policy.parameters(member)
        optimiser.zero_grad()
        for name, gradient in extra.items():
            parameters[name].grad = gradient.clone(memory_format=torch.contiguous_format)
        metrics = backward(algo, self.policy, member, minibatch, self._parallel)
        norm = torch.nn.utils.clip_grad_norm_(
            [one for group in optimiser.param_groups for one in group["params"]], algo.max_grad_norm
        )
        if not norm.isfinite():
            raise FloatingPointError(f"The gradient of {member} is not finite. Lower algo.learning_rate.")
        for group in optimiser.param_groups:
            group["lr"] = algo.learning_rate
        optimiser.step()
        return metrics | {"grad_norm": norm.item()}

    def _probe(self, samples: Samples, rng: np.random.Generator) -> MicroBatch:
        """The turns for `_measure`: a few that have choices, all from the newest version in the batch."""
        order = shuffle_by_view(samples, rng)
        turn = samples.turn[order]
        eligible = order[(turn["version"] == turn["version"].max()) & (turn["choices"] > 0)]
        if self._parallel.rank or turn["version"].max() not in self._history:  # a new learner lacks older weights
            eligible = eligible[:0]
        return micro_batch_of(samples, eligible[: self.config.run.probe_turns])

    @torch.no_grad()
    def _measure(self, probes: Mapping[str, MicroBatch]) -> dict[str, Any]:
        """Measure the population's diversity, and the gap between the learner's and the sampler's log-probabilities.

        Each probe is scored with the weights that played it, or staleness would look like such a gap.
        """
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
        """Give these members the weights of an earlier version until the block ends."""
        moved = [member for member in members if self._history[version][member] is not self.weights[member]]
        for member in moved:
            set_weights(self.policy, member, self._history[version][member])
        yield
        for member in moved:
            set_weights(self.policy, member, self.weights[member])

    def optimiser_state(self) -> dict[str, Array]:
        """As `member/parameter/part`, where a part is one of the optimiser's moments or the member's reference."""
        state = {
            f"{member}/{name}/{part}": tensor.cpu().numpy().copy()
            for member, optimiser in self._optimisers.items()
            for name, parameter in self.policy.parameters(member).items()
            for part, tensor in optimiser.state.get(parameter, {}).items()
        }
        for member, reference in self._references.items():
            state |= {f"{member}/{name}/reference": one for name, one in get_weights(self.policy, reference).items()}
        return state

    def restore(self, version: int, weights: Mapping[str, Weights], optimiser_state: Mapping[str, Array]) -> None:
        config, stored = self.config, defaultdict[str, Weights](dict)
        for member in config.members:
            set_weights(self.policy, member, weights[member])
        for key, array in optimiser_state.items():
            member, name, part = key.split("/")
            if part == "reference":
                stored[member][name] = array
            else:
                state = self._optimisers[member].state[self.policy.parameters(member)[name]]
                state[part] = torch.tensor(array, device=self.policy.device)
        # A checkpoint has no reference if `algo.kl` was off. A stage that began untrained then keeps the one that the
        # seed gave, and any other takes the restored weights.
        began_trained = config.run.init_from or config.stage_at(version).name != config.stages[0].name
        for member, reference in self._references.items():
            if stored[member] or began_trained:
                set_weights(self.policy, reference, stored[member] or weights[member])
        self.version = version
        self._history = {version: self._snapshot(self.config.members)}


def require_gpu(config: Config) -> None:
    """Refuse to train a GPU's recipe on a CPU, unless the run is a rehearsal on a machine that has no card."""
    has_card = shutil.which("nvidia-smi")
    if config.cluster.gpus and best_device().type == "cpu" and (has_card or config.run.precision == "auto"):
        cause = "cannot use this machine's card, as when its driver is too old" if has_card else "finds none"
        raise InputError(
            f"This run needs a GPU, and PyTorch {cause}. Run `detente doctor` with the same overrides, or add "
            "cluster.gpus=false to train on the CPU."
        )


def make_targets(
    config: Config, stage: Stage, policy: Policy, member: str, samples: Samples, parallel: DataParallel = ALONE
) -> tuple[Targets, dict[str, float]]:
    """Add a member's text reward, MEP bonus and any missing values, and let the algorithm make its targets."""
    if config.reward.text and stage.algo.name != "imitate":
        samples = with_text_reward(config.reward.text, policy, samples, parallel)
    algo, turn, bonus = stage.algo, samples.turn, np.zeros(len(samples), np.float32)
    played = np.flatnonzero(turn["rows"] > 0)
    metrics = {"reward": float(_weighted_mean(turn[played], "reward"))}
    if config.population.alpha and member in stage.population:
        started = time.perf_counter()
        bonus[played] = bonus_for(config, policy, member, stage.population, samples.take(played), parallel)
        metrics["mep_seconds"] = time.perf_counter() - started
    if algo.has_critic and np.isnan(turn["value"]).any():
        samples = _with_values(policy, member, samples, algo.micro_batch, parallel)
    targets, more = ALGORITHMS[algo.name].targets(algo, samples, bonus)
    return targets, metrics | more


@torch.no_grad()
def _with_values(policy: Policy, member: str, samples: Samples, size: int, parallel: DataParallel) -> Samples:
    """A copy with the learner's values where the sampler gave none."""
    turn = samples.turn.copy()
    for kind in (turn["rows"] > 0, turn["rows"] == 0):
        parts = micro_batches(policy, samples, parallel.share(np.flatnonzero(kind & np.isnan(turn["value"]))), size)
        valued = [(micro.among, micro.score(policy, member).value.cpu().numpy()) for micro in parts]
        for among, values in itertools.chain(*parallel.gather(valued)):
            turn["value"][among] = values
    return replace(samples, turn=turn)


def backward(
    algo: Algo, policy: Policy, member: str, minibatch: Targets, parallel: DataParallel = ALONE
) -> dict[str, float]:
    """Add a minibatch's gradient to the member's parameters, a micro-batch at a time, and return the loss's metrics."""
    samples, choice_count = minibatch.samples, minibatch.choice_count
    is_scored = np.ones(len(samples), bool) if minibatch.skipped is None else ~minibatch.skipped
    parts: dict[str, list[torch.Tensor]] = defaultdict(list)
    for micro in micro_batches(policy, samples, parallel.share(np.flatnonzero(is_scored)), algo.micro_batch):
        loss, metrics = ALGORITHMS[algo.name].loss(algo, policy, member, micro, minibatch)
        if loss.requires_grad:  # it does not where every order was forced
            loss.backward()
        for name, metric in metrics.items():
            parts[name].append(metric.detach().double())

    parallel.add_gradients(policy, member)
    # Reading a number makes the host wait for the device, so all are read at once.
    sums = torch.stack([torch.stack(one).sum() for one in parts.values()]).tolist() if parts else []
    totals = parallel.add_metrics(dict(zip(parts, sums, strict=True)))
    if minibatch.skipped is not None:
        # The turns that were scored are the less predictable ones, so the sampler's surprise estimates the entropy.
        totals["entropy"] = -float(samples.log_prob.sum()) / choice_count
        for name in totals.keys() & {"kl", "clip_fraction"}:
            totals[name] *= choice_count / max(int(samples.turn["choices"][is_scored].sum()), 1)
    return {**totals, "skipped_turns": float(1 - is_scored.mean())}


def _counts(batches: Sequence[Samples]) -> dict[str, Any]:
    decisions = sum(len(samples.row) for samples in batches)
    turn = np.concatenate([samples.turn for samples in batches] or [np.zeros(0, TURN)])
    levels = _weighted_mean(turn, "levels").tolist() if len(turn) else [None] * len(LEVELS)
    has_press = any(samples.briefings for samples in batches)
    return {
        **{f"reward_{level}": mean for level, mean in zip(LEVELS, levels, strict=True)},
        **(press_metrics(turn["press"]) if has_press else {}),
        "turns": sum(map(len, batches)),
        "decisions": decisions,
        "tokens": sum(int(samples.turn["tokens"].sum()) for samples in batches),
        "invalid_rate": sum(int(samples.row["invalid"].sum()) for samples in batches) / max(decisions, 1),
    }


def _weighted_mean(turn: Array, field: str) -> Array:
    mean: Array = np.average(turn[field], axis=0, weights=turn["weight"] if turn["weight"].any() else None)
    return mean


def _means(rows: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Of each metric, over the rows that have it."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}
