"""What a turn is worth to each power when some orders are ruled out.

Every promise and agreement *bars* some of a board's legal orders, so each is a mask over them, and masks combine by
`|`. A deal is valued by playing the turn with and without its mask (Kramár et al., 2022).
"""

from typing import NamedTuple

import numpy as np
import torch

from ...envs.board import LAST_YEAR, MAX_LOCATIONS, MAX_POWERS, NOBODY, Array
from ...envs.engine.batch import Engine
from ...envs.engine.phases import play_phase
from ...envs.orders import CONVOY, MOVE_VIA, SUPPORT_HOLD, is_move, is_support, kind_of
from ...envs.press.commitments import province_of_order
from ...envs.press.deeds import Position, aim_of, aims_of, is_same
from ...envs.press.sentences import ALLIANCE, PEACE
from ...envs.rng import Draw, fold_in
from ..net.features import MARKS, OWN_ARMY, OWN_FLEET
from ..net.policy import Net, run_net
from ..search.candidates import draw_candidates
from ..search.payoffs import marks_of

_BARRED = -1e4  # as a logit
_LIKELY, _BOLD = 0.6, 1.8  # the temperatures of what a power is expected to do, and of what else it may try
_BITS = np.arange(1 << MARKS) >> np.arange(MARKS)[:, None] & 1  # [MARKS, the values of `features.mark`]
_SPITE = 0.5  # of a centre, added to the worth of each that a traitor owns


class Outlook:
    """Every power's legal orders on one board, and what the net makes of them. It knows nothing of the press."""

    @torch.no_grad()
    def __init__(self, net: Net, position: Position) -> None:
        self.map, self.position = position.map, position
        everyone = self.everyone = Engine(self.map.name).turns(np.array([position.board]))[1]
        outputs = run_net(net, everyone)
        lookahead, self.terms = outputs.lookahead, outputs.terms.cpu().numpy()
        assert lookahead
        self.turns = {power: everyone.take(np.array([turn])) for turn, power in enumerate(everyone.power.tolist())}
        # By power, province and mark: what standing there adds to the power's return, in centres.
        self.weights = np.zeros((len(self.map.powers), MAX_LOCATIONS, MARKS), np.float32)
        nodes = everyone.power.repeat(np.diff(lookahead.first_node)), lookahead.province
        self.weights[nodes] = lookahead.weights.cpu().numpy() * self.map.tables["centres_to_win"]

        sizes, self.options = np.diff(everyone.first_option), everyone.options
        self.giver, self.unit = everyone.power[everyone.turn_of_row].repeat(sizes), everyone.province.repeat(sizes)
        self.mover, self.place = aims_of(self.map, self.options)
        self.kind = kind_of(self.options)
        self.is_move, self.is_help = is_move(self.kind), is_support(self.kind) | (self.kind == CONVOY)

    def nothing(self) -> Array:
        return np.zeros(len(self.options), bool)

    def by_terms(self, one: int, other: int, terms: str) -> Array:
        """The orders of two powers that an agreement between them bars."""
        if terms in (PEACE, ALLIANCE):
            barred: Array = self._attacks(one, other) | self._attacks(other, one)
            return barred
        barred = ((self.giver == one) | (self.giver == other)) & self.is_move & (self.place == self.map.index[terms])
        return barred

    def _attacks(self, power: int, victim: int) -> Array:
        """Under fog, a convoy to a hidden province may be one too."""
        board = self.position.board
        is_theirs = ((board["owner"] == victim) | (board["centre"] == victim) | (board["hidden"] > 0))[self.place]
        is_hostile = (self.mover != self.place) & (board["owner"][self.mover] != victim)
        attacks: Array = (self.giver == power) & is_theirs & is_hostile
        return attacks

    def by_denial(self, order: int) -> Array:
        barred = self.unit == province_of_order(self.map, order)
        barred[barred] = [is_same(self.map, order, one) for one in self.options[barred].tolist()]
        return np.asarray(barred)

    def by_promise(self, order: int) -> Array:
        """All the unit's other orders. An illegal order thus leaves it none."""
        barred: Array = (self.unit == province_of_order(self.map, order)) & ~self.by_denial(order)
        return barred

    def by_use_of(self, order: int) -> Array:
        """The orders of a supported or convoyed unit that would waste that help. Any other order bars nothing."""
        aim, kind = aim_of(self.map, order), kind_of(order)
        if not aim or is_move(kind):
            return self.nothing()
        goes = self.kind == MOVE_VIA if kind == CONVOY else self.is_move
        barred: Array = (self.unit == aim.mover) & (goes if kind == SUPPORT_HOLD else ~goes | (self.place != aim.place))
        return barred

    def fits(self, barred: Array, more: Array) -> bool:
        """Whether each unit that `more` restricts would still have an order to give."""
        first = self.everyone.first_option[:-1]
        return not (np.logical_and.reduceat(barred | more, first) & np.logical_or.reduceat(more, first)).any()


