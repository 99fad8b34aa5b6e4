"""A game's phases as a page shows them: the position, the press, and what became of each order and each deal."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...envs.board import NOBODY, WINTER, Record, is_movement, is_retreats
from ...envs.engine.batch import Engine
from ...envs.errors import InputError
from ...envs.grammar import MAX_ORDER_LENGTH
from ...envs.maps import GameMap
from ...envs.notation import RESULT_FLAGS, order_text
from ...envs.order_errors import check_orders
from ...envs.orders import DISBAND, DISBANDED, IN_DOUBT, NO_ORDER, kind_of, make_order
from ...envs.positions import board_state, order_givers, state_board
from ...envs.press.commitments import (
    Agreement,
    Commitments,
    Statement,
    province_of_order,
    read_commitments,
    units_named,
)
from ...envs.press.deeds import Deeds
from ...envs.press.messages import Message
from ...envs.press.review import Review
from ...envs.press.sentences import ALLIANCE, ORDER_KINDS, Sentence
from ...envs.saved.games import SavedGame, SavedPhase
from ...envs.saved.replay import reviews
from ...envs.submission import submit
from .causes import causes
from .records import Deal, Frame, Order, Press, Promise

_LONGEST_SHOWN = 80  # characters of an illegal order
Proposers = Mapping[Agreement, str]  # the power that proposed each


def frames(game: SavedGame, seen: Callable[[SavedPhase], Record] | None = None, first: int = 0) -> Iterator[Frame]:
    """The game's phases from number `first` on. Under fog, `seen` gives the board as the viewer saw it."""
    alliances: Proposers = {}
    for number, (phase, review) in enumerate(reviews(game, fog=game.fog)):
        if number >= first:
            yield _full_frame(game.map, phase, review, alliances, seen(phase) if seen else None)
        if review and review.alliances:
            said = read_commitments(game.map, review.deeds.board, phase.messages, alliances)
            proposers, _ = _parties(phase.messages, said, alliances)
            alliances = {one: proposers[one] for one in review.alliances}
        elif review:
            alliances = {}


def _full_frame(
    game_map: GameMap, phase: SavedPhase, review: Review | None, alliances: Proposers, view: Record | None
) -> Frame:
    is_fogged = view is not None
    unseen = [] if view is None else np.flatnonzero(view["hidden"]).tolist()
    found = frame(phase if view is None else replace(phase, state=board_state(game_map, view)), review, unseen)
    found.hidden = [game_map.locations[place] for place in unseen]
    reasons = causes(review.deeds, fog=is_fogged) if review else {}
    for order in (one for one in found.orders if "illegal" not in one.results):
        order.cause = reasons.get(game_map.index[order.text[2:5]], "")
    try:
        board = state_board(game_map, phase.state)[0] if view is None else view
    except InputError:
        return found
    said = read_commitments(game_map, board, phase.messages, alliances)
    for message, sentences in zip(found.messages, said.understood, strict=True):
        message.understood = list(map(str, sentences))
    standing = alliances if is_movement(board["phase"]) and not board["done"] else {}
    found.deals = deals(game_map, phase.messages, said, standing, review, unseen)
    for deal in found.deals if is_fogged else ():
        deal.breaches = []
    return found


def frame(phase: SavedPhase, review: Review | None, unseen: Collection[int] = ()) -> Frame:
    """`review` is None for a phase that was not played. Promises about `unseen` provinces get no verdict."""
    promises: dict[Message, dict[str, Promise]] = {}
    if review:
        game_map = review.deeds.map
        for (message, kind, order), kept in review.promises:
            if not any(place in unseen for place in units_named(game_map, order)):
                text = str(Sentence(kind, order_text(game_map, order)))
                promises.setdefault(message, {})[text] = Promise(text=text, kept=kept)
    return Frame(
        name=phase.name,
        units=phase.state["units"],
        centers=phase.state["centers"],
        orders=list(_orders(phase, review.deeds)) if review else [],
        messages=[
            # webDiplomacy's records write a line break as ~N~.
            Press(**vars(one) | {"text": one.text.replace("~N~", "\n")}, promises=list(promises.get(one, {}).values()))
            for one in phase.messages
        ],
        is_played=review is not None,
    )


def _orders(phase: SavedPhase, deeds: Deeds) -> Iterator[Order]:
    game_map, board, givers = deeds.map, deeds.board, order_givers(deeds.board).tolist()
    given, refused = submit(game_map, board, phase.orders)
    for province, (order, result) in enumerate(zip(deeds.orders, deeds.results.tolist(), strict=True)):
        if order == NO_ORDER and is_retreats(board["phase"]) and givers[province] != NOBODY:
            order = make_order(DISBAND, int(board["dislodged_piece"][province]))
        elif order == NO_ORDER and board["phase"] == WINTER and result & DISBANDED:
            order = make_order(DISBAND, int(board["piece"][province]))
        if order != NO_ORDER:
            power, text = game_map.powers[givers[province]], order_text(game_map, order)
            flags = 0 if kind_of(order) == DISBAND else result & ~IN_DOUBT
            yield Order(
                power=power,
                text=text,
                results=[word for word, flag in RESULT_FLAGS.items() if flags & flag],
                is_default=bool(given[province] == NO_ORDER),
                probability=phase.probabilities.get(power, {}).get(text),
            )
    for power, texts in refused.items():
        engine = Engine(game_map.name)
        engine.map = game_map  # with the record's rules
        turn = engine.turns_of_views(np.array([board]), np.array([0]), np.array([game_map.power_index(power)]))
        for text in texts:
            cause = " ".join(one.problem for one in check_orders(turn, [text[:MAX_ORDER_LENGTH]]) if one.problem)
            shown = text[:_LONGEST_SHOWN].encode(errors="replace").decode()
            yield Order(power=power, text=shown, results=["illegal"], cause=cause)


