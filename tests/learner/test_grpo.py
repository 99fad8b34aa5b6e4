"""GRPO: it teaches a language model, its variants match TRL's, an order's credit is unbiased, and text can be paid."""

import itertools
import re
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

from detente.conf.errors import ConfigError
from detente.conf.game import RewardConfig
from detente.conf.plugins import PluginError
from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.positions import state_board
from detente.envs.submission import submit
from detente.league.matches import play_match
from detente.learner import grpo
from detente.learner.texts import keeps_a_group
from detente.learner.update import Learner, backward
from detente.reports.runs.page import report_files
from detente.rollout.forks import ended_now, order_credit
from detente.rollout.fragments import Plan, play_fragment
from examples.plugins.text_reward import brevity
from tests.reported_runs import MARKUP
from tests.small_runs import samples_of, small_config, small_run, targets_of
from tests.tiny_model import build_tiny_model

GRPO = ["algo=grpo", "algo.horizon=1", "rollout.games=3", "algo.group_size=4", "population.alpha=0"]


@pytest.fixture(scope="module")
def lm(tmp_path_factory):
    return ["policy=lm", f"policy.model={build_tiny_model(tmp_path_factory.mktemp('model'))}", *GRPO]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_language_model_learns_to_take_centres_unless_the_advantage_is_flipped(lm, sign, monkeypatch):
    normalize = grpo.group_normalize
    monkeypatch.setattr(grpo, "group_normalize", lambda *given, **named: sign * normalize(*given, **named))
    game = ["env.map=standard_france_austria", "env.max_year=1901", "rollout.games=2", "policy.prompt=own"]
    recipe = ["algo.group_size=16", "algo.minibatch=16", "algo.learning_rate=5e-3", "run.probe_turns=1"]
    learner, games = Learner(small_config(*lm, *game, *recipe, "algo.credit=order")), {}

    def sampler(_=None):
        return learner.policy.sampler(learner.weights["member-0"], 1)

    def centres():
        engine = Engine("standard_france_austria", max_year=1901)
        return play_match(engine, sampler(), BOTS["random"], 40, seed=0).own_centres.mean()

    before = centres()
    for version in range(10):
        plan = Plan(0, version, learner.config.env, {"member-0": {"random": 1}}, {"member-0": "member-0"})
        fragment, games, _ = play_fragment(learner.config, plan, games, sampler)
        learner.update(fragment.samples, 0)
    assert (centres() > before + 0.6) == (sign > 0)


@pytest.mark.parametrize(
    ("variant", "theirs"),
    [
        ("grpo", {"loss_type": "dapo"}),
        ("dr_grpo", {"loss_type": "dr_grpo", "max_completion_length": 1}),
        ("dapo", {"loss_type": "dapo", "epsilon_high": 0.28}),
        ("gspo", {"loss_type": "grpo", "importance_sampling_level": "sequence"}),
        ("cispo", {"loss_type": "cispo", "epsilon_high": 5}),
    ],
)
def test_each_variants_loss_and_gradient_are_trls(variant, theirs):
    trl = pytest.importorskip("trl")
    settings = ["algo.entropy=0", "algo.micro_batch=5", "rollout.stagger=true", f"algo.variant={variant}"]
    learner = Learner(small_config(*GRPO, *settings))
    samples, policy = samples_of(learner), learner.policy
    stale = np.random.default_rng(0).normal(-0.3, 1.5, len(samples.log_prob)).astype(np.float32)
    samples = replace(samples, log_prob=samples.log_prob + stale)
    samples.turn["reward"] = [0, 4, 0, 4, 1, 1, 1, 1, 5, 5, 4, 4]
    advantage = [-2, 2, -2, 2, 0, 0, 0, 0, 0.5, 0.5, -0.5, -0.5]
    advantage = torch.tensor(advantage if variant == "dr_grpo" else np.sign(advantage), dtype=torch.float32)
    metrics = backward(learner.config.algo, policy, "member-0", targets_of(learner, samples)[0])
    ours = {name: one.grad for name, one in policy.parameters("member-0").items() if one.grad is not None}

    lengths, kept = samples.turn["choices"].tolist(), advantage != 0 if variant == "dapo" else slice(None)
    new = policy.score("member-0", samples.turns(), samples.orders).log_prob
    new, old, mask = (
        pad_sequence(one.split(lengths), batch_first=True)[kept]
        for one in (new, torch.tensor(samples.log_prob), torch.ones(len(new)))
    )
    off = dict.fromkeys(("use_vllm", "beta", "aux_loss_enabled", "_entropy_bonus_enabled"), False)
    plain = {"epsilon_low": 0.2, "epsilon_high": 0.2, "importance_sampling_level": "token", "top_entropy_quantile": 1}
    trainer = mock.MagicMock(**off | plain | theirs, off_policy_mask_threshold=None)
    trainer.model.training, trainer.args.delta, trainer.accelerator.num_processes = False, None, 1
    trainer.accelerator.gather = trainer.accelerator.reduce = lambda tensor, **_: tensor
    trainer._get_per_token_logps_and_entropies.return_value = new, mask, None
    inputs = dict.fromkeys(("prompt_ids", "prompt_mask", "completion_ids", "completion_mask"), mask)
    inputs |= {"advantages": advantage[kept], "old_per_token_logps": old, "num_items_in_batch": mask.sum()}
    loss = trl.GRPOTrainer._compute_loss(trainer, None, inputs)

    assert len(set(lengths)) > 1
    assert 0 < metrics["clip_fraction"] < 1
    assert metrics["policy_loss"] == pytest.approx(loss.item(), abs=1e-5)
    gradients = torch.autograd.grad(loss, [policy.parameters("member-0")[name] for name in ours])
    torch.testing.assert_close(list(ours.values()), list(gradients), atol=1e-5, rtol=1e-3)


