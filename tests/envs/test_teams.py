"""Teams of two: their shared reward, what allies see of each other, and how they train and are measured."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import detente
from detente.cli.main import app
from detente.conf.errors import ConfigError
from detente.conf.game import RewardConfig
from detente.envs.adapters import TextEnv
from detente.envs.board import NOBODY
from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.errors import InputError
from detente.envs.notation import order_text
from detente.envs.press.deeds import Deeds
from detente.envs.reference import make_engine
from detente.envs.rewards import potential
from detente.envs.teams import STANDARD_TEAMS, allies, team_scores
from detente.league.evaluator import cross_play
from detente.league.results import MatchResult
from detente.learner.update import Learner
from detente.policies.net.allies import read_allies
from detente.policies.net.graph import read_boards, read_turns
from detente.reports.runs import figures
from detente.reports.runs.reading import read_run
from detente.rollout.games import SELF
from tests.lm_turns import position
from tests.small_runs import play, samples_of, small_config, small_run

WEST = [("england", "france")]
TEAMS = ["env.teams=[[ENGLAND,FRANCE],[AUSTRIA,ITALY]]", "policy.architecture=shared", "policy.sees_ally=true"]
TEAMS += ["league.gate_games=0"]


def test_allies_get_the_mean_of_their_rewards_and_the_rest_their_own():
    boards = position("S1903M", {}, {"ENGLAND": ["LON"], "FRANCE": ["PAR", "BRE", "MAR", "SPA"], "ITALY": ["ROM"]})
    boards["team"] = Engine(teams=WEST).teams[0]
    assert (18 * potential(RewardConfig(), Engine().map, boards))[0] == pytest.approx([0, 2.5, 2.5, 0, 1, 0, 0])


@pytest.mark.parametrize("kind", ["compiled", "reference"])
def test_a_game_keeps_its_team_and_each_ally_knows_the_other_under_fog(kind):
    engine = make_engine(kind, "standard", fog=True, max_year=1905, teams=STANDARD_TEAMS)
    boards = engine.reset([0, 1])
    engine.step(boards, engine.blank_orders(2))
    none = NOBODY
    assert allies(engine.turns(boards)[1]).reshape(2, 7).tolist() == [
        [none, 2, 1, none, none, none, none],
        [4, none, none, none, 0, none, none],
    ]


@pytest.mark.parametrize("bot", ["random", "greedy", "dumbbot_plus"])
def test_a_bot_never_attacks_its_ally(bot):
    def attacks(engine):
        boards, count = engine.reset(range(8)), 0
        for _ in range(20):
            orders, before = engine.blank_orders(8), boards.copy()
            engine.ask(BOTS[bot], boards, orders)
            for deeds in map(Deeds, [engine.map] * 8, before, orders, engine.step(boards, orders)):
                count += sum({deeds.owner[unit], victim} == {1, 2} for unit, victim in deeds.attacks())
        return count

    assert attacks(Engine(teams=WEST)) == 0 < attacks(Engine())


def test_the_net_sees_which_orders_help_or_attack_its_ally_and_what_that_ally_last_tried():
    engine = Engine(teams=WEST)
    boards = position("S1903M", {"FRANCE": ["A PIC"], "ENGLAND": ["F ENG"], "GERMANY": ["A BEL"]}, {"ENGLAND": ["BRE"]})
    boards["team"], orders = engine.teams[0], engine.blank_orders(1)
    turns = engine.turns(boards)[1]
    orders[0, engine.map.index["ENG"]] = next(
        one for one in turns.options if order_text(turns.map, one) == "F ENG - BEL"
    )
    engine.step(boards, orders)
    turns = engine.turns(boards, np.arange(7)[None] == 2)[1]
    censuses = read_boards(turns.map.tables, turns.views)[1]
    nodes = read_turns(turns.map.tables, turns.arrays, censuses)
    _, features = read_allies(turns.map.tables, turns.arrays, censuses, allies(turns), nodes.first, nodes.province)
    assert [{order_text(turns.map, one) for one in turns.options[column > 0]} for column in features.T] == [
        {"A PIC S F ENG - BEL", "A PIC S F ENG - BRE"},
        {"A PIC S F ENG - BEL"},
        {"A PIC - BRE", "A PIC - BRE VIA", "A PIC S A BEL - BRE"},
        {"A PIC - BEL", "A PIC - BEL VIA"},
    ]


def test_a_member_plays_both_powers_in_self_play_and_one_beside_any_other_ally():
    learner = Learner(small_config(*TEAMS, "rollout.games=8", "rollout.years=1", "population.alpha=0"))
    both, one = samples_of(learner, SELF), samples_of(learner, "greedy")
    assert (both.starts.sum(), one.starts.sum()) == (16, 8)
    assert set(both.turn["power"]) == {0, 1, 2, 4} >= set(one.turn["power"])
    returns = np.add.reduceat(both.turn["reward"], np.flatnonzero(both.starts))
    assert returns[::2] == pytest.approx(returns[1::2])
    assert returns.any()
    before = learner.weights["member-0"]
    assert learner.update({"member-0": both}, 0)["ratio_error"] < 1e-5
    assert all((learner.weights["member-0"][name] != one).any() for name, one in before.items() if "ally." in name)


@pytest.mark.cluster  # it trains and evaluates four nets
def test_both_stages_of_mep_train_with_teams(tmp_path):
    settings = ["population.size=2", "population.held_out=1", "population.response_after=2", "league.eval_every=1"]
    settings += ["league.eval_games=4", "league.anchors=[random]", "env.max_year=1902", "league.opponents.random=0"]
    run = small_run(tmp_path, *TEAMS, *settings, "population.disagreement=0.1", "run.max_updates=4")
    assert all(name.startswith("member-0.") for name in run.metrics()[-1]["opponent_probabilities"]["response"])
    (held_out,) = run.read_json("evals/00000004.json")["held_out"].values()
    assert set(held_out["by_power"]) <= {"AUSTRIA", "ENGLAND", "FRANCE", "ITALY"}


def test_a_saved_training_game_names_its_team():
    learner = Learner(small_config(*TEAMS, "rollout.games=2", "env.max_year=1901", "run.save_games=1"))
    first, second, *_ = (result.saved for result in play(learner, "greedy")[2]["member-0"])
    for game in (first, second):
        assert game["seat"] in game["team"]
        assert game["team"] in (["ENGLAND", "FRANCE"], ["AUSTRIA", "ITALY"])


def test_a_teams_figures_count_both_its_powers():
    centres, team = np.array([[0, 3, 4, 5], [18, 0, 0, 2], [2, 2, 0, 6], [0, 0, 3, 3]]), np.tile([1, 1, 0, 0], (4, 1))
    result = MatchResult(centres, np.ones(4, int), np.array([-1, 0, -1, -1]), "pure", team == 1)
    assert result.own_centres.tolist() == [3, 18, 4, 0]
    assert result.scores == pytest.approx([0, 0, 8 / 44, 0])
    assert result.outcomes.tolist() == [2, 0, 2, 3]


def test_a_team_scores_less_the_more_that_one_ally_eats_of_the_other():
    centres = np.array([[10, 10, 14], [16, 4, 14], [18, 2, 14], [20, 0, 14], [8, 8, 18]])
    scores = team_scores(centres, np.array([NOBODY, NOBODY, 0, 0, 2]), np.tile([True, True, False], (5, 1)))
    assert scores == pytest.approx([200 / 396, 128 / 324, 72 / 268, 0, 0])


def test_eval_measures_an_agent_with_an_ally():
    def score(ally):
        command = ["eval", "greedy", "--ally", ally, "--vs", "random", "--games", "8", "--max-year", "1903", "--json"]
        report = json.loads(CliRunner().invoke(app, [*command, "--team", "russia+turkey"]).stdout)
        assert (report["ally"], report["rating"]) == (ally, None)
        assert list(report["results"]["random"]["by_power"]) == ["RUSSIA", "TURKEY"]
        return report["results"]["random"]["mean_centers"]

    assert score("pretrained") > score("random") + 2


def test_a_prompt_names_the_ally_and_the_text_game_shares_rewards():
    env = TextEnv(["FRANCE", "ENGLAND", "ITALY"], team=("FRANCE", "ENGLAND"), max_year=1901)
    prompts = env.reset(0)
    assert ["Your ally is France." in one[1]["content"] for one in prompts.values()] == [True, False, False]
    env.step(dict.fromkeys(prompts, ""))
    _, rewards = env.step(dict.fromkeys(prompts, "") | {"FRANCE": "A MAR - SPA"})
    assert rewards["ENGLAND"]["year"] == rewards["FRANCE"]["year"] == pytest.approx(1 / 36)


def test_teams_that_cannot_play_are_refused():
    for settings, cause in (
        ({"teams": [("FRANCE", "france")]}, "two different powers"),
        ({"teams": [("FRANCE", "SPAIN")]}, "SPAIN"),
        ({"ally": "greedy", "press_rounds": 1}, "cannot talk"),
        ({"ally": "greedy", "map_name": "modern"}, "Name the teams"),
    ):
        with pytest.raises(InputError, match=cause):
            detente.evaluate("greedy", **settings)
    with pytest.raises(ConfigError, match=r"league\.gate_games=0"):
        small_config(TEAMS[0])


@pytest.mark.cluster  # it trains a population and draws a chart
def test_the_report_of_a_population_in_teams_draws_its_cross_play(tmp_path):
    settings = ["population.size=2", "env.max_year=1902", "league.rivals=random", "run.max_updates=1"]
    run = small_run(tmp_path / "run", *TEAMS, *settings)
    (chart,) = figures.cross_play([read_run(run, "run")])
    assert (chart.title, bool(chart.picture)) == ("Cross-play", True)


def test_cross_play_ranks_pairs_by_their_players():
    engine = Engine(max_year=1904, teams=WEST)
    (both, mixed), (also_mixed, neither) = cross_play(engine, [BOTS["greedy"], BOTS["first"]], BOTS["random"], 20)
    assert both > mixed == also_mixed > neither
