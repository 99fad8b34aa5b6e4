import diplomacy
import numpy as np
import pytest

from detente.envs.board import count_by_power
from detente.envs.engine.batch import Engine
from detente.envs.maps import MAP_NAMES, load_map
from detente.envs.positions import board_state, state_board
from detente.envs.scatter import scattered
from detente.rollout.games import GameBatch


@pytest.mark.parametrize("map_name", MAP_NAMES)
def test_a_random_position_is_legal_and_undecided(map_name):
    game_map, rules = load_map(map_name), diplomacy.Map(map_name)
    powers, crowds = len(game_map.powers), set()
    for seed in range(40):
        boards = scattered(game_map, seed, seat := seed % powers)
        state = board_state(game_map, boards[0])
        assert (state_board(game_map, state)["piece"] == boards["piece"]).all()
        assert all(rules.is_valid_unit(unit) for units in state["units"].values() for unit in units)
        centres, units = (count_by_power(boards[field], powers)[0] for field in ("centre", "owner"))
        assert (units <= centres).all()
        assert units[seat] > 0
        assert centres.max() < game_map.tables["centres_to_win"]
        crowds.add(np.count_nonzero(centres))
    assert (min(crowds), max(crowds)) == (2, powers)


def test_erratic_games_keep_the_members_seat_and_half_of_the_others():
    batch = GameBatch.empty(2000, 0)
    batch.auto_reset(Engine(), {"self": 3, "greedy": 1})
    own, is_self = batch.own_seat(7), np.array(batch.opponent) == "self"
    assert (batch.trained_seats(7, 0) == own | is_self[:, None]).all()
    seats = batch.trained_seats(7, 0.4)
    assert seats[own].all()
    assert (seats == own)[~is_self].all()
    assert seats[is_self].sum(axis=1).mean() == pytest.approx(0.6 * 7 + 0.4 * 4, abs=0.15)
    assert seats[is_self].all(axis=1).mean() == pytest.approx(0.6 + 0.4 / 64, abs=0.04)


def test_the_asked_share_of_games_start_at_random_near_their_end():
    batch = GameBatch.empty(200, 0)
    batch.auto_reset(Engine(max_year=1916), {"self": 1}, scatter=0.3)
    years = batch.boards["year"]
    assert set(years.tolist()) == {1901, 1913, 1914, 1915, 1916}
    assert (years > 1901).mean() == pytest.approx(0.3, abs=0.1)
    assert (batch.boards["owner"][years == 1901] == load_map("standard").opening["owner"]).all()