def test_dapo_leaves_out_groups_that_tie_whatever_else_the_loss_has():
    learner = Learner(small_config(*GRPO, "algo.variant=dapo", "algo.entropy=0.1", "population.alpha=0.1"))
    samples = samples_of(learner)
    samples.turn["reward"] = [0, 0, 0, 0, 1, 2, 2, 3, 5, 5, 5, 5]
    assert targets_of(learner, samples, ["member-0"])[0].skipped.tolist() == [True] * 4 + [False] * 4 + [True] * 4


def test_groups_that_tie_do_not_weaken_dapos_entropy_bonus():
    learner = Learner(small_config(*GRPO, "algo.variant=dapo", "algo.entropy=10"))
    samples, parameters = samples_of(learner), learner.policy.parameters("member-0").values()
    samples.turn["reward"] = [0, 0, 0, 0, 1, 2, 2, 3, 5, 5, 5, 5]

    def gradient(samples):
        backward(learner.config.algo, learner.policy, "member-0", targets_of(learner, samples)[0])
        found = [one.grad.clone() for one in parameters if one.grad is not None]
        for one in parameters:
            one.grad = None
        return found

    torch.testing.assert_close(gradient(samples), gradient(samples.take(np.arange(4, 8))))


def test_the_step_size_warms_up_from_the_start_of_its_stage():
    config = small_config(*GRPO, "distil.updates=5", "algo.warmup=3", "algo.learning_rate=0.4")
    rates = [config.stage_at(update).algo_at(update, 0).learning_rate for update in range(5, 10)]
    assert rates == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.4])


def test_an_orders_credit_gives_the_true_gradient_when_a_later_order_depends_on_it():
    engine, units = Engine(), {"FRANCE": ["A BUR", "A PIC"], "GERMANY": ["A BEL"]}
    board = state_board(engine.map, {"name": "S1902M", "units": units, "centers": {"FRANCE": ["PAR"]}})
    first, second = engine.map.index["BUR"], engine.map.index["PIC"]
    assert first < second
    # Each answer's chance, and the centres that it takes. Burgundy attacks with chance 0.4.
    answers = {
        ("A BUR - BEL", "A PIC S A BUR - BEL"): (0.4 * 0.9, 1),
        ("A BUR - BEL", "A PIC - BRE"): (0.4 * 0.1, 1),
        ("A BUR - MUN", "A PIC S A BUR - BEL"): (0.6 * 0.3, 1),
        ("A BUR - MUN", "A PIC - BRE"): (0.6 * 0.7, 2),
    }
    groups = list(itertools.product(answers, repeat=2))
    own = np.array([submit(engine.map, board[0], {"FRANCE": list(one)})[0] for group in groups for one in group])

    def centres(after, game):
        return 18 * ended_now(RewardConfig(game=0), engine, after, np.full(len(game), 2))

    credit = order_credit(engine, board.repeat(len(groups)), own, [engine.blank_orders(len(groups))], centres)[::2]
    chance = np.array([answers[one][0] * answers[other][0] for one, other in groups])
    attacks, supports = (np.array(["BEL" in one[unit] for one, _ in groups]) for unit in (0, 1))
    # The derivatives of the expected centres by the logit of the attack, and by that of the support after it.
    assert chance @ ((attacks - 0.4) * credit[:, first]) == pytest.approx(0.4 * 0.6 * (1 - 1.7), abs=1e-6)
    assert chance @ (attacks * (supports - 0.9) * credit[:, second]) == pytest.approx(0, abs=1e-6)
    assert chance @ (~attacks * (supports - 0.3) * credit[:, second]) == pytest.approx(0.6 * 0.21 * -1, abs=1e-6)


