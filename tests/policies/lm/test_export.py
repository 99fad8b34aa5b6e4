"""An export of a tiny model, read back by stock Transformers and PEFT."""

import json
import re
from types import SimpleNamespace

import diplomacy
import numpy as np
import pytest
import torch
from peft import PeftModel
from safetensors.numpy import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from detente.conf.policies import LmConfig
from detente.envs.engine.batch import Engine
from detente.envs.errors import InputError
from detente.envs.notation import orders_text
from detente.policies.agents import load_player, load_weights
from detente.policies.api.player import take_usage
from detente.policies.base import set_weights
from detente.policies.lm import export
from detente.policies.lm.encoder import Encoder
from detente.policies.lm.exported import ExportedModel, play
from detente.policies.lm.model import LanguageModel
from detente.policies.lm.policy import LmPolicy
from tests.api_server import api_server
from tests.exports import detente, saved_member
from tests.lm_turns import assert_legal, varied_turns
from tests.tiny_model import CHAT_TEMPLATE, build_tiny_model


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    model = build_tiny_model(folder / "model", hidden_size=64, initializer_range=0.05, tie_word_embeddings=True)
    member = saved_member(folder / "checkpoint", config := LmConfig(model=model, prompt="own", lora_layers=1))
    report = json.loads(detente("export", member, "-o", folder / "merged", "--turns=96", "--json").stdout)
    return SimpleNamespace(config=config, member=member, folder=folder / "merged", report=report)


@pytest.mark.parametrize(
    ("settings", "template"),
    [
        ({"prompt": "units", "system_prompts": {"england": 'Say "no" to {{ war }}.<|end|>'}}, CHAT_TEMPLATE),
        ({"prompt": "local"}, None),
        ({"prompt": "board", "reasoning_tokens": 4}, CHAT_TEMPLATE),
    ],
)
def test_a_prompt_and_its_reply_are_the_tokens_that_the_policy_saw(tmp_path, settings, template):
    config, turns = LmConfig(model=build_tiny_model(tmp_path, chat_template=template), **settings), varied_turns(1)
    encoder, tokenizer, seen = Encoder(config), AutoTokenizer.from_pretrained(tmp_path), []
    tokenizer.chat_template = export.chat_template(tokenizer, config.reasoning_tokens)

    def ask(prompts):
        replies = [max(prompt.replies) for prompt in prompts]
        for prompt, reply in zip(prompts, replies, strict=True):
            seen.append(
                [*tokenizer.apply_chat_template(prompt.messages, return_dict=False), *encoder.line_tokens(reply)]
            )
        return replies

    orders, invalid = play(encoder.config, turns, ask)
    plain, marked = ([{"role": "user", "content": f"Hello{end}"}] for end in ("", export.SEPARATOR))
    assert tokenizer.apply_chat_template(plain) == tokenizer.apply_chat_template(marked)
    assert_legal(turns, orders)
    assert not invalid.any()
    for turn, task in enumerate(encoder.tasks(turns)[:-1]):
        walk = encoder.walk(task, turns, turn, orders[turns.rows(turn)])
        for choice in walk.choices[bool(config.reasoning_tokens) :]:
            before = [token for at, token in enumerate(walk.answer[: choice.offset + 1]) if at not in choice.unseen]
            assert any(tokens[: len(task.prompt) + len(before)] == [*task.prompt, *before] for tokens in seen)


def reply_probs(model, tokenizer, prompt, last):
    """By whole sequences and the whole vocabulary: for each legal reply, its tokens and their log-probabilities."""
    start = tokenizer.apply_chat_template(prompt.messages, return_dict=False)
    for tokens in ((*tokenizer.encode(text), last) for text in prompt.replies):
        with torch.no_grad():
            yield tokens, model(torch.tensor([[*start, *tokens[:-1]]])).logits[0, len(start) - 1 :].log_softmax(1)


def test_stock_transformers_finds_legal_orders_far_likelier_than_under_the_member(exported):
    tokenizer, model = (
        AutoTokenizer.from_pretrained(exported.folder),
        AutoModelForCausalLM.from_pretrained(exported.folder),
    )
    member = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(exported.config.model), exported.member)
    engine, prompts = Engine(), []
    _, turns = engine.turns(engine.reset([0]))
    play(exported.config, turns, lambda asked: prompts.extend(asked) or [min(one.replies) for one in asked])

    def legal(model, last):
        lines = [line for prompt in prompts[:7] for line in reply_probs(model, tokenizer, prompt, last)]
        return sum(scores[range(len(tokens)), tokens].sum().exp() for tokens, scores in lines) / 7

    assert legal(member, tokenizer.encode("\n")[0]) < 0.01
    assert legal(model, tokenizer.eos_token_id) > 0.2  # random weights know no map


