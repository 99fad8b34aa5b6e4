"""What a `shared` net sees of how each power has played so far: its style, and whom it attacks."""

import numpy as np
import torch
from torch import nn

from ...conf.policies import NetConfig
from ...envs.board import ATTACKS, MOVES, NOBODY, ORDERS, Array, Record
from ...envs.compiled import kernel
from ...envs.engine.conduct import ONE_ORDER
from ...envs.turns import TurnArrays

STYLE_FEATURES, NODE_FEATURES = 2 * ATTACKS, 7
_PRIOR = 3 * ONE_ORDER  # is added to the orders that a share is taken of, so that one phase proves little


class RivalHeads(nn.Module):
    """The weights of these features. They start at zero, so they can be added to a trained net."""

    def __init__(self, config: NetConfig) -> None:
        super().__init__()
        self.read_province = nn.Parameter(torch.zeros(STYLE_FEATURES, config.width))
        self.read_power = nn.Parameter(torch.zeros(STYLE_FEATURES, 2 * config.width))
        self.read_node = nn.Parameter(torch.zeros(NODE_FEATURES, config.width))


def conduct_shares(views: Array, powers: int) -> Array:
    """[views, powers, columns] `Board.conduct` as shares of the power's orders. The first says how many were seen."""
    counts = views["conduct"][:, :powers, : ATTACKS + powers].astype(np.float32)
    shares: Array = counts / (counts[..., ORDERS, None] + _PRIOR)
    return shares


def styles(shares: Array) -> Array:
    """[seats, STYLE_FEATURES] each power's shares of each kind of order, and the mean of the other powers'."""
    own = shares[..., :ATTACKS]
    others = (own.sum(axis=1, keepdims=True) - own) / (own.shape[1] - 1)
    return 2 * np.concatenate([own, others], axis=2).reshape(-1, STYLE_FEATURES)


@kernel
def read_rivals(
    tables: Record, turns: TurnArrays, censuses: Array, shares: Array, first_node: Array, province: Array
) -> Array:
    """[nodes, NODE_FEATURES] how the province's holder treats the power, and how the rivals in reach of it do."""
    features = np.zeros((len(province), NODE_FEATURES), np.float32)
    for turn in range(len(turns.power)):
        census, conduct, me = censuses[turns.view_index[turn]], shares[turns.view_index[turn]], turns.power[turn]
        for node in range(first_node[turn], first_node[turn + 1]):
            at, out = province[node], features[node]
            colour = census.colour[at]
            if colour != NOBODY and colour != me:
                out[0], out[1] = 3 * conduct[colour, ATTACKS + me], 3 * conduct[me, ATTACKS + colour]
                out[2] = 3 * (conduct[colour, ATTACKS : ATTACKS + tables.powers].sum() - conduct[colour, ATTACKS + me])
            for other in range(tables.powers):
                reach = census.reach[at, other] * (other != me)
                out[3] += reach * conduct[other, MOVES]
                out[4] += reach * 2 * conduct[other, ATTACKS + me]
                out[5] = max(out[5], (reach > 1) * 4 * conduct[other, ATTACKS + me])
                if colour != NOBODY and colour != me:
                    out[6] += reach * 2 * conduct[other, ATTACKS + colour]
    return features
