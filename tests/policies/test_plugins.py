"""Users' code by import path, through the files in `examples/plugins`."""

import gzip
import json
import re
from pathlib import Path

import diplomacy
import numpy as np
import pytest

import detente
from detente.conf import plugins
from detente.conf.load import load_config
from detente.conf.plugins import PluginError, load_plugin, plugins_in
from detente.conf.policies import LmConfig
from detente.envs.engine.batch import Engine
from detente.learner.loop import train
from detente.learner.update import Learner
from detente.policies.agents import load_weights
from detente.policies.lm.encoder import Encoder, prompt_text
from detente.store.run import RunFolder
from tests.small_runs import one_update, only_training, samples_of, small_config, targets_of
from tests.tiny_model import build_tiny_model

ROOT, EXAMPLES = Path(__file__).parents[2], "py:examples.plugins"
QUICK = ["cluster=none", "run.max_updates=2", "run.final_games=0", "league.eval_every=0", "env.max_year=1902"]
AGAINST_GREEDY = ["league.opponents.current=0", "league.opponents.greedy=1"]
LAB = """
import numpy as np
import torch
CALLS = []

class Watcher:
    def orders(self, game, power):
        CALLS.append((self, game.game_id, power, game))
        return []

class Raises:
    def orders(self, game, power):
        return 1 / 0

class Illegal:
    def orders(self, game, power):
        return ["A PAR - MOS"]

class Silent:
    def orders(self, game, power):
        pass

class IllegalBatch:
    def choose(self, turns):
        return np.full(len(turns.province), 12345)

class OverQuota:
    def choose(self, turns):
        return turns.options[turns.first_option[:-1]]

class Nothing:
    pass

def td_error(turns):
    return turns.reward + turns.next_value - turns.value + 100 * turns.group

def one_number(boards):
    return 1.0

def mean_loss(choices):
    return -choices.log_prob.mean(), {}

def raises(*given):
    return {}["key"]

class RaisesBatch:
    choose = raises

class Narrows(torch.nn.Linear):
    def __init__(self, width):
        super().__init__(width, 1)

    def forward(self, x, adjacency):
        return super().forward(x)

class RaisesEncoder(Narrows):
    forward = raises

def no_text(turns, turn):
    pass

NUMBER = 3
"""


@pytest.fixture
def lab(tmp_path, monkeypatch):
    (tmp_path / "a_lab.py").write_text(LAB)
    monkeypatch.syspath_prepend(tmp_path)
    module = __import__("a_lab")
    module.CALLS.clear()
    return module


@only_training()
def run_with(folder, *settings):
    return RunFolder(train(small_config(*QUICK, *settings, f"run.dir={folder}")))


def test_the_example_agents_play():
    report = detente.evaluate(f"{EXAMPLES}.agent:Wanderer", f"{EXAMPLES}.agent:Holder", games=7, max_year=1902)
    assert report["results"][f"{EXAMPLES}.agent:Holder"]["mean_centers"] > 22 / 7
    held = detente.evaluate(f"{EXAMPLES}.agent:Holder", f"{EXAMPLES}.agent:Holder", games=7, max_year=1902)
    assert held["results"][f"{EXAMPLES}.agent:Holder"]["mean_centers"] == pytest.approx(22 / 7)
    orders = detente.load_agent(f"{EXAMPLES}.agent:Wanderer").orders(diplomacy.Game(), "FRANCE")
    assert orders == ["F BRE - ENG", "A MAR - BUR", "A PAR - GAS"]


