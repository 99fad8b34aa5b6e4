import numpy as np
import pytest

from detente.conf.load import load_config
from detente.envs.maps import load_map
from detente.envs.positions import state_board
from detente.envs.rewards import outcome, potential

PURE = load_map("pure")  # four centres win


def finished(centres, winner=-1):
    boards = state_board(PURE, {"name": "COMPLETED", "units": {}, "centers": centres})
    boards["winner"] = winner
    return boards


DRAW = {"AUSTRIA": ["VIE", "ROM", "CON"], "ENGLAND": ["LON", "PAR"], "FRANCE": ["BER"]}


@pytest.mark.parametrize(
    ("preset", "expected"),
    [
        ("default", [0.6 * 3 / 4 + 0.1, 0.6 * 2 / 4 + 0.1, 0.6 / 4 + 0.1, 0]),
        ("sparse", [0, 0, 0, 0]),
        ("margin", [5 / 8, 3 / 8, 2 / 8, 0]),
        ("sum_of_squares", [9 / 14, 4 / 14, 1 / 14, 0]),
    ],
)
def test_each_presets_outcome(preset, expected):
    reward = load_config([f"reward={preset}"]).reward
    assert outcome(reward, PURE, finished(DRAW))[0, :4] == pytest.approx(expected)
    solo = finished({"ENGLAND": ["LON", "PAR", "BER", "MOS"], "AUSTRIA": ["VIE"]}, winner=1)
    assert outcome(reward, PURE, solo)[0].tolist() == [0, 1, 0, 0, 0, 0, 0]


def test_jitter_follows_the_games_seed_and_stays_in_range():
    boards = np.repeat(finished(DRAW), 200)
    boards["seed"] = np.arange(200) // 2
    austria = outcome(load_config(["reward=jitter"]).reward, PURE, boards)[:, 0]
    assert (austria[::2] == austria[1::2]).all()
    assert len(set(austria)) == 100
    assert 0 < austria.min() < 0.55 < austria.max() < 1


def test_the_outcome_is_paid_only_at_the_end():
    boards, reward = finished(DRAW), load_config(["reward.shaping=0.5"]).reward
    assert potential(reward, PURE, boards)[0, 0] == pytest.approx(0.375 + 0.1 * 0.55)
    boards["done"] = False
    assert potential(reward, PURE, boards)[0, 0] == pytest.approx(0.375)
