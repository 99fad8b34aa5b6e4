"""What search makes of its rivals' past orders, and the turns that it answers them with."""

from dataclasses import replace

import diplomacy
import numpy as np
import pytest

import detente
from detente.envs.bots import BOTS
from detente.envs.engine.batch import Engine
from detente.envs.history import History
from detente.envs.notation import orders_text, parse_order
from detente.envs.press.phase import Phase, new_parleys
from detente.policies.agents import find_checkpoint, load_player
from detente.policies.net.policy import decide
from detente.policies.search.candidates import tidy
from detente.policies.search.one_turn import draw_picks
from detente.policies.search.rivals import Rivals, mixture_weights
from detente.store.checkpoint import checkpoint_files
from tests.lm_turns import position

FRANCE, GERMANY, ITALY = 2, 3, 4


def seats(*powers):
    return np.isin(np.arange(7), powers)[None]


def test_weights_are_the_shares_of_the_orders_that_each_model_explains():
    """Each order fits one model. The table gave 600 and 400, so it has 603 / 1006 of the first, with the prior's 6."""
    chance, power = np.eye(2)[np.repeat([0, 1, 1], [600, 200, 200])], np.repeat([0, 0, 1], [600, 200, 200])
    table = 603 / 1006
    expected = [(600 + 6 * table) / 806, 6 * table / 206, table]
    assert mixture_weights(chance, power, 3)[:, 0] == pytest.approx(expected)


class Watcher:
    """Plays as `greedy`, and keeps the last turn that it was handed."""

    needs_history = True

    def choose(self, turns):
        self.turns = turns
        return BOTS["greedy"].choose(turns)


def frances_turn(fog=False, germany="dumbbot", others="greedy"):
    """In the fall of 1903, after Italy has given no order at all."""
    engine, watcher, parleys = Engine(fog=fog), Watcher(), new_parleys(1)
    boards = engine.reset([0])
    seating = [(watcher, seats(FRANCE)), (BOTS[germany], seats(GERMANY)), (BOTS[others], seats(0, 1, 5, 6))]
    while (boards["year"][0], boards["phase"][0]) < (1903, 3):
        Phase(engine, boards, parleys).play(seating)
    return watcher.turns


def test_each_power_is_taken_for_what_it_has_played_like():
    player, turns = load_player("search:pretrained?rivals=hold+dumbbot+greedy"), frances_turn()
    (weights,) = player.rivals.weights(turns.map, turns.histories)
    hold, dumbbot, greedy = 2, 3, 4  # after the net's two temperatures
    assert weights.argmax(axis=1)[[ITALY, GERMANY, 5, 6]].tolist() == [hold, dumbbot, greedy, greedy]

    def chance_that_italy_holds(turns):
        game, (mix, _) = player.equilibrium(turns)
        italy = game.everyone.power.tolist().index(ITALY)
        drawn = game.candidates.orders[game.everyone.rows(italy)].T
        return mix[italy] @ [all(text.endswith(" H") for text in orders_text(turns.map, 0, one)) for one in drawn]

    assert chance_that_italy_holds(turns) > 0.5 > 0.3 > chance_that_italy_holds(replace(turns, histories=()))


def test_the_other_members_of_its_population_are_models_of_a_rival(tmp_path):
    checkpoint = find_checkpoint("pretrained_v2")[0]
    weights = checkpoint.files("members/member-0")["model.safetensors"]
    files = {f"members/member-{number}/model.safetensors": weights for number in range(3)}
    for name, data in checkpoint_files(1, checkpoint.state, files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)
    models = load_player(f"search:{tmp_path}?rivals=population+pretrained_human").rivals.models
    assert len({model.net for model in models}) == 4


def test_an_agent_reads_the_order_history_of_a_diplomacy_game(monkeypatch):
    game, read = diplomacy.Game(), []
    for _ in range(4):
        game.process()  # every unit holds
    weights = Rivals.weights
    monkeypatch.setattr(Rivals, "weights", lambda *given: read.append(weights(*given)) or read[-1])
    detente.load_agent("search:pretrained?rivals=hold&candidates=2&draws=0").orders(game, "FRANCE")
    assert read[0][0, GERMANY, -1] > 0.9


def test_what_was_read_before_does_not_change_the_orders():
    turns, (used, fresh) = frances_turn(), (load_player("search:pretrained?samples=8&draws=0") for _ in range(2))
    used.choose(replace(turns, histories=(History(phases=turns.histories[0].phases[:3]),)))
    assert used.rivals.weights(turns.map, turns.histories) == pytest.approx(
        fresh.rivals.weights(turns.map, turns.histories)
    )
    assert used.choose(turns).tolist() == fresh.choose(turns).tolist()


def test_under_fog_nothing_is_read_of_the_rivals():
    player, turns = load_player("search:pretrained"), frances_turn(fog=True)
    assert len(turns.histories[0].phases) > 4
    assert np.ptp(player.rivals.weights(turns.map, turns.histories)) == pytest.approx(0)


