"""Unconstrained mode: reading orders from free text, and scoring it against stock PEFT."""

import numpy as np
import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from detente.conf.policies import LmConfig
from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.notation import order_text
from detente.envs.text.replies import read_block
from detente.policies.base import get_weights, set_weights
from detente.policies.lm.answers import Answer, decisions
from detente.policies.lm.files import to_files
from detente.policies.lm.policy import LmPolicy
from detente.policies.lm.sampler import LocalSampler
from detente.rollout.samples import Samples
from tests.lm_turns import assert_legal, position, varied_turns
from tests.tiny_model import build_tiny_model, random_weights


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    model = build_tiny_model(tmp_path_factory.mktemp("model"), "granite", logits_scaling=2.0)
    policy = LmPolicy(
        LmConfig(model=model, prompt="board", constrained=False, answer_tokens=90, temperature=0.8, lora_rank=4)
    )
    policy.add_member("member-0", 0)
    set_weights(policy, "member-0", random_weights(policy, 1))
    return policy


def read(policy, phase, power, text):
    """The orders that a text gives, with a star on each that stands in for an invalid one."""
    engine, encoder = Engine(), policy.model.encoder
    turns = engine.turns_of_views(position(phase), np.array([0]), np.array([engine.map.power_index(power)]))
    walk = encoder.tasks(turns)[0].follow(encoder.tokenizer.encode(text))
    made = decisions(turns, [Answer(walk, [0] * len(walk.answer), 0)], encoder.decode)
    assert_legal(turns, made.orders)
    return {
        "*" * int(bad) + order_text(engine.map, order) for order, bad in zip(made.orders, made.invalid, strict=True)
    }


CONVOY, HOLDS = {"A YOR - NWY VIA", "F NTH C A YOR - NWY"}, {"*A YOR H", "*F NTH H"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<orders>\nA YOR - NWY VIA\nF NTH C A YOR - NWY\n</orders>", CONVOY),
        ("Hm.< ORDERS >a yor-nwy;f nth  c a yor->nwy</ Orders > Done.", CONVOY),
        ("<orders>\r\n1. **A YOR - NWY**\r\n- `F NTH C A YOR - NWY`", CONVOY),
        ("<orders>A YOR - LON</orders> No: <orders>A YOR - EDI</orders>F NTH H", {"A YOR - EDI", "*F NTH H"}),
        ("<orders>A YOR - PAR\nF NTH - BEL\nA MUN - BOH</orders>", {"*A YOR H", "F NTH - BEL"}),
        ("<orders>1. **A YOR - NWY**.\n(F NTH C A YOR - NWY)</orders> I put them in <orders> tags.", CONVOY),
        ("A YOR - LON\nF NTH - BEL", HOLDS),
        ("<orders></orders>", HOLDS),
        ("", HOLDS),
    ],
)
def test_movement_orders_are_read_in_any_case_and_spacing(policy, text, expected):
    assert read(policy, "S1903M", "ENGLAND", text) == expected


@pytest.mark.parametrize(
    ("power", "text", "expected"),
    [
        ("ENGLAND", "<orders>f lon b</orders>", {"F LON B", "WAIVE"}),
        ("ENGLAND", "<orders>WAIVE</orders>", {"WAIVE"}),
        ("ENGLAND", "no block", {"*WAIVE"}),
        ("ENGLAND", "<orders>A LON B, A LVP B, A EDI B</orders>", {"A LON B", "A LVP B", "*WAIVE"}),
        ("GERMANY", "<orders>A BEL D\nF KIE D</orders>", {"A BEL D", "F KIE D", "A MUN H"}),
        ("GERMANY", "<orders>A MUN D</orders>", {"A BEL H", "*F KIE D", "A MUN D"}),
    ],
)
def test_a_winter_answer_is_made_to_meet_its_quota(policy, power, text, expected):
    assert read(policy, "W1903A", power, text) == expected


def test_a_coast_keeps_its_bracket_and_endless_blanks_are_read():
    assert read_block("<orders>* F MAO - SPA (nc).\n2) F BOT H</orders>") == ["F MAO - SPA (nc)", "F BOT H"]
    assert read_block("<" + " " * 10**6 + "<orders>A" + " " * 10**6) == ["A"]


def test_free_scores_and_gradients_equal_plain_ones(policy, tmp_path):
    turns, weights = varied_turns(group=1), get_weights(policy, "member-0")
    made = LocalSampler(policy.model, policy.model.adapter(weights)).sample(turns)
    assert_legal(turns, made.orders)
    answers = Samples.record(turns, made, np.arange(len(turns)), 0).answers
    assert [len(answer) == 90 or answer[-1] == 1 for answer in answers[:-1]] == [True] * 6
    scores = policy.score("member-0", turns, made.orders, answers)
    (scores.log_prob.mean() + scores.entropy.mean()).backward()

    for name, content in to_files(policy.config, weights).items():
        (tmp_path / name).write_bytes(content)
    base = AutoModelForCausalLM.from_pretrained(policy.config.model)
    stock = PeftModel.from_pretrained(base, tmp_path, is_trainable=True).eval()
    logits = [
        stock(torch.tensor([[*task.prompt, *answer.tolist()]])).logits[0, len(task.prompt) - 1 : -1]
        for task, answer in zip(policy.model.encoder.tasks(turns), answers, strict=True)
    ]
    softmax = torch.distributions.Categorical(logits=torch.cat(logits) / 0.8)
    expected = softmax.log_prob(torch.tensor(made.written)), softmax.entropy()
    (expected[0].mean() + expected[1].mean()).backward()

    close = {"atol": 1e-4, "rtol": 1e-3}
    torch.testing.assert_close((scores.log_prob, scores.entropy), expected, **close)
    np.testing.assert_allclose(made.log_prob, expected[0].detach(), **close)
    ours = {name: parameter.grad for name, parameter in policy.parameters("member-0").items() if "lora" in name}
    plain = {name.replace(".default", ""): p.grad for name, p in stock.named_parameters() if p.requires_grad}
    torch.testing.assert_close(ours, plain, **close)


def test_the_answer_that_a_warm_start_teaches_reads_back_as_its_orders(policy):
    turns, encoder = varied_turns(group=1), policy.model.encoder
    orders = BOTS["random"].choose(turns)
    walks = [encoder.walk(task, turns, n, orders[turns.rows(n)]) for n, task in enumerate(encoder.tasks(turns))]
    made = decisions(turns, [Answer(walk, [], 0) for walk in walks], encoder.decode)
    np.testing.assert_array_equal(made.orders, orders)
    assert not made.invalid.any()
