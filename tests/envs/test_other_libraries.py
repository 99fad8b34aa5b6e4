"""The conventions that Gymnasium's vector tools, Stable-Baselines3 and SuperSuit rely on."""

import pickle

import gymnasium
import numpy as np
import pytest
import supersuit
import torch
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode
from pettingzoo.test import api_test
from pettingzoo.utils import parallel_to_aec
from stable_baselines3.common.env_util import make_vec_env

from detente.envs.adapters import ParallelEnv, SeatEnv, SeatVectorEnv
from detente.envs.errors import InputError
from detente.envs.maps import load_map
from examples.libraries import against_random, maskable_ppo, supersuit_self_play

HOLDS = np.zeros(18, int)


@pytest.mark.parametrize("mode", AutoresetMode, ids=lambda mode: mode.name)
@pytest.mark.parametrize("end", [{"max_year": 1902}, {"max_episode_steps": 4}], ids=str)
def test_the_batch_plays_exactly_as_gymnasiums_own_vector_of_single_games(mode, end):
    game = {"opponents": ["greedy", "random"], "map": "pure", "max_options": 16, "flat": True, **end}
    ours = gymnasium.make_vec("Detente-v0", 3, autoreset_mode=mode, **game)
    theirs = gymnasium.make_vec("Detente-v0", 3, "sync", {"autoreset_mode": mode}, **game)
    ours.action_space.seed(0)
    seen = set()

    def both(method, *arguments, mask=None, **named):
        options = {} if mask is None else {"options": {"reset_mask": mask}}
        first, second = (getattr(one, method)(*arguments, **named, **options) for one in (ours, theirs))
        assert data_equivalence(first[:-1], second[:-1])
        assert first[-1].keys() == second[-1].keys()
        for key in first[-1].keys() & {"centres", "illegal_orders", "action_mask", "final_obs"}:
            assert (first[-1][f"_{key}"] == (given := second[-1][f"_{key}"])).all()
            assert np.array_equal(*(np.stack(one[-1][key][given]) for one in (first, second)))
        return first

    both("reset", seed=[5, 6, 9])
    for step in range(9):
        _, _, terminated, truncated, _ = both("step", ours.action_space.sample(ours.action_masks()))
        seen |= {*zip(terminated.tolist(), truncated.tolist(), strict=True)}
        if mode is AutoresetMode.DISABLED and (ended := terminated | truncated).any():
            both("reset", mask=ended)
        if step == 2:
            both("reset", seed=20, mask=np.array([False, True, False]))
    assert seen == {(False, False), ("max_year" in end, "max_episode_steps" in end)}


def test_a_masked_action_is_uniform_over_its_options():
    envs = SeatVectorEnv(2000, "first", map="pure", max_options=16)
    envs.action_space.seed(0)
    mask = np.zeros((*envs.action_space.shape, 16), np.int8)
    mask[:, 0, [2, 7]] = 1
    actions = envs.action_space.sample(mask)
    assert actions in envs.action_space
    assert (set(actions[:, 0]), actions[:, 1:].any()) == ({2, 7}, False)
    assert (actions[:, 0] == 2).mean() == pytest.approx(0.5, abs=0.04)


def test_a_wrong_reset_is_refused():
    envs = SeatVectorEnv(2, "first", map="pure", max_episode_steps=1, autoreset_mode="Disabled")
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.reset(options={"reset_mask": [True, False]})
    with pytest.raises(InputError, match="each of the 2 games"):
        envs.reset(seed=[1])
    with pytest.raises(InputError, match="2 booleans"):
        envs.reset(options={"reset_mask": [0, 1]})
    envs.reset()
    envs.step(envs.action_space.sample())
    with pytest.raises(gymnasium.error.ResetNeeded, match="reset_mask"):
        envs.step(envs.action_space.sample())


def test_a_flat_observation_marks_the_position_and_each_slots_province():
    (flat, info), (parts, _) = (SeatEnv("first", "FRANCE", flat=flat).reset(seed=0) for flat in (True, False))
    assert flat[:22].tolist() == [*parts["summary"], 0, 0, 0, 1, 0, 0, 0, 0]
    places = np.array(load_map("standard").locations[:75])
    marked = [" ".join(places[plane == 1]) for plane in flat[22:].reshape(-1, 75)]
    assert marked[:2] == ["BUD TRI VIE", "EDI LON LVP"]
    assert marked[14:19] == ["BRE MAR PAR", "BRE MAR PAR", "ANK BRE EDI KIE LON NAP SEV STP TRI", "", ""]
    assert marked[19:] == ["BRE", "MAR", "PAR", *[""] * 15]
    assert (info["action_mask"] == parts["action_mask"]).all()


