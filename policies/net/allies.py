"""What a `shared` net sees of its ally: where it stands, and what it did in the last movement phase."""

import numpy as np
import torch
from torch import nn

from ...conf.policies import NetConfig
from ...envs.board import NOBODY, Array, Record
from ...envs.compiled import inlined, kernel
from ...envs.observations import CROWD, share
from ...envs.orders import NO_ORDER, kind_of
from ...envs.turns import TurnArrays
from .relations import helps, places

NODE_FEATURES = 9
_HELPS_ALLY, _HELPS_AS_IT_WENT, _ATTACKS_ALLY, _JOINS_ITS_AIM, ORDER_FEATURES = range(5)
_FIRST_TERMS = {_HELPS_ALLY: 3.0, _ATTACKS_ALLY: -3.0}  # the first undoes most of what helping a rival costs


class AllyHeads(nn.Module):
    """The weights of the ally's features. All but two start at zero, so they can be added to a trained net."""

    def __init__(self, config: NetConfig) -> None:
        super().__init__()
        self.read_node = nn.Parameter(torch.zeros(NODE_FEATURES, config.width))
        self.read_order = nn.Parameter(torch.zeros(ORDER_FEATURES, config.order_width))
        self.order_terms = nn.Parameter(torch.tensor([[_FIRST_TERMS.get(one, 0.0)] for one in range(ORDER_FEATURES)]))
        self.read_power = nn.Parameter(torch.zeros(2 * config.width))


@inlined
def _describe_node(tables: Record, view: Record, census: Record, at: int, me: int, ally: int, out: Array) -> None:
    colour, strongest = census.colour[at], 0
    for other in range(tables.powers):
        strongest = max(strongest, census.reach[at, other] * (other != me) * (other != ally))
    out[0], out[1] = view.owner[at] == ally, view.centre[at] == ally
    out[2], out[3] = share(census.reach[at, ally], 2), share(strongest, 2)
    out[4] = share(census.aimed[at, ally], 2)
    out[5] = share(census.attacked[ally, colour], CROWD) if colour != NOBODY else 0.0
    out[6], out[7], out[8] = census.helped[ally, me] > 0, census.attacked[ally, me] > 0, 1


@inlined
def _describe_order(tables: Record, view: Record, census: Record, order: int, ally: int, out: Array) -> None:
    unit, actor, aim = places(tables, order)
    is_for_ally = helps(kind_of(order)) and view.owner[actor] == ally
    out[_HELPS_ALLY] = is_for_ally
    if is_for_ally and view.last_owner[actor] == ally and view.last_order[actor] != NO_ORDER:
        _, last_actor, last_aim = places(tables, view.last_order[actor])
        out[_HELPS_AS_IT_WENT] = (last_aim if last_actor == actor else actor) == aim
    if not is_for_ally and aim != actor:
        out[_ATTACKS_ALLY] = view.owner[aim] == ally or view.centre[aim] == ally
        out[_JOINS_ITS_AIM] = census.aimed[aim, ally] > 0 and aim != unit


@kernel
def read_allies(
    tables: Record, turns: TurnArrays, censuses: Array, ally: Array, first_node: Array, province: Array
) -> tuple[Array, Array]:
    """[nodes, NODE_FEATURES] and [options, ORDER_FEATURES]. They are zero for a power without an ally."""
    nodes = np.zeros((len(province), NODE_FEATURES), np.float32)
    orders = np.zeros((len(turns.options), ORDER_FEATURES), np.float32)
    for turn in np.flatnonzero(ally != NOBODY):
        view, census = turns.views[turns.view_index[turn]], censuses[turns.view_index[turn]]
        for node in range(first_node[turn], first_node[turn + 1]):
            _describe_node(tables, view, census, province[node], turns.power[turn], ally[turn], nodes[node])
        for option in range(turns.first_option[turns.first_row[turn]], turns.first_option[turns.first_row[turn + 1]]):
            _describe_order(tables, view, census, turns.options[option], ally[turn], orders[option])
    return nodes, orders
