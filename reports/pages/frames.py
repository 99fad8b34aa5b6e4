"""A game's phases as a page shows them: the position, what became of each order, and the press."""

from collections.abc import Callable, Collection, Iterator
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
from ...envs.press.commitments import Agreement, read_commitments, units_named
from ...envs.press.deeds import Deeds
from ...envs.press.messages import Message
from ...envs.press.review import Review
from ...envs.press.sentences import Sentence
from ...envs.saved.games import SavedGame, SavedPhase
from ...envs.saved.replay import reviews
from ...envs.submission import submit
from .causes import causes
from .deals import deals
from .records import Frame, Order, Press, Promise

_LONGEST_SHOWN = 80  # characters of an illegal order


def frames(game: SavedGame, seen: Callable[[SavedPhase], Record] | None = None, first: int = 0) -> Iterator[Frame]:
    """The game's phases from number `first` on. Under fog, `seen` gives the board as the viewer saw it."""
    alliances: tuple[Agreement, ...] = ()
    for number, (phase, review) in enumerate(reviews(game, fog=game.fog)):
        if number >= first:
            yield _full_frame(game.map, phase, review, alliances, seen(phase) if seen else None)
        alliances = review.alliances if review else alliances


def _full_frame(
    game_map: GameMap, phase: SavedPhase, review: Review | None, alliances: tuple[Agreement, ...], view: Record | None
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
    standing = alliances if is_movement(board["phase"]) and not board["done"] else ()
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
