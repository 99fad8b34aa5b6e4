"""The chat formats of Qwen, Llama and Gemma on tiny random models of each, and reasoning before the orders."""

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

from detente.conf.policies import LmConfig
from detente.learner.update import Learner
from detente.policies.lm.answers import Answer, decisions, retrace
from detente.policies.lm.encoder import Encoder
from detente.policies.lm.policy import LmPolicy
from tests.lm_turns import CENTRES, UNITS, assert_legal, varied_turns
from tests.press_games import Game
from tests.small_runs import one_update, small_config
from tests.tiny_model import build_tiny_model, random_weights, tiny_tokenizer


def template(turn, opening):
    return f"{{% for m in messages %}}{turn}{{% endfor %}}{{% if add_generation_prompt %}}{opening}{{% endif %}}"


CHATML = "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n"
NO_SYSTEM = "{% if m.role == 'system' %}{{ raise_exception('System role not supported') }}{% endif %}"
SKIP_THINKING = "{% if not enable_thinking %}<think>\n\n</think>\n\n{% endif %}"
# The architecture, the template, its marks with the end of a turn first, and how its prompt ends without reasoning.
FAMILIES = {
    "qwen": (
        "qwen3",
        template(CHATML, f"<|im_start|>assistant\n{SKIP_THINKING}"),
        ["<|im_end|>", "<|im_start|>"],
        "assistant\n<think>\n\n</think>\n\n",
    ),
    "qwen-thinking": (
        "qwen3",
        template(CHATML, "<|im_start|>assistant\n<think>\n"),
        ["<|im_end|>", "<|im_start|>"],
        "assistant\n<think>\n\n</think>\n\n",
    ),
    "llama": (
        "llama",
        template(
            "<|start_header_id|>{{ m.role }}<|end_header_id|>\n\n{{ m.content | trim }}<|eot_id|>",
            "<|start_header_id|>assistant<|end_header_id|>\n\n",
        ),
        ["<|eot_id|>", "<|start_header_id|>", "<|end_header_id|>"],
        "assistant<|end_header_id|>\n\n",
    ),
    "gemma": (
        "gemma3_text",
        template(NO_SYSTEM + "<start_of_turn>{{ m.role }}\n{{ m.content }}<end_of_turn>\n", "<start_of_turn>model\n"),
        ["<end_of_turn>", "<start_of_turn>"],
        "<start_of_turn>model\n",
    ),
}


@pytest.fixture(scope="module", params=FAMILIES)
def family(request, tmp_path_factory):
    architecture, chat_template, marks, ending = FAMILIES[request.param]
    tokenizer, folder = tiny_tokenizer(chat_template), tmp_path_factory.mktemp("model")
    tokenizer.add_special_tokens({"additional_special_tokens": marks})
    tokenizer.add_tokens(["<think>", "</think>"] if architecture == "qwen3" else [])
    build_tiny_model(folder, architecture, vocab_size=len(tokenizer), head_dim=8)
    tokenizer.save_pretrained(folder)
    return str(folder), tokenizer.convert_tokens_to_ids(marks[0]), ending


def test_the_prompt_leaves_reasoning_open_only_if_it_is_wanted(family):
    def prompt(tokens):
        encoder = Encoder(LmConfig(model=family[0], prompt="board", reasoning_tokens=tokens))
        return encoder.tokenizer.decode(encoder.tasks(varied_turns(group=1))[0].prompt)

    assert prompt(0).endswith(family[2])
    assert prompt(8).endswith("<think>\n")
    assert (prompt(8).count("<think>"), prompt(8).count("</think>")) == (1, 0)
    # An adapter from before the key existed has None, and keeps the prompt that it was trained on.
    generation = Encoder(LmConfig(model=family[0], prompt="board")).tokenizer.apply_chat_template(
        [{"role": "user", "content": "@"}], tokenize=False, add_generation_prompt=True, enable_thinking=False
    )
    assert prompt(None).endswith(generation.partition("@")[2])


