"""Turns of every kind, and the check that a sampler and the learner agree on them."""

import dataclasses

import numpy as np
import torch

from detente.envs.engine.batch import Engine
from detente.envs.notation import orders_text
from detente.envs.positions import state_board
from detente.envs.submission import submit

# England convoys, Russia has a coast to choose, Germany must retreat, and in winter England and Russia build while
# Germany disbands.
UNITS = {
    "ENGLAND": ["A YOR", "F NTH"],
    "GERMANY": ["A BEL", "A MUN", "F KIE"],
    "RUSSIA": ["F BOT"],
}
CENTRES = {"ENGLAND": ["EDI", "LON", "LVP", "NWY"], "GERMANY": ["MUN"], "RUSSIA": ["STP", "MOS"]}


def position(phase, units=UNITS, centres=CENTRES, map_name="standard"):
    return state_board(Engine(map_name).map, {"name": phase, "units": units, "centers": centres})


def varied_turns(group=2, seed=0):
    """Groups of movement, retreat, build and disband turns, and a last turn with no rows."""
    engine = Engine()
    retreating = UNITS | {"GERMANY": ["*A BEL", "*A MUN", "F KIE"], "FRANCE": ["A BEL", "A MUN"]}
    views = np.concatenate([position("S1903M"), position("F1903R", retreating), position("W1903A")])
    seats = [(0, "ENGLAND"), (0, "RUSSIA"), (1, "GERMANY"), (2, "ENGLAND"), (2, "GERMANY"), (2, "RUSSIA")]
    seats = [seat for seat in seats for _ in range(group)] + [(1, "ITALY")]
    turns = engine.turns_of_views(
        views, np.array([view for view, _ in seats]), np.array([engine.map.power_index(name) for _, name in seats])
    )
    return with_seeds(turns, seed)


def with_seeds(turns, seed):
    return dataclasses.replace(turns, seed=np.random.SeedSequence(seed).generate_state(len(turns), np.uint64))


def assert_legal(turns, orders):
    """The engine's own check of submitted texts refuses none, and every disband that is owed is given."""
    for turn in range(len(turns)):
        view, power = turns.views[turns.view_index[turn]], turns.map.powers[turns.power[turn]]
        assert all(orders[row] in turns.options_of(row) for row in turns.rows(turn))
        texts = orders_text(turns.map, view["phase"], orders[turns.rows(turn)])
        assert submit(turns.map, view, {power: texts})[1] == {}
        if turns.quota[turn] < 0:
            assert len(texts) == -turns.quota[turn]


def log_prob_gap(policy, member, turns, decisions):
    """The largest difference between what the sampler reported and what the learner scores."""
    with torch.no_grad():
        scores = policy.score(member, turns, decisions.orders)
    np.testing.assert_array_equal(scores.choice_row, decisions.choice_row)
    return np.abs(scores.log_prob.cpu().numpy() - decisions.log_prob).max()