def test_each_game_and_seat_gets_an_instance_and_the_whole_history(lab):
    detente.evaluate("greedy", "py:a_lab:Watcher", games=2, max_year=1902)
    seats = {(game_id, power) for _, game_id, power, _ in lab.CALLS}
    assert len(seats) == len({call[0] for call in lab.CALLS}) == len({call[:3] for call in lab.CALLS}) == 12
    game = next(game for *_, game in lab.CALLS if game.get_current_phase() == "S1902M")
    phases = [str(phase) for phase in game.order_history]
    assert (phases[0], phases[-1]) == ("S1901M", "W1901A")  # a winter in which only `greedy` had a turn
    replayed = diplomacy.Game()
    for phase in game.get_phase_history():
        for power, orders in phase.orders.items():
            replayed.set_orders(power, orders)
        replayed.process()
    assert {power: set(units) for power, units in replayed.get_units().items()} == {
        power: set(units) for power, units in game.get_units().items()
    }


def test_a_history_under_fog_hides_what_the_power_never_saw(lab):
    detente.evaluate("py:a_lab:Watcher", "greedy", games=2, max_year=1902, fog=True)
    game = [game for _, _, power, game in lab.CALLS if power == "ENGLAND"][-1]
    first = game.get_phase_history()[0]
    assert (len(first.state["units"]["ENGLAND"]), first.state["units"]["TURKEY"]) == (3, [])
    assert [power for power, orders in first.orders.items() if orders] == ["ENGLAND"]


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("a_lab:Raises", r"failed as AUSTRIA in S1901M at line \d+ of .*a_lab.py: ZeroDivisionError"),
        ("a_lab:RaisesBatch", r"failed at line \d+ of .*a_lab.py: KeyError"),
        ("a_lab:Illegal", r"gave illegal orders as AUSTRIA in S1901M: \['A PAR - MOS'\]"),
        ("a_lab:Silent", "must return a list of orders"),
        ("a_lab:IllegalBatch", "chose 12345 for BUD"),
        ("a_lab:Nothing", "is no agent"),
        ("a_lab:NUMBER", "is a int"),
        ("a_lab:Missing", "could not be imported: AttributeError"),
        ("no_lab:Bot", "could not be imported: ModuleNotFoundError"),
        ("a_lab", "is not of the form"),
    ],
)
def test_an_agent_that_misbehaves_is_named(lab, name, complaint):
    with pytest.raises(PluginError, match=f"py:{name}'? {complaint}"):
        detente.evaluate(f"py:{name}", "greedy", games=1, max_year=1901)


def test_a_batch_player_is_held_to_the_winters_quota(lab):
    game = diplomacy.Game()
    game.set_current_phase("W1901A")
    game.set_centers("ITALY", ["ROM", "NAP"], reset=True)
    with pytest.raises(PluginError, match="OverQuota chose A ROM D, which breaks the winter's quota of -1"):
        detente.load_agent("py:a_lab:OverQuota").orders(game, "ITALY")


@pytest.mark.cluster
@pytest.mark.parametrize("algo", ["ppo", "grpo"])
def test_a_run_trains_and_is_rated_against_named_agents(tmp_path, algo):
    named = [f"league.agents.mine={EXAMPLES}.agent:Wanderer", "league.opponents.mine=100", "league.anchors=[mine]"]
    gate = ["league.eval_every=2", "league.eval_games=2", "league.gate_games=2", "league.min_games=2"]
    run = run_with(tmp_path, *named, *gate, "league.opponents.pretrained=1", f"algo={algo}", "rollout.games=2")
    met = run.metrics()[-1]["opponent_probabilities"]["member-0"]
    assert met["mine"] == pytest.approx(100 * met["pretrained"])
    assert list(run.read_json("evals/00000002.json")["snapshots"]["member-0.v2"]["results"]) == ["mine"]


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("league.opponents.gredy=1", "Did you mean 'greedy'"),
        ("league.anchors=[mine]", r"set league\.agents\.mine=AGENT"),
        ("league.agents.greedy=random", "a name that is in use"),
        ("reward.function=lab.units", "not of the form py:MODULE:NAME"),
    ],
)
def test_a_wrong_name_is_refused_with_the_settings(setting, complaint):
    with pytest.raises(ValueError, match=complaint):
        load_config([setting])


