"""Regret in single turns, the positions of `detente grade`, and the review of a whole game."""

import json

import diplomacy
import numpy as np
import pytest
import typer
from typer.testing import CliRunner

import detente
from detente.cli.grade import grade
from detente.envs.engine.batch import Engine
from detente.envs.errors import InputError
from detente.envs.history import positions
from detente.envs.saved.games import read_game
from detente.envs.submission import read_turn
from detente.league.grading import Grade, Grader, grading_positions, mean_regret, review_game
from detente.policies.agents import load_player
from tests.api_server import api_server

QUICK = "search:pretrained?candidates=24&samples=8&iterations=1&rivals=hold"
app = typer.Typer()
app.command()(grade)


def saved(game):
    return read_game(diplomacy.utils.export.to_saved_game_format(game), "game")


def test_regret_is_the_gap_between_the_forecasts_of_two_boards_that_the_package_adjudicates():
    """Rivals at so low a temperature play their likeliest turn, so all draws are one."""
    coldest, engine = detente.load_agent("pretrained", temperature=0), Engine()
    turns = engine.turns(engine.reset([0]), np.arange(7)[None] == 5)[1]
    (found,) = Grader(turns, "search:pretrained?rival_temperature=0.0001&rivals=").grade(read_turn(turns, 0, [])[0])

    def forecast(orders):
        game = diplomacy.Game()
        for power in game.powers:
            game.set_orders(power, orders if power == "RUSSIA" else coldest.orders(game, power))
        game.process()
        return load_player("pretrained").net.forecast(engine.map, list(positions(saved(game)))[-1][1])[0, 5].item()

    assert (found.phase, found.power) == ("S1901M", "RUSSIA")
    assert found.orders == ["A MOS H", "F SEV H", "F STP/SC H", "A WAR H"]
    assert found.value == pytest.approx(forecast(found.orders), abs=1e-5)
    assert 0.005 < found.regret == pytest.approx(forecast(found.better) - found.value, abs=1e-5)


def test_the_interval_of_many_regrets_is_the_normal_one():
    grades = [Grade("", "", regret, 0, [], []) for regret in [0.01, 0.03] * 2000]
    found = mean_regret(grades)
    assert found["regret"] == pytest.approx(0.02)
    assert found["interval"] == pytest.approx(0.02 + np.array([-1.96, 1.96]) * 0.01 / np.sqrt(4000), abs=1e-5)


def test_positions_are_of_many_years_and_phases_and_more_begin_with_fewer():
    turns, fewer = grading_positions(16, 0), grading_positions(2, 0)
    views = turns.views[turns.view_index]
    assert len(set(views["year"])) > 5
    assert len(set(views["phase"])) > 2
    assert fewer.options.tolist() == turns.take(np.arange(2)).options.tolist()
    for view, history in zip(views, turns.histories, strict=True):
        boards = Engine().reset([0])
        for phase in history.phases:
            Engine().step(boards, phase.orders[None])
        assert (boards["owner"][0] == view["owner"]).all()


def test_grade_ranks_a_net_above_random_orders_and_lists_the_worst_turns():
    command = ["pretrained", "random", "--positions", "10", "--grader", QUICK, "--worst", "2"]
    report = json.loads(CliRunner().invoke(app, [*command, "--json"], catch_exceptions=False).stdout)
    net, random = report["results"]["pretrained"], report["results"]["random"]
    assert net["regret"] < random["regret"] / 2
    assert random["interval"][0] < random["regret"] < random["interval"][1]
    assert report["differences"][0]["regret"] == pytest.approx(net["regret"] - random["regret"])
    first, second = random["worst"]
    assert first["regret"] >= max(second["regret"], random["regret"])
    assert first["board"]["name"] == first["phase"]
    assert first["better"] != first["orders"]


def test_an_api_model_that_was_stopped_is_not_asked_again(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    reply = "<orders>A PAR H</orders>"
    with api_server(reply, reply, 401, reply) as server:
        command = [server.name("openai", "concurrency=1"), "--positions", "3", "--grader", QUICK]
        assert isinstance(CliRunner().invoke(app, command).exception, InputError)
        asked = []
        for _ in range(2):  # the first goes on, and the second starts afresh
            before = len(server.requests)
            printed = CliRunner().invoke(app, command, catch_exceptions=False).stdout
            asked.append(len(server.requests) - before)
    assert asked[0] == asked[1] - 2
    assert "Regret in 3 positions" in printed
    assert "Better:" in printed


def test_a_planted_blunder_is_the_first_turn_of_a_review():
    game, agent = diplomacy.Game(), detente.load_agent("pretrained")
    spring, fall = ["A MAR - SPA", "A PAR - PIC", "F BRE - MAO"], ["A SPA - GAS", "A PIC - PAR", "F MAO - NAO"]
    for france in (spring, fall):
        for power in game.powers:
            game.set_orders(power, france if power == "FRANCE" else agent.orders(game, power))
        game.process()
    review = review_game(saved(game), "search:pretrained?samples=16&rivals=")
    first = review.turns[0]
    assert (first.phase, first.power, sorted(first.orders)) == ("F1901M", "FRANCE", sorted(fall))
    assert len(review.turns) == 14
    assert [sum(one.values()) for one in review.values] == pytest.approx([1] * 3)
    assert review_game(saved(diplomacy.Game())).turns == []


@pytest.mark.parametrize(("grader", "cause"), [("pretrained_v1", "forecasts the final"), ("greedy", "no board net")])
def test_a_grader_without_a_forecast_is_refused(grader, cause):
    with pytest.raises(InputError, match=cause):
        review_game(saved(diplomacy.Game()), grader)


def test_no_position_is_from_a_game_that_is_all_but_won():
    turns = grading_positions(24, 1)
    centres = np.array([np.bincount(view["centre"][view["centre"] >= 0], minlength=7) for view in turns.views])
    assert ((centres**2).max(axis=1) < 0.45 * (centres**2).sum(axis=1)).all()
    assert centres[turns.view_index, turns.power].mean() > 5