def test_a_free_answer_stops_at_the_end_of_a_turn_or_of_the_text(family):
    encoder, turns = Encoder(LmConfig(model=family[0], prompt="board", constrained=False)), varied_turns(group=1)
    question = encoder.tasks(turns)[0]
    assert family[1] != encoder.tokenizer.eos_token_id
    assert not question.follow([40, family[1]]).allowed
    assert not question.follow([40, encoder.tokenizer.eos_token_id]).allowed
    assert question.follow([40, 41]).allowed
    assert encoder.walk(question, turns, 0, turns.options[turns.first_option[:2]]).answer[-1] == family[1]


@pytest.mark.parametrize("constrained", [True, False])
@pytest.mark.parametrize("reasoning", [0, 5])
def test_sampler_learner_and_a_plain_pass_agree(family, constrained, reasoning):
    settings = {"constrained": constrained, "reasoning_tokens": reasoning, "answer_tokens": 4, "prompt": "own"}
    policy, turns = LmPolicy(LmConfig(model=family[0], **settings)), varied_turns(group=1)
    policy.add_member("member", 0)
    weights = {name: one.detach().numpy() for name, one in policy.parameters("member").items()}
    made = policy.sampler(weights, 1).sample(turns)
    turn_of_choice = turns.turn_of_row[made.choice_row]
    written = [made.written[turn_of_choice == turn] for turn in range(len(turns))] if len(made.written) else []
    assert_legal(turns, made.orders)
    assert policy.score("member", turns, made.orders, written).log_prob.tolist() == pytest.approx(
        made.log_prob, abs=1e-4
    )

    task = policy.model.encoder.tasks(turns)[0]
    orders = made.orders[turns.rows(0)]
    walk = retrace([task], written[0].tolist())[0] if written else policy.model.encoder.walk(task, turns, 0, orders)
    logits = AutoModelForCausalLM.from_pretrained(family[0])(torch.tensor([[*task.prompt, *walk.answer]])).logits[0]
    plain = [
        logits[len(task.prompt) + offset - 1, list(allowed)].log_softmax(0)[allowed.index(token)].item()
        for _, offset, allowed, token, _ in walk.choices
    ]
    assert plain == pytest.approx(made.log_prob[turn_of_choice == 0], abs=1e-4)
    assert policy.model.encoder.tokenizer.decode(walk.answer).count("</think>\n\n") == bool(reasoning)


def test_reasoning_ends_when_the_model_closes_it_and_is_never_sent(family):
    config = LmConfig(model=family[0], prompt="board", reasoning_tokens=64, press="free")
    encoder, game = Encoder(config), Game(UNITS, CENTRES, press_rounds=1)
    turns = game.phase.turns(np.arange(7)[None] == game.index("ENGLAND"), 0)[1]
    (task,) = encoder.tasks(turns)
    thought, message = (encoder.tokenizer.encode(text) for text in ("To Russia: I will stab you\n", "To Germany: Hi"))
    (walk,) = retrace([task], [*thought, task.question.ends[0], *message, family[1]])
    assert encoder.decode(walk.answer) == "To Russia: I will stab you\n</think>\n\nTo Germany: Hi"
    (speech,) = decisions(turns, [Answer(walk, [0] * len(walk.choices), 0)], encoder.decode).said
    assert [draft.text for draft in speech.drafts] == ["Hi"]


def test_reasoning_is_trained_like_any_other_choice(tmp_path):
    model = f"policy.model={build_tiny_model(tmp_path)}"
    settings = ["policy=lm", "algo=grpo", model, "rollout.games=2", "algo.group_size=4", "algo.entropy=0.1"]
    learner = Learner(small_config(*settings, "policy.reasoning_tokens=6"))
    before, row = learner.weights["member-0"], one_update(learner)
    assert row["ratio_error"] < 1e-3
    assert row["entropy"] > 2  # the whole vocabulary's, which no branch of the trie has
    assert row["invalid_rate"] == 0
    assert any((array != before[name]).any() for name, array in learner.weights["member-0"].items())
    turns = varied_turns(group=1)
    shown = learner.policy.sampler(random_weights(learner.policy, 0), 1).choose(turns)
    assert learner.policy.score("member-0", turns, shown).log_prob.isfinite().all()  # as a warm start scores them