class Reply(NamedTuple):
    orders: Array  # [the power's rows]
    value: float  # in centres, of which only differences mean anything


class Simulation:
    """One seat's plays of a turn. They all use the same random numbers, so that deals are compared with less noise."""

    def __init__(self, outlook: Outlook, seed: int, candidates: int, samples: int) -> None:
        self.outlook, self._candidates, self._samples = outlook, candidates, samples
        self._seeds = fold_in(np.uint64(seed), Draw.SEARCH_RIVALS + np.arange(len(outlook.map.powers)))
        self._shuffles = np.random.default_rng(seed).random((len(self._seeds), samples)).argsort(axis=1)
        self._worth = outlook.weights @ _BITS.astype(np.float32)
        self._terms, self._friends = outlook.terms, np.zeros(MAX_POWERS + 1, bool)  # the last place is NOBODY's
        self._drawn: dict[tuple[int, float, bytes], Array] = {}
        self._replies: dict[tuple[int, bytes], Reply] = {}

    def side_with(self, power: int, friends: list[int], united: Outlook) -> None:
        """Plan for the power as the net does on the `united` board, where its friends' units and centres are its own.

        The net never knew a lasting peace, and would otherwise go on guarding against them and closing in on them.
        """
        is_own, self._terms = self.outlook.giver == power, self._terms.copy()
        self._terms[is_own] = united.terms[np.isin(united.unit, self.outlook.turns[power].province)]
        self._worth[power], self._friends[friends] = united.weights[power] @ _BITS, True

    def turn_against(self, power: int, traitor: int) -> None:
        """Make the traitor's centres worth more to the power than others."""
        self._worth[power, self.outlook.position.board["centre"] == traitor] += _SPITE * (
            _BITS[OWN_ARMY] | _BITS[OWN_FLEET]
        )

    def likely(self, barred: Array) -> Array:
        """[samples, provinces] everyone's orders as the net would give them, but for those that are barred."""
        joint = np.zeros((self._samples, self.outlook.map.provinces), np.int32)
        for power, turn in self.outlook.turns.items():
            joint[:, turn.province] = self._draw(power, barred, _LIKELY, self._samples)[self._shuffles[power]]
        return joint

    def reply(self, power: int, barred: Array) -> Reply:
        """The power's best turn against the others' likely ones. A power with no unit in sight has nothing at stake."""
        if power not in self.outlook.turns:
            return Reply(np.zeros(0, np.int32), 0.0)
        if (key := (power, barred.tobytes())) not in self._replies:
            drawn = (
                self._draw(power, barred, _LIKELY, self._samples),
                self._draw(power, barred, _BOLD, self._candidates),
            )
            turns = np.array(list(dict.fromkeys(map(tuple, np.concatenate(drawn).tolist()))), np.int32)
            joint = np.tile(self.likely(barred), (len(turns), 1, 1))
            joint[:, :, self.outlook.turns[power].province] = turns[:, None]
            values = self.values(power, joint)
            self._replies[key] = Reply(turns[values.argmax()], float(values.max()))
        return self._replies[key]

    def values(self, power: int, joint: Array) -> Array:
        """[plans] the power's mean payoff from [plans, samples, provinces] orders, by the net's lookahead."""
        orders = joint.reshape(-1, joint.shape[2])
        boards = self.outlook.everyone.views.take(np.zeros(len(orders), int))
        play_phase(self.outlook.map.tables, boards, orders, LAST_YEAR, np.zeros(orders.shape, np.int16))
        for field in ("owner", "dislodged_owner") if self._friends.any() else ():
            boards[field][self._friends[boards[field]]] = NOBODY  # a friend's unit is no rival's
        stakes = np.flatnonzero(self._worth[power].any(axis=1))
        payoffs = self._worth[power, stakes, marks_of(boards, np.full(len(boards), power))[:, stakes]]
        values: Array = payoffs.reshape(len(joint), -1).sum(axis=1, dtype=float) / joint.shape[1]
        return values

    def _draw(self, power: int, barred: Array, temperature: float, draws: int) -> Array:
        """[draws, the power's rows] orders."""
        outlook, is_own = self.outlook, self.outlook.giver == power
        if (key := (power, temperature, barred[is_own].tobytes())) not in self._drawn:
            terms, turn = self._terms[is_own], outlook.turns[power].arrays._replace(seed=self._seeds[[power]])
            terms[barred[is_own], 0] = _BARRED
            orders, prior = draw_candidates(outlook.map.tables, turn, terms, np.array([temperature]), draws)
            self._drawn[key] = orders.T.repeat(np.rint(prior[0] * draws).astype(int), axis=0)
        return self._drawn[key]
