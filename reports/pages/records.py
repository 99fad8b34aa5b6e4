"""The records in which a page, or a client of the game API, gets a phase."""

from typing import Literal

from pydantic import BaseModel

from ...envs.press.messages import Truth

State = Literal["open", "unanswered", "refused", "agreed", "ended", "kept", "broken"]


class Deal(BaseModel, use_attribute_docstrings=True):
    """Something that one power put to another."""

    kind: Literal["proposal", "request", "promise", "denial"]
    """A denial is a promise not to give an order."""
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
    cause: str = ""
    """Why it came out so, such as "bounced with Germany's A MUN (1 against 1)". Empty if the unit met nobody."""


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
    understood: list[str] = []
    """What the game made of it, as structured sentences. With none it binds nobody."""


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
    deals: list[Deal] = []
    is_played: bool = False
