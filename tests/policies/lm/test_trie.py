import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detente.conf.policies import LmConfig
from detente.envs.board import SPRING_MOVES, WINTER
from detente.envs.engine.batch import Engine
from detente.envs.notation import order_text
from detente.envs.orders import BUILD, DISBAND, HOLD, WAIVE, kind_of, make_order
from detente.policies.lm.encoder import Encoder
from detente.policies.lm.trie import Line, Trie, Walk, walk_orders
from tests.lm_turns import assert_legal, position, varied_turns
from tests.tiny_model import build_tiny_model


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return Encoder(LmConfig(model=build_tiny_model(tmp_path_factory.mktemp("model")), prompt="board"))


def turn_of(power, boards):
    engine = Engine()
    return engine.turns_of_views(boards, np.array([0]), np.array([engine.map.power_index(power)]))


def every_walk(trie, taken=()):
    walk = Walk(trie)
    for token in taken:
        walk.take(token)
    if not walk.allowed:
        yield walk
    for token in walk.allowed:
        yield from every_walk(trie, (*taken, token))


def texts(turns, walk):
    return tuple(order_text(turns.map, order) for order in walk.orders)


def test_only_branches_are_choices():
    rows = ((Line(1, (5, 6, 7, 9)), Line(2, (5, 6, 8, 9))), (Line(3, (5, 9)),), (Line(4, (1, 9)), Line(5, (2, 9))))
    walk = walk_orders(Trie((0,), SPRING_MOVES, 0, rows), [2, 3, 4])
    assert walk.answer == [5, 6, 8, 9, 5, 9, 1, 9]
    assert walk.choices == [(0, 2, (7, 8), 8, range(0)), (2, 6, (1, 2), 1, range(0))]


def test_a_move_and_its_convoy_part_at_the_newline(encoder):
    turns = turn_of("ENGLAND", position("S1901M", {"ENGLAND": ["A LON", "F NTH"]}))
    (trie,) = encoder.tasks(turns)
    order = {order_text(turns.map, option): option for option in turns.options.tolist()}
    by_land, by_sea = (
        walk_orders(trie, [order[move], order["F NTH H"]]) for move in ("A LON - YOR", "A LON - YOR VIA")
    )

    land, sea = ([choice for choice in walk.choices if choice.row == 0][-1] for walk in (by_land, by_sea))
    assert (land.offset, land.allowed) == (sea.offset, sea.allowed)
    assert encoder.tokenizer.decode(by_land.answer[: land.offset]) == "A LON - YOR"
    assert encoder.tokenizer.decode(land.token) == "\n"
    assert sea.token != land.token


def test_the_walks_are_exactly_the_legal_turns_one_line_each(encoder):
    turns = turn_of("ENGLAND", position("S1903M"))
    walks = list(every_walk(encoder.tasks(turns)[0]))
    legal = itertools.product(*(turns.options_of(row).tolist() for row in turns.rows(0)))

    assert sorted(tuple(walk.orders) for walk in walks) == sorted(legal)
    for walk in walks:
        assert encoder.tokenizer.decode(walk.answer) == "".join(f"{text}\n" for text in texts(turns, walk))
        assert all(len(choice.allowed) >= 2 for choice in walk.choices)


def test_builds_stop_at_the_limit(encoder):
    turns = turn_of("RUSSIA", position("W1903A"))
    assert {texts(turns, walk) for walk in every_walk(encoder.tasks(turns)[0])} == {
        ("A MOS B", "WAIVE"),
        ("WAIVE", "A STP B"),
        ("WAIVE", "F STP/NC B"),
        ("WAIVE", "F STP/SC B"),
        ("WAIVE", "WAIVE"),
    }


def test_keeping_units_never_leads_to_a_dead_end(encoder):
    turns = turn_of("GERMANY", position("W1903A"))
    walks = {texts(turns, walk): walk for walk in every_walk(encoder.tasks(turns)[0])}
    assert set(walks) == {
        ("A BEL D", "F KIE D", "A MUN H"),
        ("A BEL D", "F KIE H", "A MUN D"),
        ("A BEL H", "F KIE D", "A MUN D"),
    }
    assert [choice.row for choice in walks["A BEL H", "F KIE D", "A MUN D"].choices] == [0]


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(1, 6).flatmap(lambda rows: st.tuples(st.just(rows), st.integers(-rows, rows).filter(bool))))
def test_any_quota_allows_exactly_the_subsets_that_meet_it(case):
    count, quota = case
    act, skip = (BUILD, WAIVE) if quota > 0 else (DISBAND, HOLD)
    rows = tuple(
        (Line(make_order(act, row), (row, 1, 9)), Line(make_order(skip, row), (row, 2, 9))) for row in range(count)
    )
    found = [
        tuple(kind_of(order) == act for order in walk.orders) for walk in every_walk(Trie((), WINTER, quota, rows))
    ]
    subsets = itertools.product([False, True], repeat=count)
    assert sorted(found) == [acts for acts in subsets if (sum(acts) <= quota if quota > 0 else sum(acts) == -quota)]


def test_any_tokens_that_the_trie_allows_give_legal_orders(encoder):
    turns, random = varied_turns(group=8), np.random.default_rng(0)
    walks = [Walk(trie) for trie in encoder.tasks(turns)]
    for walk in walks:
        while walk.allowed:
            walk.take(random.choice(walk.allowed))
        assert walk_orders(walk.trie, walk.orders).choices == walk.choices
        assert len(walk.answer) <= walk.trie.longest_answer
    assert_legal(turns, np.array([order for walk in walks for order in walk.orders]))


@pytest.mark.parametrize("tokens", [(5,), (5, 7), (4, 7, 9), (5, 6, 9), (5, 7, 8)])
def test_tokens_that_stop_short_or_leave_the_trie_are_refused(tokens):
    trie = Trie((0,), SPRING_MOVES, 0, ((Line(1, (5, 7, 9)), Line(2, (5, 8, 9))),))
    assert trie.follow((5, 7, 9, 0)).orders == [1]
    with pytest.raises(ValueError, match="trie of legal orders"):
        trie.follow(tokens)


def test_a_build_beyond_the_limit_cannot_be_scored(encoder):
    turns = turn_of("RUSSIA", position("W1903A"))
    with pytest.raises(ValueError, match="not open to row 1"):
        walk_orders(encoder.tasks(turns)[0], [turns.options_of(row)[0] for row in turns.rows(0)])


def test_malformed_tries_fail_instead_of_dropping_an_order():
    with pytest.raises(ValueError, match="begin another's"):
        Walk(Trie((0,), SPRING_MOVES, 0, ((Line(1, (5, 7)), Line(2, (5, 7, 9))),)))
    with pytest.raises(ValueError, match="no order within the quota"):
        Walk(Trie((0,), WINTER, -1, ((Line(make_order(HOLD, 0), (5, 9)),),)))