def test_a_users_reward_is_the_change_in_their_potential(tmp_path):
    settings = [f"reward.function={EXAMPLES}.reward:units", "run.save_games=1", "env.max_year=1904", "rollout.years=4"]
    run = run_with(tmp_path, *settings, "run.max_updates=1", *AGAINST_GREEDY)
    games = [json.loads(gzip.decompress(path.read_bytes())) for path in (tmp_path / "games").iterdir()]
    units = [[len(game["phases"][at]["state"]["units"][game["seat"]]) for at in (0, -1)] for game in games]
    (row,) = run.metrics()
    assert len(games) == 7
    assert row["reward"] * row["turns"] == pytest.approx(np.diff(units).sum() / 18, abs=1e-5)
    assert np.diff(units).any()


def test_a_users_loss_trains_and_reports_its_metrics(tmp_path):
    settings = ["algo.epochs=2", "algo.learning_rate=0.03", "rollout.games=2"]
    ours = run_with(tmp_path / "ours", *settings)
    theirs = run_with(tmp_path / "theirs", *settings, f"algo.loss={EXAMPLES}.loss:kl_penalty")
    assert all(row["approx_kl"] == pytest.approx(row["kl"], rel=1e-3) and row["kl"] > 0 for row in theirs.metrics())
    assert ours.latest_checkpoint().files("members") != theirs.latest_checkpoint().files("members")


def test_rloo_compares_each_reward_with_the_mean_of_the_others_in_its_group(tmp_path):
    rloo = [
        "algo=grpo",
        "algo.group_size=3",
        f"algo.advantages={EXAMPLES}.rloo:advantages",
        f"algo.loss={EXAMPLES}.rloo:loss",
    ]
    learner = Learner(small_config(*rloo, "rollout.games=2"))
    samples = samples_of(learner)
    samples.turn["reward"] = [1, 2, 6, 5, 5, 5]
    advantage = targets_of(learner, samples)[0].advantage
    assert advantage[samples.turns().first_row[:-1]].tolist() == [1 - 4, 2 - 3.5, 6 - 1.5, 0, 0, 0]
    assert len(run_with(tmp_path, *rloo, "algo.credit=order", "population.size=2").metrics()) == 2


def test_under_ppo_a_users_advantages_are_given_the_critics_values(lab):
    learner = Learner(small_config("algo.advantages=py:a_lab:td_error"))
    samples = samples_of(learner).take(np.array([0, 1, 0, 0]))
    samples.turn["sequence"], samples.turn["reward"], samples.turn["value"] = [4, 4, 9, 9], [1, 2, 3, 0], [5, 6, 7, 9]
    samples.turn["rows"][-1] = 0  # the first trajectory ends its game, and the second breaks off
    targets, _ = targets_of(learner, samples)
    first_row = np.cumsum(targets.samples.turn["rows"]) - 1
    assert targets.advantage[first_row].tolist() == [1 + 6 - 5, 2 - 6, 3 + 9 - 7 + 100]


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("reward.function=py:a_lab:one_number", "must give"),
        ("reward.function=py:a_lab:raises", "KeyError"),
        ("algo.loss=py:a_lab:mean_loss", "one element for each"),
        ("algo.loss=py:a_lab:raises", "KeyError"),
        ("algo.advantages=py:a_lab:one_number", "one finite advantage for each"),
        ("algo.advantages=py:a_lab:raises", "KeyError"),
        ("policy.encoder=py:a_lab:Narrows", "must return a tensor of the shape"),
        ("policy.encoder=py:a_lab:RaisesEncoder", "KeyError"),
        ("policy.encoder=py:a_lab:raises", "could not be made"),
        ("policy.encoder=py:torch.nn:BatchNorm1d", "without stored buffers"),
    ],
)
def test_code_that_misbehaves_in_training_is_named(lab, setting, complaint):
    with pytest.raises(PluginError, match=f"{setting.partition('=')[2]} .*{complaint}"):
        one_update(Learner(small_config(setting, "rollout.games=2", "rollout.years=1")))


