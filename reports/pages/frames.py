"""A game's phases as a page shows them: the position, what became of each order, and the press."""

from collections.abc import Collection, Iterator

from pydantic import BaseModel

from ...envs.board import NOBODY, WINTER, is_retreats
from ...envs.notation import RESULT_FLAGS, order_text
from ...envs.orders import DISBAND, DISBANDED, IN_DOUBT, NO_ORDER, kind_of, make_order
from ...envs.positions import order_givers
from ...envs.press.commitments import units_named
from ...envs.press.deeds import Deeds
from ...envs.press.messages import Message, Truth
from ...envs.press.review import Review
from ...envs.press.sentences import Sentence
from ...envs.saved.games import SavedPhase
from ...envs.submission import submit

_LONGEST_SHOWN = 80  # characters of an illegal order


class Order(BaseModel, use_attribute_docstrings=True):
    """An order, and what became of it."""

    power: str
    text: str
    results: list[str] = []
    """Empty on success. Else `bounce`, `cut`, `void`, `no convoy`, `disrupted`, `dislodged`, `disband` or `illegal`."""
    is_default: bool = False
    """The unit had no legal order, and the rules gave it this one."""
    probability: float | None = None
    """The policy's, given its earlier orders in the turn."""


class Promise(BaseModel):
    """A sentence that bound its sender."""

    text: str
    kept: bool


class Press(BaseModel, use_attribute_docstrings=True):
    """A message."""

    sender: str
    recipient: str
    """A power, or `GLOBAL`."""
    text: str
    round: int = 0
    truth: Truth | None = None
    """The sender's own label."""
    promises: list[Promise] = []


class Frame(BaseModel, use_attribute_docstrings=True):
    """A phase: its position, and what was said and ordered in it."""

    name: str
    units: dict[str, list[str]]
    """By power. A dislodged unit begins with `*`."""
    centers: dict[str, list[str]]
    hidden: list[str] = []
    """The provinces that fog hides."""
    orders: list[Order] = []
    messages: list[Press] = []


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
        messages=[Press(**vars(one), promises=list(promises.get(one, {}).values())) for one in phase.messages],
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
        for text in texts:
            yield Order(power=power, text=text[:_LONGEST_SHOWN].encode(errors="replace").decode(), results=["illegal"])
