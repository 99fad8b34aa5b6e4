from random import Random

import pytest

from detente.benchmarks.scenarios import crowded_position
from detente.envs.engine.batch import Engine
from detente.envs.errors import InputError
from detente.envs.maps import MAP_NAMES, load_map
from detente.envs.notation import order_text, parse_order
from detente.envs.orders import NO_ORDER, WAIVE, kind_of
from detente.envs.positions import board_state, phase_name, state_board
from detente.envs.submission import submit

MAP = load_map("standard")
UNITS = {"FRANCE": ["A PAR", "F GAS", "F MAO", "A BRE", "A MAR"], "RUSSIA": ["F STP/SC"], "ENGLAND": ["F NTH", "A LON"]}


def board(name="S1901M", units=UNITS, centres=None):
    return state_board(MAP, {"name": name, "units": units, "centers": centres or {}})[0]


@pytest.mark.parametrize("name", MAP_NAMES)
def test_every_offered_order_survives_its_text(name):
    engine = Engine(name)
    for seed in range(8):
        boards = crowded_position(engine.map, Random(seed))
        for order in engine.turns(boards)[1].options.tolist():
            assert kind_of(order) == WAIVE or parse_order(engine.map, boards[0], order_text(engine.map, order)) == order


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("a par-bur", "A PAR - BUR"),
        ("  A\tPAR\N{NO-BREAK SPACE} ->  bur. ", "A PAR - BUR"),
        ("par \N{EN DASH} bur", "A PAR - BUR"),
        ("Army Paris to Burgundy", "A PAR - BUR"),
        ("F Mid-Atlantic Ocean - Spain (nc)", "F MAO - SPA/NC"),
        ("F North Sea convoys A London - Norway", "F NTH C A LON - NWY"),
        ("F MID - NAT", "F MAO - NAO"),
        ("F GAS - SPA", "F GAS - SPA/NC"),
        ("F MAO - SPA", "F MAO - SPA"),
        ("F STP - BOT", "F STP/SC - BOT"),
        ("F STP / NC - BOT", "F STP/SC - BOT"),
        ("A MAR - SPA/NC", "A MAR - SPA"),
        ("A BRE - SPA/NC VIA", "A BRE - SPA/NC VIA"),
        ("A LON - NTH - BEL", "A LON - BEL VIA"),
        ("a lon - bel via convoy", "A LON - BEL VIA"),
        ("A PAR supports bre holds", "A PAR S A BRE"),
        ("F GAS S A MAR - SPA/SC", "F GAS S A MAR - SPA"),
        ("build f stp(nc)", "F STP/NC B"),
    ],
)
def test_orders_as_people_type_them(typed, meant):
    assert order_text(MAP, parse_order(MAP, board(), typed)) == meant


@pytest.mark.parametrize(
    "text",
    [
        "",
        "A PAR",
        "F PAR H",
        "A BUR H",
        "A PAR - XYZ",
        "A PAR S A BUR",
        "F NTH S F STP/NC",
        "F NTH C A LON",
        "PAR B",
        "A PAR H; A BRE H",
        "A PAR H" + " " * 500,
    ],
)
def test_text_that_is_no_order(text):
    assert parse_order(MAP, board(), text) == NO_ORDER


def test_any_text_is_accepted_or_refused():
    rng, vocabulary = Random(0), "A F PAR gas SPA /NC (sc) - - S C H R B D VIA St. Petersburg Gulf of \0 ß İ . * ( 1"
    words = vocabulary.split()
    texts = [rng.choice(["", " "]).join(rng.choices(words, k=rng.randint(1, 6))) for _ in range(5000)]
    orders, refused = submit(MAP, board(), {"FRANCE": texts})
    assert orders.any()
    assert len(refused["FRANCE"]) > 4900


def given(position, texts):
    orders, refused = submit(MAP, position, texts)
    return [order_text(MAP, order) for order in orders if order], refused


def test_the_last_legal_move_counts():
    texts = {"france": ["A PAR - BUR", "A PAR - PIC", "A PAR - MUN", "A LON H"]}
    assert given(board(), texts) == (["A PAR - PIC"], {"france": ["A PAR - MUN", "A LON H"]})


def test_the_first_builds_count():
    winter = board("W1901A", {"FRANCE": ["A BUR", "A PIC"]}, {"FRANCE": ["BRE", "MAR", "PAR"]})
    texts = {"FRANCE": ["waive", "F PAR B", "A PAR B", "F BRE B"]}
    assert given(winter, texts) == (["A PAR B"], {"FRANCE": ["F PAR B", "F BRE B"]})


@pytest.mark.parametrize(("name", "first"), [("standard", "S1901M"), ("ancmed", "S0001M"), ("modern", "S1994M")])
def test_each_map_has_its_own_calendar(name, first):
    game_map = load_map(name)
    assert phase_name(game_map, game_map.opening[0]) == first
    assert state_board(game_map, board_state(game_map, game_map.opening[0])) == game_map.opening


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"name": "W1901M"}, "not a phase"),
        ({"units": {"FRANCE": ["A NTH"]}}, "not a unit that can stand"),
        ({"units": {"FRANCE": ["F SPA/NC"], "ITALY": ["A SPA"]}}, "Two units stand in SPA"),
        ({"units": {"FRANCE": ["*A PAR"]}}, "outside a retreat phase"),
        ({"units": {"FRANC": ["A PAR"]}}, "Did you mean 'FRANCE'"),
        ({"centres": {"FRANCE": ["BUR"]}}, "not a supply centre"),
    ],
)
def test_impossible_positions_are_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        board(**change)
