"""Training on search: its rollouts, its targets and its loss.

Each turn is played from piKL's mix over candidates that the net draws. The policy learns that mix, and the value learns
the search's value. Leaves are valued by the net's lookahead, which in turn learns what really followed.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from scipy.special import rel_entr
from torch import Tensor

from ..conf.schema import Config, SearchConfig
from ..envs.board import MAX_LOCATIONS, Array
from ..envs.engine.batch import Engine
from ..envs.turns import Player, Turns
from ..policies.base import Decisions, Policy, Sampler
from ..policies.net.policy import NetPolicy, NetSampler
from ..policies.search.candidates import Candidates, mix_gradient
from ..policies.search.equilibrium import pick, solve
from ..policies.search.one_turn import OneTurnGame
from ..rollout.game_batch import GameBatch, GameResult
from ..rollout.samples import Samples
from .data_parallel import DataParallel
from .heads import forecast_targets, head_losses, looked_ahead
from .losses import Metrics
from .micro_batches import MicroBatch
from .ppo import play_trajectories
from .targets import Targets


class SearchSampler(Sampler):
    """Plays the search's mix, and hands the candidates and the mix on to the samples."""

    def __init__(self, sampler: NetSampler, algo: SearchConfig) -> None:
        self._sampler, self._algo = sampler, algo

    def sample(self, turns: Turns) -> Decisions:
        algo, size = self._algo, self._algo.candidates
        shares = [("prior", np.float32, size), ("mix", np.float32, size)]
        values = [("search_value", np.float32), ("lookahead", np.float32)]
        turn = np.zeros(len(turns), [*shares, *values])
        row = np.zeros(len(turns.province), [("candidates", np.int32, size)])
        if not len(row):  # these positions are only to be valued
            return replace(self._sampler.sample(turns), more=(turn, row))
        game = self._game = OneTurnGame.around(turns, self._sampler.net, self._sampler.temperature, size)
        prior, own = game.candidates.prior, game.own
        mix, value = solve(prior, game.lookahead_payoffs, game.everyone.seed, algo.iterations, algo.anchor)
        turn["prior"], turn["mix"], turn["search_value"] = prior[own], mix[own], (mix * value).sum(axis=1)[own]
        row["candidates"] = game.candidates.orders[game.own_rows]
        return replace(game.decisions(pick(mix[own], turns.seed), self._sampler.temperature), more=(turn, row))

    def observe(self, samples: Samples) -> None:
        """Note what the lookahead makes of what followed the turns that were last sampled."""
        everyone, own, lookahead = self._game.everyone, self._game.own, self._game.outputs.lookahead
        all_marks = np.zeros((len(everyone), MAX_LOCATIONS), np.uint8)
        all_marks[own] = samples.turn["marks"]
        assert lookahead
        samples.turn["lookahead"] = looked_ahead(lookahead, everyone, all_marks).cpu().numpy()[own]


def play_with_search(
    config: Config,
    engine: Engine,
    batch: GameBatch,
    sampler: Sampler,
    players: Mapping[str, Player],
    opponent_probs: Mapping[str, float],
    version: int,
) -> tuple[Samples, list[GameResult]]:
    """PPO's trajectories, with the member searching. An opponent that is a snapshot plays its policy alone."""
    assert isinstance(sampler, NetSampler)
    assert isinstance(config.algo, SearchConfig)
    searcher = SearchSampler(sampler, config.algo)
    return play_trajectories(config, engine, batch, searcher, players, opponent_probs, version)


def returns(samples: Samples, reward: Array, algo: SearchConfig) -> tuple[Array, Array]:
    """[turns] the targets of the value and of the lookahead.

    The value's is the search's value, plus a share of the lookahead's error on what really happened. The luck of the
    other powers' orders, which is most of the noise in an ordinary return, cancels out of it.
    """
    turn, is_last = samples.turn, np.roll(samples.starts, -1)
    value, followed = turn["value"].copy(), np.zeros(len(turn), np.float32)
    searched, foreseen = turn["search_value"].copy(), turn["lookahead"].copy()
    is_cut = algo.endless & (turn["score"] > 0) & (turn["score"] < 1)  # the power is alive, and nobody has won
    for at in np.flatnonzero(turn["rows"] > 0)[::-1].tolist():
        ahead = 0 if is_last[at] else algo.gamma * value[at + 1]
        followed[at] = foreseen[at] if is_cut[at] else reward[at] + ahead
        value[at] = searched[at] + algo.td_lambda * (followed[at] - foreseen[at])
    return value, followed


def targets(
    config: Config, policy: Policy, member: str, samples: Samples, bonus: Array, parallel: DataParallel
) -> tuple[Targets, dict[str, float]]:
    """The policy's target is the mix in the samples, so there are no advantages."""
    algo, index = config.algo, np.flatnonzero(samples.turn["rows"] > 0)
    assert isinstance(algo, SearchConfig)
    value, followed = (one[index] for one in returns(samples, samples.turn["reward"] + bonus, algo))
    played, more = samples.take(index), {"lookahead": followed, "forecast": forecast_targets(samples)[index]}
    metrics = {
        "explained_variance": float(1 - (value - played.turn["value"]).var() / (value.var() + 1e-12)),
        "search_kl": float(rel_entr(played.turn["mix"], played.turn["prior"]).sum(axis=1).mean()),
    }
    return Targets(played, np.zeros(len(played.row), np.float32), value, more), metrics


def loss(
    algo: SearchConfig, policy: Policy, member: str, micro: MicroBatch, minibatch: Targets
) -> tuple[Tensor, Metrics]:
    assert isinstance(policy, NetPolicy)
    turns, turn, count = micro.turns, micro.samples.turn, len(minibatch.samples)
    outputs, weight = policy.outputs(member, turns), turn["weight"].copy()
    terms, tensor = outputs.terms, outputs.terms.new_tensor

    # Cross-entropy to the mix. Taking the policy's own draws away changes no expectation, and removes most noise.
    candidates = Candidates(micro.samples.row["candidates"].copy(), turn["prior"].copy())
    pull = weight[:, None] * (turn["mix"] - turn["prior"])
    gradient, policy_loss, entropy = mix_gradient(
        turns.map.tables,
        turns.arrays,
        terms.detach().cpu().numpy(),
        policy.config.temperature,
        candidates,
        pull,
        algo.entropy * weight,
    )

    value_error = outputs.value - tensor(minibatch.value[micro.among])
    metrics = {
        "policy_loss": tensor(policy_loss / count),
        "entropy": tensor(entropy / minibatch.choice_count),
        "value_loss": 0.5 * (tensor(weight) * value_error**2).sum() / count,
        **head_losses(outputs, micro, minibatch),
    }
    total = torch.dot(terms.flatten(), torch.from_numpy(gradient).to(terms.device).flatten()) / count
    total = total + algo.value_weight * (metrics["value_loss"] + metrics["lookahead_loss"])
    return total + algo.forecast_weight * metrics["forecast_loss"], metrics
