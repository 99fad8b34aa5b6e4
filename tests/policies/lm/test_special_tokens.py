"""Models that mark their reasoning with special tokens, or that have several end tokens."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

from detente.conf.policies import LmConfig, ServingConfig
from detente.envs.notation import order_text
from detente.policies.lm.answers import Answer, decisions, retrace
from detente.policies.lm.encoder import Encoder
from detente.policies.lm.policy import LmPolicy
from detente.policies.lm.sampler import local_sampler
from tests.press_games import Game
from tests.tiny_model import build_tiny_model, tiny_tokenizer

SECRET, PEACE = "thought\nTo All: Munich will be mine.\nNo, hide that.\n", "To All: I propose peace.\n"
MARKERS = [
    ("<|channel>", "<channel|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    ("[THINK]", "[/THINK]"),
    ("[unused16]", "[unused17]"),
    ("<seed:think>", "</seed:think>"),
    ("\u25c1think\u25b7", "\u25c1/think\u25b7"),
]
ENDS = ["<|eom|>", "<|call|>"]


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    """A model that writes a message, then an end token that only `generation_config.json` lists, then a secret."""
    tokenizer, folder = tiny_tokenizer(), tmp_path_factory.mktemp("model")
    tokenizer.add_special_tokens({"additional_special_tokens": [*ENDS, *(one for pair in MARKERS for one in pair)]})
    tokenizer.add_tokens(pieces := ["To All: Peace.\n", "To All: War.\n"])
    build_tiny_model(folder, vocab_size=len(tokenizer), hidden_size=128, tie_word_embeddings=False)
    tokenizer.save_pretrained(folder)
    chain = [*tokenizer.encode("\n"), *tokenizer.convert_tokens_to_ids([pieces[0], ENDS[1], pieces[1], "<|end|>"])]
    model = AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)
    for weight in (*model.model.layers.parameters(), model.lm_head.weight):
        weight.zero_()  # so that the next token depends only on the last
    model.model.embed_tokens.weight[chain[:-1]] = torch.eye(4, 128)
    model.lm_head.weight[chain[1:]] = 10 * torch.eye(4, 128)
    model.generation_config.eos_token_id = [1, *tokenizer.convert_tokens_to_ids(ENDS)]
    model.save_pretrained(folder)
    return LmConfig(model=str(folder), press="free", constrained=False, prompt="own", message_tokens=200)


@pytest.fixture(scope="module")
def encoder(config):
    return Encoder(config)


def played(encoder, text, round_number=0, limit=None):
    turns = Game().turns("FRANCE", round_number)
    (task,), tokens = encoder.tasks(turns), encoder.tokenizer.encode(text)
    (walk,) = retrace([replace(task, longest_answer=len(tokens)) if limit else task], tokens)
    return decisions(turns, [Answer(walk, [], 0)], encoder.decode)


def texts(speech):
    return [draft.text for draft in speech.drafts if draft.text]


@pytest.mark.parametrize(("opening", "closing"), MARKERS)
def test_reasoning_between_special_tokens_is_not_sent(encoder, opening, closing):
    made = played(encoder, f"{opening}{SECRET}{closing}{PEACE}<|eom|>")
    assert (texts(made.said[0]), made.invalid.any()) == (["I propose peace."], False)
    for text in (f"To All: Munich will be mine.{closing}\n{PEACE}<|end|>", f"{opening}To All: Munich will be mine.\n"):
        assert "Munich" not in str(played(encoder, text).said)


def test_messages_among_unmarked_prose_are_silence_and_invalid(encoder):
    made = played(encoder, f"{SECRET}{PEACE}<|end|>")
    assert (texts(made.said[0]), made.invalid.all()) == ([], True)


def test_an_order_that_the_limit_cut_short_is_not_played(encoder):
    made = played(encoder, "<orders>\nA PAR - BUR | A MAR - SPA\nF BRE - PIC", 3, limit=True)
    assert {order_text(Game().engine.map, one) for one in made.orders} == {"A PAR - BUR", "A MAR - SPA", "F BRE H"}


def test_the_torch_sampler_stops_at_every_end_token(config):
    assert texts(local_sampler(config, None).speak(Game().turns("FRANCE", 0))[0]) == ["Peace."]


@pytest.mark.vllm
def test_vllm_stops_at_every_end_token(config):
    from detente.serving.vllm_backend import VllmBackend

    async def speak(turns):
        weights = {name: np.zeros(shape, np.float32) for name, shape in LmPolicy(config).model.shapes.items()}
        backend = VllmBackend(config, ServingConfig(name="vllm"), 1, 1)
        try:
            _, answers = await backend.sample(await backend.load("one", weights), backend.encoder.tasks(turns), [0], 1)
            return decisions(turns, answers, backend.encoder.decode).said[0]
        finally:
            backend.close()

    assert texts(asyncio.run(speak(Game().turns("FRANCE", 0)))) == ["Peace."]
