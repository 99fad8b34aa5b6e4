import json
from collections import Counter
from dataclasses import replace

import diplomacy
import numpy as np
import pytest
import torch
from scipy.optimize import brentq
from scipy.special import expit
from typer.testing import CliRunner

import detente
from detente.cli.main import app
from detente.conf.errors import ConfigError
from detente.conf.policies import NetConfig
from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.errors import InputError
from detente.envs.history import positions
from detente.envs.maps import MAP_NAMES
from detente.envs.notation import orders_text
from detente.envs.orders import ILLEGAL
from detente.envs.rng import game_seeds
from detente.envs.saved.games import read_game
from detente.policies.agents import load_player
from detente.policies.net.policy import decide, make_net
from detente.policies.search.advice import advise
from detente.policies.search.one_turn import OneTurnGame, solve
from detente.policies.search.payoffs import looked_ahead, marks_of

QUICK = "search:pretrained?candidates=4&iterations=2&draws=1&samples=4"


def solved(matrix, prior, iterations, anchor):
    """The row player's mix in a zero-sum game, averaged over twenty searches."""
    matrix = np.array(matrix, float)

    def payoffs(picks):
        return np.stack([matrix.T[picks[1::2]], -matrix[picks[::2]]], axis=1).reshape(40, -1)

    return solve(np.tile(prior, (40, 1)), payoffs, game_seeds(40, 0), iterations, anchor).mix[::2].mean(axis=0)


def test_regret_matching_finds_a_known_equilibrium_and_never_plays_an_empty_place():
    # Rock, paper and scissors, where scissors win or lose double. The fourth would always win, but was not drawn.
    matrix = [[0, -1, 2, -9], [1, 0, -2, -9], [-2, 2, 0, -9], [9, 9, 9, 0]]
    mix = solved(matrix, [0.1, 0.1, 0.8, 0], 1500, anchor=0)
    assert mix == pytest.approx([0.4, 0.4, 0.2, 0], abs=0.03)
    assert mix[3] == 0


def test_pikl_finds_the_anchored_equilibrium_of_matching_pennies():
    def reply(other, sign):  # in proportion to prior * exp(payoff / anchor), with a prior of 0.9 and an anchor of 2
        return expit(np.log(9) + sign * (2 * other - 1))

    heads = brentq(lambda row: reply(reply(row, -1), 1) - row, 0, 1)
    assert solved([[1, -1], [-1, 1]], [0.9, 0.1], 600, anchor=2)[0] == pytest.approx(heads, abs=0.01)


@pytest.fixture(scope="module")
def game():
    """Two boards in the middle of a game, one of them in a winter, with a net whose heads have opinions."""
    torch.manual_seed(0)
    net, engine = make_net(NetConfig(architecture="shared", width=8, order_width=8)), Engine()
    for head in (net.order_head, net.mark_head):
        head.weight.data *= 30
    boards, seen = engine.reset([3]), {}
    while boards["year"][0] < 1904:
        orders, seen[boards["phase"][0]] = engine.blank_orders(1), boards.copy()
        engine.ask(BOTS["dumbbot"], boards, orders)
        engine.step(boards, orders)
    return OneTurnGame.around(engine.turns(np.concatenate([seen[2], seen[4]], dtype=boards.dtype))[1], net, 0.8, 6)


def test_candidates_are_distinct_and_drawn_as_often_as_the_policy_gives_them(game):
    turns = game.everyone.take(np.array([len(game.everyone) - 1]))
    many = OneTurnGame.around(turns, game.net, 0.8, 1000)
    prior = many.candidates.prior[many.own[0]]
    drawn = [many.orders(np.array([one])) for one in np.flatnonzero(prior)]
    assert len({one.tobytes() for one in drawn}) == len(drawn) > 1
    chances = [decide(game.net, turns, one, 0.8).log_prob.sum().exp().item() for one in drawn]
    assert prior[prior > 0] == pytest.approx(chances, abs=0.05)


def test_a_payoff_is_the_lookahead_of_the_board_that_the_engine_gives(game):
    turns, engine, picks = game.everyone, Engine(), (game.candidates.prior > 0).sum(axis=1) - 1
    payoffs = game.lookahead_payoffs(picks)
    for turn in range(len(turns)):
        deviated, boards, orders = (
            np.where(np.arange(len(turns)) == turn, 0, picks),
            turns.views.copy(),
            engine.blank_orders(2),
        )
        orders[turns.view_index[turns.turn_of_row], turns.province] = game.orders(deviated)
        engine.step(boards, orders)
        expected = looked_ahead(game.outputs.lookahead, turns, marks_of(boards.take(turns.view_index), turns.power))
        assert payoffs[turn, 0] == pytest.approx(expected[turn].item(), abs=1e-5)
    assert payoffs.std() > 0.01


@pytest.mark.parametrize("map_name", MAP_NAMES)
@pytest.mark.parametrize("agent", [QUICK, QUICK.replace("pretrained", "pretrained_v1") + "&anchor=0"])
def test_search_gives_legal_orders_on_every_map(map_name, agent):
    engine, player = Engine(map_name, max_year=1902), load_player(agent)
    boards = engine.reset([0])
    while not boards["done"].all():
        orders = engine.blank_orders(1)
        engine.ask(player, boards, orders)
        assert not (engine.step(boards, orders) & ILLEGAL).any()


