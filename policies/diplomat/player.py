"""The diplomat's side of a phase: whom it believes, which deals it takes and offers, and its orders within them."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...conf.diplomat import DiplomatSettings
from ...envs.board import Array, Record
from ...envs.notation import order_text
from ...envs.orders import HOLD, kind_of
from ...envs.press.commitments import Agreement, province_of_order
from ...envs.press.deeds import Position, aims_of, position_of
from ...envs.press.messages import MAX_PER_ROUND, Draft, Speech
from ...envs.press.parley import Briefing, Memory
from ...envs.press.sentences import ALLIANCE, PEACE, Kind, Sentence
from ...envs.turns import Turns
from ..net.policy import Net
from ..reader import Reader
from .outlook import Outlook, Simulation

_BOARDS_KEPT = 1 << 9  # whose outlooks wait for the next round
_MOST_WEIGHED = 12  # of one power's proposals in a round, and of its requests
_MOST_TRIED = 2  # of its own ideas for one power's help
_NEGLIGIBLE = 0.02  # of a centre
_DISTRUST = -0.5  # the trust below which a power that has broken its word is a traitor
_FRIENDSHIP = 0.5  # the trust from which it counts on a peace to last
_WEIGHT_OF_A_BREACH = 4  # in promises and agreements that were kept


class Diplomat:
    """Keeps nothing of a game: all that it knows is in each turn's briefing."""

    def __init__(self, net: Net, settings: DiplomatSettings) -> None:
        self.net, self.settings = net, settings
        self.reader = Reader(settings.reader) if settings.reader else None
        self._outlook = functools.lru_cache(_BOARDS_KEPT)(functools.partial(Outlook, net))

    def speak(self, turns: Turns) -> list[Speech]:
        return [Speech(tuple(seat.talk())[:MAX_PER_ROUND]) for seat in self._seats(turns)]

    def choose(self, turns: Turns) -> Array:
        return np.concatenate([np.zeros(0, np.int32), *(seat.orders() for seat in self._seats(turns))])

    def _seats(self, turns: Turns) -> Iterator["Seat"]:
        for turn, briefing in enumerate(turns.briefings or [Briefing(Memory.first(turns.map))] * len(turns)):
            view, power, seed = turns.views[turns.view_index[turn]], int(turns.power[turn]), int(turns.seed[turn])
            yield Seat(self.settings, self._outlook, position_of(turns.map, view), power, briefing, seed)


class Deal(NamedTuple):
    """A bargain with one other power, and the sentence with which the diplomat takes or offers it."""

    other: int
    kind: Kind
    about: str
    barred: Array


