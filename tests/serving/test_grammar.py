import numpy as np
import pytest

from detente.conf.policies import LmConfig
from detente.envs.board import WINTER
from detente.envs.engine.batch import Engine
from detente.envs.orders import DISBAND, HOLD, make_order
from detente.policies.lm.encoder import Encoder
from detente.policies.lm.trie import Line, Trie, Walk
from detente.serving.vllm_backend import lark_grammar
from tests.lm_turns import position, varied_turns


def test_the_grammar_counts_the_disbands_still_owed():
    rows = tuple(
        (Line(make_order(DISBAND, row), (row, 7, 9)), Line(make_order(HOLD, row), (row, 8, 9))) for row in (0, 1)
    )
    assert lark_grammar(Trie((), WINTER, -1, rows)).splitlines() == [
        "start: row0_owes1",
        "row0_owes1: <[0]> <[7]> <[9]> row1_has0 | <[0]> <[8]> <[9]> row1_owes1",
        "row1_owes1: <[1]> <[7]> <[9]>",
        "row1_has0: <[1]> <[8]> <[9]>",
    ]


def crowded_seas():
    """A fleet in every sea and an army on every coast: far more convoys than any game has."""
    engine = Engine()
    tables, names = engine.map.tables, engine.map.locations[: engine.map.provinces]
    fleets = [f"F {name}" for number, name in enumerate(names) if tables["sea"][number]]
    armies = [f"A {name}" for number, name in enumerate(names) if tables["shore"][number] and not tables["sea"][number]]
    units = {"ENGLAND": ["F MAO", "A BRE"], "FRANCE": sorted({*fleets, *armies} - {"F MAO", "A BRE"})}
    turns = engine.turns_of_views(position("S1903M", units), np.array([0]), np.array([1]))
    assert np.diff(turns.first_option).max() > 500
    return turns


@pytest.mark.vllm
@pytest.mark.parametrize("prompt", ["board", "units"])
@pytest.mark.parametrize("make_turns", [varied_turns, crowded_seas])
def test_the_grammar_engine_allows_exactly_the_tokens_of_the_trie(make_turns, prompt):
    from llguidance import LLMatcher, hf

    encoder, random = Encoder(LmConfig(prompt=prompt)), np.random.default_rng(0)
    vocabulary = hf.from_tokenizer(encoder.tokenizer)
    for trie in [trie for trie in encoder.tasks(make_turns()) if trie.rows] * 3:
        walk, matcher = Walk(trie), LLMatcher(vocabulary, lark_grammar(trie))
        while walk.allowed:
            walk.take(int(random.choice(walk.allowed)))
        branches = {choice.offset: choice.allowed for choice in walk.choices}
        for offset, token in enumerate(walk.answer):
            bits = np.unpackbits(np.frombuffer(matcher.compute_bitmask(), np.uint8), bitorder="little")
            assert tuple(np.flatnonzero(bits)) == branches.get(offset, (token,))
            assert matcher.consume_token(token)
        assert matcher.is_accepting()
