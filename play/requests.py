"""What a client may send, and the error for a request that is refused."""

from http import HTTPStatus
from typing import Annotated

from pydantic import BaseModel, Field

from ..conf.game import MAX_PRESS_ROUNDS, MapName, Year
from ..envs.board import MAX_LOCATIONS, MAX_POWERS
from ..envs.press.messages import MAX_CHARACTERS, MAX_PER_ROUND, Truth

HUMAN = "human"
MAX_BODY_BYTES = 256 << 10
MAX_PASTE = 8000  # characters in one text of orders

Name = Annotated[str, Field(min_length=1, max_length=100)]
Names = Annotated[list[Name], Field(max_length=MAX_LOCATIONS)]
OrderTexts = Annotated[list[Annotated[str, Field(max_length=MAX_PASTE)]], Field(max_length=MAX_LOCATIONS)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]


class Request(BaseModel, extra="forbid", strict=True, use_attribute_docstrings=True):
    pass


class NewGame(Request):
    """A game, and the seat that its creator takes."""

    power: Name
    map: MapName = "standard"
    opponent: Name | None = None
    """Who plays seats that `seats` leaves out: one of the server's agents, or `human`. Default: its first agent, or
    with press its first that talks."""
    seats: dict[Name, Name] = Field(default_factory=dict, max_length=MAX_POWERS)
    """By power: one of the server's agents, or `human` for a seat that someone may join."""
    fog: bool = False
    press_rounds: int = Field(0, ge=0, le=MAX_PRESS_ROUNDS)
    """Simultaneous rounds of messages before each movement phase."""
    max_year: Year = 1920
    """Counted as though every map began in 1901."""
    seed: Seed | None = None
    """Fixes the agents' choices. Default: a secret one."""


class Join(Request):
    """A request for an open seat."""

    power: Name | None = None
    """Default: the first that is open."""


class Orders(Request):
    """A seat's orders. They replace its earlier ones, and it says no more in this phase."""

    phase: Name
    """The phase that they are for, so that a late or repeated request cannot order the next."""
    orders: OrderTexts
    """A text may hold several. A unit without an order holds. One that must retreat or go is disbanded by the rules."""


class Letter(Request, str_strip_whitespace=True):
    """A message to send."""

    recipient: Name
    """A living power, or `GLOBAL`."""
    text: str = Field(min_length=1, max_length=MAX_CHARACTERS)
    truth: Truth | None = None
    """Your own label, which no other seat sees."""
    confirmed: list[str] = Field(default_factory=list)
    """The sentences that you mean by it, out of those that `check` read in it. Without them, only the structured
    sentences in the text bind anyone."""
    use_reader: bool = False
    """If the recipient's agent has a reader, that language model reads the text. The rules read what it cannot."""


class Round(Request):
    """All that a seat says in one round. It is delivered when every seat has spoken."""

    phase: Name
    round: int = Field(ge=0, lt=MAX_PRESS_ROUNDS)
    messages: list[Letter] = Field(max_length=MAX_PER_ROUND)


class Evaluation(Request):
    """Orders and messages to be read, and not handed in."""

    phase: Name
    orders: OrderTexts = Field(default_factory=list)
    """As they were typed or pasted."""
    messages: list[Letter] = Field(default_factory=list, max_length=MAX_PER_ROUND)


class Position(Request):
    """Any position, in the `diplomacy` package's notation."""

    power: Name
    """Whose orders are wanted."""
    phase: Name
    """Such as `S1901M`."""
    units: dict[Name, Names] = Field(max_length=MAX_POWERS)
    """By power, such as `A PAR`. A dislodged unit begins with `*`."""
    centers: dict[Name, Names] = Field(max_length=MAX_POWERS)
    retreats: dict[Name, dict[Name, Names]] = Field(default_factory=dict, max_length=MAX_POWERS)
    """By power, then by dislodged unit: where it may go. Default: to any empty neighbour."""
    map: MapName = "standard"
    agent: Name | None = None
    """Default: the server's first."""
    seed: Seed = 0


class RefusalError(Exception):
    """Nothing has changed. Its message names the cause and the remedy."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status
