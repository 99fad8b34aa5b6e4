import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from pettingzoo.test import parallel_api_test, parallel_seed_test
from ray.rllib.utils.pre_checks.env import check_multiagent_environments

from detente.envs.adapters import ParallelEnv, SeatEnv, SeatVectorEnv
from detente.envs.adapters.rllib import RllibEnv
from detente.envs.board import BOARD, NOBODY
from detente.envs.errors import InputError
from detente.envs.maps import MAP_NAMES, load_map
from detente.envs.notation import order_text

SETTINGS = [{"map": name, "fog": number % 2 == 1} for number, name in enumerate(MAP_NAMES)]
SETTINGS += [{"engine": "reference", "fog": True}, {"features": False}]


def action_for(observation, map_name, *texts):
    """These orders, and every other slot's first option."""
    offered = [[order_text(load_map(map_name), order) for order in row if order] for row in observation["orders"]]
    action = np.array([next((row.index(text) for text in texts if text in row), 0) for row in offered])
    assert sum(text in row for text in texts for row in offered) == len(texts)
    return action


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_each_adapter_passes_its_librarys_checker(settings):
    settings = {**settings, "max_year": 1902}
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        check_env(gymnasium.make("Detente-v0", opponents="random", **settings).unwrapped)
        parallel_api_test(ParallelEnv(**settings))
        parallel_seed_test(lambda: ParallelEnv(**settings))
        check_multiagent_environments(RllibEnv(settings))


def test_the_reward_of_a_known_game():
    env = SeatEnv("first", "france", map="standard_france_austria", max_year=1901)
    observation, _ = env.reset(seed=0)
    observation, spring, ended, _, _ = env.step(action_for(observation, "standard", "A MAR - SPA", "A PAR - BUR"))
    assert (spring, ended) == (0, False)
    _, fall, ended, _, info = env.step(action_for(observation, "standard", "A SPA H", "A BUR - BEL"))
    assert (ended, info["centres"], info["illegal_orders"]) == (True, 5, 0)
    assert fall == pytest.approx(2 / 18 + 0.6 * 5 / 18 + 0.1)  # two centres gained, five held, and survival
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(env.action_space.sample())


def test_both_engines_show_the_same_game():
    envs = [ParallelEnv(engine=engine, max_year=1904, features=False) for engine in ("compiled", "reference")]
    steps = [env.reset(seed=1) for env in envs]
    space = envs[0].action_space("FRANCE")
    space.seed(1)
    while envs[0].agents:
        actions = {power: space.sample(steps[0][0][power]["action_mask"]) for power in envs[0].agents}
        steps = [env.step(actions) for env in envs]
        assert data_equivalence(steps[0][1:], steps[1][1:])
        assert all((steps[0][0][power]["orders"] == steps[1][0][power]["orders"]).all() for power in actions)


def test_the_vector_form_is_one_batch_and_restarts_ended_games():
    envs = gymnasium.make_vec("Detente-v0", 16, opponents=["greedy", "dumbbot"], map="pure", max_year=1905)
    assert isinstance(envs, SeatVectorEnv)
    observations, _ = envs.reset(seed=0)
    assert len(set(observations["power"][:, 0])) > 3
    envs.single_action_space.seed(0)
    ended, endings = np.zeros(16, bool), 0
    for _ in range(40):
        assert observations in envs.observation_space
        assert (envs.action_masks() == observations["action_mask"].reshape(16, -1)).all()
        assert observations["orders"][~ended, 0, 0].all()  # the seat is asked only when it has an order to give
        actions = np.array([envs.single_action_space.sample(mask) for mask in observations["action_mask"]])
        observations, rewards, now_ended, _, infos = envs.step(actions)
        assert not rewards[ended].any()
        assert (infos["centres"][ended] == 1).all()
        ended, endings = now_ended, endings + now_ended.sum()
    assert endings >= 32


def test_rllib_hears_only_powers_with_orders_and_pays_the_same_returns():
    settings = {
        "opponents": dict.fromkeys(["ENGLAND", "FRANCE", "ITALY", "RUSSIA", "TURKEY"], "dumbbot_plus"),
        "max_year": 1925,
    }
    returns, lengths = [], []
    for env in (ParallelEnv(**settings), RllibEnv(settings)):
        observations, _ = env.reset(seed=1)
        total, steps = dict.fromkeys(observations, 0.0), dict.fromkeys(observations, 0)
        while observations:
            observations, rewards, ended, _, _ = env.step({power: np.zeros(18, int) for power in observations})
            observations = {power: seen for power, seen in observations.items() if not ended[power]}
            for power, reward in rewards.items():
                total[power], steps[power] = total[power] + reward, steps[power] + 1
            assert isinstance(env, ParallelEnv) or all(seen["orders"].any() for seen in observations.values())
        returns.append(total)
        lengths.append(sum(steps.values()))
    assert ended["__all__"]
    assert returns[0] == pytest.approx(returns[1])
    assert min(returns[0].values()) == pytest.approx(-3 / 18)  # an eliminated power has lost its three centres
    assert lengths[1] < lengths[0]


def test_fog_hides_units_from_the_caller_and_from_a_text_agent():
    seen = []

    class Austria:
        def orders(self, game, power):
            seen.append((game.get_current_phase(), sorted(game.get_units(power)), game.get_units("FRANCE")))
            return ["a bud - ser", "A PAR - BUR", "nonsense"]

    env = SeatEnv(Austria(), "FRANCE", map="standard_france_austria", fog=True, features=False)
    env.reset(seed=0)
    for _ in range(2):
        observation, *_ = env.step(np.zeros(18, int))
    assert seen[:2] == [("S1901M", ["A BUD", "A VIE", "F TRI"], []), ("F1901M", ["A SER", "A VIE", "F TRI"], [])]
    position = observation["position"].view(BOARD)[0]
    assert (set(position["owner"]), position["seed"]) == ({NOBODY, 1}, 0)


def test_masked_and_unlisted_orders_are_counted():
    env = SeatEnv("first", "FRANCE", max_options=16)
    env.reset(seed=0)
    assert env.step(np.full(18, 15))[4]["illegal_orders"] == 3
    few, many = ParallelEnv(max_options=16, map="pure"), ParallelEnv(map="pure")
    (cut, infos), (whole, _) = few.reset(seed=0), many.reset(seed=0)
    assert infos["ITALY"]["unlisted_orders"] == np.count_nonzero(whole["ITALY"]["orders"]) - 16 > 0
    texts = [order_text(load_map("pure"), order) for order in cut["ITALY"]["orders"][0]]
    assert sum(" S " not in text for text in texts) == 7  # the hold and all six moves


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"opponents": "dumbot"}, "Did you mean 'dumbbot'"),
        ({"opponents": 3}, "An opponent is"),
        ({"power": "Frnce"}, "Did you mean 'FRANCE'"),
        ({"max_yaer": 1902}, "Did you mean 'max_year'"),
        ({"max_year": 5}, "max_year"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        SeatEnv(**arguments)


@pytest.mark.parametrize("action", [3, np.zeros(18), np.full(18, -1), np.full(18, 256)])
def test_an_action_outside_the_space_is_refused(action):
    env = SeatEnv("random")
    env.reset()
    with pytest.raises(InputError, match=r"[Aa]ction"):
        env.step(action)
