"""The board net's `shared` architecture: one pass over a board serves all its powers, which suits self-play.

Messages say whether a neighbour is a friend or a rival, and never who it is. Only the heads work for one power.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...conf.policies import NetConfig
from ...envs.board import MAX_LOCATIONS, NOBODY, Array
from ...envs.maps import GameMap
from ...envs.observations import SUMMARY_FEATURES, YEARS_PLAYED
from ...envs.teams import allies
from ...envs.turns import Turns
from ..base import Lookahead, Outputs
from ..matmul import full_precision, takes_cpu_path
from .allies import AllyHeads, read_allies
from .coherence import PENALTIES
from .features import MARKS, NODE_FEATURES, PROVINCE_FEATURES
from .graph import MESSAGES, ORDER_ROWS, ROLES, Boards, read_boards, read_turns
from .model import BOARDS, USUAL_SIZE, VALUE_SCALE, UsersEncoder, adjacency_of
from .relations import FIRST_TERMS, TERMS
from .rivals import RivalHeads, conduct_shares, read_rivals, styles
from .segment_sum import Segments, segment_sum

_MARK_SCALE = 0.05  # a centre is worth about this much, and the optimiser's steps must not drown that
_OUT_OF_THE_GAME = -30.0  # as a logit


class Encoded(NamedTuple):
    """A pass's outputs, and the features from which further heads can be made."""

    outputs: Outputs
    places: Tensor  # [places, width]
    powers: Tensor  # [seats, 2 * width]
    orders: Tensor  # [options, order_width] before their activation


