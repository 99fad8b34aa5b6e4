import collections
import functools
from random import Random

import diplomacy
import numba
import numpy as np
import pytest

from detente.envs.board import FALL_MOVES, NOBODY, SPRING_MOVES, WINTER, is_retreats
from detente.envs.bots import BOTS
from detente.envs.bots.dumbbot import APPRAISAL, appraise, influence
from detente.envs.engine.batch import Engine
from detente.envs.maps import MAP_NAMES
from detente.envs.notation import order_text, orders_text, piece_text
from detente.envs.orders import BUILD, CONVOY, DISBAND, MOVE, MOVE_VIA, SUPPORT_MOVE, is_support, kind_of
from detente.envs.positions import board_state, state_board
from detente.league.matches import play_match
from experiments.scenarios import crowded_position

DUMBBOTS = ("dumbbot", "dumbbot_plus", "dumbbot_dipnet")
DISTINCT = [name for name in BOTS if name not in ("liar", "forgiver", "backstabber")]  # without press


@numba.njit
def appraisal_of(tables, board, power, spread, variant, appraisal):
    appraise(tables, board, power, spread, variant, appraisal)


@functools.cache
def positions(map_name):
    """Every phase of some games in which half the powers play well, and their winters with centres lost."""
    engine, seen = Engine(map_name, max_year=1912), []
    boards = engine.reset(range(8))
    strong = np.add.outer(range(8), range(len(engine.map.powers))) % 2 == 0
    while not boards["done"].all():
        seen.append(boards[~boards["done"]])
        orders = engine.blank_orders(8)
        engine.ask(BOTS["dumbbot_plus"], boards, orders, strong)
        engine.ask(BOTS["random"], boards, orders, ~strong)
        engine.step(boards, orders)
    # Two powers on a large map seldom meet, so retreats come from crowded positions too.
    crowded = np.concatenate([crowded_position(engine.map, Random(seed)) for seed in range(40)], dtype=boards.dtype)
    orders = engine.blank_orders(len(crowded))
    engine.ask(BOTS["dumbbot_plus"], crowded, orders)
    engine.step(crowded, orders)
    played = np.concatenate([*seen, crowded[is_retreats(crowded["phase"])]], dtype=boards.dtype)
    poorer = played[played["phase"] == WINTER]
    poorer["centre"][:, ::2] = NOBODY
    return np.concatenate([played, poorer], dtype=boards.dtype)


def play(name, map_name="standard", fog=False):
    _, turns = Engine(map_name, fog=fog).turns(positions(map_name))
    return turns, BOTS[name].choose(turns)


def answers(name, power, units, centres, phase="F1905M", attempts=400):
    """How often the bot gives each set of orders."""
    engine = Engine()
    boards = np.repeat(state_board(engine.map, {"name": phase, "units": units, "centers": centres}), attempts)
    boards["seed"], orders = range(attempts), engine.blank_orders(attempts)
    engine.ask(BOTS[name], boards, orders, np.tile(np.array(engine.map.powers) == power, (attempts, 1)))
    return collections.Counter(", ".join(orders_text(engine.map, boards["phase"][0], row)) for row in orders)


@pytest.mark.parametrize("fog", [False, True])
@pytest.mark.parametrize("map_name", MAP_NAMES)
@pytest.mark.parametrize("name", DISTINCT)
def test_orders_are_legal_and_within_quota(name, map_name, fog):
    turns, orders = play(name, map_name, fog)
    phase = turns.views["phase"][turns.view_index]
    assert is_retreats(phase).any()
    assert turns.quota.min() < 0 < turns.quota.max()
    offered = turns.options == np.repeat(orders, np.diff(turns.first_option))
    assert np.add.reduceat(offered, turns.first_option[:-1]).all()
    builds, disbands = (np.bincount(turns.turn_of_row, kind_of(orders) == kind) for kind in (BUILD, DISBAND))
    assert (builds <= np.maximum(turns.quota, 0)).all()
    assert (disbands == np.maximum(-turns.quota, 0))[phase == WINTER].all()


@pytest.mark.parametrize("name", DISTINCT)
def test_a_turn_depends_on_its_seed_and_not_on_its_batch(name):
    engine, boards = Engine(), positions("standard")
    together, backwards, reseeded = (engine.blank_orders(len(boards)) for _ in range(3))
    engine.ask(BOTS[name], boards, together)
    engine.ask(BOTS[name], boards.take(np.arange(len(boards))[::-1]), backwards)
    assert (together == backwards[::-1]).all()
    boards = boards.copy()
    boards["seed"] += 100
    engine.ask(BOTS[name], boards, reseeded)
    assert (together == reseeded).all() == (name == "first")