def paying(monkeypatch, function):
    monkeypatch.setattr("examples.plugins.text_reward.brevity", function)
    return "reward.text=py:examples.plugins.text_reward:brevity"


@pytest.mark.parametrize("more", [["algo.credit=order"], ["policy.reasoning_tokens=4"], ["env.press_rounds=1"]])
def test_a_text_reward_is_given_each_prompt_and_answer_and_reaches_the_advantages(lm, monkeypatch, more):
    calls = []
    text = paying(monkeypatch, lambda *given: calls.append(given) or 100 * (len(calls) == 1))
    learner = Learner(small_config(*lm, text, "rollout.games=1", *more))
    samples = samples_of(learner)
    targets, metrics = targets_of(learner, samples)
    assert targets.advantage == pytest.approx(np.repeat([3**0.5, *[-(3**-0.5)] * 3], 3), abs=0.01)
    assert metrics["reward"] == pytest.approx(samples.turn["reward"].mean() + 25)
    prompt, answer, turn = calls[-1]
    assert len(calls) == (8 if "env.press_rounds=1" in more else 4)
    assert (turn.power, turn.state["name"], "Austria" in prompt) == ("AUSTRIA", "S1901M", True)
    assert answer.strip().splitlines()[-3:] == turn.orders
    assert ("</think>" in answer) == ("policy.reasoning_tokens=4" in more)
    assert brevity(prompt, "one two three</think> four", turn) == pytest.approx(-0.001)


@pytest.mark.parametrize("reward", [None, "1", float("nan"), 1e300, [1, 2]])
def test_a_text_reward_that_is_no_number_is_blamed(lm, monkeypatch, reward):
    learner = Learner(small_config(*lm, paying(monkeypatch, lambda *_: reward), "rollout.games=1"))
    with pytest.raises(PluginError, match="text_reward:brevity"):
        targets_of(learner, samples_of(learner))


@pytest.mark.parametrize("settings", [["reward.text=py:lab:f"], ["algo.variant=gspo", "algo.loss=py:lab:f"]])
def test_settings_that_would_have_no_effect_are_refused(settings):
    with pytest.raises(ConfigError, match=settings[0].partition("=")[0]):
        small_config(*GRPO, *settings)


def test_a_report_shows_groups_from_early_and_late_and_their_text_stays_text(lm, tmp_path, monkeypatch):
    monkeypatch.setattr("detente.reports.runs.charts._picture", lambda axes: "data:,")
    monkeypatch.setattr("detente.policies.lm.encoder.Encoder.decode", lambda _, tokens: f"{MARKUP} {len(tokens)}")
    run = small_run(tmp_path, *lm, "rollout.games=1", "run.max_updates=2")
    page, group = report_files([run])["report.html"].decode(), run.read_json("groups/00000001.json")
    assert re.findall(r"Update (\d): member-0 as Austria in (\w+)", page) == [("1", "S1901M"), ("2", "F1901M")]
    assert (MARKUP in page, page.count("&lt;b&gt;bold")) == (False, 2 * 5)
    rewards = np.array([one["reward"] for one in group["answers"]])
    expected = (rewards - rewards.mean()) / max(rewards.std(), 1 / 72)
    assert [one["orders"][0][1] for one in group["answers"]] == pytest.approx(expected, abs=1e-4)
    assert rewards.mean() == pytest.approx(run.metrics()[0]["reward"])
    assert "sample_group" not in run.metrics()[0]


def test_a_long_run_keeps_few_groups_and_one_near_its_end():
    kept = list(filter(keeps_a_group, range(100_000)))
    assert (len(kept), kept[-1]) == (117, 98_304)
