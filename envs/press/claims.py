"""What a message says, before it is held against the board and the earlier messages."""

from dataclasses import dataclass
from typing import Literal

from .sentences import Kind

ANY_PROVINCE = "a DMZ"  # the terms of an answer that does not say which province is to stay empty
ANY_PROPOSAL = "your proposal"  # the terms of a bare "I accept." or "I refuse."
LAST_ASKED = "that"  # the terms of a bare "Yes." or "No."


@dataclass(frozen=True)
class Claim:
    """One thing that a message says. `about` is the words of an order, or the terms of an agreement."""

    kind: Kind
    about: str
    wording: Literal["exact", "any of", "names a unit", "loose"] = "exact"
    """Exact words are one whole order, and "any of" is such orders joined by "or". The others may run on past the
    order, and loose ones may leave the unit to be worked out."""
    stage: Literal["said", "offered", "taken up"] = "said"
    """An order that its own power offers binds that power only once the other side takes it up."""