class Seat:
    """One power in one round. `barred` holds its own word, and the word of those that it believes."""

    def __init__(
        self,
        settings: DiplomatSettings,
        outlook_on: Callable[[Position], Outlook],
        position: Position,
        power: int,
        briefing: Briefing,
        seed: int,
    ) -> None:
        self.settings, self.power, self.briefing, self._seed, self._outlook_on = (
            settings,
            power,
            briefing,
            seed,
            outlook_on,
        )
        self.map, self.name, self.outlook = position.map, position.map.powers[power], (outlook := outlook_on(position))
        self._judge_everyone(briefing.memory)
        self.simulation = self._simulation()

        self.said = briefing.commitments(self.map, position.board, self.name)
        # In the first round it weighs each alliance afresh, as though it had just been proposed.
        standing = [
            one for one in briefing.allies if Agreement.between(self.name, one, ALLIANCE) in self.said.agreements
        ]
        self.in_question = standing if briefing.is_talking and not briefing.round else []
        self.barred, self.partners, self.promised_help = outlook.nothing(), set[int](), list[int]()
        for agreement in self.said.agreements:
            if agreement.terms != ALLIANCE or agreement.partner(self.name) not in self.in_question:
                self._bind(
                    self._bargain(self.map.powers.index(agreement.partner(self.name)), "accept", agreement.terms)
                )
        for statement in self.said.statements:
            sender, orders = self.map.powers.index(statement.message.sender), self.said.orders_of(statement)
            if statement.kind == "request" or sender in self.traitors or len(orders) > 1:
                continue
            barred = (outlook.by_promise if statement.kind == "promise" else outlook.by_denial)(orders[0])
            if outlook.fits(self.barred, barred) or sender == power:
                self.barred |= barred
                self.promised_help += orders if statement.kind == "promise" and sender != power else ()

    def _judge_everyone(self, memory: Memory) -> None:
        """Work out from the diary how far each power keeps its word."""
        counts = Counter(entry for _, entry in memory.diary) + Counter(dict(memory.earlier))
        self.trust = [max(one, 0) if self.settings.forgets else one for one in memory.trust]
        self.reliability, self.traitors = list[float](), set[int]()
        for other, name in enumerate(map(str.title, self.map.powers)):
            kept = 1 + counts[f"{name} kept a promise"] + counts[f"{name} kept an agreement"]
            broken = (counts[f"{name} broke a promise"] + counts[f"{name} betrayed you"]) * (not self.settings.forgets)
            self.reliability.append(kept / (kept + _WEIGHT_OF_A_BREACH * broken))
            if broken and self.trust[other] < _DISTRUST:
                self.traitors.add(other)

    @functools.cached_property
    def target(self) -> int | None:
        """The neighbour at whose cost it means to grow: one that it little trusts, that is close, and that is weak."""
        position = self.outlook.position
        overlap = (position.reaches & position.reaches[self.power]).sum(axis=1).tolist()
        near = [one for one in map(self.map.powers.index, self.briefing.living) if overlap[one]]
        return min(
            near, key=lambda one: 20 * self.trust[one] - overlap[one] + position.centre.count(one) / 2, default=None
        )

    @functools.cached_property
    def room(self) -> float:
        """From 0 to 1, how far it can grow without a friend's centres: others within its reach, for each two units."""
        position, trusted = self.outlook.position, [one for one, trust in enumerate(self.trust) if trust > 0]
        spared = np.isin(position.board["centre"], [self.power, *set(trusted) - {self.target}])
        prizes = np.count_nonzero(position.units_near[self.power] * self.map.tables["is_centre"] * ~spared)
        return min(2 * int(prizes) / max(position.owner.count(self.power), 1), 1)

    def _simulation(self, friends: Sequence[int] = ()) -> Simulation:
        candidates, samples = self.settings.candidates, self.settings.samples
        effort = (math.ceil(candidates / 6), samples // 2) if self.briefing.is_talking else (candidates, samples)
        simulation = Simulation(self.outlook, self._seed, *effort)
        if friends:
            simulation.side_with(
                self.power, list(friends), self._outlook_on(position_of(self.map, self._united(friends)))
            )
        for traitor in self.traitors:
            simulation.turn_against(self.power, traitor)
        return simulation

    def _united(self, friends: Sequence[int]) -> Record:
        (board,) = np.array([self.outlook.position.board])
        for field in ("owner", "centre", "last_owner"):
            board[field][np.isin(board[field], friends)] = self.power
        return board

    def _friends(self) -> list[int]:
        """The trusted neighbours at peace with it, as far as their centres and its own stay short of a victory."""
        position, friends = self.outlook.position, list[int]()
        centres = position.centre.count(self.power)
        for one in sorted(self.partners - {self.target}, key=lambda one: -self.trust[one]):
            is_friend = self.trust[one] >= _FRIENDSHIP and position.are_neighbours[self.power][one]
            if is_friend and centres + position.centre.count(one) < self.map.tables["centres_to_win"]:
                friends, centres = [*friends, one], centres + position.centre.count(one)
        return friends if position.is_movement else []

    def _bargain(self, other: int, kind: Kind, terms: str) -> Deal:
        return Deal(other, kind, terms, self.outlook.by_terms(self.power, other, terms))

    def _help(self, other: int, kind: Kind, order: int) -> Deal:
        barred = self.outlook.by_promise(order)
        helped = self.outlook.by_use_of(order) & (self.outlook.giver == (other if kind == "promise" else self.power))
        return Deal(other, kind, order_text(self.map, order), barred | helped)

    def _bind(self, deal: Deal) -> None:
        self.barred |= deal.barred & (self.outlook.giver == self.power) if deal.other in self.traitors else deal.barred
        self.partners |= {deal.other} if deal.about in (PEACE, ALLIANCE) else set()

    def orders(self) -> Array:
        """Its best turn within its word, unless breaking that gains more than `honesty`."""
        outlook, using_help = self.outlook, self.barred.copy()
        is_own = outlook.giver == self.power
        for order in self.promised_help:  # the net would seldom try a move that needs another power's help
            if outlook.fits(using_help, more := outlook.by_use_of(order) & is_own):
                using_help |= more
        if self.settings.honesty < math.inf and (self.barred & is_own).any():
            free, *bound = (
                self.simulation.reply(self.power, one) for one in (self.barred & ~is_own, self.barred, using_help)
            )
            if free.value - max(one.value for one in bound) > self.settings.honesty:
                return free.orders
        simulation = self._simulation(friends) if (friends := self._friends()) else self.simulation
        return max(
            (simulation.reply(self.power, one) for one in (self.barred, using_help)), key=lambda one: one.value
        ).orders

    def gains(self, deal: Deal) -> tuple[float, float]:
        """What a deal is worth to this power and to the other, in centres. Each counts a share of the other's gain."""
        if deal.other in self.traitors or not self.outlook.fits(self.barred, deal.barred):
            return -math.inf, -math.inf
        reply, settings, bound = self.simulation.reply, self.settings, self.barred | deal.barred
        own, theirs = (reply(one, bound).value - reply(one, self.barred).value for one in (self.power, deal.other))
        favour = self.room * self.reliability[deal.other] * (deal.other != self.target)
        share, slack = settings.goodwill * favour, _NEGLIGIBLE
        if deal.about in (PEACE, ALLIANCE):
            slack += settings.loyalty * favour * max(1 + self.trust[deal.other], 0) / 3  # trust is 2 at most
        return own + share * theirs + slack, theirs + share * own + slack

    def talk(self) -> Iterator[Draft]:
        """Answer what was asked, and then propose. What binds it comes first, in case not all can be sent."""
        refusals, refused = list[Draft](), set[int]()
        for options, refusal in self._asked():
            gain, deal = max(((self.gains(one)[0], one) for one in options), key=lambda pair: pair[0])
            if gain < 0:
                refused.add(deal.other)
                refusals += [self._draft(refusal)] if self._can_say(refusal) else []
                continue
            if deal.about != ALLIANCE or self.map.powers[deal.other] not in self.in_question:
                yield from self._withdrawals(deal)
                yield self._draft(deal)
            self._bind(deal)
        yield from refusals
        yield from map(self._draft, self._proposals(refused))

    def _draft(self, deal: Deal) -> Draft:
        return Draft(self.map.powers[deal.other], str(Sentence(deal.kind, deal.about)), "TRUTH")

    def _asked(self) -> Iterator[tuple[list[Deal], Deal]]:
        """Each open proposal and each new request: the ways to grant it, and its refusal."""
        index, weighed = self.map.powers.index, Counter[tuple[str, bool]]()
        offers = [(sender, terms) for sender, recipient, terms in self.said.offers if recipient == self.name]
        for sender, terms in [*((ally, ALLIANCE) for ally in self.in_question), *offers]:
            weighed[sender, False] += 1
            if weighed[sender, False] <= _MOST_WEIGHED:
                yield (
                    [self._bargain(index(sender), "accept", terms)],
                    Deal(index(sender), "refuse", terms, self.outlook.nothing()),
                )
        for request in self.said.statements:
            message, order = request.message, request.order
            if request.kind == "request" and (message.recipient, message.round) == (self.name, self.briefing.round - 1):
                weighed[message.sender, True] += 1
                if weighed[message.sender, True] <= _MOST_WEIGHED:
                    other, meant = index(message.sender), self.said.orders_of(request)[:_MOST_TRIED]
                    refusal = Deal(other, "denial", order_text(self.map, order), self.outlook.by_denial(order))
                    yield [self._help(other, "promise", one) for one in meant], refusal

    def _can_say(self, refusal: Deal) -> bool:
        """A denial binds it too, so it denies only help for others. Or a rival could ask its best moves away."""
        outlook, denied = self.outlook, refusal.barred
        is_for_others = outlook.is_help & (outlook.position.board["owner"][outlook.mover] != self.power)
        if (denied & ~is_for_others).any() or not outlook.fits(self.barred, denied):
            return False
        self.barred |= denied
        return True

    def _withdrawals(self, deal: Deal) -> Iterator[Draft]:
        """Take back each of its open proposals that could not be kept together with a new deal."""
        for sender, recipient, terms in list(self.said.offers):
            offer = self._bargain(self.map.powers.index(recipient), "refuse", terms)
            if sender == self.name and not self.outlook.fits(offer.barred, deal.barred):
                del self.said.offers[sender, recipient, terms]
                yield self._draft(offer)

    def _proposals(self, refused: set[int]) -> Iterator[Deal]:
        """The deals that leave both sides better off, by falling product of their gains (Nash's bargaining solution).

        A power that was refused hears the best deal for both that the diplomat would take, even if it loses by it.
        """
        briefing, index, found = self.briefing, self.map.powers.index, list[tuple[float, Deal]]()
        raised = {
            (index(name), sentence.about)
            for message, meant in zip(briefing.messages, self.said.understood, strict=True)
            for name in {message.sender, message.recipient} & set(briefing.living)
            for sentence in meant
        }
        for other in (one for one in map(index, briefing.living) if one not in self.traitors):
            ideas = [one for one in self._ideas(other, other in refused) if (other, one.about) not in raised]
            valued = [(*self.gains(one), one) for one in ideas]
            wanted = [(own, theirs, one) for own, theirs, one in valued if own > 0]
            fair = [(own * theirs, one) for own, theirs, one in wanted if theirs > 0]
            if other in refused and wanted and not fair:
                fair = [(0, max(wanted, key=lambda one: one[0] + one[1])[2])]
            found += fair
        offered = self.barred.copy()
        for _, deal in sorted(found, key=lambda pair: -pair[0]):
            if self.outlook.fits(offered, deal.barred):
                offered |= deal.barred
                yield deal

    def _ideas(self, other: int, is_refused: bool) -> Iterator[Deal]:
        """It proposes terms in the first round, and asks its friends for help as late as leaves a round for answers."""
        briefing, position = self.briefing, self.outlook.position
        if not (is_refused or position.are_neighbours[self.power][other]):
            return
        if is_refused or not briefing.round:
            if other not in self.partners and self.map.powers[other] not in self.in_question:
                yield self._bargain(other, "propose", PEACE)
            contested = self._contested(other, position.empty_between(self.power, other), 0 if is_refused else 1)
            yield from (self._bargain(other, "propose", place) for place in contested)
        is_friend = other in self.partners or (not briefing.round and self.trust[other] > 0)
        if is_refused or (is_friend and briefing.round == briefing.rounds - 2):
            yield from (self._help(other, "request", order) for order in self._useful_help(other))

    def _contested(self, other: int, places: Sequence[str], least: int) -> list[str]:
        """The place in which the two are likeliest to stand each other off, if they do in `least` pairs of draws."""
        _, goals = aims_of(self.map, self.simulation.likely(self.barred))
        own, theirs = (
            goals[:, self.outlook.position.board["owner"][: self.map.provinces] == one] for one in (self.power, other)
        )
        clashes = {
            place: (own == self.map.index[place]).sum() * (theirs == self.map.index[place]).sum() for place in places
        }
        return [place for place in sorted(places, key=lambda one: -clashes[one])[:1] if clashes[place] >= least]

    def _useful_help(self, other: int) -> list[int]:
        """The other's supports and convoys that add most to its own best turn, once the unit helped goes along."""
        outlook, simulation = self.outlook, self.simulation
        is_for_it = outlook.is_help & (outlook.position.board["owner"][outlook.mover] == self.power)
        uses: dict[int, int] = {}
        for order in outlook.options[(outlook.giver == other) & is_for_it & ~self.barred].tolist():
            wasteful = outlook.by_use_of(order)
            fitting = outlook.options[
                (outlook.unit == aims_of(self.map, np.array(order))[0]) & ~wasteful & ~self.barred
            ]
            uses |= {order: min(fitting.tolist(), key=lambda one: kind_of(one) != HOLD)} if len(fitting) else {}
        if not uses:
            return []
        best, joint = simulation.reply(self.power, self.barred), simulation.likely(self.barred)
        joint[:, outlook.turns[self.power].province] = best.orders
        plans = np.tile(joint, (len(uses), 2, 1, 1))  # without the help, and with it
        for plan, (order, use) in zip(plans, uses.items(), strict=True):
            plan[:, :, province_of_order(self.map, use)], plan[1, :, province_of_order(self.map, order)] = use, order
        alone, helped = simulation.values(self.power, plans.reshape(-1, *joint.shape)).reshape(-1, 2).T
        gain = helped - np.maximum(alone, best.value)
        return [list(uses)[one] for one in np.argsort(-gain, kind="stable")[:_MOST_TRIED] if gain[one] > _NEGLIGIBLE]