def test_search_depends_only_on_its_own_seed_and_not_on_its_batch():
    engine, player = Engine(), load_player("search:pretrained_v2?samples=2&own_anchor=1e-9&temperature=9&draws=0")
    _, turns = engine.turns(engine.reset(range(6)), np.tile(np.arange(7) == 0, (6, 1)))
    orders = player.choose(turns).reshape(6, 3)
    assert player.choose(turns.take(np.array([4]))).tolist() == orders[4].tolist()
    assert player.choose(replace(turns, seed=turns.seed[::-1].copy())).tolist() == orders[::-1].ravel().tolist()
    assert len({tuple(one) for one in orders.tolist()}) > 1


@pytest.mark.parametrize(
    ("agent", "complaint"),
    [
        ("search:greedy", "greedy is no board net"),
        ("search:pretrained_human", "only to imitate"),
        ("search:pretrained?rivals=dumbot", "dumbbot"),
        ("search:search:pretrained", "no weights of its own"),
        ("search:pretrained?depth=2", "takes only the settings rivals, "),
        ("search:pretrained?iterations=1000000", "less than or equal to 4096"),
        ("search:pretrained?anchor=nan", "finite"),
    ],
)
def test_a_search_that_cannot_be_is_refused(agent, complaint):
    with pytest.raises((InputError, ConfigError), match=complaint):
        load_player(agent)


def test_search_under_fog_orders_legally_through_whole_games_and_beats_random_play():
    engine, player = Engine(fog=True, max_year=1906), load_player(QUICK)
    boards, seats = engine.reset(range(3)), np.tile(np.arange(7) % 2 == 0, (3, 1))
    while not boards["done"].all():
        orders = engine.blank_orders(3)
        engine.ask(player, boards, orders, seats)
        engine.ask(BOTS["random"], boards, orders, ~seats)
        assert not (engine.step(boards, orders) & ILLEGAL).any()
    assert np.isin(boards["centre"], [0, 2, 4, 6]).sum() > 3 * 28  # they start with 12 of the 34


def test_advice_lists_legal_turns_by_probability_with_values_that_add_up(tmp_path):
    game = diplomacy.Game()
    game.process()
    file = tmp_path / "game.json"
    file.write_text(json.dumps(diplomacy.utils.export.to_saved_game_format(game)))
    result = CliRunner().invoke(app, ["advise", str(file), "--phase", "S1901M", "--power", "russia", "--json"])
    advice = json.loads(result.stdout)
    chances = [one["probability"] for one in advice["candidates"]]
    assert (advice["phase"], advice["power"], chances) == ("S1901M", "RUSSIA", sorted(chances, reverse=True))
    assert len(chances) > 1
    assert (sum(chances), sum(advice["values"].values())) == pytest.approx((1, 1))
    assert np.dot(chances, [one["value"] for one in advice["candidates"]]) == pytest.approx(advice["values"]["RUSSIA"])
    legal = {order for orders in game.get_all_possible_orders().values() for order in orders}
    for agent in ("pretrained", "pretrained_v1", "greedy"):
        given = detente.load_agent(agent).advise(game, "RUSSIA")
        assert all(len(one.orders) == 4 and set(one.orders) <= legal for one in given.candidates)
        assert (given.values is None, given.candidates[0].value is None) == (agent != "pretrained", agent == "greedy")
    missing = CliRunner().invoke(app, ["advise", str(file), "--phase", "F1909M", "--power", "RUSSIA"])
    assert "no phase F1909M to order in. It has: S1901M F1901M" in str(missing.exception)


def test_advice_values_the_positions_that_the_diplomacy_package_adjudicates():
    """Rivals at so low a temperature play their likeliest turn, so each candidate leads to one known position."""
    coldest = detente.load_agent("pretrained", temperature=0)
    searcher = detente.load_agent(f"{QUICK}&temperature=9&own_anchor=0.1&rival_temperature=0.0001&rivals=")
    advice = searcher.advise(diplomacy.Game(), "RUSSIA")
    expected = []
    for candidate in advice.candidates:
        game = diplomacy.Game()
        for power in game.powers:
            game.set_orders(power, candidate.orders if power == "RUSSIA" else coldest.orders(game, power))
        game.process()
        saved = read_game(diplomacy.utils.export.to_saved_game_format(game), "game")
        _, after = list(positions(saved))[-1]
        expected.append(load_player("pretrained").net.forecast(saved.map, after)[0].tolist())
    assert np.ptp(expected, axis=0)[5] > 0.01
    assert [one.value for one in advice.candidates] == pytest.approx([scores[5] for scores in expected], abs=1e-5)
    chances = [one.probability for one in advice.candidates]
    assert list(advice.values.values()) == pytest.approx(np.dot(chances, expected), abs=1e-5)


@pytest.mark.parametrize("agent", ["pretrained", "pretrained_v1"])
def test_a_nets_advice_gives_its_turns_as_often_as_it_plays_them(agent):
    engine, player = Engine(), load_player(agent, 2)
    _, turns = engine.turns(engine.reset(range(300)), np.tile(np.arange(7) == 5, (300, 1)))
    played = Counter(tuple(orders_text(engine.map, 0, turn)) for turn in player.choose(turns).reshape(300, 4))
    advised = {tuple(one.orders): one.probability for one in advise(player, turns.take(np.array([0]))).candidates}
    assert len(advised) > 1
    for orders in played.keys() | advised.keys():
        share = (played[orders] + 1) / 302
        error = np.sqrt(share * (1 - share) * (1 / 64 + 1 / 300))  # the advice is of 64 draws
        assert advised.get(orders, 0) == pytest.approx(share, abs=3 * error + 1 / 64)
