"""What the `shared` architecture sees of the tactics, and what its heads promise."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from detente.conf.policies import NetConfig
from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.maps import MAP_NAMES
from detente.envs.notation import order_text
from detente.envs.positions import state_board
from detente.envs.submission import submit
from detente.policies.net import relations
from detente.policies.net.graph import read_boards, read_turns
from detente.policies.net.options import walk
from detente.policies.net.policy import make_net
from detente.policies.net.segment_sum import Segments, segment_sum

ENGINE = Engine()
INDEX, POWERS = ENGINE.map.index, ENGINE.map.powers
TACTICS = ("_CUTS", "_AFTER_CUT", "_WELL_HELPED", "_NO_ROUTE", "_WHOLE_ROUTE", "_ON_ROUTE")


def board(**units):
    return state_board(
        ENGINE.map, {"name": "F1905M", "units": {p: u.split(", ") for p, u in units.items()}, "centers": {}}
    )


def tactics(boards, power, given):
    """For each of the power's options, the tactical relations that it has to the given orders before it."""
    _, turns = ENGINE.turns(boards, (np.array(POWERS) == power)[None])
    texts = [order_text(ENGINE.map, order) for order in turns.options.tolist()]
    orders = turns.options[sorted(map(texts.index, given.split(", ")))]
    terms = np.zeros((len(texts), relations.TERMS), np.float32)
    applies = walk(ENGINE.map.tables, turns.arrays, orders, terms, 1.0)[0]
    return {
        text: {name for name in TACTICS if row[getattr(relations, name)]}
        for text, row in zip(texts, applies, strict=True)
    }


def test_a_cut_is_seen_whichever_order_comes_first():
    seen = tactics(
        board(GERMANY="F BAL, A PRU, A SIL", RUSSIA="A WAR, A LVN"), "GERMANY", "F BAL - LVN, A PRU - WAR, A SIL H"
    )
    assert (seen["A PRU - WAR"], seen["A PRU - BER"], seen["A SIL S A PRU - WAR"]) == (
        {"_AFTER_CUT", "_CUTS"},  # for Warsaw could in turn support Livonia
        set(),
        {"_AFTER_CUT"},
    )
    seen = tactics(board(GERMANY="A PRU, A UKR", RUSSIA="A WAR, A MOS, A RUM"), "GERMANY", "A PRU - WAR, A UKR H")
    assert ("_CUTS" in seen["A UKR - MOS"], "_CUTS" in seen["A UKR - RUM"]) == (True, False)


def test_one_fleet_is_not_a_route_that_needs_two():
    boards = board(ENGLAND="F ENG, A LON, F MAO", GERMANY="F NTH")
    seen = tactics(boards, "ENGLAND", "F ENG C A LON - POR, A LON - POR VIA, F MAO H")
    assert seen["F ENG C A LON - BEL"] == {"_WHOLE_ROUTE"}
    assert seen["F ENG C A LON - POR"] == seen["A LON - POR VIA"] == set()
    assert seen["F MAO C A LON - POR"] == {"_WHOLE_ROUTE", "_ON_ROUTE"}
    assert seen["A LON - NWY VIA"] == {"_NO_ROUTE"}  # only Germany's fleet could carry it
    assert tactics(boards, "ENGLAND", "F ENG H, A LON H, F MAO H")["A LON - POR VIA"] == {"_NO_ROUTE"}


def test_the_census_counts_landings_safe_supports_and_last_phases_attacks():
    boards = board(ENGLAND="A LON, F ENG, F MAO, F ION", FRANCE="A PAR, A GAS", GERMANY="A BUR")
    (census,), england, france, germany = read_boards(ENGINE.map.tables, boards)[1], 1, 2, 3
    assert [census["landing"][INDEX[place], england] for place in ("POR", "BEL", "NAP", "PAR")] == [1, 1, 0, 0]
    # Only Burgundy can attack Paris, so its support is safe there and nowhere else. England can attack Gascony.
    assert [census["safe"][INDEX[place], france] for place in ("BUR", "PIC")] == [1, 0]
    ENGINE.step(boards, submit(ENGINE.map, boards[0], {"GERMANY": ["A BUR - PAR"]})[0][None])
    (census,) = read_boards(ENGINE.map.tables, boards)[1]
    assert np.argwhere(census["attacked"]).tolist() == [[germany, france]]


def test_segment_sums_and_their_gradients_are_pytorchs():
    rng = np.random.default_rng(0)
    segments = Segments(
        rng.integers(9, size=40).astype(np.int32), np.sort([0, 40, *rng.integers(41, size=25)]).astype(np.int32)
    )
    table, weights = torch.randn(11, 6, requires_grad=True), torch.randn(26, 6)
    ours = segment_sum(table, segments)
    theirs = functional.embedding_bag(
        *(torch.tensor(segments.rows), table, torch.tensor(segments.first[:-1])), mode="sum"
    )
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad((sums * weights).sum(), table)[0] for sums in (ours, theirs)))


@pytest.mark.parametrize("map_name", MAP_NAMES)
@pytest.mark.parametrize("fog", [False, True])
def test_forecasts_add_up_to_one_and_every_index_is_in_range(map_name, fog):
    engine, net = (
        Engine(map_name, fog=fog, max_year=1906),
        make_net(NetConfig(architecture="shared", width=8, board_layers=2)),
    )
    boards = engine.reset(range(3))
    while not boards["done"].all():
        (_, turns), orders = engine.turns(boards), engine.blank_orders(3)
        read, censuses = read_boards(engine.map.tables, turns.views)
        nodes = read_turns(engine.map.tables, turns.arrays, censuses)
        assert read.messages.rows.max() < 2 * len(read.features)
        assert nodes.orders.rows.min() >= 0
        assert max(np.abs(read.features).max(), np.abs(nodes.features).max()) <= 3
        with torch.no_grad():
            forecast = net.forecast(engine.map, turns.views)
        assert forecast.sum(dim=1).tolist() == pytest.approx([1] * len(forecast))
        assert (forecast.flatten()[torch.from_numpy(read.strength < 0)] < 1e-6).all()
        engine.ask(BOTS["greedy"], boards, orders)
        engine.step(boards, orders)


def test_the_policy_knows_no_powers_name_and_no_year():
    torch.manual_seed(0)
    net, terms = make_net(NetConfig(architecture="shared", width=8, board_layers=2)), []
    for one, other, year in (("ITALY", "TURKEY", 1905), ("RUSSIA", "ENGLAND", 1950)):
        boards = board(**{one: "A BUR, A PIC", other: "A BEL, F ENG"})
        boards["year"] = year
        terms.append(net(ENGINE.turns(boards, (np.array(POWERS) == one)[None])[1]).terms)
    torch.testing.assert_close(*terms)
