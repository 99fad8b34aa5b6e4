"""The positions of saved games as an agent is shown them, and how close its orders are to the players'."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from ..conf.api import unmuted
from ..envs.board import Array, is_movement
from ..envs.engine.batch import Engine
from ..envs.errors import InputError
from ..envs.history import positions
from ..envs.press.phase import Muted
from ..envs.rng import fold_in
from ..envs.saved.games import SavedGame
from ..envs.submission import read_turn
from ..envs.turns import Player, Turns
from ..policies.agents import has_weights, load_weights
from ..policies.base import Policy, set_weights
from ..policies.kinds import make_policy
from .matches import evaluation_seeds
from .results import YES_OR_NO, Interval, Mean

_MEMBER = "agent"


def policy_of(name: str, player: Player) -> Policy | None:
    """An agent's policy at temperature 1, or None if it has no probability for each legal order.

    A language model has none if it reasons first or writes freely, since many answers then give the same order.
    """
    if not has_weights(player.player if isinstance(player, Muted) else player):
        return None
    config, weights = load_weights(unmuted(name))
    if config.name == "lm" and (config.reasoning_tokens or not config.constrained):
        return None
    policy = make_policy(config.model_copy(update={"temperature": 1.0}), "float32" if config.name == "net" else "auto")
    policy.add_member(_MEMBER, seed=0)
    if weights is not None:
        set_weights(policy, _MEMBER, weights)
    return policy


@torch.no_grad()
def _log_probs(policy: Policy, turns: Turns, orders: Array) -> Array:
    """[rows] each order's log-probability, given the turn's earlier orders."""
    scores = policy.score(_MEMBER, turns, orders)
    return np.bincount(scores.choice_row, scores.log_prob.double().cpu().numpy(), len(orders))


def agreement(player: Player, games: Iterable[SavedGame], seed: int, policy: Policy | None = None) -> dict[str, Any]:
    """The shares of recorded movement orders, and of whole turns, that the player gives too.

    With the player's `policy`, from `policy_of`, it also gives the mean log-probability of a recorded order.
    A unit without a legal order in the record is left out, and so is a turn that has only such units.
    """
    log_likelihood = 0.0
    seats: list[Counter[str]] = []  # one for each game and power
    for number, game in enumerate(games):
        moves = [
            (phase, boards) for phase, boards in positions(game) if is_movement(boards["phase"][0]) and phase.orders
        ]
        if not moves:
            continue
        boards = np.concatenate([boards for _, boards in moves], dtype=moves[0][1].dtype)
        boards["seed"] = fold_in(evaluation_seeds(len(boards), seed), np.full(len(boards), number))
        index, turns = Engine(game.map.name).turns(boards)
        powers = [game.map.powers[power] for power in turns.power]
        recorded, is_missing = np.zeros(len(turns.province), np.int32), np.zeros(len(turns.province), bool)
        for turn, power in enumerate(powers):
            rows, texts = turns.rows(turn), moves[index[turn]][0].orders.get(power, [])
            recorded[rows], is_missing[rows] = read_turn(turns, turn, texts)
        if is_missing.all():
            continue
        if policy is not None:
            log_likelihood += float(_log_probs(policy, turns, recorded)[~is_missing].sum())
        is_same, counts = player.choose(turns) == recorded, {power: Counter[str]() for power in game.map.powers}
        for turn, power in enumerate(powers):
            if len(same := is_same[turns.rows(turn)][~is_missing[turns.rows(turn)]]):
                counts[power].update(orders=len(same), per_order=int(same.sum()), turns=1, per_turn=int(same.all()))
        seats += filter(None, counts.values())
    if not seats:
        raise InputError("These games have no legal movement order to compare with.")
    totals = {key: np.array([seat[key] for seat in seats]) for key in ("orders", "per_order", "turns", "per_turn")}
    shares = {"per_order": (totals["per_order"], totals["orders"]), "per_turn": (totals["per_turn"], totals["turns"])}
    return {
        "orders": int(totals["orders"].sum()),
        "turns": int(totals["turns"].sum()),
        **{key: float(hits.sum() / trials.sum()) for key, (hits, trials) in shares.items()},
        "log_likelihood": None if policy is None else log_likelihood / int(totals["orders"].sum()),
        "intervals": {key: list(clustered_interval(*counts)) for key, counts in shares.items()},
    }


def clustered_interval(hits: Array, trials: Array) -> Interval:
    """The interval of a share whose trials come in clusters. One seat's orders in one game are alike."""
    freedom, share = len(hits) - 1, float(hits.sum() / trials.sum())
    variance = len(hits) / max(freedom, 1) * ((hits - share * trials) ** 2).sum() / trials.sum() ** 2
    return Mean(share, float(variance), freedom, int(trials.sum())).interval(YES_OR_NO)