def test_a_seated_agent_that_misbehaves_stops_the_run_and_is_named(lab, tmp_path):
    with pytest.raises(PluginError, match="py:a_lab:Illegal gave illegal orders as FRANCE"):
        run_with(tmp_path / "run", "league.seats.FRANCE=py:a_lab:Illegal", *AGAINST_GREEDY)


def test_a_users_encoder_trains_and_its_checkpoint_imports_nothing_unasked(tmp_path, monkeypatch):
    name = f"{EXAMPLES}.encoder:Attention"
    run = run_with(tmp_path, f"policy.encoder={name}")
    assert all(row["ratio_error"] < 1e-4 for row in run.metrics())
    assert any("self_attn" in key for key in load_weights(str(run))[1])

    monkeypatch.setattr(plugins, "_named", set())  # as in another process
    with pytest.raises(PluginError, match=f"set DETENTE_ALLOW_CODE={name}"):
        detente.load_agent(run)
    with pytest.raises(PluginError, match="would import"):
        run_with(tmp_path / "heir", f"run.init_from={run}")
    monkeypatch.setenv("DETENTE_ALLOW_CODE", name)
    assert len(detente.load_agent(run).orders(diplomacy.Game(), "RUSSIA")) == 4


def test_a_users_prompt_is_what_the_model_reads(tmp_path):
    encoder = Encoder(LmConfig(model=str(build_tiny_model(tmp_path)), prompt=f"{EXAMPLES}.prompt:terse"))
    engine = Engine()
    task = encoder.tasks(engine.turns(engine.reset([0]))[1])[0]
    assert "S1901M. You are AUSTRIA, with A BUD, F TRI, A VIE." in encoder.decode(task.prompt)


@pytest.mark.parametrize(("name", "complaint"), [("raises", "failed at line"), ("no_text", "must return text")])
def test_a_prompt_that_misbehaves_is_named(lab, name, complaint):
    engine = Engine()
    with pytest.raises(PluginError, match=f"py:a_lab:{name} {complaint}"):
        prompt_text(f"py:a_lab:{name}", engine.turns(engine.reset([0]))[1], 0)


def test_the_code_in_the_guide_runs(tmp_path, monkeypatch):
    guide = (ROOT / "docs" / "guides" / "extending.md").read_text()
    (tmp_path / "guide_lab.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", guide, re.DOTALL)))
    monkeypatch.syspath_prepend(tmp_path)
    named = {key: f"py:guide_lab:{name}" for key, name in re.findall(r"([\w.]+)=py:lab:(\w+)", guide) if "." in key}
    engine, prompt = Engine(), named.pop("policy.prompt")
    assert prompt_text(prompt, engine.turns(engine.reset([0]))[1], 0).startswith("S1901M. You are AUSTRIA")
    assert callable(load_plugin(named.pop("reward.text")))  # it needs a language model, with which it is tested
    assert list(named) == ["league.agents.holder", "reward.function", "algo.loss", "algo.advantages", "policy.encoder"]
    settings = [*map("=".join, named.items()), "league.opponents.holder=1000", "algo=grpo", "algo.group_size=2"]
    row = run_with(tmp_path / "run", *settings, "env.max_year=1901").metrics()[-1]
    assert row["surprise"] > 0
    assert list(row["outcome_by_opponent"]) == ["holder"]


def test_only_keys_that_name_code_are_searched_for_it():
    settings = ["run.notes=py:no:Code", "league.seats.FRANCE=py:lab:Bot", "algo.loss=py:lab:loss"]
    assert plugins_in(load_config(settings)) == ["py:lab:loss", "py:lab:Bot"]
    assert {path.stem for path in (ROOT / "examples" / "plugins").glob("*.py")} == {
        *("agent", "reward", "prompt", "encoder", "loss", "rloo", "text_reward"),
    }