def test_each_round_has_its_share_of_retreats_and_winters():
    rounds = list(export._rounds(Engine(max_year=1912), 1440))
    for turns in rounds:
        moves, retreats, fall_moves, fall_retreats, winters = np.bincount(turns.views["phase"][turns.view_index])
        assert (moves + fall_moves, retreats + fall_retreats, winters) == (72, 24, 48)
    assert len(rounds) == 10


def test_an_export_of_few_turns_can_write_every_place_and_keeps_its_runs_fog(exported, tmp_path):
    config, weights = load_weights(str(exported.member))
    export.export(config, weights, engine := Engine(fog=True, max_year=1901), tmp_path, 0.5, 12, merge=False)
    up = load_file(tmp_path / "adapter_model.safetensors")["base_model.model.lm_head.lora_B.weight"]
    tokenizer, prompts = AutoTokenizer.from_pretrained(tmp_path), []
    assert not up[[token for name in engine.map.locations for token in tokenizer.encode(f" {name}")], -1].any()
    model = ExportedModel(tmp_path)
    model.settings.policy = config.model_copy(update={"prompt": "board"})
    model.orders(diplomacy.Game(), "ENGLAND", lambda messages: prompts.append(messages[1]["content"]) or "")
    assert "F LON" in prompts[0]
    assert "F ANK" not in prompts[0]


def test_the_policy_that_is_imitated_is_the_one_that_the_learner_scores(exported):
    config, weights = load_weights(str(exported.member))
    policy, turns = LmPolicy(config.model_copy(update={"temperature": 0.7})), varied_turns(1).take(np.array([1]))
    policy.add_member("one", 0)
    set_weights(policy, "one", weights)
    model = LanguageModel(config)
    model.use(model.adapter(weights))
    model.encoder.tokenizer.chat_template = export.chat_template(model.encoder.tokenizer, None)
    (lesson,) = export._lessons(model, turns, 0.7, end=1)
    assert len(lesson.replies) > 1
    for text, (_, log_prob) in lesson.replies.items():
        scores = policy.score("one", turns, np.array([lesson.prompt.replies[text]]))
        assert log_prob == pytest.approx(scores.log_prob.sum().item(), abs=1e-3)


@pytest.mark.parametrize("kind", ["--merged", "--adapter"])
def test_the_cards_program_runs(exported, tmp_path, monkeypatch, kind):
    if kind == "--adapter":
        detente("export", exported.member, "-o", tmp_path, kind, "--turns=32")
    monkeypatch.chdir(folder := tmp_path if kind == "--adapter" else exported.folder)
    assert (folder / "adapter_config.json").exists() != (folder / "config.json").exists() == (kind == "--merged")
    torch.manual_seed(0)
    exec(re.search(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)[1], names := {})
    assert len(names["orders"]) == 3
    (game := diplomacy.Game()).set_orders("FRANCE", names["orders"])
    assert len(game.get_orders("FRANCE")) == 3
    reply = names["reply"](ExportedModel(folder).settings.example)
    assert re.fullmatch(r"[A-Z /-]*", reply), reply


def test_an_openai_agent_asks_for_one_order_at_a_time_and_counts_illegal_replies(exported):
    engine = Engine()
    _, turns = engine.turns(engine.reset([0]), (np.arange(7) == engine.map.power_index("FRANCE"))[None])
    replies = {"F BRE": " - MAO", "A MAR": " - MUN", "A PAR": "- BUR\n"}
    with api_server(lambda text: replies[text[-5:]]) as server:
        player = load_player(server.name("openai", f"export={exported.folder}"))
        assert sorted(orders_text(engine.map, 0, player.choose(turns))) == ["A MAR H", "A PAR - BUR", "F BRE - MAO"]
        with pytest.raises(InputError, match=r"has no readable detente\.json"):
            load_player(server.name("openai", f"export={exported.member}"))
    assert server.requests[-1].body["messages"][1]["content"].count("\nYour answer so far:\n") == 1
    usage = take_usage([player])
    assert (usage["api_requests"], usage["api_invalid_orders"]) == (3, 1)


def test_it_refuses_other_agents_and_a_folder_in_use_and_leaves_nothing_after_a_failure(
    exported, tmp_path, monkeypatch
):
    for agent in ("dumbbot", "pretrained", f"hf:{exported.config.model}"):
        with pytest.raises(InputError, match="is no trained language model"):
            detente("export", agent, "-o", tmp_path / "new")
    with pytest.raises(InputError, match="exists already"):
        detente("export", exported.member, "-o", exported.folder)

    def fill_the_disk(*arguments):
        (arguments[3] / "half").touch()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(export, "export", fill_the_disk)
    with pytest.raises(InputError, match="No space left"):
        detente("export", exported.member, "-o", tmp_path / "new")
    assert not list(tmp_path.iterdir())