def test_stable_baselines_makes_and_renders_its_vector():
    envs = make_vec_env("Detente-v0", 2, seed=0, env_kwargs={"flat": True, "power": "FRANCE"})
    envs.reset()
    before = envs.get_images()[0]
    envs.step(np.stack([HOLDS, HOLDS]))
    assert (before.shape, before.dtype) == ((768, 960, 3), np.uint8)
    assert (before != envs.get_images()[0]).any()


def test_a_board_as_text():
    env = ParallelEnv(map="standard_france_austria", render_mode="ansi")
    env.reset()
    assert env.render() == "S1901M\nAUSTRIA (3): A BUD, F TRI, A VIE\nFRANCE (3): F BRE, A MAR, A PAR"
    assert ParallelEnv(render_mode=None).render() is None
    with pytest.raises(InputError, match="rgb_array"):
        ParallelEnv(render_mode="rgb")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_turn_based_form_passes_pettingzoos_checker():
    api_test(parallel_to_aec(ParallelEnv(map="pure", max_year=1902, flat=True)), 30)


class Conqueror:
    """On the map where all provinces touch, Germany takes Vienna with Russia's support, which ends Austria in 1901."""

    def orders(self, game, power):
        return {"GERMANY": ["A BER - VIE"], "RUSSIA": ["A MOS S A BER - VIE"]}[power]


@pytest.mark.parametrize("way", ["keep_eliminated", "black_death"])
def test_supersuits_vector_outlives_an_eliminated_power(way):
    settings = {"opponents": dict.fromkeys(["GERMANY", "RUSSIA"], Conqueror()), "map": "pure", "max_year": 1903}
    plain = ParallelEnv(**settings)
    plain.reset()
    returns, sizes = dict.fromkeys(plain.agents, 0.0), set()
    while plain.agents:
        sizes.add(len(plain.agents))
        for power, reward in plain.step({})[1].items():
            returns[power] += reward
    assert sizes == {4, 5}
    if way == "black_death":
        game = supersuit.black_death_v3(ParallelEnv(**settings, flat=True))
    else:
        game = ParallelEnv(**settings, keep_eliminated=True)
    envs = supersuit.concat_vec_envs_v1(supersuit.pettingzoo_env_to_vec_env_v1(game), 2)
    envs.reset()
    holds = np.zeros((10, *envs.action_space.shape), int)
    for _ in range(2):
        total, ended = np.zeros(10), np.zeros(10)
        while not ended.any():
            _, rewards, ended, _, _ = envs.step(holds)
            total += rewards
        assert ended.all()
        assert total == pytest.approx([*returns.values()] * 2, abs=1e-5)


@pytest.mark.parametrize("engine", ["compiled", "reference"])
def test_a_pickled_copy_goes_on_with_its_game_and_then_plays_its_own(engine):
    env = ParallelEnv(dict.fromkeys(["ENGLAND", "RUSSIA", "TURKEY"], "random"), engine=engine, render_mode="ansi")
    env.reset()
    copies = [pickle.loads(pickle.dumps(env)) for _ in range(2)]
    for one in (env, *copies):
        one.step({})
    assert env.render() == copies[0].render() == copies[1].render()
    for one in copies:
        one.reset()
        for _ in range(4):
            one.step({})
    assert copies[0].render() != copies[1].render()
    assert b"numba" not in pickle.dumps(env)


@pytest.mark.cluster  # for its length
@pytest.mark.parametrize("example", [maskable_ppo, supersuit_self_play], ids=["maskable_ppo", "supersuit"])
def test_an_example_beats_random_play(example):
    model = example.train(1536, 0, "standard_france_austria", 1901)
    trained, random = against_random.compare(model, 200, map="standard_france_austria", max_year=1901)
    assert trained.mean() - random.mean() > 4 * np.sqrt((trained.var() + random.var()) / 200)
    first_layer = model.policy.mlp_extractor.policy_net[0](torch.as_tensor(model._last_obs))
    assert (first_layer.abs() > 2).float().mean() < 0.1  # beyond that, tanh is all but flat