@pytest.mark.parametrize("map_name", MAP_NAMES)
def test_first_gives_the_first_order_in_sorted_text(map_name):
    turns, orders = play("first", map_name)
    for turn in range(len(turns)):
        owed = abs(turns.quota[turn])
        for number, row in enumerate(turns.rows(turn)):
            texts = sorted(order_text(turns.map, option) for option in turns.options_of(row).tolist())
            quota_is_used = owed and number >= owed  # then only waiving or keeping is left, which sorts last
            assert order_text(turns.map, orders[row]) == texts[-1 if quota_is_used else 0]


def test_random_is_uniform_over_the_legal_orders():
    counts = answers("random", "FRANCE", {"FRANCE": ["A PAR"]}, {"FRANCE": ["PAR"]}, attempts=5000)
    assert len(counts) == 5
    assert all(900 < count < 1100 for count in counts.values())


@pytest.mark.parametrize("map_name", MAP_NAMES)
def test_greedy_never_supports(map_name):
    assert not is_support(kind_of(play("greedy", map_name)[1])).any()


def test_greedy_heads_for_the_nearest_centre_it_does_not_own():
    assert set(answers("greedy", "RUSSIA", {"RUSSIA": ["A MOS"]}, {"RUSSIA": ["MOS", "STP", "SEV"]})) == {"A MOS - WAR"}
    assert set(answers("greedy", "FRANCE", {"FRANCE": ["A BEL"]}, {"FRANCE": ["PAR"]})) == {"A BEL H"}


@pytest.mark.parametrize("name", DUMBBOTS)
def test_dumbbot_supports_only_real_moves_and_never_convoys(name):
    turns, orders = play(name)
    assert not np.isin(kind_of(orders), (CONVOY, MOVE_VIA)).any()
    supports = np.flatnonzero(kind_of(orders) == SUPPORT_MOVE)
    assert len(supports) > 100
    for row in supports:
        moves = [order_text(turns.map, order) for order in orders[turns.rows(turns.turn_of_row[row])]]
        assert any(move.startswith(order_text(turns.map, orders[row]).split(" S ")[1]) for move in moves)
    for turn in range(len(turns)):
        ends = [order_text(turns.map, o).split(" - ")[1][:3] for o in orders[turns.rows(turn)] if kind_of(o) == MOVE]
        assert len(ends) == len(set(ends))


def plain_values(game, state, me, wants_neutrals=False, counts_occupants=False, mixes_units=False):
    """DumbBot's values worked out map by map from the package's own adjacency, with no table of ours."""
    board = game.map
    places = [place.upper() for place in board.locs]
    pieces = [f"{kind} {place}" for kind in "AF" for place in places if board.is_valid_unit(f"{kind} {place}")]
    owner = {centre: power for power, centres in state["centers"].items() for centre in centres}
    size = collections.Counter(owner.get(centre) for centre in board.scs)
    size = {power: size[power] ** 2 + 4 * size[power] + 16 for power in (*game.powers, None)}

    def adjacent(power, province):
        units = [unit for unit in state["units"][power] if unit[0] != "*"]
        return sum(any(board.abuts(u[0], u[2:], "-", end) for end in board.find_coasts(province)) for u in units)

    def force(power, province):
        return adjacent(power, province) + (counts_occupants and province in [u[2:5] for u in state["units"][power]])

    def neighbours(piece):
        if mixes_units:
            return [p for p in pieces if any(board.abuts(p[0], p[2:], "-", end) for end in (piece[2:], piece[2:5]))]
        return [p for p in pieces if p[0] == piece[0] and board.abuts(piece[0], piece[2:], "-", p[2:])]

    rivals, season = [power for power in game.powers if power != me], state["name"][0]
    attack = {c: size[owner.get(c)] for c in board.scs if owner.get(c) != me and (c in owner or wants_neutrals)}
    defence = {c: max([size[p] for p in rivals if adjacent(p, c)], default=0) for c in state["centers"][me]}
    on_attack, on_defence = (600, 400) if season == "F" else (700, 300)
    proximity = {p: on_attack * attack.get(p[2:5], 0) + on_defence * defence.get(p[2:5], 0) for p in pieces}
    links, values = {piece: neighbours(piece) for piece in pieces}, dict.fromkeys(pieces, 0.0)
    for weight in (*((100, 1000) if season == "S" else (1000, 100)), 30, 10, 6, 5, 4, 3, 2, 1):
        values = {p: values[p] + weight * proximity[p] for p in pieces}
        proximity = {p: (proximity[p] + sum(proximity[other] for other in links[p])) / 5 for p in pieces}
    for piece in pieces:
        margin = force(me, piece[2:5]) - max(force(power, piece[2:5]) for power in rivals)
        values[piece] += 1000 * (defence.get(piece[2:5], 0) if season == "W" else margin)
    return values


