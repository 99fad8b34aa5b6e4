from random import Random

import diplomacy
import numpy as np
import pytest

from detente.envs.board import NOBODY, WINTER, make_piece
from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.maps import MAP_NAMES
from detente.envs.observations import observe
from detente.envs.orders import ILLEGAL
from experiments.scenarios import crowded_position


def in_sight(game_map, board, power):
    """Worked out from the package's map."""
    source = diplomacy.Map(game_map.name)
    mine = (board["owner"] == power) | (board["centre"] == power) | (board["dislodged_owner"] == power)
    own = {game_map.locations[province] for province in np.flatnonzero(mine)}
    near = {
        other[:3].upper() for place in own for coast in source.find_coasts(place) for other in source.abut_list(coast)
    }
    return np.array([place in own | near for place in game_map.locations[: game_map.provinces]])


def scramble(game_map, board, hidden, power, rng):
    """Other units and centres where the power cannot see, and other retreats for everyone else."""
    others = [other for other in range(len(game_map.powers)) if other != power]
    for province in np.flatnonzero(hidden):
        pieces = [
            piece for piece in (make_piece(province, 0), make_piece(province, 1)) if game_map.tables["can_stand"][piece]
        ]
        board["owner"][province] = owner = rng.choice([NOBODY, rng.choice(others)])
        board["piece"][province] = 0 if owner == NOBODY else rng.choice(pieces)
        board["dislodged_owner"][province], board["dislodged_piece"][province] = NOBODY, 0
        if game_map.tables["is_centre"][province]:
            board["centre"][province] = rng.choice([NOBODY, *others])
    board["retreats"][board["dislodged_owner"] != power] = 0


def positions(engine):
    boards = np.concatenate([crowded_position(engine.map, Random(seed)) for seed in range(20)])
    later, orders = boards.copy(), engine.blank_orders(len(boards))
    engine.ask(BOTS["dumbbot"], later, orders)
    engine.step(later, orders)
    return np.concatenate([boards, later[~later["done"]]])


@pytest.mark.parametrize("name", MAP_NAMES)
def test_what_a_power_cannot_see_changes_nothing_it_is_told(name):
    engine, rng = Engine(name, fog=True), Random(0)
    boards = positions(engine)
    game, turns = engine.turns(boards)
    changed = boards[game]
    for turn, power in enumerate(turns.power):
        seen = in_sight(engine.map, changed[turn], power)
        view = turns.views[turns.view_index[turn]]
        np.testing.assert_array_equal(view["hidden"][: len(seen)], ~seen)
        for field in ("owner", "piece", "centre", "dislodged_owner"):
            np.testing.assert_array_equal(view[field][: len(seen)][seen], changed[turn][field][: len(seen)][seen])
        scramble(engine.map, changed[turn], ~seen, power, rng)
    assert name == "pure" or (changed["owner"] != boards[game]["owner"]).any(axis=1).mean() > 0.9
    _, again = engine.turns(changed, np.eye(len(engine.map.powers), dtype=bool)[turns.power])
    for ours, theirs in zip((*turns.arrays, *observe(turns)), (*again.arrays, *observe(again)), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("name", ["standard", "ancmed"])
def test_orders_offered_under_fog_are_legal_on_the_whole_board(name):
    engine = Engine(name, fog=True)
    boards = np.repeat(positions(engine), 20)
    boards["seed"] = np.arange(len(boards))
    assert set(boards["phase"]) >= {0, 1, WINTER}
    orders = engine.blank_orders(len(boards))
    engine.ask(BOTS["random"], boards, orders)
    assert not (engine.step(boards, orders) & ILLEGAL).any()
