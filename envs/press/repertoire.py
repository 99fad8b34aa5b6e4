"""Every structured sentence that a power can say in a round. It depends only on the power's view and briefing."""

import numpy as np

from ..board import Record
from ..engine.batch import Engine
from ..maps import GameMap
from ..notation import order_text
from .commitments import read_commitments
from .credit import all_reaches
from .messages import GLOBAL
from .parley import Briefing
from .sentences import ALLIANCE, PEACE, Kind, Sentence


def repertoire(game_map: GameMap, view: Record, power: int, briefing: Briefing) -> dict[str, list[Sentence]]:
    """The sentences that a power could send, by recipient. Only promises may be public."""
    powers, name = np.arange(len(game_map.powers)), game_map.powers[power]
    turns = Engine(game_map.name).turns_of_views(np.array([view]), np.zeros_like(powers), powers)
    bounds = turns.first_option[turns.first_row]

    def about_orders(commander: int, *kinds: Kind) -> list[Sentence]:
        orders = turns.options[bounds[commander] : bounds[commander + 1]].tolist()
        return [Sentence(kind, order_text(game_map, order)) for kind in kinds for order in orders]

    offers, own = read_commitments(game_map, view, briefing.messages).offers, about_orders(power, "promise", "denial")
    sentences, reaches = {GLOBAL: own}, all_reaches(game_map, view)
    for other in briefing.living:
        between = reaches[power] & reaches[game_map.power_index(other)]
        terms = [PEACE, ALLIANCE, *(game_map.locations[place] for place in np.flatnonzero(between))]
        offered = [about for sender, recipient, about in offers if (sender, recipient) == (other, name)]
        bargains = [Sentence("propose", about) for about in terms] + [Sentence("accept", about) for about in offered]
        bargains += [
            Sentence("refuse", about) for about in dict.fromkeys(offered + [ALLIANCE] * (other in briefing.allies))
        ]
        sentences[other] = own + about_orders(game_map.power_index(other), "request") + bargains
    return sentences
