import shutil

import numpy as np
import pytest
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from detente.conf.policies import LmConfig
from detente.envs.engine.batch import Engine
from detente.envs.errors import InputError
from detente.envs.maps import MAP_NAMES
from detente.envs.text.prompt import INSTRUCTIONS, turn_text
from detente.policies.lm.encoder import Encoder
from tests.lm_turns import UNITS, position, varied_turns
from tests.tiny_model import CHAT_TEMPLATE, build_tiny_model, tiny_tokenizer


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return build_tiny_model(tmp_path_factory.mktemp("model"))


def with_tokenizer(model, folder, tokenizer):
    shutil.copytree(model, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("tokenizer*", "chat_template*"))
    tokenizer.save_pretrained(folder)
    return LmConfig(model=str(folder), prompt="board")


def test_the_short_prompt_leaves_out_only_the_other_powers():
    turns = varied_turns(group=1)
    others = ("England", "France", "Russia")
    lines = [line for line in turn_text(turns, 2).splitlines() if not line.startswith(others)]
    assert turn_text(turns, 2, own_only=True).splitlines() == lines


def test_a_prompt_states_the_board_and_then_the_seat():
    assert turn_text(varied_turns(group=1), 2) == (
        "Map: standard. Fall 1903 retreats.\n"
        "Unowned: ANK BEL BER BRE BUD BUL CON DEN GRE HOL KIE MAR NAP PAR POR ROM RUM SER SEV SMY SPA SWE TRI TUN VEN "
        "VIE WAR\n"
        "England: F NTH A YOR; owns EDI LON LVP NWY\n"
        "France: A BEL A MUN\n"
        "Germany: F KIE; dislodged A BEL A MUN; owns MUN\n"
        "Russia: F BOT; owns MOS STP\n"
        "You are Germany. Retreat or disband: A BEL A MUN"
    )


def test_each_kind_of_turn_names_its_rows():
    turns = varied_turns(group=1)
    assert [turn_text(turns, turn).splitlines()[-1] for turn in (0, 3, 4, 6)] == [
        "You are England. Order: F NTH A YOR",
        "You are England. Build up to 2, or waive, in: EDI LON LVP",
        "You are Germany. Disband 2 of: A BEL F KIE A MUN",
        "You are Italy. You have no orders to give.",
    ]


@pytest.mark.parametrize("map_name", MAP_NAMES)
def test_every_map_fits_the_default_limit_in_its_own_calendar(model, map_name):
    engine = Engine(map_name)
    _, turns = engine.turns(engine.reset([0]))
    assert f"Spring {engine.map.first_year} moves" in turn_text(turns, 0)
    assert len({trie.prompt for trie in Encoder(LmConfig(model=model, prompt="board")).tasks(turns)}) == len(
        engine.map.powers
    )


def test_hidden_units_change_no_prompt_and_no_allowed_token(model):
    encoder, england = Encoder(LmConfig(model=model, prompt="board")), np.array([1])

    def trie(fog, turkish_units, turkish_centres=()):
        engine = Engine(fog=fog)
        boards = position("S1903M", UNITS | {"TURKEY": turkish_units}, {"ENGLAND": ["LON"], "TURKEY": turkish_centres})
        return encoder.tasks(engine.turns_of_views(*engine.views(boards, np.array([0]), england), england))[0]

    assert trie(True, ["A CON"]) == trie(True, ["F BLA", "A SER"], ["SER"]) == trie(True, [])
    assert trie(True, ["A CON"]).prompt != trie(True, ["A HOL"]).prompt
    assert trie(False, ["A CON"]).prompt != trie(False, ["A SER"]).prompt
    unowned, in_fog, _ = encoder.tokenizer.decode(trie(True, []).prompt).partition("Unowned: ")[2].split("\n", 2)
    assert unowned == "BEL DEN EDI HOL LVP NWY"
    assert in_fog.startswith("In fog: ANK BER")


NO_SYSTEM = "{% if messages[0].role == 'system' %}{{ raise_exception('no system role') }}{% endif %}" + CHAT_TEMPLATE


@pytest.mark.parametrize(
    ("template", "before", "after"),
    [
        (CHAT_TEMPLATE, f"<|start|>system\n{INSTRUCTIONS}<|end|>\n<|start|>user\n", "<|end|>\n<|start|>assistant\n"),
        (NO_SYSTEM, f"<|start|>user\n{INSTRUCTIONS}\n", "<|end|>\n<|start|>assistant\n"),
        ("{{ strftime_now('%Y') }} {{ messages[-1].content }}", f"2025 {INSTRUCTIONS}\n", ""),
        (None, f"{INSTRUCTIONS}\n", "\n"),
    ],
    ids=["chat", "no system role", "dated", "no template"],
)
def test_the_chat_template_frames_the_prompt(model, tmp_path, template, before, after):
    encoder, turns = Encoder(with_tokenizer(model, tmp_path, tiny_tokenizer(template))), varied_turns(group=1)
    assert encoder.tokenizer.decode(encoder.tasks(turns)[0].prompt) == before + turn_text(turns, 0) + after


def letters_tokenizer():
    letters = ["<unk>", "\N{LOWER ONE EIGHTH BLOCK}", "\n", *map(chr, range(33, 127))]
    return Tokenizer(models.BPE({letter: number for number, letter in enumerate(letters)}, [], unk_token="<unk>"))


def test_a_sentencepiece_line_has_no_leading_space(model, tmp_path):
    tokenizer = letters_tokenizer()
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    encoder = Encoder(with_tokenizer(model, tmp_path, PreTrainedTokenizerFast(tokenizer_object=tokenizer)))
    assert encoder.tokenizer.convert_ids_to_tokens(encoder.line_tokens("WAIVE")) == list("WAIVE\n")


def test_a_tokenizer_that_drops_newlines_is_refused(model, tmp_path):
    tokenizer = tiny_tokenizer()
    tokenizer.backend_tokenizer.normalizer = normalizers.Replace("\n", " ")
    with pytest.raises(InputError, match=r"cannot write .* and a newline"):
        Encoder(with_tokenizer(model, tmp_path, tokenizer))


def test_a_turn_beyond_the_token_limit_is_refused(model):
    with pytest.raises(InputError, match=r"the limit is 64\. Raise policy\.max_tokens"):
        Encoder(LmConfig(model=model, prompt="board", max_tokens=64)).tasks(varied_turns())
