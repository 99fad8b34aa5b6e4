"""Each proposal, request and promise of a phase, and what became of it."""

from collections.abc import Collection, Iterator, Sequence
from typing import Literal

from pydantic import BaseModel

from ...envs.maps import GameMap
from ...envs.notation import order_text
from ...envs.press.commitments import Agreement, Commitments, Statement, province_of_order, units_named
from ...envs.press.messages import Message
from ...envs.press.review import Review
from ...envs.press.sentences import ALLIANCE, ORDER_KINDS, Sentence

State = Literal["open", "unanswered", "refused", "agreed", "ended", "kept", "broken"]


class Deal(BaseModel, use_attribute_docstrings=True):
    """Something that one power put to another."""

    kind: Literal["proposal", "request", "promise"]
    sender: str
    recipient: str
    terms: str
    """For a proposal `peace`, `an alliance` or a province that is to stay empty. For the others, an order."""
    state: State
    """`ended` is for an alliance that was given up in words. `kept` and `broken` follow `agreed` once orders are in."""
    by: list[str] = []
    """Who refused, ended or broke it."""
    breaches: list[str] = []
    """The orders that broke it. Under fog there are none."""
    is_standing: bool = False
    """It lasts until it is broken or ended. Any other deal lasts for its phase."""
    answers: list[str] = []
    """While it is open, the sentences that accept and refuse it."""


def deals(
    game_map: GameMap,
    messages: Sequence[Message],
    said: Commitments,
    alliances: Sequence[Agreement],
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


def _proposals(
    messages: Sequence[Message],
    said: Commitments,
    alliances: Sequence[Agreement],
    review: Review | None,
    unseen: Collection[int],
) -> Iterator[Deal]:
    proposers, refusers = {one: one.one for one in alliances}, dict[Agreement, str]()
    for message, sentences in zip(messages, said.understood, strict=True):
        for sentence in (one for one in sentences if one.kind not in ORDER_KINDS):
            agreement = Agreement.between(message.sender, message.recipient, sentence.about)
            if sentence.kind == "refuse":
                refusers[agreement] = message.sender
            elif (message.sender, message.recipient, sentence.about) in said.offers:
                proposers[agreement] = message.sender
            elif sentence.kind == "propose":
                proposers.setdefault(agreement, message.sender)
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
    """A promise or a denial answers the request for the same order. Any other promise is a deal of its own."""
    found: dict[tuple[str, str, frozenset[int]], Deal] = {}  # by who is to order, for whom, and what it may be
    for statement in sorted(said.statements, key=lambda one: one.kind != "request"):
        message, kind, orders = statement.message, statement.kind, said.orders_of(statement)
        terms = " or ".join(order_text(game_map, order) for order in orders)
        parties = {"sender": message.sender, "recipient": message.recipient, "terms": terms}
        if kind == "request":
            first = order_text(game_map, orders[0])
            answers = [str(Sentence("promise", first)), str(Sentence("denial", first))]
            request = Deal(kind="request", state="open", answers=answers, **parties)
            found[message.recipient, message.sender, frozenset(orders)] = request
            continue
        pair = message.sender, message.recipient
        deal = next((one for key, one in found.items() if key[:2] == pair and key[2] & set(orders)), None)
        if kind == "denial":
            if deal and deal.state == "open":
                deal.state, deal.by, deal.answers = "refused", [message.sender], []
            continue
        deal = deal or found.setdefault((*pair, frozenset(orders)), Deal(kind="promise", state="agreed", **parties))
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