def deals(
    game_map: GameMap,
    messages: Sequence[Message],
    said: Commitments,
    alliances: Proposers,
    review: Review | None,
    unseen: Collection[int] = (),
) -> list[Deal]:
    """`alliances` stood as the phase began, and `review` is None until it is played.

    Orders given in `unseen` provinces break nothing, and a promise about one gets no verdict.
    """
    found = [*_proposals(messages, said, alliances, review, unseen), *_about_orders(game_map, said, review, unseen)]
    for deal in found:
        if deal.state == "open" and review:
            deal.state, deal.answers = "unanswered", []
    return found


def _parties(messages: Sequence[Message], said: Commitments, alliances: Proposers) -> tuple[Proposers, Proposers]:
    """Who proposed each agreement, and who refused it. After a refusal, the next proposal starts it afresh."""
    proposers, refusers = dict(alliances), dict[Agreement, str]()
    for message, sentences in zip(messages, said.understood, strict=True):
        for sentence in (one for one in sentences if one.kind not in ORDER_KINDS):
            agreement = Agreement.between(message.sender, message.recipient, sentence.about)
            if sentence.kind == "refuse":
                refusers.setdefault(agreement, message.sender)
            elif sentence.kind == "propose" and (refusers.pop(agreement, "") != "" or agreement not in proposers):
                proposers[agreement] = message.sender
    return proposers, refusers


def _proposals(
    messages: Sequence[Message], said: Commitments, alliances: Proposers, review: Review | None, unseen: Collection[int]
) -> Iterator[Deal]:
    proposers, refusers = _parties(messages, said, alliances)
    for agreement, sender in proposers.items():
        recipient, terms = agreement.partner(sender), agreement.terms
        deal = Deal(
            kind="proposal",
            sender=sender,
            recipient=recipient,
            terms=terms,
            state="agreed",
            is_standing=terms == ALLIANCE,
        )
        if (sender, recipient, terms) in said.offers:
            deal.state, deal.answers = "open", [str(Sentence("accept", terms)), str(Sentence("refuse", terms))]
        elif agreement not in said.agreements:
            deal.state, deal.by = "ended" if agreement in alliances else "refused", [refusers.get(agreement, recipient)]
        elif review:
            breaches = [deed for deed in review.agreements.get(agreement, ()) if deed.province not in unseen]
            deal.state, deal.by = "broken" if breaches else "kept", sorted({deed.power for deed in breaches})
            deal.breaches = [order_text(review.deeds.map, review.deeds.orders[deed.province]) for deed in breaches]
        yield deal


def _about_orders(game_map: GameMap, said: Commitments, review: Review | None, unseen: Collection[int]) -> list[Deal]:
    """A promise or a denial answers the request for the same order. Any other is a deal of its own."""
    found: dict[
        tuple[str, str, frozenset[int], str], Deal
    ] = {}  # by who is to order, for whom, the orders and the kind
    for statement in sorted(said.statements, key=lambda one: one.kind != "request"):
        message, kind, orders = statement.message, statement.kind, said.orders_of(statement)
        terms = " or ".join(order_text(game_map, order) for order in orders)
        parties = {"sender": message.sender, "recipient": message.recipient, "terms": terms}
        if kind == "request":
            first = order_text(game_map, orders[0])
            answers = [str(Sentence("promise", first)), str(Sentence("denial", first))]
            request = Deal(kind="request", state="open", answers=answers, **parties)
            found[message.recipient, message.sender, frozenset(orders), kind] = request
            continue
        pair = message.sender, message.recipient
        same = [one for key, one in found.items() if key[:2] == pair and key[2] & set(orders)]
        deal = next((one for one in same if one.kind in ("request", kind)), None)
        if kind == "denial" and deal and deal.state in ("open", "refused"):
            deal.state, deal.by, deal.answers = "refused", [message.sender], []
            continue
        if not deal or (kind == "denial" and deal.kind == "request"):
            own = Deal(kind="denial" if kind == "denial" else "promise", state="agreed", **parties)
            deal = found.setdefault((*pair, frozenset(orders), kind), own)
        deal.state, deal.by, deal.answers = "agreed", [], []
        if review:
            _judge(deal, statement, orders, review, unseen)
    return list(found.values())


def _judge(deal: Deal, promise: Statement, orders: Sequence[int], review: Review, unseen: Collection[int]) -> None:
    game_map = review.deeds.map
    for (message, kind, order), kept in review.promises:
        is_seen = not any(place in unseen for place in units_named(game_map, order))
        if (message, kind) == promise[:2] and order in orders and is_seen:
            deal.state = "kept" if kept else "broken"
            given = review.deeds.orders[province_of_order(game_map, order)]
            deal.by = [] if kept else [message.sender]
            deal.breaches = [order_text(game_map, given)] if given and not kept else []