class MessageLayer(nn.Module):
    """Adds to each province a mix of itself, its neighbours by land and sea, and the units that can reach it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.own = nn.Parameter(torch.randn(width, width) * 0.5 / width**0.5)
        self.heard = nn.Parameter(torch.randn(MESSAGES * width // 2, width) * 0.15 / width**0.5)

    def forward(self, x: Tensor, messages: Segments) -> Tensor:
        active = x.relu()
        heard = segment_sum(active.view(2 * len(x), -1), messages).view(len(x), -1)
        if takes_cpu_path(x):
            return torch.addmm(x, active, self.own).addmm_(heard, self.heard)
        return x + active @ self.own + heard @ self.heard  # `addmm` would round `x` to bfloat16 in every layer


class SharedNet(nn.Module):
    def __init__(self, config: NetConfig) -> None:
        super().__init__()
        width, order_width = config.width, config.order_width
        self.places = nn.Parameter(torch.zeros(len(BOARDS), MAX_LOCATIONS, width))
        self.read_board = nn.Linear(PROVINCE_FEATURES, width, bias=False)
        self.encoder = UsersEncoder(config.encoder, width) if config.encoder else None
        self.board_layers = nn.ModuleList(
            MessageLayer(width) for _ in range(0 if config.encoder else config.board_layers)
        )
        self.tell_provinces = nn.Sequential(
            nn.Linear(2 * width + YEARS_PLAYED, width), nn.ReLU(), nn.Linear(width, width)
        )
        self.read_power = nn.Linear(3 * width + YEARS_PLAYED, 2 * width)
        hidden, three_values = nn.Linear(2 * width + SUMMARY_FEATURES, 2 * width), nn.Linear(2 * width, 3)
        self.value_head = nn.Sequential(hidden, nn.ReLU(), three_values)
        self.tell_nodes = nn.Linear(2 * width, width)
        self.read_place = nn.Linear(width, width, bias=False)
        self.read_node = nn.Linear(NODE_FEATURES, width, bias=False)
        self.seat_layers = nn.ModuleList(nn.Linear(width, width) for _ in range(config.seat_layers))
        self.roles = nn.Linear(width, ROLES * order_width, bias=False)
        self.order_rows = nn.Parameter(0.1 * torch.randn(ORDER_ROWS, order_width))
        self.order_head = nn.Linear(order_width, TERMS)
        self.mark_head = nn.Linear(width, MARKS)
        nn.init.normal_(self.read_board.weight, std=0.3)
        nn.init.normal_(self.read_node.weight, std=0.6)
        for head in (self.order_head, self.mark_head, three_values):
            nn.init.normal_(head.weight, std=0.01)
            nn.init.zeros_(head.bias)
        self.order_head.bias.data = torch.tensor([FIRST_TERMS.get(term, 0.0) for term in range(TERMS)])
        self.ally = AllyHeads(config) if config.sees_ally else None
        self.rivals = RivalHeads(config) if config.sees_rivals else None
        self.penalties = PENALTIES if config.coherent else ()

    def forward(self, turns: Turns) -> Outputs:
        return self.encode(turns).outputs

    def encode(self, turns: Turns) -> Encoded:
        boards, censuses = read_boards(turns.map.tables, turns.views)
        nodes = read_turns(turns.map.tables, turns.arrays, censuses)
        shares = conduct_shares(turns.views, len(turns.map.powers))
        encoded, powers = self._encode(turns.map, boards, shares)
        value, unmoved, score_logits = self._values(turns.map, boards, powers)

        table = torch.cat([self.read_place(encoded), self.tell_nodes(powers)])
        hidden = segment_sum(table, nodes.inputs) + self.read_node(self._tensor(nodes.features))
        view, power = self._tensor(turns.view_index), self._tensor(turns.power)
        value, unmoved = value[view, power], unmoved[view, power]
        if self.rivals:
            threats = read_rivals(turns.map.tables, turns.arrays, censuses, shares, nodes.first, nodes.province)
            hidden = hidden + self._tensor(threats) @ self.rivals.read_node
        if self.ally:
            ally = allies(turns)
            read = read_allies(turns.map.tables, turns.arrays, censuses, ally, nodes.first, nodes.province)
            of_nodes, of_orders = map(self._tensor, read)
            hidden = hidden + of_nodes @ self.ally.read_node
            theirs = powers[self._tensor(turns.view_index * len(turns.map.powers) + ally.clip(0))]
            with full_precision(theirs):
                theirs = _MARK_SCALE * (theirs.float() @ self.ally.read_power) * self._tensor(ally != NOBODY)
            value, unmoved = value + theirs, unmoved + theirs
        hidden = hidden.relu_()
        for layer in self.seat_layers:
            hidden = hidden + layer(hidden).relu_()
        table = torch.cat([self.order_rows, self.roles(hidden).view(-1, self.order_rows.shape[1])])
        orders = segment_sum(table, nodes.orders)
        with full_precision(orders):
            terms = self.order_head((orders + of_orders @ self.ally.read_order if self.ally else orders).relu())
            if self.ally:
                terms = terms + functional.pad(of_orders @ self.ally.order_terms, (0, TERMS - 1))
            terms = self.with_penalties(terms)
            lookahead = Lookahead(nodes.first, nodes.province, unmoved, _MARK_SCALE * self.mark_head(hidden.float()))
        return Encoded(Outputs(terms, value, score_logits[view], lookahead), encoded, powers, orders)

    def with_penalties(self, terms: Tensor) -> Tensor:
        """Add the fixed terms by which a coherent net shuns pointless orders."""
        return torch.cat([terms, terms.new_tensor(self.penalties).expand(len(terms), -1)], dim=1)

    def forecast(self, game_map: GameMap, views: Array) -> Tensor:
        """[views, powers] each power's expected final score."""
        boards, _ = read_boards(game_map.tables, views)
        _, powers = self._encode(game_map, boards, conduct_shares(views, len(game_map.powers)))
        _, _, score_logits = self._values(game_map, boards, powers)
        return score_logits.softmax(dim=1)

    def _encode(self, game_map: GameMap, boards: Boards, shares: Array) -> tuple[Tensor, Tensor]:
        """[places, width] and [seats, 2 * width]. Neither sees the year, so the policy suits games of any length."""
        summary, provinces = self._tensor(boards.summary)[:, :YEARS_PLAYED], game_map.provinces
        places = self.places[BOARDS.index(game_map.name.split("_")[0]), :provinces]
        x = self.read_board(self._tensor(boards.features)).view(-1, *places.shape) + places
        if self.encoder:
            x = self.encoder(x.transpose(0, 1), adjacency_of(game_map, x.device)).transpose(0, 1)
        x, style = x.flatten(0, 1), self._tensor(styles(shares))
        if self.rivals:
            x = x + segment_sum(style @ self.rivals.read_province, boards.colours)
        for depth, layer in enumerate(self.board_layers):
            if depth == 1:  # each province hears how the power that controls it is doing as a whole
                x = x + segment_sum(self.tell_provinces(self._holdings(x, boards, summary)), boards.colours)
            x = layer(x, boards.messages)
        x = functional.layer_norm(x.relu(), x.shape[1:])  # or it would drown what a node knows of its own power
        everywhere = x.view(-1, *places.shape).mean(dim=1).repeat_interleave(len(game_map.powers), dim=0)
        powers = self.read_power(torch.cat([self._holdings(x, boards, summary), everywhere], dim=1))
        return x, (powers + style @ self.rivals.read_power if self.rivals else powers).relu_()

    def _holdings(self, x: Tensor, boards: Boards, summary: Tensor) -> Tensor:
        return torch.cat([segment_sum(x, boards.holdings).view(len(summary), -1) / USUAL_SIZE, summary], dim=1)

    def _values(self, game_map: GameMap, boards: Boards, powers: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """[views, powers] the value, the lookahead's baseline, and the logits of the final score.

        An untrained net forecasts the sum-of-squares score of the centres that each power holds or occupies.
        """
        with full_precision(powers):
            heads = self.value_head(torch.cat([powers.float(), self._tensor(boards.summary)], dim=1))
        value, unmoved, score = heads.view(-1, len(game_map.powers), 3).unbind(dim=2)
        strength = self._tensor(boards.strength).view_as(score)
        logits = torch.where(strength < 0, _OUT_OF_THE_GAME, score + 2 * (strength.clamp(min=0) + 0.5).log())
        return VALUE_SCALE * value, VALUE_SCALE * (value + unmoved), logits

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array if array.flags.writeable else array.copy()).to(self.places.device)