@pytest.mark.parametrize(
    ("given", "changed"),
    [
        ("A PAR S A BRE - PIC, A BRE - GAS", "A PAR H"),
        ("A PAR S A BRE, A BRE - GAS", "A PAR H"),
        ("A PAR S A BRE - GAS, A BRE - GAS, A MAR - GAS", ""),
        ("F ENG C A BRE - LON, A BRE - PIC", "F ENG H"),
        ("A BRE - LON VIA, A PAR - BRE, A MAR S A BUR - PAR", "A BRE H, A MAR H, A PAR H"),
        ("A BRE - LON VIA, F ENG C A BRE - LON, A PAR - BRE", ""),
        ("A BRE - LON VIA, F ENG C A BRE - WAL", "A BRE H, F ENG H"),
        ("A BRE - POR VIA, F ENG C A BRE - POR, F MAO - IRI", "A BRE H, F ENG H"),
        ("A BRE - PAR, A PAR - BRE", "A BRE H, A PAR H"),
        ("A PAR S A BUR, A MAR - BUR", "A PAR H"),
        ("A PAR S A BUR - PIC", ""),
        ("F MAO - SPA/NC, A MAR S F MAO - SPA/SC", "A MAR H"),
    ],
)
def test_an_order_that_the_others_make_pointless_becomes_a_hold(given, changed):
    units = ["A BRE", "A MAR", "A PAR", "F ENG", "F MAO"]
    boards = position("S1903M", {"FRANCE": units, "GERMANY": ["A BUR"]}, {})
    turns = Engine().turns(boards, seats(FRANCE))[1]
    texts = {unit: f"{unit} H" for unit in units} | {text[:5]: text for text in given.split(", ")}
    in_rows = sorted(texts.values(), key=lambda text: text[2:5])
    drawn = np.array([[parse_order(turns.map, boards[0], text)] for text in in_rows], np.int32)
    tidy(turns.map.tables, turns.arrays, drawn)
    assert ", ".join(sorted(set(orders_text(turns.map, 0, drawn[:, 0])) - set(in_rows))) == changed


def is_at_odds(orders):
    """From the text alone: help for an own order that is not given, or a crossing that no own fleet convoys."""
    own = {text[:5]: text.replace("/NC", "").replace("/SC", "").replace("/EC", "") for text in orders}
    for words in map(str.split, own.values()):
        if words[2] in "SC" and (helped := own.get(" ".join(words[3:5]))):
            moves_to = helped.split()[3] if helped.split()[2] == "-" else None
            if moves_to != (words[6] if len(words) > 5 else None) or (words[2] == "C" and "VIA" not in helped):
                return True
        if words[-1] == "VIA" and not any(one.endswith(f" C {' '.join(words[:4])}") for one in own.values()):
            return True
    return False


@pytest.mark.parametrize("agent", ["pretrained?", "pretrained?anchor=0&", "pretrained_v1?"])
def test_no_candidate_of_a_hot_search_works_against_itself(agent):
    units = {"ENGLAND": ["A LON", "A YOR", "A WAL", "F NTH", "F ENG", "F NWG"], "FRANCE": ["A PIC", "A BEL", "F BRE"]}
    turns = Engine().turns(position("F1903M", units, {"ENGLAND": ["LON"], "FRANCE": ["BRE"]}), seats(1))[1]
    game, _ = load_player(f"search:{agent}temperature=10&candidates=40&iterations=1&draws=0").search(turns)
    tried = [orders_text(turns.map, 0, one) for one in game.candidates.orders[game.own_rows].T if one.all()]
    assert len(tried) > 20
    assert not any(map(is_at_odds, tried))


def test_a_climb_starts_from_the_likeliest_turn_and_gives_its_finalists_their_true_worth():
    player, turns = load_player("search:pretrained_v2?samples=16&finalists=128&own_anchor=0.0001"), frances_turn()
    game, solution = player.equilibrium(turns)
    picks = draw_picks(game, solution.mix, 16, 2**26 + 2**16)
    climbed, log_prior, value = player.finalists(game, solution)
    (own,), first = game.own, solution.mix.shape[1]
    likeliest = np.zeros(len(turns.province), np.int32)
    decide(player.net, turns, likeliest, 0)
    assert log_prior[own, first] == pytest.approx(
        decide(player.net, turns, likeliest, 1).log_prob.sum().item(), abs=1e-4
    )
    best = (value + 0.0001 * log_prior)[own].argmax()
    climbed.candidates.prior[:] = 1e-9  # so that every column gets a payoff
    payoffs = np.mean([climbed.lookahead_payoffs(one)[own] for one in picks], axis=0)
    assert value[own, [first, best]] == pytest.approx(payoffs[[first, best]], abs=1e-5)
    assert payoffs[best] > payoffs[first]


def test_draws_pick_each_candidate_as_often_as_its_mix_says():
    game, _ = load_player("search:pretrained?samples=4").equilibrium(frances_turn())
    picks = np.array(draw_picks(game, np.tile([0.5, 0, 0.375, 0.125], (len(game.everyone), 1)), 16))
    assert all(np.bincount(one).tolist() == [8, 0, 6, 2] for one in picks.T)
    assert (picks[:, 0] != picks[:, 1]).any()
