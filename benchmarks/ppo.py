"""Decisions trained per second: our whole loop beside RLlib's PPO, on the `diplomacy` package and on our engine.

Both sides have the same cores, net, batch, minibatch, epochs and opponents, and start-up counts on neither. A decision
is one order in a training batch, counted once however many epochs there are.
"""

import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns

from ..cluster.driver import train
from ..cluster.local import join, local_cluster
from ..conf.league import Opponents
from ..conf.load import load_config
from ..conf.schema import Config
from ..envs.adapters.rllib import RllibEnv
from ..envs.bots import BOTS
from ..envs.errors import InputError
from ..learner.rllib import BoardNetModule, ppo_config, running
from ..store.run import RunFolder
from .measuring import in_turn, ratio, usable_cores

# RLlib's PPO has no league, so ours does without too.
ONE_NET_ALONE = [
    "population.size=1",
    "population.held_out=0",
    "population.response_after=null",
    "league.exploiters=0",
    "league.eval_every=0",
    "league.plateau=null",
    "league.target_rating=null",
    "env.curriculum=[]",
    "rollout.stagger=false",
    "run.final_games=0",
    "run.max_updates=null",
]
WARM_UP = 0.2  # the share of our run that is not counted
GAMES_PER_RUNNER = 16


class MixedEnv(RllibEnv):
    """As in our rollouts, each game is self-play, or one seat against a bot, by the weights in `config["mix"]`."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._settings = {key: value for key, value in config.items() if key != "mix"}
        super().__init__(self._settings)
        self._mix = config["mix"]
        self._rng = np.random.default_rng()
        self._seatings: dict[tuple[str, str], Any] = {("current", power): self._game for power in self.possible_agents}

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        weights = np.array(list(self._mix.values()))
        opponent = str(self._rng.choice(list(self._mix), p=weights / weights.sum()))
        power = str(self._rng.choice(self.possible_agents))
        if (opponent, power) not in self._seatings:
            others = {other: opponent for other in self.possible_agents if other != power}
            settings: dict[str, Any] = self._settings | {"opponents": others}
            self._seatings[opponent, power] = type(self._game)(**settings)
        self._game = self._seatings[opponent, power]
        return super().reset(seed=int(self._rng.integers(2**63)))


class CountingModule(BoardNetModule):
    orders = turns = 0  # that the learner, which runs in this process, has trained on

    def _forward_train(self, batch: dict[str, Any], **_: Any) -> dict[str, torch.Tensor]:
        real = batch[Columns.LOSS_MASK]
        CountingModule.orders += int(batch[Columns.OBS]["orders"][:, :, 0][real].count_nonzero())
        CountingModule.turns += int(real.sum())
        return super()._forward_train(batch)


def shared_work(overrides: Sequence[str]) -> tuple[Config, dict[str, float]]:
    """The settings and the opponents that both sides can have."""
    config = load_config([*overrides, *ONE_NET_ALONE])
    mix = _shared_mix(config.league.opponents)
    return config.model_copy(update={"league": config.league.model_copy(update={"opponents": Opponents(**mix)})}), mix


def run(seconds: float = 40, overrides: tuple[str, ...] = ("experiment=strong",), rounds: int = 1) -> dict[str, Any]:
    config, mix = shared_work([*overrides, f"run.max_minutes={seconds / (1 - WARM_UP) / 60}"])
    timed: dict[str, list[dict[str, float]]] = {"ours": [], "peer": [], "peer_same_engine": []}
    with local_cluster() as cluster, join(cluster.address):
        for side in in_turn(list(timed), rounds):
            if side == "ours":
                timed[side].append(time_ours(config))
            else:
                engine = "reference" if side == "peer" else config.env.engine
                timed[side].append(_time_peer(config, mix, timed["ours"][0]["turns_per_update"], seconds, engine))
    speeds = {side: [one["decisions"] / one["seconds"] for one in own] for side, own in timed.items()}
    return {
        **{side: float(np.mean(own)) for side, own in speeds.items()},
        **ratio("ratio", speeds["ours"], speeds["peer"]),
        **ratio("ratio_same_engine", speeds["ours"], speeds["peer_same_engine"]),
        "unit": "decisions/s",
        "measured": {side: {key: np.mean([one[key] for one in own]) for key in own[0]} for side, own in timed.items()},
        "settings": {"opponents": mix, "minibatch": config.algo.minibatch, "epochs": config.algo.epochs},
    }


def _shared_mix(opponents: Opponents) -> dict[str, float]:
    """Games against other nets become self-play, on both sides."""
    weights = opponents.model_dump()
    mix = {name: weight for name, weight in weights.items() if name in BOTS and weight}
    nets = sum(weight for name, weight in weights.items() if name not in BOTS)
    return {"current": nets or 1.0, **mix} if nets or not mix else mix


def time_ours(config: Config) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        placed = config.model_copy(update={"run": config.run.model_copy(update={"dir": folder})})
        rows = RunFolder(train(placed)).metrics()
    if len(rows) < 2:
        raise InputError("The time was too short for two updates. Raise --seconds.")
    start, *counted = rows[int(WARM_UP * len(rows)) :]
    return {
        "decisions": sum(row["decisions"] for row in counted),
        "seconds": counted[-1]["seconds"] - start["seconds"],
        "updates": len(counted),
        "turns_per_update": sum(row["turns"] for row in counted) / len(counted),
    }


def _time_peer(
    config: Config, mix: dict[str, float], turns_per_update: float, seconds: float, engine: str
) -> dict[str, float]:
    """RLlib's PPO samples and learns in turn, so every core samples, and then every core learns."""
    cores = usable_cores()
    torch.set_num_threads(cores)
    ppo = ppo_config(config, batch=1).environment(MixedEnv, env_config={"mix": mix})
    self_play = mix.get("current", 0) / sum(mix.values())
    in_self_play = _turns_per_step(MixedEnv({**ppo.env_config, "mix": {"current": 1}}))
    steps = round(turns_per_update / (self_play * in_self_play + 1 - self_play))
    ppo.environment(env_config={"engine": engine})
    ppo.training(train_batch_size_per_learner=steps)
    ppo.experimental(_validate_config=False)  # it would hold the minibatch, in turns, against the batch, in steps
    ppo.env_runners(num_env_runners=cores, num_envs_per_env_runner=GAMES_PER_RUNNER, sample_timeout_s=None)
    ppo.rl_module(rl_module_spec=replace(ppo.rl_module_spec, module_class=CountingModule))
    with running(ppo) as algorithm:
        algorithm.train()
        CountingModule.orders = CountingModule.turns = updates = 0
        started = time.monotonic()
        while (elapsed := time.monotonic() - started) < seconds:
            algorithm.train()
            updates += 1
    return {
        "decisions": CountingModule.orders / config.algo.epochs,
        "seconds": elapsed,
        "updates": updates,
        "turns_per_update": CountingModule.turns / config.algo.epochs / updates,
    }


def _turns_per_step(env: MixedEnv, games: int = 5) -> float:
    """RLlib sizes a batch in steps, and a step of self-play holds the turns of several powers."""
    rng, turns = np.random.default_rng(0), []
    for seed in range(games):
        observations, _ = env.reset(seed=seed)
        ended: dict[str, bool] = {}
        while not ended.get("__all__"):
            masks = {power: seen["action_mask"] for power, seen in observations.items() if not ended.get(power)}
            turns.append(len(masks))
            observations, _, ended, _, _ = env.step({power: rng.integers(mask.sum(1)) for power, mask in masks.items()})
    return float(np.mean(turns))