@pytest.mark.parametrize("phase", [SPRING_MOVES, FALL_MOVES, WINTER])
@pytest.mark.parametrize(("name", "map_name"), [*((name, "standard") for name in DUMBBOTS), ("dumbbot", "ancmed")])
def test_dumbbot_values_equal_a_plain_working(name, map_name, phase):
    game_map, variant, boards = Engine(map_name).map, BOTS[name].variant, positions(map_name)
    board = boards[(boards["phase"] == phase) & (boards["year"] == 1904)][0]
    tables = game_map.tables
    for power in (0, 3):
        appraisal = np.zeros(1, APPRAISAL)[0]
        appraisal_of(tables, board, power, influence(game_map, variant.mixes_units), variant, appraisal)
        ours = {piece_text(game_map, piece): appraisal["value"][piece] for piece in np.flatnonzero(tables["can_stand"])}
        state, me = board_state(game_map, board), game_map.powers[power]
        expected = plain_values(diplomacy.Game(map_name=map_name), state, me, *variant)
        assert ours == pytest.approx(expected, rel=1e-5, abs=1)


def test_dumbbot_steps_down_its_ranking_with_the_stated_chance():
    units, centres = {"RUSSIA": ["A MOS"]}, {"RUSSIA": ["MOS"], "GERMANY": ["WAR"], "TURKEY": ["SEV"]}
    game = diplomacy.Game()
    state = {"name": "F1905M", "units": collections.defaultdict(list, units), "centers": centres}
    values = plain_values(game, state, "RUSSIA")
    best, second = sorted(["A WAR", "A SEV"], key=values.get, reverse=True)
    chance = 0.5 - 5 * (values[best] - values[second]) / values[best]
    assert 0.1 < chance < 0.47
    counts = answers("dumbbot", "RUSSIA", units, centres, attempts=20000)
    assert set(counts) == {"A MOS - WAR", "A MOS - SEV"}
    assert counts[f"A MOS - {second[2:]}"] / 20000 == pytest.approx(chance, abs=0.012)


def test_dumbbot_supports_only_where_rivals_contest():
    france, centres = {"FRANCE": ["A GAS", "A MAR"]}, {"FRANCE": ["PAR"], "ITALY": ["SPA"]}
    contested = answers("dumbbot", "FRANCE", france | {"ITALY": ["A POR"]}, centres)
    assert set(contested) == {"A GAS - SPA, A MAR S A GAS - SPA", "A GAS S A MAR - SPA, A MAR - SPA"}
    assert all(" S " not in orders and "- SPA" in orders for orders in answers("dumbbot", "FRANCE", france, centres))


def test_only_dumbbot_plus_supports_an_attack_on_a_lone_defender():
    centres = {"FRANCE": [centre for centre in diplomacy.Map().scs if centre != "SPA"], "ITALY": ["SPA"]}
    position = {"FRANCE": ["A GAS", "A POR"], "ITALY": ["A SPA"]}, centres
    assert all(" S " in orders for orders in answers("dumbbot_plus", "FRANCE", *position))
    assert not any(" S " in orders for orders in answers("dumbbot", "FRANCE", *position))


def test_only_dumbbot_plus_wants_unowned_centres():
    position = {"FRANCE": ["A GAS"]}, {"FRANCE": ["PAR", "BRE", "MAR"], "GERMANY": ["MUN"]}
    assert set(answers("dumbbot", "FRANCE", *position)) == {"A GAS - BUR"}
    assert set(answers("dumbbot_plus", "FRANCE", *position)) == {"A GAS - SPA"}


@pytest.mark.parametrize("name", DUMBBOTS)
def test_dumbbot_solos_against_random_in_most_games(name):
    assert play_match(Engine(max_year=1920), BOTS[name], BOTS["random"], 70, seed=0).share("solo") > 0.6
